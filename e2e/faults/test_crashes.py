"""kill -9 at each step at which memory holds something that the API server does not."""

import pytest

from e2e.faults import approval
from e2e.harness.drill import BINDING, EVICTION, HIGH, full_cluster, gang, members, slots
from tests.builders import pod, pod_group


def test_a_gang_that_waited_in_permit_waits_again_and_then_binds(cluster, drill, tmp_path):
    env = approval.install(tmp_path)
    cluster.create(approval.PROFILE, *slots(3), *gang("train", 3))

    def holding_the_gang():
        replica = drill.start(env=env)
        cluster.wait(lambda: replica.endpoint.metric("scheduler_cache_size", type="assumed_pods") == 3)
        return replica

    first = holding_the_gang()
    cluster.patch("Pod", "train-0", approval.APPROVED)
    first.process.kill()
    second = holding_the_gang()
    assert first.proxy.writes("/binding") == second.proxy.writes("/binding") == []

    for name in members("train", 3):
        cluster.patch("Pod", name, approval.APPROVED)
    cluster.wait_bound(*members("train", 3))
    drill.check()


def test_a_half_bound_gang_is_completed_ahead_of_an_older_rival(cluster, drill):
    _, *rivals = gang("rival", 2)
    cluster.create(*slots(4), *rivals, *gang("train", 4))
    proxy = drill.proxy()
    held = proxy.hold(*BINDING, after=2)
    first = drill.start(proxy=proxy)
    held.wait(2)
    cluster.wait(lambda: len(cluster.placements()) == 2)
    first.process.kill()

    cluster.create(pod_group("rival", 2))
    drill.start()
    cluster.wait_bound(*members("train", 4))
    cluster.wait_unschedulable("rival-0")
    drill.check()


@pytest.mark.parametrize(
    ("step", "after"),
    [(("PATCH", r"/pods/low-\d/status"), 0), (EVICTION, 0), (EVICTION, 1)],
    ids=["before the victims are marked", "before they are deleted", "between two deletions"],
)
def test_an_interrupted_preemption_evicts_no_more_than_it_needs(cluster, kubelet, drill, step, after):
    cluster.create(*full_cluster(4), *gang("urgent", 2, priority_class="high"))
    cluster.wait(lambda: cluster.status("Pod", "low-3")["phase"] == "Running")
    proxy = drill.proxy()
    held = proxy.hold(*step, after=after)
    first = drill.start(proxy=proxy)
    held.wait(2 - after)
    cluster.wait(lambda: len(drill.evicted()) == after)
    assert all(cluster.status("Pod", name).get("nominatedNodeName") for name in members("urgent", 2))
    first.process.kill()

    drill.start()
    cluster.wait_bound(*members("urgent", 2))
    assert len(drill.evicted()) == 2
    drill.check()


def test_a_victim_gang_is_not_left_half_evicted(cluster, kubelet, drill):
    workers = [pod(f"low-{number}", cpu="1", group="low", node=f"node-{number}") for number in range(3)]
    cluster.create(HIGH, *slots(3), pod_group("low", 3), *workers, pod("urgent", "1", priority_class="high"))
    proxy = drill.proxy()
    held = proxy.hold(*EVICTION, after=1)
    first = drill.start(proxy=proxy)
    held.wait(2)
    cluster.wait(drill.evicted)
    first.process.kill()

    drill.start()
    cluster.wait_bound("urgent")
    cluster.wait(lambda: drill.evicted() == members("low", 3))
    drill.check()
