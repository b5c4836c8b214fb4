from collections.abc import Hashable, Iterable, Iterator, Mapping

import numpy as np
from pydantic import Field

from muster.framework import (
    MAX_NODE_SCORE,
    SKIP,
    ClusterEvent,
    CycleState,
    FilterPlugin,
    Handle,
    Hint,
    Mask,
    Model,
    Pod,
    PreFilterPlugin,
    PreScorePlugin,
    Reads,
    Rejection,
    Rows,
    ScorePlugin,
    Status,
    Vector,
    Watch,
    always,
    events,
)
from muster.objects.constraints import AffinityTerm
from muster.plugins.base import BuiltInPlugin
from muster.state.cluster import Cluster
from muster.state.counts import PodCounts, PodQuery, RowCounts
from muster.state.placement import Index, Placement
from muster.state.selector_index import SelectorIndex

REASON_AFFINITY = "node(s) didn't match pod affinity rules"
REASON_ANTI_AFFINITY = "node(s) didn't match pod anti-affinity rules"
REASON_EXISTING = "node(s) didn't satisfy existing pods anti-affinity rules"


class InterPodAffinityArgs(Model):
    hard_pod_affinity_weight: int = Field(default=1, ge=0, le=100)
    """How much a placed pod's required affinity for the incoming pod adds to its domain's score."""
    ignore_preferred_terms_of_existing_pods: bool = False
    """Skip scoring for a pod that has no preferred terms of its own."""


class PlacedTerms(Index):
    """Where the pods are that carry each affinity term."""

    def __init__(self, cluster: Cluster) -> None:
        self._namespace_labels = cluster.namespace_labels
        self._carriers: dict[AffinityTerm, RowCounts] = {}
        self._terms: SelectorIndex[AffinityTerm] = SelectorIndex()

    def selects(self, term: AffinityTerm, pod: Pod) -> bool:
        return term.pods.matches(pod.namespace, pod.labels, self._namespace_labels)

    def about(self, pod: Pod) -> list[tuple[AffinityTerm, RowCounts]]:
        if not self._carriers:
            return []
        terms = self._terms.candidates(pod.labels)
        return [(term, self._carriers[term]) for term in terms if self.selects(term, pod)]

    def placed(self, placement: Placement) -> None:
        for term in placement.pod.shape.affinity_terms:
            if term not in self._carriers:
                self._carriers[term] = RowCounts()
                self._terms.add(term.pods.labels, term)
            self._carriers[term].add(placement.row, 1)

    def removed(self, placement: Placement, trial: bool) -> None:
        for term in placement.pod.shape.affinity_terms:
            self._carriers[term].add(placement.row, -1)
            if not self._carriers[term]:
                del self._carriers[term]
                self._terms.remove(term.pods.labels, term)


class InterPodAffinity(BuiltInPlugin, PreFilterPlugin, FilterPlugin, PreScorePlugin, ScorePlugin):
    """Draws a pod to, or keeps it from, the domains of other pods, by its terms and by theirs."""

    Args = InterPodAffinityArgs
    args: InterPodAffinityArgs
    reads = Reads.CLUSTER
    watches = (Watch("v1", "Namespace", ("metadata.labels",)),)

    def __init__(self, args: InterPodAffinityArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._counts = self.cluster.index(PodCounts)
        self._placed = self.cluster.index(PlacedTerms)

    def cache_key(self, pod: Pod) -> Hashable:
        return (pod.shape.affinity_terms, pod.namespace, tuple(pod.labels.items()))

    def events_to_register(self) -> Mapping[str, Hint]:
        others = (events.NODE_ADD, events.NODE_UPDATE, events.NODE_DELETE, "NamespaceAdd", "NamespaceUpdate")
        return {
            events.ASSIGNED_POD_ADD: self._attracts,
            events.ASSIGNED_POD_UPDATE: lambda pod, event: (
                self._attracts(pod, event) or self._mattered(pod, event)
            ),
            events.ASSIGNED_POD_DELETE: self._mattered,
            **dict.fromkeys(others, always),
        }

    def _attracts(self, pod: Pod, event: ClusterEvent) -> bool:
        terms = _required(pod, repels=False)
        return bool(terms) and all(self._seeks(term, event.new) for term in terms)

    def _mattered(self, pod: Pod, event: ClusterEvent) -> bool:
        """Even a pod that attracted may have been in the way: the first of its kind can go anywhere."""
        own = (term for term in pod.shape.affinity_terms if term.weight is None)
        return any(self._seeks(term, event.old) for term in own) or any(
            self._placed.selects(term, pod) for term in _required(event.old, repels=True)
        )

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        for term in pod.shape.affinity_terms:
            if term.weight is None:
                return None
        for peer in state.peers:
            if any(self._placed.selects(term, pod) for term in _required(peer, repels=True)):
                return None
        return None if self._repelling(pod) else SKIP

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        if terms := _required(pod, repels=False):
            yield Rejection(REASON_AFFINITY, ~self._attracted(pod, terms, rows), unresolvable=True)
        yield from self._repelled(pod, rows)

    def _attracted(self, pod: Pod, terms: list[AffinityTerm], rows: Rows) -> Mask:
        counts = self._matching(terms)
        by_term = [(self.nodes.label(term.topology_key), self._by_domain(term, counts)) for term in terms]
        is_first = not any(totals.any() for _, totals in by_term) and all(
            self._seeks(term, pod) for term in terms
        )
        mask = self.nodes.full(rows, True)
        for domains, totals in by_term:
            mask &= (domains.codes[rows] if is_first else totals[domains.codes[rows]]) > 0
        return mask

    def _repelled(self, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        for term in _required(pod, repels=True):
            yield Rejection(REASON_ANTI_AFFINITY, self._nearby(term, self._matching([term]), rows) > 0)
        for term, carriers in self._repelling(pod):
            yield Rejection(REASON_EXISTING, self._nearby(term, carriers, rows) > 0)

    def capacity(self, state: CycleState, pod: Pod, rows: Rows) -> Vector | None:
        """Pods that repel their like go one to a domain."""
        room = self.nodes.full(rows, 2**31, np.int64)
        for rejection in self._repelled(pod, rows):
            room[rejection.rows] = 0
        bounds = [room]
        for term in _required(pod, repels=True):
            if self._seeks(term, pod):
                codes = self.nodes.label(term.topology_key).codes[rows] * (room > 0)
                bound = room * (codes == 0)
                values, firsts = np.unique(codes, return_index=True)
                bound[firsts[values > 0]] = 1
                bounds.append(bound)
        return min(bounds, key=np.sum)

    def pre_score(self, state: CycleState, pod: Pod, rows: Rows) -> Status | None:
        own = [term for term in pod.shape.affinity_terms if term.weight is not None]
        if self.args.ignore_preferred_terms_of_existing_pods and not own:
            return SKIP
        for term, _, counts in self._credits(pod):
            if self._by_domain(term, counts).any():
                return None
        return SKIP

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        scores = self.nodes.full(rows, 0, np.int64)
        for term, weight, counts in self._credits(pod):
            scores += (-weight if term.repels else weight) * self._nearby(term, counts, rows)
        return scores

    def normalize_score(self, state: CycleState, pod: Pod, scores: Vector) -> Vector:
        lowest = scores.min()
        normalized: Vector = (MAX_NODE_SCORE * ((scores - lowest) / max(scores.max() - lowest, 1))).astype(
            np.int64
        )
        return normalized

    def _credits(self, pod: Pod) -> Iterator[tuple[AffinityTerm, int, RowCounts]]:
        for term in pod.shape.affinity_terms:
            if term.weight is not None and (counts := self._matching([term])):
                yield term, term.weight, counts
        for term, carriers in self._placed.about(pod):
            if term.weight is not None:
                yield term, term.weight, carriers
            elif not term.repels and self.args.hard_pod_affinity_weight:
                yield term, self.args.hard_pod_affinity_weight, carriers

    def _repelling(self, pod: Pod) -> list[tuple[AffinityTerm, RowCounts]]:
        return [each for each in self._placed.about(pod) if each[0].repels and each[0].weight is None]

    def _seeks(self, own_term: AffinityTerm, pod: Pod) -> bool:
        return own_term.sought.matches(pod.namespace, pod.labels, self.cluster.namespace_labels)

    def _matching(self, terms: Iterable[AffinityTerm]) -> RowCounts:
        return self._counts.of(PodQuery(tuple([term.sought for term in terms])))

    def _by_domain(self, term: AffinityTerm, counts: RowCounts) -> Vector:
        """Nodes that lack the label are in no domain."""
        totals = self.nodes.label(term.topology_key).totals(counts.column(self.nodes.size))
        totals[0] = 0
        return totals

    def _nearby(self, term: AffinityTerm, counts: RowCounts, rows: Rows) -> Vector:
        """How many of the counted pods share each row's domain."""
        return self._by_domain(term, counts)[self.nodes.label(term.topology_key).codes[rows]]


def _required(pod: Pod, repels: bool) -> list[AffinityTerm]:
    return [term for term in pod.shape.affinity_terms if term.weight is None and term.repels == repels]
