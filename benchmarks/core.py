"""`python -m benchmarks.core`: how the cost of deciding grows, with no API server in the way.

Figures are CPU time. The first few pods, which build columns and counts, are not timed.
"""

import gc
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from benchmarks import full_cluster, planning, workloads
from benchmarks.driver import Driver
from benchmarks.scene import Replicas, Scene, node, node_name, nodes, pod
from benchmarks.workloads import Inputs, group, members

DECISIONS = 2000
UNTIMED = 50
REPEATS = 5
QUEUES = ((100, 50, 0), (1000, 0, 20_000), (1000, 1000, 20_000), (1000, 10_000, 200_000))
GANG_SIZES = (60, 600)


def seconds(scene: Scene) -> float:
    """To find a node for one pod of the scene, on average."""

    def once() -> float:
        core = Driver(scene)
        core.add(scene.pods[:UNTIMED])
        core.run()
        core.add(scene.pods[UNTIMED:])
        spent = core.run()
        if core.placed != len(scene.pods):
            raise SystemExit(f"only {core.placed} of {len(scene.pods)} pods found a node")
        gc.unfreeze()
        return spent

    return min(once() for _ in range(REPEATS)) / (len(scene.pods) - UNTIMED)


def backlog(workload: Callable[[Inputs], Scene], node_count: int) -> Scene:
    return Scene(nodes(node_count), workload(Inputs(DECISIONS / 5000, None)).pods)


def beside_pods(count: int) -> Scene:
    """The placed pods match the selectors of those to be placed."""
    places = [node_name(index % 5000) for index in range(count // 10)]
    running = [
        Replicas(f"old-{app}", pod(0, "10m", labels={"app": f"app-{app}"}), places) for app in range(10)
    ]
    scene = backlog(workloads.spread, 5000)
    for each in scene.pods:
        each["metadata"]["namespace"] = "background"
    return replace(scene, running=running)


def beside_gangs(count: int) -> Scene:
    waiting = [*(group(index, 8) for index in range(count)), *members(count, 8, gpus=8)]
    machines = [node(index, gpus=8 if index < 7 else 0) for index in range(5000)]
    return Scene([*machines, *waiting], [pod(100_000 + index) for index in range(DECISIONS)])


GROWTH: dict[str, tuple[Callable[[int], Scene], int]] = {
    "nodes, identical pods": (partial(backlog, workloads.basic), 5000),
    "nodes, distinct pods": (partial(backlog, workloads.distinct), 5000),
    "nodes, topology spread": (partial(backlog, workloads.spread), 5000),
    "nodes, anti-affinity": (partial(backlog, workloads.anti_affinity), 5000),
    "placed pods, topology spread": (beside_pods, 15_000),
    "waiting gangs": (beside_gangs, 500),
}


def growth(only: str) -> None:
    print("| What grows tenfold | From | Microseconds a decision | After | Ratio |\n|---|---|---|---|---|")
    for name, (scene, size) in GROWTH.items():
        if only in name:
            before, after = (1e6 * seconds(scene(each)) for each in (size, 10 * size))
            print(f"| {name} | {size:,} | {before:.0f} | {after:.0f} | {after / before:.1f} |", flush=True)


def queues() -> None:
    decision = seconds(backlog(workloads.basic, 1000))
    print(f"An ordinary decision on 1,000 nodes takes {1e6 * decision:.0f} microseconds.\n")
    print(
        "| Full nodes | Gangs waiting | Lone pods waiting "
        "| A completion, in decisions | Its attempts | A new node label, in decisions |"
    )
    print("|--:|--:|--:|--:|--:|--:|")
    for count, gangs, pods in QUEUES:
        costs = full_cluster.costs(count, gangs, pods, completions=min(2 * count, 1000))
        figures = f"{costs.completion / decision:.1f} | {costs.attempts:.2f} | {costs.label / decision:.1f}"
        print(f"| {count:,} | {gangs:,} | {pods:,} | {figures} |", flush=True)


def gangs() -> None:
    small, large = GANG_SIZES
    print(f"| A gang that | Milliseconds for {small} members | For {large} | Ratio |\n|---|--:|--:|--:|")
    for name, scene in planning.SCENES.items():
        before, after = (1e3 * min(planning.seconds(scene(size)) for _ in range(3)) for size in GANG_SIZES)
        print(f"| {name} | {before:.0f} | {after:.0f} | {after / before:.1f} |", flush=True)


def main(
    only: Annotated[
        str, typer.Argument(help="queues, gangs, or text in the names of some rows of growth.")
    ] = "",
) -> None:
    """Print the tables as Markdown."""
    if only not in ("queues", "gangs"):
        growth(only)
    for table in (queues, gangs):
        if only in ("", table.__name__):
            print()
            table()


if __name__ == "__main__":
    typer.run(main)
