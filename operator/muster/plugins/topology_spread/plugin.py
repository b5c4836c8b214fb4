import math
from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from muster.framework import (
    MAX_NODE_SCORE,
    SKIP,
    ClusterEvent,
    CycleState,
    FilterPlugin,
    Handle,
    Hint,
    Mask,
    Pod,
    PreFilterPlugin,
    PreScorePlugin,
    Reads,
    Rejection,
    Rows,
    ScorePlugin,
    Status,
    Vector,
    always,
    events,
)
from muster.objects.constraints import SpreadConstraint
from muster.objects.node import HOSTNAME_LABEL, ZONE_LABEL
from muster.objects.selectors import PodSelector, Selector
from muster.plugins.base import BuiltInPlugin
from muster.plugins.topology_spread import workloads
from muster.plugins.topology_spread.args import PodTopologySpreadArgs
from muster.state.counts import PodCounts
from muster.state.pod_query import PodQuery

REASON = "node(s) didn't match pod topology spread constraints"
REASON_NO_LABEL = f"{REASON} (missing required label)"

_SYSTEM_DEFAULTS = (
    SpreadConstraint(HOSTNAME_LABEL, 3, hard=False),
    SpreadConstraint(ZONE_LABEL, 5, hard=False),
)
_IGNORED = -1


class Spread(NamedTuple):
    """A constraint, as it applies to one pod."""

    constraint: SpreadConstraint
    query: PodQuery | None
    """None counts no pod."""
    matches_self: bool


class PodTopologySpread(BuiltInPlugin, PreFilterPlugin, FilterPlugin, PreScorePlugin, ScorePlugin):
    """Spreads a pod and its siblings evenly over zones, hosts or other domains."""

    Args = PodTopologySpreadArgs
    args: PodTopologySpreadArgs
    reads = Reads.CLUSTER
    watches = workloads.WATCHES

    def __init__(self, args: PodTopologySpreadArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._counts = self.cluster.index(PodCounts)
        self._workloads = self.cluster.index(workloads.Workloads)
        self._defaults: tuple[SpreadConstraint, ...] = _SYSTEM_DEFAULTS
        if args.defaulting_type == "List":
            listed = (each.model_dump(exclude={"match_label_keys"}) for each in args.default_constraints)
            self._defaults = tuple(map(SpreadConstraint.parse, listed))

    def cache_key(self, pod: Pod) -> Hashable:
        return (self._spreads(pod, hard=True), pod.shape.node_affinity, pod.shape.tolerations)

    def events_to_register(self) -> Mapping[str, Hint]:
        pods = (events.ASSIGNED_POD_ADD, events.ASSIGNED_POD_UPDATE, events.ASSIGNED_POD_DELETE)
        others = [events.NODE_ADD, events.NODE_UPDATE, events.NODE_DELETE]
        if any(constraint.hard for constraint in self._defaults):
            others += (
                watch.kind + action for watch in self.watches for action in ("Add", "Update", "Delete")
            )
        return {**dict.fromkeys(pods, self._concerns_a_sibling), **dict.fromkeys(others, always)}

    def _concerns_a_sibling(self, pod: Pod, event: ClusterEvent) -> bool:
        return any(
            spread.query and other and self._counts.count(spread.query, other)
            for spread in self._spreads(pod, hard=True)
            for other in (event.old, event.new)
        )

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        return None if self._spreads(pod, hard=True) else SKIP

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Iterator[Rejection]:
        spreads = self._spreads(pod, hard=True)
        for spread in spreads:
            constraint = spread.constraint
            domains = self.nodes.label(constraint.topology_key)
            eligible = self._eligible(pod, constraint, _keys(spreads))
            counts = domains.totals(self._matching(spread) * eligible)
            in_play = counts[domains.totals(eligible) > 0]
            fewest = in_play.min() if len(in_play) >= constraint.min_domains else 0
            codes = domains.codes[rows]
            yield Rejection(REASON_NO_LABEL, codes == 0, unresolvable=True)
            yield Rejection(REASON, (counts + spread.matches_self - fewest > constraint.max_skew)[codes])

    def pre_score(self, state: CycleState, pod: Pod, rows: Rows) -> Status | None:
        return None if self._spreads(pod, hard=False) else SKIP

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Vector:
        spreads = self._spreads(pod, hard=False)
        # The system defaults must work on clusters without zones, so they take nodes that lack a key.
        keys = (
            () if self._defaults is _SYSTEM_DEFAULTS and not pod.shape.spread_constraints else _keys(spreads)
        )
        scored = self._having(keys)[rows]
        total = np.zeros(len(scored))
        for spread in spreads:
            constraint = spread.constraint
            domains = self.nodes.label(constraint.topology_key)
            codes = domains.codes[rows]
            if constraint.topology_key == HOSTNAME_LABEL:
                counts, size = self._matching(spread)[rows], np.count_nonzero(scored)
            else:
                eligible = self._eligible(pod, constraint, keys)
                counts = domains.totals(self._matching(spread) * eligible)[codes]
                size = np.count_nonzero(np.bincount(codes, scored))
            total += (counts * math.log(size + 2) + (constraint.max_skew - 1)) * (codes > 0)
        return np.where(scored, (total + 0.5).astype(np.int64), _IGNORED)

    def normalize_score(self, state: CycleState, pod: Pod, scores: Vector) -> Vector:
        scored = scores != _IGNORED
        highest = scores.max()
        if highest <= 0:
            return MAX_NODE_SCORE * scored.astype(np.int64)
        normalized: Vector = (highest + scores[scored].min() - scores) * MAX_NODE_SCORE // highest * scored
        return normalized

    def _spreads(self, pod: Pod, hard: bool) -> tuple[Spread, ...]:
        own = pod.shape.spread_constraints
        if hard and not own and self._defaults is _SYSTEM_DEFAULTS:
            return ()
        spreads = []
        siblings = None
        for constraint in own or self._defaults:
            if constraint.hard != hard:
                continue
            if own:
                selector = constraint.selector
                if constraint.match_label_keys:
                    keys = (key for key in constraint.match_label_keys if key in pod.labels)
                    selector &= Selector.of({key: pod.labels[key] for key in keys})
            elif siblings := siblings or self._workloads.siblings(pod):
                selector = siblings
            else:
                break
            spreads.append(Spread(constraint, _query(selector, pod.namespace), selector.matches(pod.labels)))
        return tuple(spreads)

    def _matching(self, spread: Spread) -> NDArray[np.integer]:
        if spread.query is None:
            return np.zeros(self.nodes.size, np.int32)
        return self._counts.of(spread.query).column(self.nodes.size)

    def _having(self, keys: tuple[str, ...]) -> Mask:
        def compute(rows: Rows) -> Mask:
            mask = self.nodes.present[rows].copy()
            for key in keys:
                mask &= self.nodes.label(key).codes[rows] > 0
            return mask

        return self.cluster.memo.column(("having", keys), self.nodes.node_changes, compute).values

    def _eligible(self, pod: Pod, constraint: SpreadConstraint, keys: tuple[str, ...]) -> Mask:
        """The nodes whose pods are counted."""
        affinity = pod.shape.node_affinity if constraint.honors_affinity else None
        tolerations = pod.shape.tolerations if constraint.honors_taints else None

        def compute(rows: Rows) -> Mask:
            mask = self._having(keys)[rows].copy()
            if affinity is not None:
                mask &= self.nodes.matching_affinity(affinity, rows)
            if tolerations is not None:
                mask &= ~self.nodes.repelling(tolerations, rows)
            return mask

        key = ("eligible", keys, affinity, tolerations)
        return self.cluster.memo.column(key, self.nodes.node_changes, compute).values


def _keys(spreads: tuple[Spread, ...]) -> tuple[str, ...]:
    return tuple([spread.constraint.topology_key for spread in spreads])


@lru_cache(maxsize=1024)
def _query(selector: Selector, namespace: str) -> PodQuery | None:
    """As in kube-scheduler, the empty selector matches the pod itself, yet counts no other."""
    if not selector.requirements:
        return None
    return PodQuery((PodSelector(selector, frozenset((namespace,))),), with_terminating=False)
