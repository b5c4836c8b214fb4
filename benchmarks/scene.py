"""What a cluster holds when a run begins, and the manifests to build that from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from muster.sandbox.nodes import GPU, RACK, ZONE, Manifest, simulated_node

# The pods to be scheduled, and the pods that are there already.
BACKLOG = "backlog"
BACKGROUND = "background"


@dataclass(frozen=True)
class Replicas:
    """Copies of a running pod in the background namespace, one for each entry of `nodes`."""

    app: str
    model: Manifest
    nodes: Sequence[str]

    def name(self, index: int) -> str:
        return f"{self.app}-{index:06}"

    def manifest(self, index: int, node: str) -> Manifest:
        metadata = self.model["metadata"] | {"name": self.name(index), "namespace": BACKGROUND}
        return self.model | {"metadata": metadata, "spec": self.model["spec"] | {"nodeName": node}}


@dataclass(frozen=True)
class Scene:
    objects: list[Manifest]  # everything but pods
    pods: list[Manifest] = field(default_factory=list)
    running: list[Replicas] = field(default_factory=list)
    later: list[Manifest] = field(default_factory=list)  # created while the scheduler runs
    completing: dict[str, str] = field(default_factory=dict)  # running pods that will end, and their nodes

    @property
    def running_count(self) -> int:
        return sum(len(replicas.nodes) for replicas in self.running)


def manifest(
    api_version: str, kind: str, name: str, namespace: str | None = BACKLOG, **body: Any
) -> Manifest:
    metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def node_name(index: int) -> str:
    return f"node-{index:06}"


def node(index: int, cpu: str = "4", memory: str = "32Gi", gpus: int = 0, **labels: str) -> Manifest:
    allocatable = {"cpu": cpu, "memory": memory} | ({GPU: str(gpus)} if gpus else {})
    topology = {ZONE: f"zone-{index % 10}", RACK: f"rack-{index % 50}"}
    return simulated_node(node_name(index), allocatable, topology | labels)


def nodes(count: int) -> list[Manifest]:
    return [node(index) for index in range(count)]


def pod(
    index: int,
    cpu: str = "100m",
    memory: str = "500Mi",
    gpus: int = 0,
    labels: dict[str, str] | None = None,
    **spec: Any,
) -> Manifest:
    """Both schedulers serve the name `muster`, so that they can be given the very same data."""
    limits = {GPU: str(gpus)} if gpus else {}
    resources = {"requests": {"cpu": cpu, "memory": memory, **limits}, "limits": limits}
    container = {"name": "main", "image": "registry.k8s.io/pause:3.10", "resources": resources}
    spec = {"schedulerName": "muster", "containers": [container], **spec}
    result = manifest("v1", "Pod", f"pod-{index:06}", spec=spec)
    result["metadata"]["labels"] = labels or {}
    return result
