"""The waiting line, as the view shows it."""

from muster.api.names import MIN_MEMBER_ANNOTATION, QUEUE_LABEL
from tests.builders import node, pod, pod_group, team_queue
from tests.engine.teams import singles
from tests.world import START, World, members, owned_by


def line(world):
    return [(e.queue, e.position, e.kind, e.name, e.reason) for e in world.scheduler.view().waiting()]


def test_what_can_be_tried_stands_in_order_ahead_of_what_cannot():
    world = World(node("n", gpus=1), pod_group("short", 3), *members("short", 2))
    world.add(pod("gated", schedulingGates=[{"name": "a"}]), pod("foreign", scheduler="other"), pod("runs"))
    world.add(*owned_by("job", *(pod(n, gpus=1, annotations={MIN_MEMBER_ANNOTATION: "2"}) for n in "ab")))
    world.add(pod("urgent", gpus=2, priority=10))
    assert line(world) == [
        ("default", 1, "Pod", "urgent", "Unschedulable"),
        ("default", 2, "Gang", "job", "Unschedulable"),
        ("default", 3, "Gang", "short", "WaitingForMembers"),
        ("default", 4, "Pod", "gated", "SchedulingGated"),
    ]
    assert world.scheduler.view().unserved() == {("default", "other")}


def test_each_team_queue_has_a_line_of_its_own():
    world = World(node("n", gpus=1), team_queue("a"), team_queue("b"), *singles("a", 2, gpus=2))
    world.add(*singles("b", 1, gpus=2), pod("lost", namespace="b", labels={QUEUE_LABEL: "none"}))
    assert [each[:2] + each[3:4] for each in line(world)] == [
        ("", 1, "lost"),
        ("a", 1, "a-0"),
        ("a", 2, "a-1"),
        ("b", 1, "b-0"),
    ]
    assert world.scheduler.view().queues_open_to("a") == ["a"]


def test_a_gang_with_room_kept_has_an_expected_start():
    batch = {"gpus": 1, "restartPolicy": "Never", "activeDeadlineSeconds": 600}
    world = World(node("n", gpus=2), pod("runs", **batch))
    world.add(pod_group("train", 2), *members("train", 2, **batch)).advance(300)
    [entry] = world.scheduler.view().waiting()
    assert entry.expected_start == START + 600


def test_a_pod_on_its_way_is_not_in_it_and_the_version_rests_when_the_line_does():
    world = World(node("n", gpus=1)).add(pod("large", gpus=2), settle=False)
    view = world.scheduler.view()
    world.deliver()
    world.scheduler.catch_up()
    untried = view.waiting_version
    assert view.waiting() == []
    world.settle()
    tried = view.waiting_version
    assert tried != untried
    world.advance(30)
    assert view.waiting_version == tried
    world.delete("large")
    assert (view.waiting(), view.waiting_version == tried) == ([], False)
