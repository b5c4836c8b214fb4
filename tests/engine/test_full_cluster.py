"""Work follows change, and planning grows with the gang. Work is counted, never timed."""

import pytest

from muster.engine.placement import member
from muster.objects.times import timestamp
from tests.builders import RACK, manifest, node, pod, pod_group
from tests.device_builders import device_class, request, resource_slice, with_own_claim
from tests.engine.cast import HIGH, away_from, batch, gang, rules, running, slots
from tests.engine.leaks import assert_nothing_is_left
from tests.plugins.volumes.builders import DRIVER, claim, storage_class
from tests.world import World

BATCH = {"restartPolicy": "Never"}


def full(nodes, build=batch, **fields):
    """Nodes of 4 GPUs, all taken."""
    machines = [node(f"n{index}", cpu=64, gpus=4, rack=f"r{index % 2}") for index in range(nodes)]
    return [*machines, *(build(f"old-{i}", gpus=1, node=f"n{i // 4}", **fields) for i in range(4 * nodes))]


def queued_gangs(count, **spec):
    return [each for i in range(count) for each in gang(f"g{i}", 6 + i % 3, spec=spec, **BATCH)]


def attempts_for(world, change):
    before = world.attempts
    change(world)
    return world.attempts - before


def work_of(world, *manifests):
    """The steps of the costliest attempt that these manifests lead to."""
    world.add(*manifests, settle=False).deliver()
    works = []
    while world.scheduler.step(lambda trace: works.append(trace.work)):
        pass
    return max(works)


@pytest.mark.parametrize("count", [3, 30])
@pytest.mark.parametrize("spec", [{}, {"topology": {"required": RACK}}], ids=["anywhere", "in a rack"])
def test_completions_wake_no_gang_until_it_can_start(count, spec):
    world = World(*full(8), *queued_gangs(count, **spec)).advance(400)
    ending = ["old-0", "old-1", "old-2", "old-3", "old-8", "old-9"]
    assert attempts_for(world, lambda world: [world.end(name) for name in ending[:-1]]) == 0
    assert len(world.end(ending[-1]).bound("g0")) == 6
    assert_nothing_is_left(world)


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.add(node("n0", cpu=64, gpus=4, rack="r0", labels={"new": "label"})),
        lambda world: world.add(node("no-gpus")),
        lambda world: world.add(node("tainted", gpus=8, taints=[{"key": "k", "effect": "NoSchedule"}])),
        lambda world: world.delete("cpu-only"),
    ],
    ids=["label", "node without GPUs", "tainted node", "other pod"],
)
def test_a_change_that_cannot_help_wakes_no_gang(change):
    world = World(*full(8), pod("cpu-only", cpu=1, node="n0"), *queued_gangs(20)).advance(400)
    assert attempts_for(world, change) == 0


def test_a_completion_wakes_only_the_first_of_the_many_shapes_that_it_suits():
    waiting = [batch(f"p{index}", cpu=f"{100 + index}m") for index in range(100)]
    world = World(*full(2), *waiting)
    assert attempts_for(world, lambda world: world.end("old-0")) == 1
    assert list(world.bound("p")) == ["p0"]


def test_a_gang_whose_room_an_earlier_pod_takes_waits_for_that_too_without_planning_again():
    world = World(*slots(3), *running("old", 3, batch, runtime=1000), batch("earlier", runtime=5000))
    world.advance(1).add(*gang("g", 3, **BATCH)).advance(300)
    assert attempts_for(world.advance(600), lambda world: world.end("old-0")) == 1
    assert world.status("g")["reservation"]["expectedStart"] == timestamp(world.now + 5000)
    assert len(world.end("old-1", "old-2", "earlier").bound("g")) == 3


def test_a_pod_that_ends_early_no_longer_stretches_what_is_lent():
    old = [batch("long", runtime=5000, node="n0"), batch("short", runtime=1000, node="n1")]
    world = World(*slots(2), *old, *gang("g", 2)).advance(300).end("long")
    assert not world.add(batch("too-long", runtime=2000)).bound("too-long")
    assert world.add(batch("brief", runtime=100)).bound("brief")


def test_a_preemptor_is_not_tried_again_for_each_victim_that_leaves():
    world = World(*slots(8), *running("low", 8), *gang("g", 8, priority=HIGH))
    assert attempts_for(world, lambda world: [world.delete(f"low-{index}") for index in range(7)]) == 0
    assert world.gang_message("g") == "waiting for default/low-7 to leave."
    assert len(world.delete("low-7").bound("g")) == 8


def test_a_preemptor_for_devices_wakes_when_a_pod_becomes_evictable():
    low = with_own_claim(pod("low"), request(1))
    world = World(device_class(), node("a"), resource_slice("a", 1), *low)
    world.refuses = lambda verb, name: verb == "dry-run eviction"
    world.add(*with_own_claim(pod("high", priority=HIGH), request(1))).advance(10)
    world.refuses = lambda verb, name: False
    assert not world.evicted
    assert world.advance(300).evicted == ["low"]


def with_claims(manifests):
    claims = []
    for each in (each for each in manifests if each["kind"] == "Pod"):
        name = each["metadata"]["name"]
        each["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
        claims.append(claim(name))
    return [storage_class(provisioner=DRIVER), *claims, *manifests]


def budget(allowed):
    spec, status = {"selector": {"matchLabels": {"app": "old"}}}, {"disruptionsAllowed": allowed}
    return manifest("policy/v1", "PodDisruptionBudget", "old", "default", spec=spec, status=status)


LOW = {"labels": {"app": "old"}}
PLANS = {
    "preempts": lambda size: (full(size, pod, **LOW), gang("g", size, gpus=4, priority=HIGH)),
    "with a PVC each": lambda size: (full(size, pod), with_claims(gang("g", size, gpus=4, priority=HIGH))),
    "reserves with a PVC each": lambda size: (full(size), with_claims(gang("g", size, gpus=4))),
    "budgets and ties": lambda size: (
        [*full(size, pod, **LOW), budget(size)],
        gang("g", size, gpus=4, priority=HIGH),
    ),
    "a gang of victims": lambda size: (
        [*full(size, pod, group="old"), pod_group("old", 2 * size)],
        gang("g", size, gpus=4, priority=HIGH),
    ),
}


@pytest.mark.parametrize("scene", PLANS.values(), ids=PLANS)
def test_planning_grows_with_the_gang_and_not_with_its_square(scene):
    def work(size):
        there, arriving = scene(size)
        world = World(*there, profiles=rules(reserveAfterSeconds=0))
        steps = work_of(world, *arriving)
        assert sum(len(hold.pods) for hold in world.scheduler.view().holds()) == size
        return steps

    assert work(40) <= 4.5 * work(10)


def test_an_attempt_that_reaches_its_limit_says_so_and_holds_nothing(monkeypatch):
    monkeypatch.setattr(member, "MAX_WORK", 10)
    monkeypatch.setattr(member, "WORK_A_MEMBER", 0)
    world = World(*full(8, pod), *gang("g", 8, gpus=4, priority=HIGH))
    assert "planning stopped at its limit of 10 steps" in world.gang_message("g")
    assert (world.evicted, world.scheduler.view().holds()) == ([], [])
    assert_nothing_is_left(world)


def test_a_flood_of_hopeless_pods_keeps_another_namespace_waiting_for_only_some_of_them():
    hopeless = [pod(f"huge-{index}", cpu=f"{100_000 + index}m") for index in range(800)]
    world = World(*slots(2), *hopeless, pod("last"), pod("other", namespace="other"), settle=False)
    world.deliver()
    while not world.scheduler.view().assumed_count:
        assert world.step()
    assert world.attempts <= 510
    world.settle()
    assert world.attempts == 802
    assert world.scheduler.view().pending_count == 800


def test_costly_gangs_keep_another_namespace_waiting_for_only_some_of_them(monkeypatch):
    monkeypatch.setattr("muster.engine.queue.share._EXCESS_LIMIT", 1000)
    costly = []
    for index in range(10):
        fields = {"labels": {"of": f"g{index}"}, "affinity": away_from({"of": f"g{index}"})}
        costly += [
            pod_group(f"g{index}", 7),
            *(pod(f"g{index}-{i}", cpu=f"{i + 1}m", group=f"g{index}", **fields) for i in range(7)),
        ]
    world = World(*slots(6), *costly, pod("other", namespace="other"), settle=False)
    world.deliver()
    while not world.scheduler.view().assumed_count:
        assert world.step()
    assert world.attempts <= 2
    world.settle()
    assert all(world.status(f"g{index}")["reason"] == "Unschedulable" for index in range(10))
