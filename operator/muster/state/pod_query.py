"""A description of pods by any number of selectors, which costs little more to apply than one selector."""

from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct

from muster.objects.pod import Pod
from muster.objects.selectors import Labels, PodSelector, Selector
from muster.state.selector_index import SelectorIndex

_FEW_SELECTORS = 4
_MAX_LEADS = 32
_MAX_REMEMBERED = 1024


class PodQuery(Struct, frozen=True, cache_hash=True, dict=True):
    """Counts a pod once if all of the selectors select it, or else by their `weights`."""

    selectors: tuple[PodSelector, ...]
    with_terminating: bool = True
    weights: tuple[int, ...] | None = None
    """What each selector adds to the count of a pod that it selects."""

    @property
    def leads(self) -> list[Selector]:
        """A few selectors under which to index the query: one of them matches every pod that counts."""
        selectors = self.selectors[:1] if self.weights is None else self.selectors
        return [each.labels for each in selectors] if len(selectors) <= _MAX_LEADS else [Selector()]

    def count(self, pod: Pod, namespace_labels: Mapping[str, Labels]) -> int:
        if pod.terminating and not self.with_terminating:
            return 0
        if len(self.selectors) > _FEW_SELECTORS:
            return self._tally.count(pod, namespace_labels)
        if len(self.selectors) == 1:
            selects = self.selectors[0].matches(pod.namespace, pod.labels, namespace_labels)
            return (self.weights[0] if self.weights else 1) if selects else 0
        total = 0
        for position, selector in enumerate(self.selectors):
            if selector.matches(pod.namespace, pod.labels, namespace_labels):
                total += self.weights[position] if self.weights else 0
            elif self.weights is None:
                return 0
        return total if self.weights else 1

    @cached_property
    def _tally(self) -> "_Tally":
        return _Tally(self.selectors, self.weights)


class _Tally:
    """Tries only the selectors that might match, and only once for pods that they cannot tell apart."""

    def __init__(self, selectors: tuple[PodSelector, ...], weights: tuple[int, ...] | None) -> None:
        self._selectors = selectors
        self._weights = weights
        self._keys = {each.key for selector in selectors for each in selector.labels.requirements}
        self._positions: SelectorIndex[int] = SelectorIndex()
        for position, selector in enumerate(selectors):
            self._positions.add(selector.labels, position)
        self._known: dict[tuple[object, ...], tuple[Labels | None, int]] = {}
        """Each count with the labels that the pod's namespace had."""

    def count(self, pod: Pod, namespace_labels: Mapping[str, Labels]) -> int:
        key = (pod.namespace, *[label for label in pod.labels.items() if label[0] in self._keys])
        known, of_namespace = self._known.get(key), namespace_labels.get(pod.namespace)
        if known is None or known[0] != of_namespace:
            if len(self._known) >= _MAX_REMEMBERED:
                self._known.clear()
            known = self._known[key] = (of_namespace, self._compute(pod, namespace_labels))
        return known[1]

    def _compute(self, pod: Pod, namespace_labels: Mapping[str, Labels]) -> int:
        selecting = [
            position
            for position in self._positions.candidates(pod.labels)
            if self._selectors[position].matches(pod.namespace, pod.labels, namespace_labels)
        ]
        if self._weights is None:
            return int(len(selecting) == len(self._selectors))
        return sum(self._weights[position] for position in selecting)
