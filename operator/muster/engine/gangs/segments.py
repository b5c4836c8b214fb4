"""Which segment each member of a gang is in."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from muster.objects.group import GangSpec, Segments
from muster.objects.pod import Pod
from muster.objects.ranks import rank_of, sortable


class SegmentKey(NamedTuple):
    """The keys of one rule sort in the order of their ranks."""

    rule: int
    """Its position in the spec's segments."""
    values: tuple[str, ...]
    number: int = 0


class Segment(NamedTuple):
    """Pending members that are bound together or not at all. One that stands alone has no `rule`."""

    pods: list[Pod]
    rule: Segments | None = None
    placed: Sequence[Pod] = ()
    """The rest of the segment, which has nodes already."""

    @property
    def topology(self) -> str | None:
        return self.rule.required_topology if self.rule else None


def segment_of(spec: GangSpec, pod: Pod) -> SegmentKey | None:
    """None for a member that stands alone, and for one that `fault_in` names."""
    position = _rule_of(spec, pod)
    if position is None:
        return None
    rule = spec.segments[position]
    if rule.group_by is None:
        rank = rank_of(pod, spec.rank_label)
        return None if rank is None else SegmentKey(position, rank.within, rank.number // rule.size)
    if all(key in pod.labels for key in rule.group_by):
        return SegmentKey(position, tuple(sortable(pod.labels[key]) for key in rule.group_by))
    return None


def divide(spec: GangSpec, counted: Iterable[Pod], ready: Iterable[Pod]) -> list[Segment]:
    """The segments that `ready` members can complete, in the order of their ranks.

    A member that is in none of them must wait for more of its segment, or for it to be bound.
    """
    present: dict[SegmentKey | None, list[Pod]] = {}
    pending: dict[SegmentKey | None, list[Pod]] = {}
    for pods, by_key in ((counted, present), (ready, pending)):
        for pod in pods:
            by_key.setdefault(segment_of(spec, pod), []).append(pod)
    segments = [Segment([pod]) for pod in pending.get(None, ())]
    for key in sorted(filter(None, pending)):
        rule, mates = spec.segments[key.rule], present.get(key, [])
        placed, lacking = [pod for pod in mates if not pod.finished], rule.size - len(mates)
        if lacking <= 0:
            segments += (Segment([pod], rule, placed) for pod in pending[key])
        elif lacking <= len(pending[key]):
            segments.append(Segment(pending[key][:lacking], rule, placed))
    return segments


def describe(spec: GangSpec, pod: Pod) -> str:
    """The segment of a member that has one, as in "the segment of ranks 6 to 11"."""
    key = segment_of(spec, pod)
    assert key
    rule = spec.segments[key.rule]
    if rule.group_by is None:
        return f"the segment of ranks {key.number * rule.size} to {(key.number + 1) * rule.size - 1}"
    labels = ", ".join(f"{each}={pod.labels[each]}" for each in rule.group_by)
    return f"the segment of {rule.size}{f' with {labels}' if labels else ''}"


def fault_in(spec: GangSpec, live: Iterable[Pod]) -> str | None:
    """Why these members cannot be divided into segments."""
    holders: dict[object, Pod] = {}
    for pod in live if spec.segments else ():
        if (position := _rule_of(spec, pod)) is None:
            continue
        group_by = spec.segments[position].group_by
        if group_by is not None:
            if absent := [key for key in group_by if key not in pod.labels]:
                return f"the pod {pod.name} lacks the label {absent[0]}, by which segments are grouped"
        elif (rank := rank_of(pod, spec.rank_label)) is None:
            label = f"the label {spec.rank_label}" if spec.rank_label else "an index label"
            return f"the pod {pod.name} has no rank, which segments need: {label} with a whole number"
        elif (other := holders.setdefault((position, rank), pod)) is not pod:
            return f"the pods {other.name} and {pod.name} both have the rank {rank.number}"
    return None


def _rule_of(spec: GangSpec, pod: Pod) -> int | None:
    return next((position for position, rule in enumerate(spec.segments) if rule.selector.matches(pod)), None)
