"""What `shadow` says of a bind, and when it calls a disagreement a race."""

import gc
import sys

import pytest

from muster.shadow.report import KEPT, Tally
from tests.builders import HOSTNAME, ZONE, manifest, node, pod
from tests.device_builders import claim, device, device_class, request, resource_slice, using
from tests.offline.scenes import PACK
from tests.shadow.onlooker import Onlooker, theirs

WEB = {"labelSelector": {"matchLabels": {"app": "web"}}}


def test_nodes_that_tie_share_a_rank():
    busy = [theirs(name, "2", "8Gi", node=name) for name in "cd"]
    seen = Onlooker(*map(node, "abcd"), node("tiny", "100m"), *busy, theirs("p", "1"), theirs("q", "1"))
    seen.bind(p="b")
    best = seen.wait(0)["p"]
    assert (best.outcome, best.rank, best.feasible, best.first_choice) == ("FirstChoice", 1, 4, "b")
    seen.bind(q="d")
    worse = seen.wait()["q"]
    assert (worse.outcome, worse.rank, worse.feasible, worse.first_choice) == ("RankedLower", 3, 4, "a")


@pytest.mark.parametrize(("spec", "second"), [(None, "FirstChoice"), (PACK, "RankedLower")])
def test_a_packing_profile_differs_from_spreading_even_once_later_binds_level_the_nodes(spec, second):
    seen = Onlooker(node("a"), node("b"), *(theirs(name, "1") for name in "pqrs"), spec=spec)
    seen.bind(p="a", q="b", r="a", s="b")
    assert seen.outcomes() == {"p": "FirstChoice", "q": second, "r": "FirstChoice", "s": second}


def test_a_refusal_names_the_plugin_the_reason_and_a_better_node():
    seen = Onlooker(node("a", "1", "1Gi"), node("b"), theirs("p", "2", "2Gi"))
    seen.bind(p="a")
    assert seen.wait(1) == {}
    verdict = seen.wait(1)["p"]
    assert (verdict.outcome, verdict.plugin, verdict.first_choice) == ("Refused", "NodeResourcesFit", "b")
    assert verdict.reason == "Insufficient cpu, Insufficient memory"


def test_only_binds_by_others_are_judged_and_each_once():
    seen = Onlooker(node("a"), pod("ours"), theirs("p"))
    seen.add(theirs("static", node="a"))
    seen.bind(ours="a", p="a")
    assert list(seen.wait()) == ["p"]
    seen.update("p", phase="Running")
    assert seen.wait() == {}


@pytest.mark.parametrize(("delay", "outcome"), [(9, "Race"), (11, "Refused")])
def test_a_cordon_is_a_race_only_just_before_the_bind(delay, outcome):
    seen = Onlooker(node("a"), theirs("p"))
    seen.add(node("a", unschedulable=True))
    seen.wait(delay)
    seen.bind(p="a")
    assert seen.outcomes() == {"p": outcome}
    assert seen.mirror.view().cluster.nodes.find("a").node.unschedulable


def test_a_cordon_well_before_the_pod_arrived_is_no_race():
    seen = Onlooker(node("a"))
    seen.add(node("a", unschedulable=True))
    seen.wait(3)
    seen.add(theirs("p"))
    seen.bind(p="a")
    assert seen.outcomes() == {"p": "Refused"}


@pytest.mark.parametrize(("priority", "outcome"), [(0, "FirstChoice"), (9, "RankedLower")])
def test_room_is_kept_for_a_nominated_pod_except_from_a_higher_priority(priority, outcome):
    pods = (
        theirs("old", "2", node="b"),
        theirs("nominee", "4", priority=5),
        theirs("p", "1", priority=priority),
    )
    seen = Onlooker(node("a"), node("b"), *pods)
    seen.update("nominee", nominated_node="a")
    seen.bind(p="b")
    assert seen.outcomes() == {"p": outcome}
    assert [each.name for each in seen.mirror.view().pending_pods()] == ["nominee"]


def test_a_nominated_node_is_the_first_choice_whatever_its_rank():
    seen = Onlooker(node("a"), node("b"), theirs("old", "2", node="b"), theirs("p", "1"))
    seen.update("p", nominated_node="b")
    seen.update("p", node_name="b", nominated_node="")
    verdict = seen.wait()["p"]
    assert (verdict.outcome, verdict.rank, verdict.nominated) == ("FirstChoice", 2, True)


@pytest.mark.parametrize(("was_pending", "outcome"), [(True, "Race"), (False, "Refused")])
def test_a_pod_may_have_been_decided_before_a_bind_only_if_it_was_pending_then(was_pending, outcome):
    spread = [WEB | {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}]
    late = theirs("p", labels={"app": "web"}, topologySpreadConstraints=spread)
    seen = Onlooker(node("a", zone="a"), node("b", zone="b"), theirs("free", labels={"app": "web"}))
    seen.add(*[late] * was_pending)
    seen.bind(free="a")
    seen.wait(1)
    seen.add(late)
    seen.bind(p="a")
    assert seen.outcomes() == {"p": outcome}


def test_a_recent_change_that_is_not_the_cause_excuses_nothing():
    seen = Onlooker(node("a", "1"), theirs("p", "2"))
    seen.add(node("a", "1", labels={"new": "label"}))
    seen.bind(p="a")
    seen.add(node("a", "1"))
    assert seen.outcomes() == {"p": "Refused"}


def test_a_victim_whose_deletion_is_seen_late_is_a_race():
    seen = Onlooker(node("a"), theirs("victim", "3", node="a"), theirs("p", "3"), theirs("q", "3"))
    seen.bind(p="a")
    seen.delete("victim")
    assert seen.wait()["p"].race == "the pod default/victim was deleted just after the bind"
    seen.bind(q="a")
    assert seen.outcomes() == {"q": "Refused"}, "asking again must leave the pod on its node"


def test_a_node_that_is_seen_late_is_a_race():
    seen = Onlooker(theirs("p"), theirs("q"))
    seen.bind(p="a", q="never")
    seen.add(node("a"))
    verdicts = seen.wait()
    assert verdicts["p"].race == "the node a appeared just after the bind"
    assert (verdicts["q"].outcome, verdicts["q"].reason) == ("Refused", "there is no such node")


def test_a_volume_that_is_seen_late_is_a_race():
    seen = Onlooker(
        node("a"), theirs("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}])
    )
    seen.bind(p="a")
    assert seen.wait(0.2) == {}
    done = {"pv.kubernetes.io/bind-completed": "yes"}
    seen.add(
        manifest("v1", "PersistentVolume", "v", spec={"capacity": {"storage": "1Gi"}}),
        manifest("v1", "PersistentVolumeClaim", "c", "default", None, done, spec={"volumeName": "v"}),
    )
    assert seen.outcomes() == {"p": "Race"}


def test_the_device_that_was_allocated_for_a_pod_is_not_in_its_way():
    devices = resource_slice("a", [device("gpu-0")])
    seen = Onlooker(node("a"), device_class(), devices, claim("c", request()), using(theirs("p"), "c"))
    result = {"request": "gpus", "driver": devices["spec"]["driver"], "pool": "a", "device": "gpu-0"}
    status = {
        "allocation": {"devices": {"results": [result]}},
        "reservedFor": [{"resource": "pods", "name": "p", "uid": "p"}],
    }
    seen.add(claim("c", request()) | {"status": status}, claim("d", request()), using(theirs("q"), "d"))
    seen.wait()
    seen.bind(p="a", q="a")
    assert seen.outcomes() == {"p": "FirstChoice", "q": "Refused"}


@pytest.mark.parametrize(("scheduler", "outcome"), [("third", "Race"), ("default-scheduler", "Refused")])
def test_two_binds_that_overfill_a_node_are_a_race_only_between_schedulers(scheduler, outcome):
    seen = Onlooker(node("a"), theirs("p", "3"), theirs("q", "3", scheduler=scheduler))
    seen.bind(q="a", p="a")
    assert seen.outcomes() == {"q": "FirstChoice", "p": outcome}


def test_binds_that_overtake_one_another_are_a_race():
    spread = [WEB | {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}]
    pods = [theirs(name, labels={"app": "web"}, topologySpreadConstraints=spread) for name in "pqr"]
    seen = Onlooker(node("a", zone="a"), node("b", zone="b"), *pods)
    seen.bind(p="a", r="a", q="b")
    verdict = seen.wait()["r"]
    assert (verdict.plugin, verdict.race) == ("PodTopologySpread", "binds overtook one another")


def test_so_is_a_lower_rank_that_comes_of_it():
    seen = Onlooker(node("a"), node("b"), *(theirs(name, "1") for name in "pqr"))
    seen.bind(p="a", r="a", q="b")
    assert seen.outcomes() == {"p": "FirstChoice", "q": "FirstChoice", "r": "Race"}


def test_a_partner_that_left_just_before_the_bind_is_a_race():
    beside = {
        "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [WEB | {"topologyKey": HOSTNAME}]}
    }
    seen = Onlooker(node("a"), theirs("web", node="a", labels={"app": "web"}), theirs("p", affinity=beside))
    seen.delete("web")
    seen.bind(p="a")
    assert seen.wait()["p"].race == "the pod default/web was deleted just before the bind"
    assert list(seen.mirror.view().cluster.placements) == ["p"]


def test_binds_from_a_gap_in_the_watch_are_races():
    seen = Onlooker(node("a", "1"), theirs("p", "2"), theirs("q", "2"))
    seen.update("p", node_name="a", bound_at=seen.now - 45)
    seen.bind(q="a")
    seen.mirror.sweep_pods({"p", "q"})
    assert [each.race for each in seen.wait().values()] == [
        "the bind was seen 45 s late",
        "the watch of pods had a gap",
    ]


def test_memory_does_not_grow_with_the_pods_that_have_come_and_gone():
    seen, tally = Onlooker(node("a", "1")), Tally()

    def churn(names):
        for name in names:
            seen.add(theirs(name, "2", group=name), theirs(f"{name}-unbound", group=name))
            seen.bind(**{name: "a"})
            for verdict in seen.wait().values():
                tally.add(verdict)
            seen.delete(name)
            del seen.pods[f"{name}-unbound"]
            seen.mirror.sweep_pods(())
        gc.collect()
        return sys.getallocatedblocks()

    before = churn(f"early-{index}" for index in range(KEPT + 100))
    assert churn(f"late-{index}" for index in range(KEPT)) - before < KEPT / 2
    report = tally.report("tried", 0, [], 0, [])
    assert (report.summary.refused, len(report.disagreements)) == (2 * KEPT + 100, KEPT)
