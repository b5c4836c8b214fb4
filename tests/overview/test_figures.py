"""The figures of `top` and of the metrics, read off an engine."""

from muster.overview.capacity import Capacity, rack_label
from muster.overview.resources import short
from muster.overview.usage import by_namespace, by_queue
from muster.service.metrics import overview
from tests.builders import GPU, RACK, ZONE, node, pod, pod_group, team_queue
from tests.world import World, members


def gpus_by_node(*manifests):
    world = World(*manifests)
    world.advance(300)  # From then on, a gang has room kept.
    return {each.name: each.resources[GPU] for each in Capacity(world.scheduler.view()).by_node()}


def test_reserved_room_is_used_until_its_pods_end_and_then_kept():
    batch = pod("batch", gpus=6, node="a", restartPolicy="Never")
    nodes = gpus_by_node(
        node("a", gpus=8), node("b", gpus=8), batch, pod_group("g", 2), *members("g", 2, gpus=8)
    )
    assert [(each.used, each.kept, each.free) for each in nodes.values()] == [(6, 2, 0), (0, 8, 0)]


def test_gpus_are_stranded_by_the_part_of_the_waiting_demand_that_cannot_use_them():
    elsewhere = {"nodeSelector": {"pool": "other"}}
    waiting = pod("large", gpus=6), pod("small", gpus=2, **elsewhere)
    assert gpus_by_node(node("a", gpus=4), *waiting)["a"].stranded == 4 * 6 / 8


def test_while_nothing_waits_the_running_pods_say_what_is_stranded():
    nodes = gpus_by_node(node("a", gpus=8), node("b", gpus=8), pod("greedy", cpu="4", gpus=1, node="a"))
    assert [each.stranded for each in nodes.values()] == [7, 0]


def test_no_gang_fits_on_a_node_that_is_cordoned_down_or_full_of_pods():
    down = [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]
    nodes = gpus_by_node(
        node("a", gpus=8, unschedulable=True), node("b", gpus=8, taints=down), node("c", gpus=8, pods=3)
    )
    assert [(each.unavailable, each.free) for each in nodes.values()] == [(8, 0), (8, 0), (0, 8)]
    assert [list(each.largest_gang.values()) for each in nodes.values()] == [[0] * 4, [0] * 4, [3, 3, 2, 1]]


def test_racks_are_in_natural_order_and_unlabelled_nodes_last():
    view = World(
        node("a", rack="r10"), node("b", rack="r2"), node("c"), node("d", rack="r2")
    ).scheduler.view()
    assert rack_label(view.cluster.nodes) == RACK
    assert [(each.name, each.nodes) for each in Capacity(view).by_label(RACK)] == [
        ("r2", 2),
        ("r10", 1),
        ("", 1),
    ]


def test_without_racks_zones_stand_in():
    world = World(node("a", zone="z", labels={"example.com/track": "stable"}))
    assert rack_label(world.scheduler.view().cluster.nodes) == ZONE


def test_a_pod_on_a_node_that_is_gone_counts_only_for_its_namespace():
    view = World(node("a", gpus=8), pod("lost", gpus=2, node="gone")).scheduler.view()
    assert Capacity(view).whole().resources[GPU].used == 0
    assert by_namespace(view, [GPU])[0].resources[GPU].used == 2


def test_a_namespace_is_split_by_queue_and_children_follow_their_parent():
    queues = team_queue("research", 8, namespaces=[]), team_queue("vision", 4, parent="research")
    ours = pod("ours", gpus=4, namespace="vision")
    theirs = pod("theirs", gpus=1, namespace="vision", node="a", scheduler="other")
    view = World(node("a", gpus=8), *queues, ours, theirs).scheduler.view()
    assert [(each.name, each.depth) for each in by_queue(view)] == [
        ("default", 0),
        ("research", 0),
        ("vision", 1),
    ]
    split = by_namespace(view, [GPU], view.queue_of)
    assert [(each.queue, each.resources[GPU].used) for each in split] == [("vision", 4), (None, 1)]


def test_series_are_bounded_and_what_is_left_out_is_counted():
    nodes = [node(f"n{index}", gpus=200, rack=f"r{index}") for index in range(103)]
    pods = [pod("p", gpus=index + 1, namespace=f"t{index}", node=f"n{index}") for index in range(102)]
    families = {
        each.name: each.samples for each in overview.overview_gauges(World(*nodes, *pods).scheduler.view())
    }
    assert {each.value for each in families["muster_namespace_used"]} == set(range(3, 103))
    assert len(families["muster_rack_stranded_gpus"]) == 100
    assert [families[f"muster_{each}_omitted"][0].value for each in ("namespaces", "racks")] == [2, 3]


def test_amounts_are_rounded_for_people():
    amounts = [("memory", 1.5 * 2**30), ("memory", 0), ("cpu", 0.25), (GPU, 40_000), (GPU, None)]
    assert [short(*each) for each in amounts] == ["1.5Gi", "0", "0.25", "40,000", "-"]
