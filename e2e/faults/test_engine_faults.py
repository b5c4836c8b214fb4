"""The engine itself goes wrong, or another instance writes the same objects."""

from e2e.faults.approval import APPROVED, PROFILE, install
from e2e.harness.drill import ELECTED, gang, slots
from e2e.harness.steps import gang_status
from muster.framework import PreEnqueuePlugin
from muster.state.placement import Index
from tests.builders import pod, profile


class Faulty(Index):
    def __init__(self, cluster):
        pass

    def placed(self, placement):
        if placement.pod.name == "poison":
            raise KeyError("a fault in an index")


class Sabotage(PreEnqueuePlugin):
    """Stands in for a fault in muster's own state, which no public interface can cause."""

    def pre_enqueue(self, pod):
        self.cluster.index(Faulty)


def test_after_a_fault_in_its_own_state_muster_releases_the_lease_and_exits(cluster, drill, tmp_path):
    cluster.create(*slots(1), profile("muster", plugins={"preEnqueue": {"enabled": [{"name": "Sabotage"}]}}))
    replica = drill.start(*ELECTED, "--leader-elect-lease-duration=1h", env=install(tmp_path, Sabotage))
    cluster.wait(drill.lease_holder)
    cluster.create(pod("poison"))
    assert replica.process.wait() == 1
    assert not drill.lease_holder()
    assert "a fault in an index" in replica.process.logs().splitlines()[-1]


def test_two_instances_do_not_fight_over_a_group(cluster, kubelet, drill, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(
        "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
        "profiles: [{schedulerName: team}]\n"
    )
    proxies = [drill.start().proxy, drill.start(f"--config={config}").proxy]
    cluster.create(*slots(2), *gang("train", 2, scheduler="team", restartPolicy="Never"))
    gang_status(cluster, "train", phase="Running")
    for name in ("train-0", "train-1"):
        cluster.patch("Pod", name, {"status": {"phase": "Failed"}}, subresource="status")
    gang_status(cluster, "train", phase="Failed")
    for name in ("train-0", "train-1"):
        cluster.delete("Pod", name)
    gang_status(cluster, "train", phase="Failed", failed=0)

    def writes():
        for name in ("muster", "team"):
            cluster.wait_for_scheduler(name)
        return sum(len(proxy.writes("/podgroups/train/status")) for proxy in proxies)

    cluster.wait(lambda: writes() == writes() == writes())
    assert writes() <= 15


def test_a_gang_in_permit_is_nominated_from_1_35(cluster, drill, tmp_path):
    cluster.create(*slots(2), PROFILE, *gang("train", 2))
    drill.start("--kubernetes-version=1.35", env=install(tmp_path))
    nodes = {
        name: cluster.wait(lambda name=name: cluster.status("Pod", name)["nominatedNodeName"])
        for name in ("train-0", "train-1")
    }
    for name in nodes:
        cluster.patch("Pod", name, APPROVED)
    assert cluster.wait_bound(*nodes) == nodes
