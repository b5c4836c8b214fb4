"""Whether what has changed could help a unit that was turned down."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from muster.engine.policy.priority import Claimant
from muster.engine.policy.queues import QueuePolicy
from muster.engine.queue.shortfalls import Demand
from muster.engine.unit import GroupUnit, Unit
from muster.framework import events
from muster.framework.attempt import Attempt
from muster.framework.events import ClusterEvent, Hint, always
from muster.framework.plugin import Reads
from muster.framework.runtime import hinted
from muster.framework.status import PluginError
from muster.objects.dialects.table import gang_key
from muster.objects.pod import Pod
from muster.state.arrays import Rows

# Past this number it is cheaper to assume that something helped than to look.
_MAX_EVENTS = 256

POD_DETAIL_UPDATE = "AssignedPodDetailUpdate"
"""An AssignedPodUpdate of something, such as an annotation, that only plugins from elsewhere may read."""

_OPPOSITES = {
    events.ASSIGNED_POD_ADD: events.ASSIGNED_POD_DELETE,
    events.ASSIGNED_POD_DELETE: events.ASSIGNED_POD_ADD,
    events.ASSIGNED_POD_UPDATE: events.ASSIGNED_POD_UPDATE,
    events.NODE_ADD: events.NODE_DELETE,
    events.NODE_DELETE: events.NODE_ADD,
    events.NODE_UPDATE: events.NODE_UPDATE,
}

_Hints = dict[str, dict[str, Hint]]
"""By event name, then by plugin."""


class Changes:
    """What has happened since the queue last looked."""

    def __init__(self, last_opening: str = "ForceActivate") -> None:
        self.events: dict[str, list[ClusterEvent]] = {}
        self.rows: dict[int, None] = {}
        """The nodes that may take more than they did."""
        self.last_opening = last_opening
        """The name of the event that last opened a node."""
        self.node_added = False
        self.has_new_victims = False
        """Whether a pod may have become evictable."""
        self.lasting = False
        """Whether any of it is other than a batch pod's end, which a gang that could reserve had foreseen."""

    def __bool__(self) -> bool:
        return bool(self.rows or self.events)

    def note(self, name: str, event: ClusterEvent) -> None:
        noted = self.events.setdefault(name, [])
        if len(noted) <= _MAX_EVENTS:
            noted.append(event)

    def opened(self, rows: Iterable[int], event_name: str, lasting: bool) -> None:
        self.rows.update(dict.fromkeys(rows))
        self.last_opening = event_name
        self.node_added |= event_name == events.NODE_ADD
        self.has_new_victims |= event_name == events.ASSIGNED_POD_UPDATE
        self.lasting |= lasting

    @cached_property
    def row_array(self) -> NDArray[np.intp]:
        return np.fromiter(self.rows, np.intp, len(self.rows))


@dataclass
class Misfit:
    """What an attempt has found out about a unit that did not fit, as far as it bears on waking it."""

    attempts: list[Attempt]
    """One for each equivalence class of its members."""
    rejectors: set[str]
    """The plugins that may have been in its way, and perhaps the extenders."""
    key: Hashable
    """Equal for units that any change helps alike, unless room is held for one of them."""
    demands: list[Demand] = field(default_factory=list)
    to_start: Claimant | None = None
    """What gives way to it when it starts or preempts. None if that cannot be told from resources."""
    to_reserve: Claimant | None = None
    """The same for a reservation, if it has looked for one in vain."""
    outlasting: dict[str, float] = field(default_factory=dict)
    """The UIDs of the batch pods that it would not reserve behind, each with the time from which it will."""
    heeds_every_node: bool = False
    """Whether room anywhere may help, though its own members could not use it."""
    is_over_limit: bool = False
    """Whether its queue's limit holds it back, so that no room would help."""
    may_take_more: bool = False
    """Whether it may evict in other queues, or have pods moved, and found no way to."""


class WakeConditions:
    """Decides whether a change may help a unit that did not fit, as kube-scheduler's queueing hints do.

    A unit that lacks resources has a shortfall, and heeds nothing else until that is met. For any other,
    filters that read only one node need no hint: they are run again on the changed node.
    """

    def __init__(
        self,
        unit: Unit,
        misfit: Misfit,
        is_nominated: bool,
        has_hold: bool,
        policy: QueuePolicy,
        may_yield: Callable[[Unit, Iterable[int]], bool],
    ) -> None:
        framework, attempts = unit.framework, misfit.attempts
        self.rejectors = misfit.rejectors
        self.lacks_room = False
        """Whether a shortfall keeps it from starting and from preempting."""
        self.is_blocked = False
        """Whether shortfalls keep it from reserving too."""
        self._unit = unit
        self.misfit = misfit
        self._nodes = framework.cluster.nodes
        self._policy = policy
        self._may_yield = may_yield
        self._preempts = attempts[0].pod.may_preempt and not is_nominated
        # Members of one class may have claims of their own, which hints tell apart.
        self._pods = unit.pods if any(each.likeness for each in attempts) else [each.pod for each in attempts]
        plugins = [framework.plugins.get(name) for name in misfit.rejectors]
        self.is_opaque = any(plugin is None or plugin.reads is Reads.ANYTHING for plugin in plugins)
        """Whether help may come without any event."""
        self._wants_room = self.is_opaque or any(
            plugin and plugin.reads is not Reads.CLUSTER for plugin in plugins
        )
        self._hints, self._local_hints = self._gather_hints()
        if has_hold and not is_nominated:
            self._listen_for_harm()
        preempts = misfit.to_start is not None and misfit.to_start.preempts
        self.key: Hashable = (misfit.key, self._preempts, preempts, misfit.to_reserve is None)
        """Equal for units of which only the first need be woken."""
        if unit.queue:
            # Only the first is told each time that a limit or a lack of room is the nearer obstacle.
            self.key = (misfit.key, self._preempts, unit.queue)
        is_lone_nominee = is_nominated and not isinstance(unit, GroupUnit)
        awaits_more_than_room = is_lone_nominee and any(each.uncached for each in attempts)
        self.is_for_nominees = awaits_more_than_room or (is_lone_nominee and not unit.queue)
        """Whether it stands for lone nominees, and watches for room elsewhere. Their own wakes each."""
        if self.is_for_nominees:
            self.key = (self.key, "nominated")
        elif has_hold or misfit.outlasting:
            self.key = unit  # What it waits for is its own, so that it stands for no other.
        if awaits_more_than_room or misfit.heeds_every_node:
            misfit.to_start = None

    @property
    def hints(self) -> _Hints:
        """Those that it heeds. A shortfall rests on the local filters, so theirs count in any case."""
        return self._local_hints if self.is_blocked else self._hints

    def find_shortfalls(self, add: Callable[[Claimant, Sequence[Demand], str | None], bool]) -> None:
        """`add` watches a shortfall, and returns whether there is one."""
        misfit, domains = self.misfit, self._unit.spec.required_topology
        if misfit.is_over_limit:
            self.is_blocked = True
            return
        try:
            self.lacks_room = bool(misfit.to_start and add(misfit.to_start, misfit.demands, domains))
            self.is_blocked = self.lacks_room and (
                not misfit.to_reserve or add(misfit.to_reserve, misfit.demands, domains)
            )
        except PluginError:  # The attempt has just run the same filters, so this one is erratic.
            self.lacks_room = self.is_blocked = False

    def could_use_any(self, rows: Rows) -> bool:
        try:
            return any(each.usable()[rows].any() for each in self.misfit.attempts)
        except PluginError:
            return False

    def merge(self, other: "WakeConditions") -> None:
        self.rejectors = self.rejectors | other.rejectors
        self._wants_room |= other._wants_room
        for own, theirs in ((self._hints, other._hints), (self._local_hints, other._local_hints)):
            for event_name, hints in theirs.items():
                own[event_name] = own.get(event_name, {}) | hints

    def helped_by(self, changes: Changes) -> str | None:
        """The name of an event that may have helped. Raises PluginError."""
        if changes.rows and not self.is_blocked and self._could_use(changes):
            return changes.last_opening
        for name in self.hints.keys() & changes.events.keys():
            noted, hints = changes.events[name], self.hints[name].values()
            if len(noted) > _MAX_EVENTS or any(
                hint(pod, event) for pod in self._pods for hint in hints for event in noted
            ):
                return noted[0].name
        return None

    def _gather_hints(self) -> tuple[_Hints, _Hints]:
        unit, every, local = self._unit, _Hints(), _Hints()
        filters = {
            plugin.name for attempt in self.misfit.attempts for plugin in (*attempt.static, *attempt.local)
        }
        for name in (self.rejectors | filters) & unit.framework.plugins.keys():
            plugin, hints = unit.framework.plugins[name], dict[str, Hint]()
            for event_name, hint in unit.framework.hints[name].items():
                hints[event_name] = partial(hinted, plugin, hint)
            if not plugin.is_built_in and events.ASSIGNED_POD_UPDATE in hints:
                hints[POD_DETAIL_UPDATE] = hints[events.ASSIGNED_POD_UPDATE]
            if not plugin.is_built_in and plugin.reads is Reads.NODE_AND_PODS and name in self.rejectors:
                every.setdefault(POD_DETAIL_UPDATE, {})["filters"] = self._passes_beside
            for event_name, hint in hints.items():
                for table in [every] * (name in self.rejectors) + [local] * (name in filters):
                    table.setdefault(event_name, {})[name] = hint
        if unit.topology_keys and unit.follows_placed_members:
            # The members that are placed tie the rest to their domain only while they are in it.
            every.setdefault(events.ASSIGNED_POD_DELETE, {})["topology"] = _is_fellow_member
            for event_name in (events.NODE_UPDATE, events.NODE_DELETE):
                every.setdefault(event_name, {})["topology"] = always
        if unit.topology_keys:
            local.setdefault(events.NODE_UPDATE, {})["topology"] = partial(_changes_label, unit.topology_keys)
        for table in (every, local) if (outlasting := self.misfit.outlasting) else ():
            for event_name in (events.ASSIGNED_POD_UPDATE, events.ASSIGNED_POD_DELETE):
                table.setdefault(event_name, {})["outlasting"] = lambda pod, event: (
                    event.old.uid in outlasting
                )
        return every, local

    def _listen_for_harm(self) -> None:
        """A reservation must end if a distant filter comes to rule it out: by the reverse of what helps."""
        for plugin in {each for attempt in self.misfit.attempts for each in attempt.distant}:
            hints = self._unit.framework.hints[plugin.name]
            for event_name, opposite in _OPPOSITES.items():
                if hint := hints.get(opposite):
                    for table in (self._hints, self._local_hints):
                        table.setdefault(event_name, {})[f"{plugin.name} in reverse"] = partial(
                            _in_reverse, partial(hinted, plugin, hint), opposite
                        )

    def _passes_beside(self, pod: Pod, event: ClusterEvent) -> bool:
        info = self._nodes.find(event.new.node_name)
        return info is not None and any(
            each.prospects(np.array([info.row]))[0][0] for each in self.misfit.attempts
        )

    def _could_use(self, changes: Changes) -> bool:
        unit, reserves = self._unit, self._unit.reserver is not None
        if self.misfit.heeds_every_node:
            return True
        if self.lacks_room and not changes.lasting:
            return False
        may_evict = self._preempts and self._policy.outranks_any_on(unit, changes.row_array)
        # Whatever turned a preemptor down, it is helped if a pod that it could not evict is now evictable.
        if not (self._wants_room or changes.node_added or (may_evict and changes.has_new_victims)):
            return False
        if not self.rejectors or (reserves and unit.spec.min_resources):
            return True
        # The filters count holds too, which may give way to this unit when its turn comes.
        may_clear = may_evict or (reserves and changes.lasting) or self._may_yield(unit, changes.rows)
        return any(self._might_fit(each, changes.row_array, may_clear) for each in self.misfit.attempts)

    def _might_fit(self, attempt: Attempt, rows: NDArray[np.intp], may_clear: bool) -> bool:
        for resource, amount in () if may_clear else attempt.counted():
            if self._nodes.resource(resource).free[rows].max() < amount:
                return False
        passes, might_pass = attempt.prospects(rows)
        return bool((might_pass if may_clear else passes).any())


def _is_fellow_member(pod: Pod, event: ClusterEvent) -> bool:
    return gang_key(pod) == gang_key(event.old)


def _changes_label(keys: list[str], pod: Pod, event: ClusterEvent) -> bool:
    return any(event.old.labels.get(key) != event.new.labels.get(key) for key in keys)


def _in_reverse(hint: Hint, name: str, pod: Pod, event: ClusterEvent) -> bool:
    return hint(pod, ClusterEvent(name, event.new, event.old))
