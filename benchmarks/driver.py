"""The engine with nothing around it, on a clock that is set by hand."""

import gc
import random
import time
from collections.abc import Iterable

from msgspec.structs import replace

from benchmarks.scene import Scene
from muster.engine import Bind, Evict, Scheduler
from muster.objects.dialects.table import parse_group
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.plugins.registry import built_in
from muster.reconcile.profiles import Policy
from muster.sandbox.nodes import Manifest


class Driver:
    """Bindings succeed at once, and victims stay. Each pod is created a millisecond after the last."""

    def __init__(self, scene: Scene) -> None:
        """It has the scene's objects and running pods, and not its backlog."""
        registry = built_in()
        self.now = 1_800_000_000.0
        self.scheduler = Scheduler(registry, lambda: self.now, random.Random(0))
        self.running: list[Pod] = []
        self.placed = self.evicted = self.attempts = 0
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
                self.now += 0.001
                self._update(replace(Pod.parse(manifest), created=self.now))
            elif kind == "Node":
                self.scheduler.update_node(Node.parse(manifest))
            elif kind == "PodGroup":
                self.scheduler.update_group(parse_group(manifest))
            elif kind in self.scheduler.watched:
                self.scheduler.update_object(kind, manifest)

    def complete(self, position: int) -> None:
        """The running pod at this position succeeds."""
        self.running[position], self.running[-1] = self.running[-1], self.running[position]
        self.scheduler.update_pod(replace(self.running.pop(), phase="Succeeded", ended=self.now))

    def run(self) -> float:
        """The CPU seconds until there is nothing left to do."""
        started = time.process_time()
        while self.scheduler.step():
            self.attempts += 1
            for decision in self.scheduler.take_decisions():
                if isinstance(decision, Bind):
                    self.placed += len(decision.assignments)
                    for each in decision.assignments:
                        self.scheduler.bound(each)
                        self._update(
                            replace(each.pod, node_name=each.node_name, phase="Running", started=self.now)
                        )
                elif isinstance(decision, Evict):
                    self.evicted += len(decision.victims)
        return time.process_time() - started

    def _update(self, pod: Pod) -> None:
        self.running += [pod] if pod.node_name else []
        self.scheduler.update_pod(pod)
