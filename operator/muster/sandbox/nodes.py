"""Manifests of simulated nodes and their GPUs."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
RACK = "example.com/rack"
GPU = "nvidia.com/gpu"
GPU_DRIVER = "gpu.example.com"

Manifest = dict[str, Any]

_OF_DRIVER = f'device.driver == "{GPU_DRIVER}"'
_MEMORY_GIB = 80
_PARTS = (2, 4)
"""A partitioned GPU has two halves and four quarters."""
MAX_PARTITIONED_GPUS = 16
"""Their devices must fit in one ResourceSlice."""


class GpuMode(StrEnum):
    """How GPUs that are published as devices can be allocated."""

    WHOLE = "whole"
    PARTITIONED = "partitioned"
    SHARED = "shared"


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
    gpu_mode: GpuMode = GpuMode.WHOLE

    def manifests(self) -> list[Manifest]:
        nodes = [self._node(index) for index in range(self.count)]
        if not (self.resource_slices and self.gpus):
            return nodes
        slices = [gpu_slice(node["metadata"]["name"], self.gpus, self.gpu_mode) for node in nodes]
        classes = partitioned_classes() if self.gpu_mode is GpuMode.PARTITIONED else [gpu_class()]
        return [*nodes, *classes, *slices]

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
    """A server without the gate DRAExtendedResource drops the extendedResourceName."""
    return _device_class(GPU_DRIVER, _OF_DRIVER, extendedResourceName=GPU)


def partitioned_classes() -> list[Manifest]:
    """One for whole GPUs, and one for their partitions."""
    is_whole = f'device.capacity["{GPU_DRIVER}"].memory.compareTo(quantity("{_MEMORY_GIB}Gi")) == 0'
    return [
        _device_class(GPU_DRIVER, f"{_OF_DRIVER} && {is_whole}", extendedResourceName=GPU),
        _device_class(f"partition.{GPU_DRIVER}", f"{_OF_DRIVER} && !({is_whole})"),
    ]


def _device_class(name: str, expression: str, **spec: str) -> Manifest:
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "DeviceClass",
        "metadata": {"name": name},
        "spec": {"selectors": [{"cel": {"expression": expression}}], **spec},
    }


def gpu_slice(node: str, gpus: int, mode: GpuMode = GpuMode.WHOLE) -> Manifest:
    """The GPUs of one node."""
    devices = [_device(index, f"gpu-{index}", _MEMORY_GIB) for index in range(gpus)]
    spec = {
        "driver": GPU_DRIVER,
        "nodeName": node,
        "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
        "devices": devices,
    }
    if mode is GpuMode.SHARED:
        for device in devices:
            device["allowMultipleAllocations"] = True
    elif mode is GpuMode.PARTITIONED:
        devices += (
            _device(index, f"gpu-{index}-{_MEMORY_GIB // parts}gi-{part}", _MEMORY_GIB // parts)
            for index in range(gpus)
            for parts in _PARTS
            for part in range(parts)
        )
        spec["sharedCounters"] = [
            {"name": each["name"], "counters": each["capacity"]} for each in devices[:gpus]
        ]
        for device in devices:
            counter_set = f"gpu-{device['attributes']['index']['int']}"
            device["consumesCounters"] = [{"counterSet": counter_set, "counters": device["capacity"]}]
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceSlice",
        "metadata": {"name": f"{node}-gpus"},
        "spec": spec,
    }


def _device(index: int, name: str, memory_gib: int) -> Manifest:
    """Each four GPUs share a NUMA node, which gives constraints something to match."""
    return {
        "name": name,
        "attributes": {
            "index": {"int": index},
            "numa": {"int": index // 4},
            "model": {"string": "simulated"},
            "driverVersion": {"version": "1.0.0"},
        },
        "capacity": {"memory": {"value": f"{memory_gib}Gi"}},
    }
