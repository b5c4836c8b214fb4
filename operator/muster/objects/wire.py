"""The fields of Pods and Nodes that are decoded at all. Everything else is skipped in the JSON."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field

from muster.objects.quantity import Quantity

Json = dict[str, Any]
ResourceList = dict[str, Quantity]


class _Wire(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    pass


class Owner(_Wire, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(_Wire, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[Owner, ...] = ()


class Resources(_Wire, frozen=True):
    requests: ResourceList = {}
    limits: ResourceList = {}


class Port(_Wire, frozen=True):
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = ""


class RestartRule(_Wire, frozen=True):
    action: str = ""


class Mount(_Wire, frozen=True):
    bind_mount_options: tuple[Any, ...] | None = None


class Container(_Wire, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources = field(default_factory=Resources)
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] | None = None
    volume_mounts: tuple[Mount, ...] | None = None


class LocalSource(_Wire, frozen=True):
    medium: str = ""


class Volume(_Wire, frozen=True):
    """Only the sources that bear on where a pod can run, after two that bear on whether it can be moved."""

    name: str = ""
    empty_dir: LocalSource | None = None
    host_path: LocalSource | None = None
    persistent_volume_claim: Json | None = None
    ephemeral: Json | None = None
    aws_elastic_block_store: Json | None = None
    azure_disk: Json | None = None
    azure_file: Json | None = None
    cinder: Json | None = None
    gce_persistent_disk: Json | None = None
    iscsi: Json | None = None
    portworx_volume: Json | None = None
    rbd: Json | None = None
    vsphere_volume: Json | None = None


class PodSpec(_Wire, frozen=True):
    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    preemption_policy: str = ""
    restart_policy: str = "Always"
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int = 30
    scheduling_gates: tuple[Json, ...] = ()
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    overhead: ResourceList | None = None
    resources: Resources | None = None
    node_selector: dict[str, str] | None = None
    affinity: Json | None = None
    tolerations: tuple[Json, ...] = ()
    topology_spread_constraints: tuple[Json, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[Json, ...] = ()
    host_network: bool | None = None
    host_users: bool | None = None
    # Kubernetes' own gang API, in later releases. Decoded so that such a pod can be refused.
    workload_ref: Json | None = None
    scheduling_group: Json | None = None


class Condition(_Wire, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class Terminated(_Wire, frozen=True):
    finished_at: datetime | None = None


class ContainerState(_Wire, frozen=True):
    terminated: Terminated | None = None


class ContainerStatus(_Wire, frozen=True):
    name: str = ""
    state: ContainerState | None = None
    resources: Resources | None = None
    allocated_resources: ResourceList = {}


class ClaimStatus(_Wire, frozen=True):
    name: str = ""
    resource_claim_name: str | None = None


class PodStatus(_Wire, frozen=True):
    phase: str = "Pending"
    start_time: datetime | None = None
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[ClaimStatus, ...] = ()
    resources: Resources | None = None
    allocated_resources: ResourceList | None = None


class Pod(_Wire, frozen=True):
    metadata: Metadata
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)


class Taint(_Wire, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""


class NodeSpec(_Wire, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Image(_Wire, frozen=True):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class NodeStatus(_Wire, frozen=True):
    allocatable: ResourceList = {}
    images: tuple[Image, ...] = ()
    declared_features: tuple[str, ...] | None = None


class Node(_Wire, frozen=True):
    metadata: Metadata
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)
