"""TeamQueues themselves: who may use them, their limits, their bookkeeping, and bad ones."""

import pytest

from muster.api import volcano
from muster.api.names import QUEUE_ANNOTATION, QUEUE_LABEL, STRENGTH_ANNOTATION
from muster.api.teamqueue import DEVICES_SUFFIX
from muster.objects.times import timestamp
from tests.builders import GPU, manifest, node, pod, pod_group, team_queue
from tests.device_builders import claim, device_class, request, resource_slice, using, with_own_claims
from tests.engine.cast import HIGH, declared, role
from tests.engine.teams import Shared, singles, team_gang
from tests.world import START

BATCH = {"restartPolicy": "Never"}


def condition(world, queue, kind="Ready"):
    return next(each for each in world.queue_status(queue)["conditions"] if each["type"] == kind)


def test_status_shows_what_a_queue_uses_is_due_and_waits_for():
    world = Shared(
        node("n", gpus=4), team_queue("lab", 3), team_queue("a", 1, parent="lab"), *singles("a", 6)
    )
    for name, guaranteed in (("a", "1"), ("lab", "3")):
        status = world.queue_status(name)
        assert status["resources"] == [
            {"name": GPU, "guaranteed": guaranteed, "used": "4", "share": "4", "pending": "2"}
        ]
        assert (status["waiting"], condition(world, name)["status"]) == (2, "True")


def test_scheduling_goes_on_when_more_is_promised_than_exists():
    world = Shared(node("n", gpus=32), team_queue("a", 16), team_queue("b", 16))
    assert condition(world, "a", "GuaranteesFit")["status"] == "True"
    assert world.add(node("n", gpus=31), *singles("a", 16), *singles("b", 16)).rest().use() in (
        {"a": 16, "b": 15},
        {"a": 15, "b": 16},
    )
    assert condition(world, "a", "GuaranteesFit")["message"] == f"32 {GPU} are promised, and 31 exist"


def test_a_cycle_is_refused_and_a_deleted_queues_pods_run_on():
    both = {"namespaces": ["c", "d"]}
    world = Shared(node("n", gpus=4), team_queue("gone", **both), *singles("c", 1), *singles("d", 2))
    world.add(team_queue("a", parent="b"), team_queue("b", parent="a"), team_queue("c")).delete(
        "gone", kind="TeamQueue"
    )
    assert [condition(world, name)["status"] for name in "abc"] == ["False", "False", "True"]
    assert condition(world, "a")["message"] == "spec.parent: the queues a, b form a cycle"
    assert (world.charged(), world.restart().charged(), world.evicted) == (*[{"c": 1, "default": 2}] * 2, [])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (team_queue("a", 2, 2, parent="absent"), "spec.parent: there is no TeamQueue absent"),
        (team_queue("a", 2, 2, parent="a"), "spec.parent: the queues a form a cycle"),
        (
            team_queue("a", 3, 2, parent="lab"),
            "spec.resources[0].guaranteed: is 3, which is above the limit of 2",
        ),
        (
            team_queue("a", 3, parent="lab"),
            f"spec.resources[0].guaranteed: lab is guaranteed 4 {GPU}, and its children 5",
        ),
        (
            team_queue("lab", 3),
            f"spec.resources[0].guaranteed: lab is guaranteed 3 {GPU}, and its children 4",
        ),
        (team_queue("lab", 4, parent="a"), "spec.parent: the queues a, lab form a cycle"),
        (team_queue("a", weight=0), "spec.weight"),
    ],
)
def test_a_bad_edit_leaves_the_last_good_spec_in_force_across_a_restart(edit, message):
    queues = [team_queue("lab", 4), team_queue("a", 2, 2, parent="lab"), team_queue("b", 2, parent="lab")]
    world, name = Shared(node("n", gpus=8), *queues), edit["metadata"]["name"]
    world.queue_status(name)
    for step in (lambda: world.add(edit), world.restart):
        ready = condition(step(), name)
        assert (ready["status"], ready["message"].startswith(message)) == ("False", True), ready
        assert ready["message"].endswith("Generation 1 stays in force.")
        assert all(condition(world, each)["status"] == "True" for each in {"lab", "a", "b"} - {name})
    assert world.add(*singles("a", 3)).use() == {"a": 2}


def test_a_child_that_comes_before_its_parent_is_taken_up_when_that_does():
    world = Shared(team_queue("a", parent="lab"))
    assert condition(world, "a")["status"] == "False"
    assert condition(world.add(team_queue("lab")), "a")["status"] == "True"


def test_quota_is_kept_for_a_gang_as_it_frees_and_other_queues_go_on():
    hour = {"annotations": declared(expected_runtime_seconds=3600)} | BATCH
    world = Shared(
        node("n", gpus=8), team_queue("a", limit=4), team_queue("b"), *singles("a", 4, "old", **hour)
    )
    world.add(*team_gang("a", "g", 4)).advance(300)
    assert world.status("g")["reason"] == "QueueLimitReached"
    assert world.gang_message("g") == (
        f"the queue a uses 4 of its limit of 4 {GPU}, and this needs 4. "
        f"The queue a uses 4 of its share of 4 {GPU} (guaranteed 0). It is number 1 in that queue's line. "
        f"Quota has been kept since {timestamp(START + 300)}; "
        f"the start is estimated at {timestamp(START + 3600)}."
    )
    assert len(world.add(*singles("b", 4)).bound("b-")) == 4
    for index in range(4):
        world.add(*singles("a", 1, f"later{index}", **BATCH)).end(f"old-{index}")
    assert (len(world.bound("g")), world.bound("later")) == (4, {})


def test_pods_at_a_limit_hold_up_no_other_and_cost_one_attempt_a_completion():
    world = Shared(node("n", gpus=8), team_queue("a", limit=1), *singles("a", 300, **BATCH))
    assert world.reason("a-299") == "QueueLimitReached"
    assert world.add(pod("cpu-only", cpu=1, namespace="a")).bound("cpu-only")
    attempts, writes = world.attempts, world.writes["ReportPod"]
    assert list(world.end("a-0").bound("a-")) == ["a-1"]
    assert (world.attempts - attempts, world.writes["ReportPod"]) == (2, writes)


def test_a_pod_that_is_leaving_fills_the_limit_until_it_has_left():
    world = Shared(node("n", gpus=8), team_queue("a", limit=1), *singles("a", 2))
    world.get("a-0")["metadata"]["deletionTimestamp"] = timestamp(world.now + 30)
    world.store(world.get("a-0"))
    assert not world.settle().bound("a-1")
    assert world.let_victims_go().bound("a-1")


def with_devices(*queues):
    return Shared(device_class(), node("n"), resource_slice("n", 4), *queues)


def test_a_shared_claim_counts_once():
    world = with_devices(team_queue("a", resources=[{"name": "gpu" + DEVICES_SUFFIX, "limit": 2}]))
    sharers = (using(each, "both") for each in singles("a", 2, gpus=0))
    world.add(claim("both", request(2), namespace="a"), *sharers)
    world.add(*with_own_claims(singles("a", 1, "third", gpus=0), request(1)))
    assert (set(world.bound()), world.reason("third-0")) == ({"a-0", "a-1"}, "QueueLimitReached")
    assert (world.charged(), world.delete("a-0").restart().charged()) == ({"a": 2}, {"a": 2})
    assert world.delete("a-1").bound("third-0")


def test_devices_are_reclaimed_like_any_resource():
    world = with_devices(*(team_queue(name, resources=[{"name": "gpu" + DEVICES_SUFFIX}]) for name in "ab"))
    for team in "ab":
        world.add(*with_own_claims(singles(team, 4, gpus=0), request(1)))
    assert len(world.evicted) == 2


def test_usage_is_the_sum_over_bound_pods_that_have_not_finished():
    world = Shared(node("n", gpus=8), team_queue("a"), *team_gang("a", "g", 4, **BATCH))
    steps = [
        (lambda: world.end("g-0"), 3),
        (lambda: world.end("g-1", phase="Failed"), 2),
        (lambda: world.add(*singles("a", 1, "again", group="g", **BATCH)), 3),
        (lambda: world.delete("g-0", "g-1", "g-2"), 2),
        (lambda: world.delete("g-3", "again-0"), 0),
    ]
    for step, used in steps:
        assert step().charged().get("a", 0) == world.restart().charged().get("a", 0) == used


def naming(queue, namespace="a"):
    return pod("p", gpus=1, namespace=namespace, labels={QUEUE_LABEL: queue} if queue else None)


@pytest.mark.parametrize(
    ("waiting", "reason", "message"),
    [
        (naming("b"), "QueueNotAllowed", "the queue b is not open to the namespace a"),
        (naming("default"), "QueueNotAllowed", "the queue default is not open to the namespace a"),
        (naming("absent"), "QueueNotFound", "there is no TeamQueue absent"),
        (naming("lab"), "QueueNotAllowed", "the queue lab has children"),
        (naming(None, "both"), "QueueNotFound", "may use several queues (a, b): choose one with the label"),
    ],
)
def test_a_pod_without_a_queue_that_it_may_use_waits_and_is_told(waiting, reason, message):
    queues = [
        team_queue("lab"),
        *(team_queue(name, parent="lab", namespaces=[name, "both"]) for name in "ab"),
    ]
    world = Shared(node("n", gpus=1), *queues, waiting)
    assert (world.reason("p"), message in world.message("p")) == (reason, True)
    assert world.delete("lab", "a", "b", kind="TeamQueue").bound("p")


def test_access_follows_a_namespaces_labels():
    queue = team_queue("vision", namespaceSelector={"matchLabels": {"team": "vision"}})
    world = Shared(node("n", gpus=1), queue, manifest("v1", "Namespace", "a"), naming("vision"))
    assert not world.bound()
    assert world.add(manifest("v1", "Namespace", "a", labels={"team": "vision"})).charged() == {"vision": 1}


def test_a_gang_is_in_one_queue_which_its_volcano_group_may_name():
    queues = [team_queue(name, namespaces=["a"]) for name in "xy"]
    group = manifest(volcano.API_VERSION, "PodGroup", "v", "a", spec={"minMember": 2, "queue": "y"})
    pods = singles("a", 2, annotations={volcano.GROUP_ANNOTATION: "v"})
    assert Shared(node("n", gpus=2), *queues, group, *pods).charged() == {"y": 2}
    pods[0]["metadata"]["labels"] = {QUEUE_LABEL: "x"}
    assert "the members are in different queues: x, y" in Shared(*queues, group, *pods).message("a-1")


def test_a_running_pod_stays_charged_to_the_queue_that_it_started_in():
    world = Shared(node("n", gpus=1), *(team_queue(name, namespaces=["a"]) for name in "xy"), naming("x"))
    world.get("p")["metadata"]["labels"] = {QUEUE_LABEL: "y"}
    assert (world.add(world.get("p")).charged(), world.restart().charged()) == ({"x": 1}, {"x": 1})


@pytest.mark.parametrize("forged", [{QUEUE_ANNOTATION: "b"}, {STRENGTH_ANNOTATION: "guarantee-9"}])
def test_a_tenant_who_edits_the_annotations_gains_nothing_beyond_its_share(forged):
    world = Shared(node("n", gpus=4), team_queue("a"), team_queue("b"), *singles("a", 4))
    for each in world.all():
        each["metadata"]["annotations"] |= forged
    assert world.restart().add(*singles("b", 4)).rest().use() == {"a": 2, "b": 2}


def test_pods_that_stand_outside_reduce_what_there_is_to_share():
    critical = pod("critical", gpus=1, namespace="a", priority=2_000_000_000)
    world = Shared(node("n", gpus=6), team_queue("a", limit=0), team_queue("b"), critical)
    world.add(pod("other", gpus=1, node="n", scheduler="other", priority=HIGH), *singles("b", 8))
    assert (world.charged(), world.queue_status("b")["resources"][0]["share"]) == ({"b": 4}, "4")


def test_a_cut_evicts_nothing_until_another_queue_wants_the_room():
    world = Shared(node("n", gpus=9), team_queue("a", 8, 8), team_queue("b"), *singles("a", 8))
    world.add(team_queue("a", 4, 4)).add(*singles("a", 1, "more")).rest()
    assert (world.evicted, world.reason("more-0")) == ([], "QueueLimitReached")
    assert world.add(*singles("b", 9)).rest().use() == {"a": 4, "b": 5}


def test_past_usage_outlives_a_restart():
    world = Shared(node("n", gpus=1), team_queue("a"), team_queue("b"), *singles("a", 1, "old", **BATCH))
    hours = float(world.advance(3600).queue_status("a")["pastUsage"]["hours"])
    assert hours == pytest.approx(0.986, abs=0.001)
    world.restart().add(*singles("a", 1)).advance(1).add(*singles("b", 1))
    assert list(world.end("old-0").bound()) == ["b-0"]


def test_a_gang_that_waits_for_quota_is_told_how_its_queue_stands_and_who_borrows():
    world = Shared(
        node("n", gpus=8), team_queue("a", 4), team_queue("b", minRuntimeSeconds=600), *singles("b", 8)
    )
    world.add(*singles("a", 1)).advance(1).add(*team_gang("a", "g", 3))
    assert f"The queue a uses 0 of its share of 4 {GPU} (guaranteed 4), so this is within its guarantee" in (
        world.gang_message("g")
    )
    assert "Over their shares: b by 4. It is number 2 in that queue's line." in world.gang_message("g")


def test_a_gang_starts_with_the_members_that_its_limit_has_room_for():
    large = singles("a", 1, "large", gpus=4, group="g")
    assert Shared(node("n", gpus=8), team_queue("a", limit=2), *large, *team_gang("a", "g", 2)).use() == {
        "a": 2
    }


def test_the_quota_that_is_kept_for_a_gang_is_what_its_roles_need():
    worker = singles("a", 1, "worker", gpus=3, group="g", labels={"role": "worker"})
    waiting = [
        pod_group("g", 2, namespace="a", roles=[role("worker", 1)]),
        *singles("a", 2, "g", gpus=0, group="g"),
    ]
    world = Shared(node("n", gpus=8), team_queue("a", limit=4), *singles("a", 4, "old", **BATCH))
    world.add(*waiting, *worker).advance(300)
    for index in range(3):
        world.add(*singles("a", 1, f"later{index}", **BATCH)).end(f"old-{index}")
    assert world.bound("worker")
