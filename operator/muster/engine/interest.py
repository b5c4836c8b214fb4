"""Whether what has changed could help a unit that was turned down."""

import math
from collections.abc import Hashable, Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from muster.engine.holds import Holds, Nomination, Reservation
from muster.engine.unit import Unit
from muster.framework.attempt import Attempt
from muster.framework.events import ASSIGNED_POD_DELETE, NODE_DELETE, NODE_UPDATE, ClusterEvent, Hint, always
from muster.framework.plugin import Reads
from muster.objects.group import gang_key
from muster.objects.pod import Pod
from muster.state.nodes import NodeTable

# Past these numbers it is cheaper to assume that something helped than to look.
_MAX_EVENTS = 256
_MAX_ROWS = 256


class Changes:
    """What has happened since the queue last looked."""

    def __init__(self) -> None:
        self.events: dict[str, list[ClusterEvent]] = {}
        self.rows: dict[int, str] = {}
        """The nodes that may take more than they did, each with the name of the event."""
        self.node_added = False
        self.lasting = False
        """Whether any of it is other than a batch pod's end, which a gang that could reserve had foreseen."""
        self._lowest: float | None = None

    def __bool__(self) -> bool:
        return bool(self.rows or self.events)

    def note(self, event: ClusterEvent) -> None:
        self.lasting |= event.name != ASSIGNED_POD_DELETE
        events = self.events.setdefault(event.name, [])
        if len(events) <= _MAX_EVENTS:
            events.append(event)

    def opened(self, rows: Iterable[int], event_name: str, lasting: bool = True) -> None:
        self.rows.update(dict.fromkeys(rows, event_name))
        self.lasting |= lasting

    @cached_property
    def row_array(self) -> NDArray[np.intp]:
        return np.fromiter(self.rows, np.intp, len(self.rows))

    def lowest_priority(self, nodes: NodeTable) -> float:
        """Of the pods on the rows."""
        if self._lowest is None and len(self.rows) > _MAX_ROWS:
            self._lowest = -math.inf
        elif self._lowest is None:
            placements = (each for row in self.rows for each in nodes.infos[row].placements.values())
            self._lowest = min((each.pod.priority for each in placements), default=math.inf)
        return self._lowest


class Interest:
    """Local filters need no hints: they are simply run on the nodes that have changed."""

    def __init__(self, unit: Unit, attempts: list[Attempt], rejectors: set[str], holds: Holds) -> None:
        """`attempts` has one for each kind of member. `rejectors` may name extenders as well as plugins."""
        framework = unit.framework
        plugins = [framework.plugins.get(name) for name in rejectors]
        self.rejectors = rejectors
        self.hints: dict[str, dict[str, Hint]] = {}
        """By event name, then by plugin."""
        for name in rejectors:
            for event_name, hint in framework.hints.get(name, {}).items():
                self.hints.setdefault(event_name, {})[name] = hint
        if unit.gang and unit.spec.required_topology and (unit.partly_bound or not unit.is_quorum):
            # The members that are placed tie the rest to their domain only while they are in it.
            self.hints.setdefault(ASSIGNED_POD_DELETE, {})["topology"] = _is_fellow_member
            for event_name in (NODE_UPDATE, NODE_DELETE):
                self.hints.setdefault(event_name, {})["topology"] = always
        self.is_opaque = any(plugin is None or plugin.reads is Reads.ANYTHING for plugin in plugins)
        """Whether help may come without any event."""
        self._wants_room = self.is_opaque or any(
            plugin and plugin.reads is not Reads.CLUSTER for plugin in plugins
        )
        self._attempts = attempts
        self._holds = holds
        self._nodes = framework.handle.cluster.nodes
        self._priority = unit.priority
        self._is_gang = unit.is_quorum
        self._counts_all_room = unit.is_quorum and bool(unit.spec.min_resources)
        self._preempts = attempts[0].pod.may_preempt and not isinstance(unit.hold, Nomination)
        self.key: Hashable = unit
        if not (unit.is_quorum or framework.profile.spec.extenders):
            self.key = (framework, unit.gang, attempts[0].key(), unit.priority, unit.runtime, self._preempts)

    def merge(self, other: "Interest") -> None:
        self.rejectors = self.rejectors | other.rejectors
        self._wants_room |= other._wants_room
        for event_name, hints in other.hints.items():
            self.hints[event_name] = self.hints.get(event_name, {}) | hints

    def helped_by(self, changes: Changes) -> str | None:
        """The name of an event that may have helped."""
        try:
            if changes.rows and (self._wants_room or changes.node_added) and self._could_use(changes):
                return next(iter(changes.rows.values()))
            for name in self.hints.keys() & changes.events.keys():
                events, hints = changes.events[name], self.hints[name].values()
                if len(events) > _MAX_EVENTS or any(
                    hint(attempt.pod, event)
                    for attempt in self._attempts
                    for hint in hints
                    for event in events
                ):
                    return name
        except Exception:
            return "ForceActivate"  # The attempt will run into the same fault, and report it.
        return None

    def _could_use(self, changes: Changes) -> bool:
        if not self.rejectors or self._counts_all_room:
            return True
        hopeful = False
        for attempt in self._attempts:
            passes, might_pass = attempt.prospects(changes.row_array)
            if passes.any():
                return True
            hopeful = hopeful or bool(might_pass.any())
        if not hopeful:
            return False
        if (self._is_gang and changes.lasting) or (
            self._preempts and changes.lowest_priority(self._nodes) < self._priority
        ):
            return True
        # The filters have just counted holds that may give way to this unit when its turn comes.
        return any(
            isinstance(hold, Reservation) or hold.unit.priority < self._priority
            for hold in self._holds.on(changes.rows)
        )


def _is_fellow_member(pod: Pod, event: ClusterEvent) -> bool:
    return gang_key(pod) == gang_key(event.old)
