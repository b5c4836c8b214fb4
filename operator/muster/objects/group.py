"""What a gang needs in order to start, whichever way it was declared."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from muster.api import names
from muster.api.faults import InvalidSpec, parse, quoted
from muster.api.podgroup import MAX_MEMBERS, CommunityPodGroupSpec, PodGroupSpec
from muster.objects.pod import Pod
from muster.objects.quantity import Quantity, amount
from muster.objects.selectors import Selector
from muster.objects.wire import Json


class GangKey(NamedTuple):
    namespace: str
    name: str
    controller_uid: str = ""
    """Set if the gang is declared by annotation, in which case `name` is its controller's."""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def gang_key(pod: Pod) -> GangKey | None:
    if name := pod.labels.get(names.POD_GROUP_LABEL):
        return GangKey(pod.namespace, name)
    if names.MIN_MEMBER_ANNOTATION in pod.annotations:
        owner = pod.controller or pod
        return GangKey(pod.namespace, owner.name, owner.uid)
    return None


def min_member_fault(text: str) -> str | None:
    """What is wrong with a value of the min-member annotation."""
    if text.isascii() and text.isdigit() and len(text) < 10 and 1 <= int(text) <= MAX_MEMBERS:
        return None
    return f"must be a whole number from 1 to {MAX_MEMBERS}, not {quoted(text)}"


class Role(NamedTuple):
    name: str
    min_member: int
    selector: Selector


@dataclass(frozen=True)
class GangSpec:
    min_member: int = 1
    min_resources: Mapping[str, int] = field(default_factory=dict)
    timeout: int | None = None
    roles: tuple[Role, ...] = ()
    required_topology: str | None = None
    preferred_topology: tuple[str, ...] = ()
    fault: str | None = None
    """Why the declaration cannot be used."""

    @classmethod
    def from_annotations(cls, pod: Pod) -> "GangSpec":
        text = pod.annotations[names.MIN_MEMBER_ANNOTATION]
        if fault := min_member_fault(text):
            return cls(fault=f"the annotation {names.MIN_MEMBER_ANNOTATION} {fault}")
        if pod.controller is None and int(text) > 1:
            return cls(
                fault=f"the annotation {names.MIN_MEMBER_ANNOTATION} groups the pods of a controller, "
                "and this pod has none: use a PodGroup"
            )
        return cls(
            int(text), required_topology=pod.annotations.get(names.REQUIRED_TOPOLOGY_ANNOTATION) or None
        )


@dataclass(frozen=True)
class PodGroup:
    """A PodGroup of muster's or of the community's."""

    api_version: str
    uid: str
    key: GangKey
    generation: int
    spec: GangSpec
    status: Json

    @property
    def is_community(self) -> bool:
        return self.api_version == names.COMMUNITY_API_VERSION

    @classmethod
    def parse(cls, manifest: Json) -> "PodGroup":
        metadata = manifest["metadata"]
        read = _community_spec if manifest["apiVersion"] == names.COMMUNITY_API_VERSION else _spec
        try:
            spec = read(manifest.get("spec") or {})
        except InvalidSpec as error:
            spec = GangSpec(fault=str(error))
        return cls(
            api_version=manifest["apiVersion"],
            uid=metadata["uid"],
            key=GangKey(metadata["namespace"], metadata["name"]),
            generation=metadata.get("generation", 1),
            spec=spec,
            status=manifest.get("status") or {},
        )


def _spec(data: Json) -> GangSpec:
    spec = parse(PodGroupSpec, data, ("spec",))
    return GangSpec(
        min_member=spec.min_member,
        min_resources=_amounts(spec.min_resources),
        timeout=spec.schedule_timeout_seconds,
        roles=tuple(
            Role(role.name, role.min_member, Selector.parse(role.selector.model_dump()))
            for role in spec.roles
        ),
        required_topology=spec.topology.required,
        preferred_topology=tuple(spec.topology.preferred),
    )


def _community_spec(data: Json) -> GangSpec:
    spec = parse(CommunityPodGroupSpec, data, ("spec",))
    return GangSpec(spec.min_member or 1, _amounts(spec.min_resources), spec.schedule_timeout_seconds)


def _amounts(quantities: Mapping[str, Quantity]) -> dict[str, int]:
    return {resource: amount(resource, quantity) for resource, quantity in quantities.items()}
