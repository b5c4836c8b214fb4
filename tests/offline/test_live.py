"""What `top` and the dashboard make of the objects that a scheduler has left on the API server."""

from html.parser import HTMLParser

from muster.objects.dialects.table import parse_group
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.offline.dashboard.colours import OTHERS, Colours
from muster.offline.dashboard.content import render
from muster.offline.live.mirror import Mirror
from muster.offline.live.reading import Reading
from tests.builders import GPU, node, pod, pod_group, profile, team_queue
from tests.offline.scenes import dumped
from tests.world import World, members

MARKUP = '"></title><script>alert(1)</script>'


def read(world, *profiles):
    mirror = Mirror(lambda: world.now)
    for each in world.all("Node"):
        mirror.scheduler.update_node(Node.parse(each))
    for each in world.all("PodGroup"):
        mirror.update_group(parse_group(each))
    for each in world.all("TeamQueue"):
        mirror.queues.update(each)
    for each in world.all("Pod"):
        mirror.update_pod(Pod.parse(each))
    for each in profiles:
        mirror.update_profile(each)
    return Reading(mirror)


def test_a_reservation_is_planned_again_and_said_to_be_an_estimate():
    batch = pod("batch", gpus=6, node="a", restartPolicy="Never")
    world = World(node("a", gpus=8), node("b", gpus=8), batch, pod_group("g", 2), *members("g", 2, gpus=8))
    assert (read(world).capacity.whole().resources[GPU].kept, read(world).notes_on_nodes()) == (0, [])
    world.advance(310)
    reading = read(world)
    assert reading.capacity.whole().resources[GPU].kept == 10
    assert "an estimate" in reading.notes_on_nodes()[0]


def test_what_is_idle_on_a_nominees_node_is_kept():
    world = World(node("a", gpus=8), pod("low", gpus=2), node("b"))
    world.add(pod("urgent", gpus=8, priority=10))
    amounts = read(world).capacity.whole().resources[GPU]
    assert (amounts.used, amounts.kept, amounts.free) == (2, 6, 0)


def test_the_line_has_a_gang_once_with_what_the_scheduler_said():
    world = World(node("a"), pod_group("g", 3), *members("g", 2), pod("big", cpu="9", priority=5))
    world.add(pod("other", scheduler="elsewhere"))
    line = [(each.name, len(each.pods), each.reason) for each in read(world).waiting]
    assert line == [
        ("default/big", 1, "Unschedulable"),
        ("default/g", 2, "WaitingForMembers"),
        ("default/other", 1, "Pending"),
    ]


def test_pods_of_a_profile_with_private_plugins_count_for_their_queue():
    ours = pod("p", gpus=2, namespace="vision", scheduler="private", node="a")
    world = World(node("a", gpus=8), team_queue("vision", 4), ours)
    spec = {"plugins": {"score": {"enabled": [{"name": "NotInstalledHere"}]}}}
    reading = read(world, dumped(profile("private", **spec), activeGeneration=1, active=spec))
    assert {each.name: each.resources[GPU].used for each in reading.queues} == {"default": 0, "vision": 2}


def test_names_are_text():
    class Tags(HTMLParser):
        def handle_starttag(self, tag, attrs):
            assert tag != "script"

    strange = node(MARKUP, gpus=8, labels={MARKUP: MARKUP}, resources={f"example.com/{MARKUP}": 1})
    pods = pod("p", gpus=1, namespace=MARKUP), pod(MARKUP, gpus=9, scheduler=MARKUP)
    page = render(read(World(strange, *pods)), MARKUP, Colours())
    Tags().feed(page)
    assert page.count("&lt;script&gt;") > 8


def test_an_empty_cluster_is_drawn():
    assert "Nothing waits." in render(read(World()), None, Colours())


def test_a_team_keeps_its_colour_while_it_is_among_the_largest():
    colours, teams = Colours(), list("bcdefghijk")
    colours.assign(teams)
    before = dict(colours.by_team)
    colours.assign(["a", *teams])
    assert [colours.of(team) for team in "bia"] == [before["b"], before["i"], before["j"]]
    assert colours.of("j") == OTHERS
