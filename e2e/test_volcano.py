"""Volcano's PodGroup, under a stand-in for its CRD. Volcano's own controllers are not run."""

import pytest

from e2e.harness.drill import drill as drill
from e2e.harness.steps import ROOT, finish, gang_status, names, wait_complete
from muster.api import volcano
from muster.api.names import MIN_MEMBER_ANNOTATION
from muster.kube.resources import CRDS, JOBS, VOLCANO_POD_GROUPS
from muster.sandbox.lifecycle import RUN_SECONDS
from tests.builders import job, manifest, node, pod, profile

pytestmark = pytest.mark.usefixtures("kubelet")


def install(cluster):
    cluster.kubectl("apply", "-f", ROOT / "e2e/volcano-crd.yaml")
    cluster.wait(lambda: cluster.condition(CRDS, str(VOLCANO_POD_GROUPS), "Established")["status"] == "True")


def group(name, **spec):
    return manifest(volcano.API_VERSION, "PodGroup", name, "default", spec={"queue": "default", **spec})


def workers(name, count, **fields):
    annotations = {volcano.GROUP_ANNOTATION: name}
    return [
        pod(f"{name}-{number}", cpu="1", annotations=annotations, restartPolicy="Never", **fields)
        for number in range(count)
    ]


def group_status(cluster, name, **fields):
    return gang_status(cluster, name, kind=VOLCANO_POD_GROUPS, **fields)


def test_groups_start_whole_and_are_admitted_only_under_the_name_volcano(cluster, start_muster):
    install(cluster)
    train, waiting = group("train", minMember=20), workers("train", 20)
    cluster.create(node("a", cpu="16"), train, group("empty", minMember=2), *waiting)
    muster = start_muster()
    cluster.wait_unschedulable("train-0", saying="16 of 20 members fit")
    group_status(cluster, "train", phase="Inqueue")
    assert cluster.placements() == {}

    cluster.create(node("b", cpu="4"))
    group_status(cluster, "train", phase="Running", running=20)
    cluster.check()
    finish(cluster, *names(waiting))
    group_status(cluster, "train", phase="Completed", succeeded=20)
    assert cluster.get(VOLCANO_POD_GROUPS, "train")["spec"] == train["spec"]
    assert len(cluster.events("train", "Scheduled", VOLCANO_POD_GROUPS)) == 1

    assert cluster.status(VOLCANO_POD_GROUPS, "empty") == {}
    cluster.create(profile("volcano"))
    group_status(cluster, "empty", phase="Inqueue")
    cluster.create(*workers("empty", 2, scheduler="volcano"))
    group_status(cluster, "empty", phase="Running", running=2)

    cluster.create(group("tiered", minMember=1, networkTopology={"highestTierAllowed": 1}))
    cluster.create(*workers("tiered", 1))
    cluster.wait_unschedulable("tiered-0", saying="spec.networkTopology")
    assert "WARNING" not in muster.logs()


def test_the_crd_may_come_late_and_go_again(cluster, start_muster):
    cluster.create(node("a", cpu="1"), *workers("early", 1, nodeSelector={"pool": "absent"}))
    muster = start_muster()
    [warning] = cluster.wait(lambda: cluster.events("early-0", "IgnoredGangMarker"))
    assert "the pod is scheduled alone" in warning["note"]

    install(cluster)
    cluster.wait_unschedulable("early-0", saying="there is no PodGroup default/early")
    cluster.create(group("train", minMember=2), *workers("train", 2))
    cluster.wait_unschedulable("train-0", saying="1 of 2 members fit")

    cluster.delete(CRDS, str(VOLCANO_POD_GROUPS))
    cluster.wait(lambda: len(cluster.placements()) == 1)
    assert muster.running and "Traceback" not in muster.logs()


def test_under_the_released_rbac_it_says_once_what_it_may_not_read_and_goes_on(
    cluster, controllers, released_install, drill
):
    install(cluster)
    cluster.create(node("a"), group("theirs", minMember=2), *workers("theirs", 1))
    replica = drill.start()
    cluster.wait_bound("theirs-0")
    [warning] = cluster.wait(lambda: cluster.events("theirs-0", "IgnoredGangMarker"))
    assert "muster may not read that kind" in warning["note"]

    model = pod("train", cpu="1", annotations={MIN_MEMBER_ANNOTATION: "2", RUN_SECONDS: "0"})
    cluster.create(job("train", 2, model, completions=3))
    wait_complete(cluster, "train")

    for kind in (JOBS, VOLCANO_POD_GROUPS):
        cluster.wait(lambda kind=kind: len(replica.proxy.seen("GET", f"{kind.path()}$")) > 1)
        [line] = [each for each in replica.process.logs().splitlines() if str(kind) in each]
        assert line.endswith(f"WARNING Taking {kind} as empty until RBAC lets muster list and watch it")
