"""Which PodDisruptionBudgets the eviction of a pod would draw on."""

from typing import NamedTuple

from muster.objects.pod import Pod
from muster.objects.selectors import Selector
from muster.objects.wire import Json
from muster.state.cluster import Cluster
from muster.state.placement import Index
from muster.state.selector_index import SelectorIndex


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


class Budgets(Index):
    def __init__(self, cluster: Cluster) -> None:
        self.version = 0
        self._budgets: SelectorIndex[Budget] = SelectorIndex()
        cluster.stores["PodDisruptionBudget"].subscribe(self._changed)

    def covering(self, pod: Pod) -> list[Budget]:
        """As in kube-scheduler, an empty selector covers no pod, and a pod without labels has no budget."""
        if not (self._budgets and pod.labels):
            return []
        return [
            budget
            for budget in self._budgets.candidates(pod.labels)
            if budget.namespace == pod.namespace
            and budget.selector.requirements
            and budget.selector.matches(pod.labels)
            and pod.name not in budget.disrupted
        ]

    def _changed(self, old: Json | None, new: Json | None) -> None:
        self.version += 1
        for manifest, change in ((old, self._budgets.remove), (new, self._budgets.add)):
            if manifest:
                budget = Budget.parse(manifest)
                change(budget.selector, budget)
