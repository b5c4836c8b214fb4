"""A record of one attempt, for `explain` and for comparisons with kube-scheduler."""

from dataclasses import dataclass

from muster.engine.algorithm.moving_attempt import MovingAttempt
from muster.engine.outcomes import Decided, Fits, MovesPods, Preempts, Reserves
from muster.engine.unit import GangUnit, GroupUnit
from muster.framework.attempt import Attempt
from muster.framework.diagnosis import Diagnosis
from muster.objects.pod import Pod


@dataclass(frozen=True)
class Trace:
    """What an attempt saw and decided. The cluster is as it saw it only while the tracer runs."""

    _attempt: MovingAttempt
    _outcome: Decided

    @property
    def is_gang(self) -> bool:
        return isinstance(self._attempt.unit, GangUnit)

    @property
    def attempts(self) -> list[Attempt]:
        """Each member's pass through the filters and scores. They can be asked further questions."""
        return [member.attempt for member in self._attempt.members]

    def diagnosis(self, attempt: Attempt) -> Diagnosis:
        return attempt.diagnose() if isinstance(self._attempt.unit, GroupUnit) else self._attempt.diagnosis

    def domains(self, pod: Pod) -> dict[str, str]:
        """The node labels that a member's gang and segment require: the plan's, or else the message's."""
        unit, planner = self._attempt.unit, self._attempt.planner
        nodes, rows = planner.cluster.nodes, {}
        plan = self._outcome.plan.placements if isinstance(self._outcome, Fits | Preempts) else []
        if key := unit.spec.required_topology:
            roomiest = (int(scope.argmax()) for scope in planner.topology().roomiest_first())
            rows[key] = plan[0].row if plan else next(roomiest, None)
        for segment in unit.segments if isinstance(unit, GroupUnit) else ():
            uids = {each.uid for each in (*segment.pods, *segment.placed)}
            if segment.topology and pod.uid in uids:
                mates = (each.row for each in (*plan, *planner.placed) if each.pod.uid in uids)
                rows[segment.topology] = next(mates, rows.get(segment.topology))
        found = ((key, nodes.label(key), row) for key, row in rows.items() if row is not None)
        return {key: str(label.values[label.codes[row]]) for key, label, row in found if label.codes[row]}

    @property
    def message(self) -> str | None:
        """Why it does not fit on the free room. None if it does."""
        return None if isinstance(self._outcome, Fits) else self._outcome.error.message

    @property
    def nodes(self) -> dict[str, str]:
        """Where each pod, by UID, is to be bound or nominated."""
        if not isinstance(self._outcome, Fits | Preempts):
            return {}
        infos = self._attempt.unit.framework.cluster.nodes.infos
        return {each.pod.uid: infos[each.row].name for each in self._outcome.plan.placements}

    @property
    def kept(self) -> list[tuple[Pod, str]]:
        """The pods for which room is to be kept as others end, each with the name of its node."""
        infos = self._attempt.planner.cluster.nodes.infos
        room = self._outcome.plan.room if isinstance(self._outcome, Reserves) else []
        return [(each.pod, infos[each.row].name) for each in room]

    @property
    def victims(self) -> list[Pod]:
        """The pods that must be gone first, whether it evicts them or they are leaving already."""
        return (
            [each.pod for each in self._outcome.plan.victims] if isinstance(self._outcome, Preempts) else []
        )

    @property
    def moves(self) -> list[tuple[Pod, str, str]]:
        """The moves that would start it, each from a node to a node, whether or not they are to be made."""
        infos, planned = self._attempt.planner.cluster.nodes.infos, self._attempt.moves
        return [
            (old.pod, infos[old.row].name, infos[new.row].name)
            for old, new in (planned.moves if planned else ())
        ]

    @property
    def is_moving(self) -> bool:
        """Whether those moves are to be made."""
        return isinstance(self._outcome, MovesPods)

    @property
    def work(self) -> int:
        """The steps that it cost."""
        return self._attempt.planner.effort.work

    @property
    def effort(self) -> int:
        """The trial placements that it cost."""
        return self._attempt.planner.effort.spent
