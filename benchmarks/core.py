"""`python -m benchmarks.core`: how the cost of deciding grows, with no API server in the way.

Figures are CPU time, and the best of five. The first few pods, which build columns and counts, are not timed.
"""

import gc
import random
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from benchmarks import workloads
from benchmarks.scene import Replicas, Scene, node, node_name, nodes, pod
from benchmarks.workloads import Inputs, group, members
from muster.engine import Bind, Scheduler
from muster.objects.group import PodGroup
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.plugins.registry import built_in
from muster.reconcile.profiles import Policy
from muster.sandbox.nodes import Manifest

DECISIONS = 2000
UNTIMED = 50
REPEATS = 5


class Core:
    """A scheduler whose bindings succeed at once."""

    def __init__(self, scene: Scene) -> None:
        registry = built_in()
        self.scheduler = Scheduler(registry, lambda: 0.0, random.Random(0))
        self.placed = 0
        Policy(self.scheduler, registry)
        self.add(scene.objects)
        self.add(each.manifest(*place) for each in scene.running for place in enumerate(each.nodes))
        self.run()
        gc.freeze()

    def add(self, manifests: Iterable[Manifest]) -> None:
        for manifest in manifests:
            kind, metadata = manifest["kind"], manifest["metadata"]
            uid = f"{kind}/{metadata.get('namespace')}/{metadata['name']}"
            manifest = manifest | {"metadata": metadata | {"uid": uid}}
            if kind == "Pod":
                self.scheduler.update_pod(Pod.parse(manifest))
            elif kind == "Node":
                self.scheduler.update_node(Node.parse(manifest))
            elif kind == "PodGroup":
                self.scheduler.update_group(PodGroup.parse(manifest))
            elif kind in self.scheduler.watched:
                self.scheduler.update_object(kind, manifest)

    def run(self) -> float:
        """The CPU seconds until there is nothing left to do."""
        started = time.process_time()
        while self.scheduler.step():
            for decision in self.scheduler.take_decisions():
                if isinstance(decision, Bind):
                    self.placed += len(decision.assignments)
                    for assignment in decision.assignments:
                        self.scheduler.bound(assignment)
        return time.process_time() - started


def seconds(scene: Scene) -> float:
    """To find a node for one pod of the scene, on average."""

    def once() -> float:
        core = Core(scene)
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


def main(
    only: Annotated[str, typer.Argument(help="Run only the rows whose name has this in it.")] = "",
) -> None:
    """Print the table as Markdown."""
    print("| What grows tenfold | From | Microseconds a decision | After | Ratio |\n|---|---|---|---|---|")
    for name, (scene, size) in GROWTH.items():
        if only in name:
            before, after = (1e6 * seconds(scene(each)) for each in (size, 10 * size))
            print(f"| {name} | {size:,} | {before:.0f} | {after:.0f} | {after / before:.1f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
