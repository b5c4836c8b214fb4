"""Gangs that their pods declare by annotations, with no object of their own."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import TypeAdapter, ValidationError

from muster.api import names
from muster.api.faults import quoted
from muster.api.model import MAX_INT32
from muster.api.podgroup import MAX_MEMBERS, MAX_TOPOLOGY_KEYS
from muster.objects.group import GangKey, GangSpec, Segments
from muster.objects.pod import Pod

_ORIGIN = "annotations:"
_TEMPLATE_HASH = "pod-template-hash"
_REVISION_HASH = "controller-revision-hash"
_LABEL_KEY = TypeAdapter(names.LabelKey)


def _number(least: int, most: int, text: str) -> int:
    if text.isascii() and text.isdigit() and len(text) <= 10 and least <= int(text) <= most:
        return int(text)
    raise ValueError(f"must be a whole number from {least} to {most}, not {quoted(text)}")


def _label_key(text: str) -> str | None:
    try:
        return _LABEL_KEY.validate_python(text.strip()) if text else None
    except ValidationError:
        raise ValueError(f'must name a label, such as "example.com/rack", not {quoted(text)}') from None


def _label_keys(text: str) -> tuple[str, ...]:
    if text.count(",") >= MAX_TOPOLOGY_KEYS:
        raise ValueError(f"must name at most {MAX_TOPOLOGY_KEYS} labels")
    return tuple(filter(None, (_label_key(each.strip()) for each in text.split(","))))


def _in_order(keys: Iterable[str]) -> tuple[str, ...]:
    """However they were written, with the labels that hold names first, so that a gang is "serve-0"."""
    return tuple(sorted(filter(None, map(str.strip, keys)), key=lambda key: (not key.endswith("name"), key)))


READERS: Mapping[str, Callable[[str], Any]] = {
    names.MIN_MEMBER_ANNOTATION: partial(_number, 1, MAX_MEMBERS),
    names.GROUP_BY_ANNOTATION: lambda text: _in_order(_label_keys(text)),
    names.REQUIRED_TOPOLOGY_ANNOTATION: _label_key,
    names.PREFERRED_TOPOLOGY_ANNOTATION: _label_keys,
    names.SEGMENT_SIZE_ANNOTATION: partial(_number, 1, MAX_MEMBERS),
    names.SEGMENT_TOPOLOGY_ANNOTATION: _label_key,
    names.RESTART_BROKEN_ANNOTATION: partial(_number, 0, MAX_INT32),
}
"""Each annotation that bears on a gang, with what reads its value or raises ValueError."""

_DECLARING = (names.MIN_MEMBER_ANNOTATION, names.GROUP_BY_ANNOTATION)


@dataclass(frozen=True)
class _Carrying:
    """The members that have an annotation. So a launcher can stay out of its workers' segments."""

    key: str

    def matches(self, pod: Pod) -> bool:
        return self.key in pod.annotations


def gang_key(pod: Pod) -> GangKey | None:
    if names.MIN_MEMBER_ANNOTATION not in pod.annotations:
        return None
    keys = _in_order(pod.annotations.get(names.GROUP_BY_ANNOTATION, "").split(","))
    if keys and all(key in pod.labels for key in keys):
        pairs = ",".join(f"{key}={pod.labels[key]}" for key in keys)
        return GangKey(pod.namespace, "-".join(pod.labels[key] for key in keys), _ORIGIN + pairs)
    name, identity = workload_of(pod)
    return GangKey(pod.namespace, name, _ORIGIN + identity)


def is_annotated(key: GangKey) -> bool:
    return key.origin.startswith(_ORIGIN)


def workload_of(pod: Pod) -> tuple[str, str]:
    """The name and the identity of what makes the pod. A Deployment stands for all its ReplicaSets."""
    owner, suffix = pod.controller, f"-{pod.labels.get(_TEMPLATE_HASH)}"
    if owner and owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
        name = owner.name.removesuffix(suffix)
        return name, f"Deployment/{name}"
    return (owner or pod).name, (owner or pod).uid


def spec(members: Collection[Pod]) -> GangSpec:
    """Of a gang that has no group."""
    current = _current(members)
    try:
        values = _agreed(current, READERS)
        minimum, group_by = values[names.MIN_MEMBER_ANNOTATION], values.get(names.GROUP_BY_ANNOTATION, ())
        for pod in current:
            _check_grouping(pod, minimum, group_by)
        size = values.get(names.SEGMENT_SIZE_ANNOTATION, 1)
        if minimum % size and all(names.SEGMENT_SIZE_ANNOTATION in pod.annotations for pod in current):
            raise ValueError(
                f"the annotation {names.MIN_MEMBER_ANNOTATION}, {minimum}, is no multiple of "
                f"{names.SEGMENT_SIZE_ANNOTATION}, {size}"
            )
        return _with(GangSpec(minimum), values)
    except ValueError as error:
        return GangSpec(fault=str(error))


def amend(base: GangSpec, members: Collection[Pod]) -> GangSpec:
    """A group's spec, with the members' annotations for what the group leaves unsaid."""
    keys = [key for key in READERS if key not in _DECLARING]
    if base.fault or all(pod.annotations.keys().isdisjoint(keys) for pod in members):
        return base
    try:
        return _with(base, _agreed(_current(members), keys))
    except ValueError as error:
        return replace(base, fault=str(error))


def _current(members: Collection[Pod]) -> list[Pod]:
    """The members whose annotations count: not those that have ended, or that a rollout is replacing."""
    live = [pod for pod in members if not (pod.finished or pod.terminating)]
    by_age = sorted(live or members, key=lambda pod: pod.created)
    newest = {workload_of(pod): _revision(pod) for pod in by_age}
    current = [pod for pod in by_age if _revision(pod) == newest[workload_of(pod)]]
    return current if live else current[-1:]


def _revision(pod: Pod) -> Hashable:
    return pod.labels.get(_TEMPLATE_HASH), pod.labels.get(_REVISION_HASH)


def _agreed(members: Iterable[Pod], keys: Iterable[str]) -> dict[str, Any]:
    """The value of each of these annotations that any member has. Raises ValueError."""
    values = {}
    for key in keys:
        carriers = {pod.annotations[key]: pod for pod in members if key in pod.annotations}
        try:
            read = {READERS[key](text): pod for text, pod in carriers.items()}
        except ValueError as error:
            raise ValueError(f"the annotation {key} {error}") from None
        if len(read) > 1:
            both = (f"{pod.name} has {quoted(pod.annotations[key])}" for pod in list(read.values())[:2])
            raise ValueError(f"the members disagree on the annotation {key}: {' and '.join(both)}")
        if read:
            values[key] = next(iter(read))
    return values


def _check_grouping(pod: Pod, minimum: int, group_by: tuple[str, ...]) -> None:
    if absent := [key for key in group_by if key not in pod.labels]:
        raise ValueError(
            f"the annotation {names.GROUP_BY_ANNOTATION} names the label {absent[0]}, which {pod.name} lacks"
        )
    if not (group_by or pod.controller) and minimum > 1:
        raise ValueError(
            f"the annotation {names.MIN_MEMBER_ANNOTATION} groups the pods of a controller, "
            f"and this pod has none: use a PodGroup, or {names.GROUP_BY_ANNOTATION}"
        )


def _with(base: GangSpec, values: Mapping[str, Any]) -> GangSpec:
    size, topology = values.get(names.SEGMENT_SIZE_ANNOTATION), values.get(names.SEGMENT_TOPOLOGY_ANNOTATION)
    segments = base.segments or ((Segments(size, _Carrying(names.SEGMENT_SIZE_ANNOTATION)),) if size else ())
    if topology and not segments:
        raise ValueError(
            f"the annotation {names.SEGMENT_TOPOLOGY_ANNOTATION} needs {names.SEGMENT_SIZE_ANNOTATION}"
        )
    restart = base.restart_broken_after
    return replace(
        base,
        required_topology=base.required_topology or values.get(names.REQUIRED_TOPOLOGY_ANNOTATION),
        preferred_topology=base.preferred_topology or values.get(names.PREFERRED_TOPOLOGY_ANNOTATION, ()),
        segments=tuple(
            each._replace(required_topology=each.required_topology or topology) for each in segments
        ),
        restart_broken_after=values.get(names.RESTART_BROKEN_ANNOTATION) if restart is None else restart,
    )
