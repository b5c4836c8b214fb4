"""Which PodDisruptionBudgets the eviction of a pod would draw on, and how much is left of each."""

import math
from itertools import islice
from typing import NamedTuple

from muster.objects.pod import Pod
from muster.objects.selectors import Selector
from muster.objects.wire import Json
from muster.state.cluster import Cluster
from muster.state.placement import Index, Placement
from muster.state.selector_index import SelectorIndex

CHARGE_SECONDS = 120.0
"""The longest that an eviction is charged. The disruption controller gives `disruptedPods` as long."""

_Key = tuple[str, str]


class Budget(NamedTuple):
    namespace: str
    name: str
    selector: Selector
    allowed: int
    disrupted: frozenset[str]
    """The names of the pods that `allowed` accounts for already."""

    @classmethod
    def parse(cls, manifest: Json) -> "Budget":
        status = manifest.get("status", {})
        return cls(
            manifest["metadata"]["namespace"],
            manifest["metadata"]["name"],
            Selector.parse(manifest.get("spec", {}).get("selector")),
            status.get("disruptionsAllowed", 0),
            frozenset(status.get("disruptedPods") or ()),
        )


class _Eviction(NamedTuple):
    when: float
    budgets: list[_Key]


class Budgets(Index):
    """The budgets, less the evictions that this scheduler has made and their statuses do not show yet.

    A status does not say which pods it has counted, so each healthy pod that it loses settles the oldest
    charge. A victim that was not healthy never shows in it, and its charge expires.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.version = 0
        """While it is the same, so is every answer."""
        self._store = cluster.stores["PodDisruptionBudget"]
        self._selectors: SelectorIndex[Budget] = SelectorIndex()
        self._budgets: dict[_Key, Budget] = {}
        self._charges: dict[_Key, dict[str, str]] = {}
        """The names of each budget's unsettled victims by UID, oldest first."""
        self._evictions: dict[str, _Eviction] = {}
        """Those that have been charged and have not expired, by the victim's UID, oldest first."""
        self._expired_until = -math.inf
        self._store.subscribe(self._changed)

    def covering(self, pod: Pod) -> list[Budget]:
        """As in kube-scheduler, an empty selector covers no pod, and a pod without labels has no budget."""
        if not (self._budgets and pod.labels):
            return []
        return [
            budget
            for budget in self._selectors.candidates(pod.labels)
            if budget.namespace == pod.namespace
            and budget.selector.requirements
            and budget.selector.matches(pod.labels)
            and pod.name not in budget.disrupted
        ]

    def expire(self, now: float) -> None:
        """Drop the charges that no status has settled in time. Not to be called while victims are sought."""
        self._expired_until = now - CHARGE_SECONDS
        while self._evictions:
            uid, oldest = next(iter(self._evictions.items()))
            if oldest.when > self._expired_until:
                return
            self._refund(uid)

    def placed(self, placement: Placement) -> None:
        if not (self._budgets or self._evictions):
            return
        pod, when = placement.pod, placement.evicted_at
        if pod.uid in self._evictions:
            if when is None:
                self._refund(pod.uid)
        elif when is not None and when > self._expired_until and pod.node_name and not pod.terminating:
            self._charge(pod, when)

    def _charge(self, pod: Pod, when: float) -> None:
        self.expire(when)
        keys = [(budget.namespace, budget.name) for budget in self.covering(pod)]
        self._evictions[pod.uid] = _Eviction(when, keys)
        for key in keys:
            self._charges[key][pod.uid] = pod.name
            self._refresh(key)

    def _refund(self, uid: str) -> None:
        for key in self._evictions.pop(uid).budgets:
            if self._charges.get(key, {}).pop(uid, None):
                self._refresh(key)

    def _changed(self, old: Json | None, new: Json | None) -> None:
        metadata = (new or old or {})["metadata"]
        key = (metadata["namespace"], metadata["name"])
        charges = self._charges.pop(key, {})
        if new:
            self._charges[key] = _unsettled(charges, old, new) if old and charges else {}
        self._refresh(key)

    def _refresh(self, key: _Key) -> None:
        old, new = self._budgets.pop(key, None), None
        if manifest := self._store.get(*key):
            stored = Budget.parse(manifest)
            allowed = max(stored.allowed - len(self._charges[key]), 0)
            new = self._budgets[key] = stored._replace(allowed=allowed)
        if new != old:
            self.version += 1
            for budget, change in ((old, self._selectors.remove), (new, self._selectors.add)):
                if budget:
                    change(budget.selector, budget)


def _unsettled(charges: dict[str, str], old: Json, new: Json) -> dict[str, str]:
    """Those of a budget's charges that its new version does not account for."""
    if old["metadata"].get("uid") != new["metadata"].get("uid"):
        return {}
    before, after = old.get("status", {}), new.get("status", {})
    lost = max(before.get(each, 0) - after.get(each, 0) for each in ("currentHealthy", "disruptionsAllowed"))
    listed = after.get("disruptedPods") or {}
    unlisted = {uid: name for uid, name in charges.items() if name not in listed}
    # Pods that the Eviction API has just listed, ours or not, explain that much of the loss.
    lost -= len(listed.keys() - (before.get("disruptedPods") or {}).keys())
    return dict(islice(unlisted.items(), max(lost, 0), None))
