"""Finds the gangs that another scheduler leaves partly bound."""

from collections import deque
from collections.abc import Callable, Container
from dataclasses import dataclass, field

from msgspec.structs import replace

from muster.engine import Headcount
from muster.objects.dialects.table import gang_key, gang_spec, group_in_force
from muster.objects.group import GangKey, PodGroup
from muster.objects.pod import Pod
from muster.shadow.report import KEPT, PartlyBound

PATIENCE_SECONDS = 5.0
"""Every gang is partly bound between its first bind and its last. One that is whole this soon is no news."""


@dataclass
class _Gang:
    pods: dict[str, Pod] = field(default_factory=dict)
    groups: dict[str, PodGroup] = field(default_factory=dict)
    """By API version."""


class GangWatch:
    """The gangs whose pods do not have a scheduler name in `own`, and the times they spend partly bound."""

    def __init__(self, now: Callable[[], float], own: Container[str]) -> None:
        self.members: dict[str, GangKey] = {}
        """By UID."""
        self._now = now
        self._own = own
        self._gangs: dict[GangKey, _Gang] = {}
        self._changed: set[GangKey] = set()
        self._partly_bound: dict[GangKey, tuple[float, PartlyBound]] = {}
        """Each with when that began."""
        self._ended: deque[PartlyBound] = deque(maxlen=KEPT)
        self._ended_count = 0

    def update_pod(self, pod: Pod) -> None:
        self.delete_pod(pod.uid)
        if pod.scheduler_name not in self._own and (key := gang_key(pod)):
            self.members[pod.uid] = key
            self._touch(key).pods[pod.uid] = pod

    def delete_pod(self, uid: str) -> None:
        if key := self.members.pop(uid, None):
            del self._touch(key).pods[uid]

    def update_group(self, group: PodGroup) -> None:
        self._touch(group.key).groups[group.api_version] = group

    def delete_group(self, group: PodGroup) -> None:
        self._touch(group.key).groups.pop(group.api_version, None)

    def recount(self) -> None:
        """Take in what has changed. Times are as exact as the calls are frequent."""
        now = self._now()
        while self._changed:
            key = self._changed.pop()
            gang = self._gangs[key]
            since, before = self._partly_bound.pop(key, (now, None))
            if found := _count(key, gang):
                self._partly_bound[key] = since, found
            elif before and now - since >= PATIENCE_SECONDS:
                self._ended.append(replace(before, seconds=round(now - since, 1), ended=True))
                self._ended_count += 1
            if not (gang.pods or gang.groups):
                del self._gangs[key]

    def findings(self) -> tuple[list[PartlyBound], int]:
        """The gangs that are partly bound, then the latest of those that were, and the number of all."""
        self.recount()
        now = self._now()
        current = [
            replace(each, seconds=round(now - since, 1)) for since, each in self._partly_bound.values()
        ]
        current.sort(key=lambda each: (-each.seconds, each.gang))
        return [*current, *self._ended], len(current) + self._ended_count

    def _touch(self, key: GangKey) -> _Gang:
        self._changed.add(key)
        return self._gangs.setdefault(key, _Gang())


def _count(key: GangKey, gang: _Gang) -> PartlyBound | None:
    staying = [pod for pod in gang.pods.values() if not pod.terminating]
    live = [pod for pod in staying if not pod.finished]
    bound = [pod for pod in live if pod.node_name]
    if not 0 < len(bound) < len(live):
        return None
    spec = gang_spec(key, group_in_force(gang.groups.values()), gang.pods.values())
    succeeded = [pod for pod in staying if pod.phase == "Succeeded"]
    if spec is None or spec.fault or Headcount(spec, bound + succeeded).has_quorum:
        return None
    pending = len(live) - len(bound)
    return PartlyBound(
        gang=str(key), bound=len(bound), pending=pending, min_member=spec.min_member, seconds=0, ended=False
    )
