"""Every way of declaring a gang that muster reads.

To add one, give it a module with a `gang_key` and, if it has an object, a Dialect. Kubernetes' own PodGroup
has none yet: a pod that names one is refused, as an unsupported feature of its shape.
"""

from collections.abc import Collection

from muster.api.faults import InvalidSpec
from muster.objects.dialects import annotations, community, own, volcano
from muster.objects.group import GangKey, GangSpec, PodGroup
from muster.objects.pod import Pod
from muster.objects.wire import Json

DIALECTS = {each.api_version: each for each in (own.DIALECT, community.DIALECT, volcano.DIALECT)}
"""Of two groups that the same pods name, the one whose dialect is first applies."""


def gang_key(pod: Pod) -> GangKey | None:
    key = own.gang_key(pod)
    return key if key or not pod.annotations else annotations.gang_key(pod) or volcano.gang_key(pod)


def parse_group(manifest: Json) -> PodGroup:
    metadata, dialect = manifest["metadata"], DIALECTS[manifest["apiVersion"]]
    try:
        spec = dialect.spec(manifest.get("spec") or {})
    except InvalidSpec as error:
        spec = GangSpec(fault=str(error))
    return PodGroup(
        dialect=dialect,
        uid=metadata["uid"],
        key=GangKey(metadata["namespace"], metadata["name"], dialect.origin),
        generation=metadata.get("generation", 1),
        spec=spec,
        status=manifest.get("status") or {},
    )


def group_in_force(groups: Collection[PodGroup]) -> PodGroup | None:
    """Of some groups that have the same key."""
    return next((each for version in DIALECTS for each in groups if each.api_version == version), None)


def gang_spec(key: GangKey, group: PodGroup | None, members: Collection[Pod]) -> GangSpec | None:
    """The group's spec, with what the members' annotations add to it. None if it has no group yet."""
    if group:
        return annotations.amend(group.spec, members)
    return annotations.spec(members) if members and annotations.is_annotated(key) else None
