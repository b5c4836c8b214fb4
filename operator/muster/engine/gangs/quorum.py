"""The arithmetic of a quorum: which members count, and how many more are needed."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter, gt
from typing import NamedTuple

from muster.engine.gangs.segments import SegmentKey, segment_of
from muster.objects.group import GangSpec, Role
from muster.objects.pod import Pod


class Need(NamedTuple):
    """How many more members must be placed, at least: in all, and of each role."""

    total: int
    by_role: tuple[int, ...] = ()


@dataclass
class Census:
    """A gang's members at one moment, sorted by how they count."""

    live: list[Pod] = field(default_factory=list)
    """The members that are neither finished nor terminating."""
    placed: list[Pod] = field(default_factory=list)
    """The live members that are bound, or on their way to it."""
    succeeded: list[Pod] = field(default_factory=list)
    """The members that succeeded in the current run. One that exits cleanly as it is deleted has not."""
    written_off: list[Pod] = field(default_factory=list)
    """Stand-ins for the other members that a Job has seen end, and will not make again."""

    @property
    def ended(self) -> list[Pod]:
        """The members that count toward the quorum although they need no node."""
        return self.succeeded + self.written_off

    @property
    def counted(self) -> list[Pod]:
        return self.placed + self.ended


def roles_of(roles: Sequence[Role], pod: Pod) -> list[int]:
    return [index for index, role in enumerate(roles) if role.selector.matches(pod)]


class Headcount:
    """Some members, counted against a gang's minimums. Only whole segments count toward any of them."""

    def __init__(self, spec: GangSpec, pods: Collection[Pod] = ()) -> None:
        self.spec = spec
        self._minimums = [spec.min_member, *(role.min_member for role in spec.roles)]
        self._present = [0] * len(self._minimums)
        self._counting = self._present.copy() if spec.segments else self._present
        """Those of the members present that stand alone, or whose segments are whole."""
        self._whole_segments = [0] * len(spec.segments)
        self._segments: dict[SegmentKey, list[Pod]] = {}
        if spec.roles or spec.segments:
            self.add(pods)
        else:
            self._present[0] = len(pods)

    @property
    def count(self) -> int:
        """Of the members that count."""
        return self._counting[0]

    @property
    def by_role(self) -> list[int]:
        return self._counting[1:]

    @property
    def has_quorum(self) -> bool:
        return not any(self._lacking())

    @property
    def need(self) -> Need:
        """Members of a segment that is not whole yet count here, since they need not be placed again."""
        total, *by_role = (
            max(each - had, 0) for each, had in zip(self._minimums, self._present, strict=True)
        )
        return Need(max(total, sum(by_role), int(not self.has_quorum)), tuple(by_role))

    def counts(self, pod: Pod) -> bool:
        """Whether a member that is present stands alone, or its segment is whole."""
        key = segment_of(self.spec, pod)
        return key is None or len(self._segments[key]) >= self.spec.segments[key.rule].size

    def add(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._change(pod, 1)

    def remove(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._change(pod, -1)

    def is_helped_by(self, pods: Collection[Pod]) -> bool:
        """Whether these would bring the quorum nearer."""
        before = self._lacking()
        self.add(pods)
        after = self._lacking()
        self.remove(pods)
        return any(map(gt, before, after))

    def has_quorum_with(self, pods: Collection[Pod]) -> bool:
        self.add(pods)
        has_quorum = self.has_quorum
        self.remove(pods)
        return has_quorum

    def has_quorum_without(self, pods: Collection[Pod]) -> bool:
        self.remove(pods)
        has_quorum = self.has_quorum
        self.add(pods)
        return has_quorum

    def _lacking(self) -> tuple[int, int, int]:
        """In members: in all, for the roles, and for the minimums of segments."""
        total, *by_role = (
            max(each - had, 0) for each, had in zip(self._minimums, self._counting, strict=True)
        )
        in_segments = sum(
            max(rule.min_segments - whole, 0) * rule.size
            for rule, whole in zip(self.spec.segments, self._whole_segments, strict=True)
        )
        return max(total, sum(by_role), in_segments), sum(by_role), in_segments

    def _change(self, pod: Pod, change: int) -> None:
        self._tally(self._present, [pod], change)
        if not self.spec.segments:
            return
        key = segment_of(self.spec, pod)
        if key is None:
            self._tally(self._counting, [pod], change)
            return
        mates, size = self._segments.setdefault(key, []), self.spec.segments[key.rule].size
        if change > 0:
            mates.append(pod)
        if len(mates) >= size:
            self._tally(self._counting, mates if len(mates) == size else [pod], change)
            self._whole_segments[key.rule] += change * (len(mates) == size)
        if change < 0:
            mates.remove(pod)

    def _tally(self, counts: list[int], pods: list[Pod], change: int) -> None:
        counts[0] += change * len(pods)
        for pod in pods if self.spec.roles else ():
            for role in roles_of(self.spec.roles, pod):
                counts[1 + role] += change


def priority_of(spec: GangSpec, ended: Collection[Pod], live: Iterable[Pod]) -> int:
    """That of the lowest member that the quorum needs, if members are taken highest first."""
    headcount, by_priority = Headcount(spec, ended), attrgetter("priority")
    ranked = sorted(live, key=by_priority, reverse=True)
    for priority, pods in groupby(ranked, by_priority):
        if priority == ranked[-1].priority:
            break
        headcount.add(pods)
        if headcount.has_quorum:
            return int(priority)
    return ranked[-1].priority
