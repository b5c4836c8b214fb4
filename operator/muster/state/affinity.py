"""Pod affinity terms in groups, so that the work on nodes follows the topology keys and not the terms."""

from collections import Counter, defaultdict
from collections.abc import Callable
from operator import attrgetter
from weakref import WeakKeyDictionary

from msgspec import Struct

from muster.objects.constraints import AffinityTerm
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.objects.selectors import PodSelector
from muster.objects.shape import PodShape
from muster.state.cluster import Cluster
from muster.state.counts import RowCounts
from muster.state.placement import Index, Placement
from muster.state.pod_query import PodQuery
from muster.state.selector_index import SelectorIndex


class TermGroup(Struct, frozen=True, cache_hash=True):
    """A pod's terms that differ only in their selectors and weights. A required term weighs 1."""

    topology_key: str
    repels: bool
    is_required: bool
    query: PodQuery


def _grouped(
    terms: tuple[AffinityTerm, ...], selector_of: Callable[[AffinityTerm], PodSelector]
) -> list[TermGroup]:
    groups: defaultdict[tuple[str, bool, bool], Counter[PodSelector]] = defaultdict(Counter)
    for term in terms:
        weights = groups[term.topology_key, term.repels, term.weight is None]
        weights[selector_of(term)] += 1 if term.weight is None else term.weight
    return [
        TermGroup(*key, PodQuery(tuple(weights), weights=tuple(weights.values())))
        for key, weights in groups.items()
    ]


class Terms:
    """The affinity terms of a shape."""

    def __init__(self, terms: tuple[AffinityTerm, ...]) -> None:
        self.carried = _grouped(terms, attrgetter("pods"))
        """What they mean once the pod is placed."""
        self.own = own = _grouped(terms, attrgetter("sought"))
        """What they mean while it is being scheduled. The rest are parts of this."""
        self.repelling = [each for each in own if each.is_required and each.repels]
        self.preferred = [each for each in own if not each.is_required]
        attracting = [term for term in terms if term.weight is None and not term.repels]
        self.attracting = PodQuery(tuple(dict.fromkeys(term.sought for term in attracting)))
        """One pod must match all of the required affinity terms."""
        self.attracting_keys = list(dict.fromkeys(term.topology_key for term in attracting))


_terms: WeakKeyDictionary[PodShape, Terms] = WeakKeyDictionary()
_NO_TERMS = Terms(())


def terms_of(pod: Pod) -> Terms:
    shape = pod.shape
    if not shape.affinity_terms:
        return _NO_TERMS
    if (terms := _terms.get(shape)) is None:
        terms = _terms[shape] = Terms(shape.affinity_terms)
    return terms


class PlacedTerms(Index):
    """Where the pods are that carry each group of terms."""

    def __init__(self, cluster: Cluster) -> None:
        self._namespace_labels = cluster.namespace_labels
        self._carriers: dict[TermGroup, RowCounts] = {}
        self._groups: SelectorIndex[TermGroup] = SelectorIndex()

    def about(self, pod: Pod) -> list[tuple[TermGroup, int, RowCounts]]:
        """The groups that select a pod, each with the weight of the terms that do, and its carriers."""
        if not self._carriers:
            return []
        return [
            (group, weight, self._carriers[group])
            for group in dict.fromkeys(self._groups.candidates(pod.labels))
            if (weight := group.query.count(pod, self._namespace_labels))
        ]

    def placed(self, placement: Placement) -> None:
        for group in terms_of(placement.pod).carried:
            if group not in self._carriers:
                self._carriers[group] = RowCounts()
                for selector in group.query.leads:
                    self._groups.add(selector, group)
            self._carriers[group].add(placement.row, 1)

    def removed(self, placement: Placement, trial: bool) -> None:
        for group in terms_of(placement.pod).carried:
            self._carriers[group].add(placement.row, -1)
            if not self._carriers[group]:
                del self._carriers[group]
                for selector in group.query.leads:
                    self._groups.remove(selector, group)


class TopologyKeys(Index):
    """The label keys that nodes have. A term with any other topology key has no domains."""

    def __init__(self, cluster: Cluster) -> None:
        self.nodes_with: Counter[str] = Counter()

    def node_changed(self, row: int, old: Node | None, new: Node | None) -> None:
        self.nodes_with.update(new.labels.keys() if new else ())
        for key in old.labels if old else ():
            self.nodes_with[key] -= 1
            if not self.nodes_with[key]:
                del self.nodes_with[key]
