from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from muster.framework import (
    MAX_NODE_SCORE,
    SKIP,
    ClusterEvent,
    CycleState,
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
from muster.framework.planning import AHEAD_OF_PARTNER, PartnerFilter
from muster.plugins.base import BuiltInPlugin
from muster.state.affinity import PlacedTerms, TermGroup, TopologyKeys, terms_of
from muster.state.arrays import only
from muster.state.counts import PodCounts, RowCounts

REASON_AFFINITY = "node(s) didn't match pod affinity rules"
REASON_ANTI_AFFINITY = "node(s) didn't match pod anti-affinity rules"
REASON_EXISTING = "node(s) didn't satisfy existing pods anti-affinity rules"

_Weighted = tuple[str, int, RowCounts]
"""A topology key, a weight, and the pods that each count for that much in their domain."""


class InterPodAffinityArgs(Model):
    hard_pod_affinity_weight: int = Field(default=1, ge=0, le=100)
    """How much a placed pod's required affinity for the incoming pod adds to its domain's score."""
    ignore_preferred_terms_of_existing_pods: bool = False
    """Skip scoring for a pod that has no preferred terms of its own."""


class InterPodAffinity(BuiltInPlugin, PreFilterPlugin, PartnerFilter, PreScorePlugin, ScorePlugin):
    """Draws a pod to, or keeps it from, the domains of other pods, by its terms and by theirs."""

    Args = InterPodAffinityArgs
    args: InterPodAffinityArgs
    reads = Reads.CLUSTER
    watches = (Watch("v1", "Namespace", ("metadata.labels",)),)

    def __init__(self, args: InterPodAffinityArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._counts = self.cluster.index(PodCounts)
        self._placed = self.cluster.index(PlacedTerms)
        self._topology_keys = self.cluster.index(TopologyKeys).nodes_with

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
        terms = terms_of(pod)
        return bool(terms.attracting_keys and self._counts.count(terms.attracting, event.new))

    def _mattered(self, pod: Pod, event: ClusterEvent) -> bool:
        """Even a pod that attracted may have been in the way: the first of its kind can go anywhere."""
        own = (group for group in terms_of(pod).own if group.is_required)
        return any(self._counts.count(each.query, event.old) for each in own) or self._repels(event.old, pod)

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        terms = terms_of(pod)
        if terms.attracting_keys or terms.repelling:
            return None
        for peer in state.peers:
            if self._repels(peer, pod):
                return None
        return None if self._repelling(pod) else SKIP

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        if terms_of(pod).attracting_keys:
            yield Rejection(
                REASON_AFFINITY, ~self._attracted(pod, rows, AHEAD_OF_PARTNER in state), unresolvable=True
            )
        yield from self._repelled(pod, rows)

    def needs_a_partner(self, pod: Pod) -> bool:
        return bool(terms_of(pod).attracting_keys)

    def is_partner(self, pod: Pod, other: Pod) -> bool:
        return bool(self._counts.count(terms_of(pod).attracting, other))

    def beside(self, pod: Pod, rows: Mask) -> Mask:
        mask = self.nodes.present.copy()
        for key in terms_of(pod).attracting_keys:
            mask &= key in self._topology_keys and self._nearby(key, rows, slice(None)) > 0
        return mask

    def has_partner(self, pod: Pod, row: int) -> bool:
        return bool(self._attracted(pod, only(row))[0])

    def _attracted(self, pod: Pod, rows: Rows, is_ahead: bool = False) -> Mask:
        terms = terms_of(pod)
        if not all(key in self._topology_keys for key in terms.attracting_keys):
            return self.nodes.full(rows, False)
        counts = self._counts.of(terms.attracting).column(self.nodes.size)
        by_key = [(self.nodes.label(key), self._by_domain(key, counts)) for key in terms.attracting_keys]
        is_first = not any(totals.any() for _, totals in by_key) and self._counts.count(terms.attracting, pod)
        mask = self.nodes.full(rows, True)
        for domains, totals in by_key:
            mask &= (domains.codes[rows] if is_first or is_ahead else totals[domains.codes[rows]]) > 0
        return mask

    def _repelled(self, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        for group in self._with_domains(terms_of(pod).repelling):
            if counts := self._counts.of(group.query):
                nearby = self._nearby(group.topology_key, counts.column(self.nodes.size), rows)
                yield Rejection(REASON_ANTI_AFFINITY, nearby > 0)
        for key, carriers in self._by_key(self._repelling(pod)).items():
            yield Rejection(REASON_EXISTING, self._nearby(key, carriers, rows) > 0)

    def capacity(self, state: CycleState, pod: Pod, rows: Rows) -> Vector | None:
        """Pods that repel their like go one to a domain."""
        room = self.nodes.full(rows, 2**31, np.int64)
        for rejection in self._repelled(pod, rows):
            room[rejection.rows] = 0
        bounds = [room]
        for group in self._with_domains(terms_of(pod).repelling):
            if self._counts.count(group.query, pod):
                codes = self.nodes.label(group.topology_key).codes[rows] * (room > 0)
                bound = room * (codes == 0)
                values, firsts = np.unique(codes, return_index=True)
                bound[firsts[values > 0]] = 1
                bounds.append(bound)
        return min(bounds, key=np.sum)

    def pre_score(self, state: CycleState, pod: Pod, rows: Rows) -> Status | None:
        if not terms_of(pod).preferred and (
            self.args.ignore_preferred_terms_of_existing_pods or not self._placed.about(pod)
        ):
            return SKIP
        for key, _, counts in self._credits(pod):
            if self._by_domain(key, counts.column(self.nodes.size)).any():
                return None
        return SKIP

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        scores = self.nodes.full(rows, 0, np.int64)
        for key, credits in self._by_key(self._credits(pod)).items():
            scores += self._nearby(key, credits, rows)
        return scores

    def normalize_score(self, state: CycleState, pod: Pod, scores: Vector) -> Vector:
        lowest = scores.min()
        normalized: Vector = (MAX_NODE_SCORE * ((scores - lowest) / max(scores.max() - lowest, 1))).astype(
            np.int64
        )
        return normalized

    def _credits(self, pod: Pod) -> Iterator[_Weighted]:
        for group in self._with_domains(terms_of(pod).preferred):
            if counts := self._counts.of(group.query):
                yield group.topology_key, -1 if group.repels else 1, counts
        for group, weight, carriers in self._placed.about(pod):
            if group.topology_key not in self._topology_keys:
                continue
            if not group.is_required:
                yield group.topology_key, -weight if group.repels else weight, carriers
            elif not group.repels and self.args.hard_pod_affinity_weight:
                yield group.topology_key, weight * self.args.hard_pod_affinity_weight, carriers

    def _repelling(self, pod: Pod) -> list[_Weighted]:
        """The placed pods whose required anti-affinity selects this one."""
        about = self._placed.about(pod)
        return [(each.topology_key, 1, pods) for each, _, pods in about if each.repels and each.is_required]

    def _repels(self, placed: Pod, pod: Pod) -> bool:
        groups = terms_of(placed).carried
        return any(
            each.repels and each.is_required and self._counts.count(each.query, pod) for each in groups
        )

    def _with_domains(self, groups: list[TermGroup]) -> list[TermGroup]:
        return [group for group in groups if group.topology_key in self._topology_keys]

    def _by_key(self, parts: Iterable[_Weighted]) -> dict[str, Vector]:
        """For each topology key that has domains, the weighted sum of its counts in each row."""
        sums: dict[str, Vector] = {}
        for key, weight, counts in parts:
            if key in self._topology_keys:
                part: NDArray[Any] = counts.column(self.nodes.size)
                if weight != 1:
                    part = np.multiply(part, weight, dtype=np.int64)
                sums[key] = sums[key] + part if key in sums else part
        return sums

    def _by_domain(self, key: str, per_row: NDArray[Any]) -> Vector:
        """Nodes that lack the label are in no domain."""
        totals = self.nodes.label(key).totals(per_row)
        totals[0] = 0
        return totals

    def _nearby(self, key: str, per_row: NDArray[Any], rows: Rows) -> Vector:
        """The sum over each row's domain."""
        return self._by_domain(key, per_row)[self.nodes.label(key).codes[rows]]
