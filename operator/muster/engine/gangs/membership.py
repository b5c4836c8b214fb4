"""Which pods and PodGroups make up each gang, and what follows from a count of its members."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from muster.engine.gangs.controllers import KINDS, Controllers
from muster.engine.gangs.gang import Gang
from muster.engine.gangs.quorum import Census, Headcount
from muster.framework.gang import GangRules
from muster.objects.dialects.table import DIALECTS, gang_key
from muster.objects.group import GangKey, GangSpec, PodGroup
from muster.objects.pod import Pod
from muster.objects.wire import Json
from muster.state.store import Store

_RESTART_PAUSE_SECONDS = 10.0


class Recount(NamedTuple):
    exposed: list[Pod]
    """The placed members about whose eviction, end or room other units may now think otherwise."""
    due: float | None
    """When time alone calls for the next count."""


class Gangs:
    """Every gang that has a member or a PodGroup. Only this class writes to a Gang."""

    def __init__(self, stores: Mapping[str, Store], now: Callable[[], float]) -> None:
        self.controllers = Controllers(stores)
        self._now = now
        self._by_key: dict[GangKey, Gang] = {}
        self._by_member: dict[str, Gang] = {}
        self._by_controller: dict[str, Counter[Gang]] = {}
        self._unread: set[str] = set()
        """The origins of the dialects whose groups cannot be read."""
        self._half_started: dict[Gang, None] = {}
        self._broken: dict[Gang, None] = {}
        self._promising: dict[Gang, None] = {}
        self._changed: dict[Gang, None] = {}
        self.by_member: Mapping[str, Gang] = self._by_member
        self.half_started: Mapping[Gang, None] = self._half_started
        """Those that have members bound and others pending, and have never had their quorum."""
        self.broken: Mapping[Gang, None] = self._broken
        self.promising: Mapping[Gang, None] = self._promising
        for kind in KINDS:
            stores[kind].subscribe(self._controller_changed)

    def __iter__(self) -> Iterator[Gang]:
        return iter(self._by_key.values())

    def __contains__(self, gang: Gang) -> bool:
        return self._by_key.get(gang.key) is gang

    @property
    def has_changed(self) -> bool:
        return bool(self._changed)

    def mark_changed(self, gang: Gang) -> None:
        self._changed[gang] = None

    def take_changed(self) -> list[Gang]:
        """The gangs that must be counted and grouped again. Some may be gone."""
        changed = list(self._changed)
        self._changed.clear()
        return changed

    # Changes in the cluster

    def update_pod(self, uid: str, pod: Pod | None, is_assumed: bool) -> list[Gang]:
        """Returns the gangs that the pod is or was in."""
        key = gang_key(pod) if pod else None
        key = None if key is None or key.origin in self._unread else key
        old = self._by_member.get(uid)
        gangs = []
        if old and old.key != key:
            self._list_under_controller(old.members.pop(uid), old, -1)
            del self._by_member[uid]
            old.evicted.discard(uid)
            self._redeclare(old)
            gangs.append(self._prune(old))
        if pod and key:
            gang = self._by_member[uid] = self._get(key)
            before, gang.members[uid] = gang.members.get(uid), pod
            if before is None or _counts_otherwise(before, pod, is_assumed):
                self._list_under_controller(pod, gang, 1)
                self._list_under_controller(before, gang, -1)
                self._redeclare(gang)
            gangs.append(gang)
        return gangs

    def update_group(self, group: PodGroup) -> None:
        gang = self._get(group.key)
        # The stored phase is for a new leader. Later it is only an echo, and may be of an earlier run.
        if group.api_version not in gang.groups:
            gang.started |= group.status.get("phase") in ("Scheduled", "Running")
        gang.groups[group.api_version] = group
        self._redeclare(gang)

    def delete_group(self, group: PodGroup) -> None:
        gang = self._get(group.key)
        stored = gang.groups.get(group.api_version)
        if stored and stored.uid == group.uid:
            del gang.groups[group.api_version]
        self._redeclare(self._prune(gang))

    def set_readable(self, api_version: str, is_readable: bool) -> bool:
        """True if that is news, in which case every pod must be given to `update_pod` again.

        A pod that joins as it would join muster's own group may be waiting for one of those.
        """
        origin = DIALECTS[api_version].origin
        if not origin or is_readable != (origin in self._unread):
            return False
        self._unread ^= {origin}
        return True

    def set_evicted(self, uid: str, is_evicted: bool) -> None:
        if gang := self._by_member.get(uid):
            (gang.evicted.add if is_evicted else gang.evicted.discard)(uid)
            self.mark_changed(gang)

    def note_restart(self, gang: Gang) -> None:
        """It is being evicted whole. If that fails, it is not tried again at once."""
        gang.broken_since, gang.may_restart = self._now() + _RESTART_PAUSE_SECONDS, False

    def _controller_changed(self, old: Json | None, new: Json | None) -> None:
        for manifest in filter(None, (old, new)):
            for gang in self._by_controller.get(manifest["metadata"]["uid"], ()):
                self.mark_changed(gang)

    # Counting

    def recount(self, gang: Gang, census: Census, rules: GangRules, is_binding: bool) -> Recount:
        """Bring what is derived from the census up to date. With `is_binding`, its quorum is under way."""
        spec, exposed = gang.spec, []
        has_quorum = spec is not None and Headcount(spec, census.counted).has_quorum
        gang.was_evicted = (gang.was_evicted or bool(gang.evicted)) and not has_quorum
        if not is_binding:
            gang.started = bool(census.counted) and (has_quorum or gang.has_started(census))
        gang.has_shrunk = bool(
            spec
            and spec.is_approximate
            and gang.started
            and census.placed
            and not Headcount(spec, census.live + census.ended).has_quorum
        )
        has_pending = spec is not None and len(census.live) > len(census.placed)
        bound = [pod for pod in census.placed if pod.node_name]
        if _keep_if(
            self._half_started, gang, has_pending and bool(bound) and not (gang.started or is_binding)
        ):
            exposed += bound
        # A member of high priority shields those that it would have to go with, until the gang changes.
        highest = max((pod.priority for pod in census.placed), default=-math.inf)
        exposed += (pod for pod in census.placed if pod.priority < max(highest, gang.highest_priority))
        gang.highest_priority = highest
        before = (gang.is_broken, gang.may_restart, gang.promised)
        is_broken = has_pending and bool(census.placed) and not (has_quorum or gang.has_shrunk)
        moments = (
            self._note_broken(gang, census, rules, is_broken),
            self._note_promise(gang, census, rules, spec if has_quorum else None),
        )
        if before != (gang.is_broken, gang.may_restart, gang.promised):
            exposed += census.placed
        return Recount(exposed, min(filter(None, moments), default=None))

    def _note_broken(self, gang: Gang, census: Census, rules: GangRules, is_broken: bool) -> float | None:
        """Returns when it may restart, if that is still to come. A pod without a controller never would."""
        _keep_if(self._broken, gang, is_broken)
        gang.broken_since, gang.may_restart = (gang.broken_since or self._now()) if is_broken else None, False
        if gang.broken_since is None or gang.spec is None:
            return None
        after = gang.spec.restart_broken_after
        after = rules.restart_broken_after_seconds if after is None else after
        if after is None or not all(pod.controller for pod in census.placed):
            return None
        gang.may_restart = self._now() >= gang.broken_since + after
        return None if gang.may_restart else gang.broken_since + after

    def _note_promise(
        self, gang: Gang, census: Census, rules: GangRules, spec: GangSpec | None
    ) -> float | None:
        """`spec` is given if it has its quorum. Returns when the promise runs out."""
        gang.promised, until = {}, None
        if spec and spec.min_resources and census.placed:
            now = self._now()
            start = min((pod.bound_at or pod.created) if pod.node_name else now for pod in census.placed)
            until = start + (spec.timeout or rules.permit_waiting_time_seconds)
            gang.promised = {
                resource: rest
                for resource, wanted in (spec.min_resources.items() if now < until else ())
                if (rest := wanted - sum(pod.requests.get(resource) for pod in census.counted)) > 0
            }
        _keep_if(self._promising, gang, bool(gang.promised))
        return until if gang.promised else None

    # Bookkeeping

    def _get(self, key: GangKey) -> Gang:
        if key not in self._by_key:
            self._by_key[key] = Gang(key, self.controllers)
        return self._by_key[key]

    def _redeclare(self, gang: Gang) -> None:
        gang.forget_spec()
        self.mark_changed(gang)

    def _prune(self, gang: Gang) -> Gang:
        if not (gang.members or gang.groups):
            del self._by_key[gang.key]
        return gang

    def _list_under_controller(self, pod: Pod | None, gang: Gang, change: int) -> None:
        if pod and pod.controller:
            gangs = self._by_controller.setdefault(pod.controller.uid, Counter())
            gangs[gang] += change
            if not gangs[gang]:
                del gangs[gang]
            if not gangs:
                del self._by_controller[pod.controller.uid]


def _keep_if(listed: dict[Gang, None], gang: Gang, belongs: bool) -> bool:
    """True if the gang is new to the list."""
    is_new = belongs and gang not in listed
    if belongs:
        listed[gang] = None
    else:
        listed.pop(gang, None)
    return is_new


def _counts_otherwise(old: Pod, new: Pod, is_assumed: bool) -> bool:
    return (
        old.finished != new.finished
        or old.terminating != new.terminating
        or old.labels != new.labels
        or old.annotations != new.annotations
        or old.controller != new.controller
        or (old.node_name != new.node_name and not is_assumed)
    )
