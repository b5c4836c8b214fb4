"""The waiting line: every pod and gang that something keeps from starting, with its place in its queue."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from muster.api.teamqueue import DEFAULT_QUEUE
from muster.engine.binding.cycle import WAITING_IN_PERMIT
from muster.engine.binding.stage import BindingStage
from muster.engine.decisions import Condition
from muster.engine.enqueue.units import Units
from muster.engine.gangs.gang import Gang
from muster.engine.gangs.membership import Gangs
from muster.engine.holds.holds import Holds
from muster.engine.pods import PendingPod, PendingPods, PodState
from muster.engine.status.reporter import Reporter
from muster.engine.teams.teams import Teams
from muster.engine.teams.tree import Queue
from muster.engine.unit import GangUnit, GroupUnit, Unit
from muster.framework.runtime import Frameworks


class Waiting(NamedTuple):
    """One entry of the line. A spare member is a Pod, and a spare segment a Gang."""

    namespace: str
    kind: Literal["Pod", "Gang"]
    name: str
    queue: str
    """Without TeamQueues all are in the default one. Empty for what has none, or stands outside them."""
    position: int
    """From 1, within its queue. What cannot be tried comes after all that can."""
    reason: str
    message: str
    """It may name the pods and gangs of any namespace."""
    expected_start: float | None
    scheduler_name: str
    created: float


class _Found(NamedTuple):
    pending: PendingPod
    """The pod, or any member of the gang."""
    gang: Gang | None
    unit: Unit | None
    condition: Condition


@dataclass(frozen=True)
class WaitingLine:
    """Reads the line from the owners of its parts, in one pass over the pending pods."""

    frameworks: Frameworks
    pods: PendingPods
    gangs: Gangs
    teams: Teams
    holds: Holds
    binding: BindingStage
    reporter: Reporter
    units: Units

    def entries(self) -> list[Waiting]:
        """By the name of the queue, and then by position."""
        lines: defaultdict[str, list[_Found]] = defaultdict(list)
        for found in self._find():
            lines[self._queue_name(found)].append(found)
        return [
            self._entry(found, queue, position)
            for queue in sorted(lines)
            for position, found in enumerate(sorted(lines[queue], key=_order), start=1)
        ]

    def _find(self) -> Iterator[_Found]:
        of_gangs = self.reporter.gang_conditions()
        seen: set[Gang | Unit] = set()
        for pending in self.pods:
            if (found := self._about(pending, of_gangs)) is None:
                continue
            if found.gang is None:
                yield found
            elif (whole := found.unit or found.gang) not in seen:
                seen.add(whole)
                yield found

    def _about(self, pending: PendingPod, of_gangs: Mapping[Gang, Condition]) -> _Found | None:
        """None if the pod is another scheduler's, has not had its first attempt, or is being bound."""
        pod = pending.pod
        if (framework := self.frameworks.get(pod.scheduler_name)) is None:
            return None
        if assumed := self.binding.assumed(pod.uid):
            progress = (assumed.cycle.quorum or assumed.cycle).progress()
            is_held = progress.reason == WAITING_IN_PERMIT
            return _of_unit(pending, assumed.cycle.unit, progress) if is_held else None
        gang = self.gangs.by_member.get(pod.uid) if framework.gang_rules else None
        if gang and gang in of_gangs and pending.state is not PodState.REFUSED:
            if self.binding.quorum_of(gang):
                return None
            return _Found(pending, gang, self.units.quorum_of(gang), of_gangs[gang])
        if pending.gate:
            return _Found(pending, None, None, Condition("SchedulingGated", pending.gate.status.reason))
        unit, condition = self.units.of(pending), self.reporter.condition(pending)
        # A member's own condition may date from when its gang lacked others.
        return None if condition is None or isinstance(unit, GangUnit) else _of_unit(pending, unit, condition)

    def _queue_name(self, found: _Found) -> str:
        if self.teams.books is None:
            return DEFAULT_QUEUE
        queue = found.unit.queue if found.unit else self.teams.queue_for([found.pending.pod])
        return queue.name if isinstance(queue, Queue) else ""

    def _entry(self, found: _Found, queue: str, position: int) -> Waiting:
        pod, gang, (reason, message, _) = found.pending.pod, found.gang, found.condition
        kept = self.holds.reservation(found.unit) if found.unit else None
        return Waiting(
            pod.namespace,
            "Gang" if gang else "Pod",
            gang.key.name if gang else pod.name,
            queue,
            position,
            reason,
            message.removeprefix(f"gang {gang.key}: ") if gang else message,
            kept.expected_start if kept else None,
            pod.scheduler_name,
            pod.created,
        )


def _of_unit(pending: PendingPod, unit: Unit | None, condition: Condition) -> _Found:
    return _Found(pending, unit.gang if isinstance(unit, GroupUnit) else None, unit, condition)


def _order(found: _Found) -> tuple[bool, tuple[float, ...]]:
    pending, unit = found.pending, found.unit
    return unit is None, unit.key if unit else (-pending.pod.priority, pending.pod.created, pending.serial)
