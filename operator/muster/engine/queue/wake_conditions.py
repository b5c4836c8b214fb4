"""Whether what has changed could help a unit that was turned down."""

import math
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from muster.engine.unit import GangUnit, Unit
from muster.framework.attempt import Attempt
from muster.framework.events import (
    ASSIGNED_POD_DELETE,
    ASSIGNED_POD_UPDATE,
    NODE_ADD,
    NODE_DELETE,
    NODE_UPDATE,
    ClusterEvent,
    Hint,
    always,
)
from muster.framework.plugin import Reads
from muster.framework.runtime import call
from muster.objects.group import gang_key
from muster.objects.pod import Pod
from muster.state.nodes import NodeTable

# Past these numbers it is cheaper to assume that something helped than to look.
_MAX_EVENTS = 256
_MAX_ROWS = 256

POD_DETAIL_UPDATE = "AssignedPodDetailUpdate"
"""An AssignedPodUpdate of something, such as an annotation, that only plugins from elsewhere may read."""


class Changes:
    """What has happened since the queue last looked."""

    def __init__(self) -> None:
        self.events: dict[str, list[ClusterEvent]] = {}
        self.rows: dict[int, str] = {}
        """The nodes that may take more than they did, each with the name of the event."""
        self.node_added = False
        self.has_new_victims = False
        self.lasting = False
        """Whether any of it is other than a batch pod's end, which a gang that could reserve had foreseen."""
        self._lowest: float | None = None

    def __bool__(self) -> bool:
        return bool(self.rows or self.events)

    def note(self, name: str, event: ClusterEvent) -> None:
        self.lasting |= name != ASSIGNED_POD_DELETE
        events = self.events.setdefault(name, [])
        if len(events) <= _MAX_EVENTS:
            events.append(event)

    def opened(self, rows: Iterable[int], event_name: str, lasting: bool = True) -> None:
        self.rows.update(dict.fromkeys(rows, event_name))
        self.node_added |= event_name == NODE_ADD
        self.has_new_victims |= event_name == ASSIGNED_POD_UPDATE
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


class WakeConditions:
    """Decides whether a change may help a unit that did not fit, as kube-scheduler's queueing hints do.

    Filters that read only one node need no hint: they are run again on the changed node.
    """

    def __init__(
        self,
        unit: Unit,
        attempts: list[Attempt],
        rejectors: set[str],
        may_yield: Callable[[int, Iterable[int]], bool],
    ) -> None:
        """`attempts` has one for each class of member. `rejectors` may name extenders as well as plugins."""
        is_gang = isinstance(unit, GangUnit)
        framework = unit.framework
        plugins = [framework.plugins.get(name) for name in rejectors]
        self.rejectors = rejectors
        self.hints: dict[str, dict[str, Hint]] = {}
        """By event name, then by plugin."""
        self._attempts = attempts
        self._pods = unit.pods if any(each.likeness for each in attempts) else [each.pod for each in attempts]
        """Members of one class have claims of their own, which hints tell apart."""
        self._nodes = framework.cluster.nodes
        for plugin in filter(None, plugins):
            for event_name, hint in framework.hints[plugin.name].items():
                guarded = partial(call, "QueueingHint", plugin, hint)
                self.hints.setdefault(event_name, {})[plugin.name] = guarded
                if event_name == ASSIGNED_POD_UPDATE and not plugin.is_built_in:
                    self.hints.setdefault(POD_DETAIL_UPDATE, {})[plugin.name] = guarded
            if plugin.reads is Reads.NODE_AND_PODS and not plugin.is_built_in:
                self.hints.setdefault(POD_DETAIL_UPDATE, {})["filters"] = self._passes_beside
        if unit.spec.required_topology and unit.follows_placed_members:
            # The members that are placed tie the rest to their domain only while they are in it.
            self.hints.setdefault(ASSIGNED_POD_DELETE, {})["topology"] = _is_fellow_member
            for event_name in (NODE_UPDATE, NODE_DELETE):
                self.hints.setdefault(event_name, {})["topology"] = always
        self.is_opaque = any(plugin is None or plugin.reads is Reads.ANYTHING for plugin in plugins)
        """Whether help may come without any event."""
        self._wants_room = self.is_opaque or any(
            plugin and plugin.reads is not Reads.CLUSTER for plugin in plugins
        )
        self._may_yield = may_yield
        self._priority = unit.priority
        self._is_gang = is_gang
        self._counts_all_room = is_gang and bool(unit.spec.min_resources)
        self._preempts = attempts[0].pod.may_preempt
        self.key: Hashable = unit
        if not (is_gang or framework.profile.spec.extenders):
            self.key = (framework, unit.gang, attempts[0].key(), unit.priority, unit.runtime, self._preempts)

    def nominated(self) -> None:
        """The unit has its victims, and looks for no others."""
        self._preempts = False
        if isinstance(self.key, tuple):
            self.key = (*self.key[:-1], False)

    def merge(self, other: "WakeConditions") -> None:
        self.rejectors = self.rejectors | other.rejectors
        self._wants_room |= other._wants_room
        for event_name, hints in other.hints.items():
            self.hints[event_name] = self.hints.get(event_name, {}) | hints

    def helped_by(self, changes: Changes) -> str | None:
        """The name of an event that may have helped. Raises PluginError."""
        # Whatever turned a preemptor down, it is helped if a pod that it could not evict is now evictable.
        has_new_victims = (
            self._preempts
            and changes.has_new_victims
            and changes.lowest_priority(self._nodes) < self._priority
        )
        if (
            changes.rows
            and (self._wants_room or changes.node_added or has_new_victims)
            and self._could_use(changes)
        ):
            return next(iter(changes.rows.values()))
        for name in self.hints.keys() & changes.events.keys():
            events, hints = changes.events[name], self.hints[name].values()
            if len(events) > _MAX_EVENTS or any(
                hint(pod, event) for pod in self._pods for hint in hints for event in events
            ):
                return events[0].name
        return None

    def _passes_beside(self, pod: Pod, event: ClusterEvent) -> bool:
        info = self._nodes.find(event.new.node_name)
        return info is not None and any(each.prospects(np.array([info.row]))[0][0] for each in self._attempts)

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
        return self._may_yield(self._priority, changes.rows)


def _is_fellow_member(pod: Pod, event: ClusterEvent) -> bool:
    return gang_key(pod) == gang_key(event.old)
