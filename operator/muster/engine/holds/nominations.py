"""Where each preemptor is nominated, like kube-scheduler's nominator."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from muster.engine.holds.hold import Nomination
from muster.engine.holds.holds import Holds
from muster.engine.placement.member import Plan
from muster.engine.pods import PendingPod
from muster.engine.unit import Unit
from muster.state.cluster import Cluster
from muster.state.placement import Placement


class Nominations:
    """The nominated node of each pod. It outlives the hold: a new unit, or a new leader, plans from it."""

    def __init__(self, cluster: Cluster, holds: Holds) -> None:
        self._cluster = cluster
        self._holds = holds
        self._nodes: dict[PendingPod, str] = {}
        self._overdue: WeakKeyDictionary[Unit, list[Placement]] = WeakKeyDictionary()

    def node_of(self, pending: PendingPod) -> str:
        """Empty if the pod is not nominated."""
        return self._nodes.get(pending, "")

    def adopt(self, pending: PendingPod) -> None:
        """Take up what the pod's status says."""
        self._nodes.pop(pending, None)
        if pending.pod.nominated_node:
            self._nodes[pending] = pending.pod.nominated_node

    def nominate(self, unit: Unit, plan: Plan, kind: type[Nomination] = Nomination) -> Nomination:
        """Hold the plan's room for the unit."""
        return self.add(kind(unit, plan.placements, plan.victims, plan.releases, plan.local_filters()))

    def add(self, hold: Nomination) -> Nomination:
        self.withdraw(hold.unit.members)
        members = {member.pod.uid: member for member in hold.unit.members}
        for placement in hold.placements:
            self._nodes[members[placement.pod.uid]] = self._cluster.nodes.infos[placement.row].name
        self._holds.add(hold)
        return hold

    def withdraw(self, pods: Iterable[PendingPod]) -> None:
        for pending in pods:
            self._nodes.pop(pending, None)

    def note_overdue(self, unit: Unit, now: float) -> bool:
        """Remember the victims that the unit has given up on, before it plans anew. True if there are any."""
        hold = self._holds.nomination(unit)
        late = (
            [each for each in hold.remaining(self._cluster) if unit.has_given_up_on(each, now)]
            if hold
            else []
        )
        if late:
            self._overdue[unit] = self.overdue(unit) + late
        return bool(late)

    def overdue(self, unit: Unit) -> list[Placement]:
        """The victims that did not leave in time, and are still there."""
        return [each for each in self._overdue.get(unit, ()) if not self._cluster.has_left(each.pod)]
