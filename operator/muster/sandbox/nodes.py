"""Manifests of simulated nodes and their GPUs."""

from dataclasses import dataclass
from typing import Any

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
RACK = "example.com/rack"
GPU = "nvidia.com/gpu"
GPU_DRIVER = "gpu.example.com"

Manifest = dict[str, Any]


@dataclass(frozen=True)
class NodePool:
    """Equal nodes, dealt in turn to the zones, and within a zone to its racks."""

    count: int = 6
    cpu: str = "16"
    memory: str = "64Gi"
    gpus: int = 4
    zones: int = 3
    racks: int = 1  # in each zone
    resource_slices: bool = False  # GPUs as devices to claim, in place of an extended resource

    def manifests(self) -> list[Manifest]:
        nodes = [self._node(index) for index in range(self.count)]
        if not (self.resource_slices and self.gpus):
            return nodes
        slices = [gpu_slice(node["metadata"]["name"], self.gpus) for node in nodes]
        return [*nodes, gpu_class(), *slices]

    def _node(self, index: int) -> Manifest:
        position, zone = divmod(index, self.zones)
        labels = {ZONE: f"zone-{zone}", RACK: f"rack-{zone}-{position % self.racks}"}
        allocatable = {"cpu": self.cpu, "memory": self.memory}
        if self.gpus and not self.resource_slices:
            allocatable[GPU] = str(self.gpus)
        return simulated_node(f"node-{index:0{len(str(self.count - 1))}}", allocatable, labels)


def simulated_node(name: str, allocatable: dict[str, str], labels: dict[str, str]) -> Manifest:
    amounts = {"pods": "110", "ephemeral-storage": "500Gi", **allocatable}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, "kubernetes.io/os": "linux", **labels}},
        "status": {
            "capacity": amounts,
            "allocatable": amounts,
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    }


def gpu_class() -> Manifest:
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "DeviceClass",
        "metadata": {"name": GPU_DRIVER},
        "spec": {"selectors": [{"cel": {"expression": f'device.driver == "{GPU_DRIVER}"'}}]},
    }


def gpu_slice(node: str, gpus: int) -> Manifest:
    """The GPUs of one node. Each four share a NUMA node, which gives constraints something to match."""
    devices = [
        {
            "name": f"gpu-{index}",
            "attributes": {
                "index": {"int": index},
                "numa": {"int": index // 4},
                "model": {"string": "simulated"},
                "driverVersion": {"version": "1.0.0"},
            },
            "capacity": {"memory": {"value": "80Gi"}},
        }
        for index in range(gpus)
    ]
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceSlice",
        "metadata": {"name": f"{node}-gpus"},
        "spec": {
            "driver": GPU_DRIVER,
            "nodeName": node,
            "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
            "devices": devices,
        },
    }
