"""Which nodes can reach a volume, or a pool of storage."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from muster.objects.selectors import Requirement, Selector, node_terms
from muster.objects.wire import Json
from muster.state.arrays import ALL, Mask, Rows
from muster.state.nodes import NodeTable

Affinity = tuple[Selector, ...]
"""The nodes whose labels any of the selectors accepts."""

ANYWHERE: Affinity = (Selector(),)


def volume_affinity(volume_spec: Json) -> Affinity:
    """As in Kubernetes, only labels are compared: matchFields are taken to hold."""
    required = (volume_spec.get("nodeAffinity") or {}).get("required")
    if required is None:
        return ANYWHERE
    return tuple(Selector(term.labels) for term in node_terms(required) if term.labels or term.names)


def allowed_topologies(storage_class: Json) -> Affinity:
    terms = [term.get("matchLabelExpressions") for term in storage_class.get("allowedTopologies") or ()]
    if not terms:
        return ANYWHERE
    return tuple(
        Selector(tuple(Requirement(each["key"], "In", frozenset(each.get("values") or ())) for each in term))
        for term in terms
        if term
    )


def reaching(nodes: NodeTable, affinity: Affinity, rows: Rows = ALL) -> Mask:
    mask = nodes.full(rows, False)
    for selector in affinity:
        mask |= nodes.matching(selector.requirements, rows)
    return mask


class Links(NamedTuple):
    """Every pair of a site and a node that reaches it. A site is one of a list of affinities."""

    sites: NDArray[np.intp]
    rows: NDArray[np.intp]


class Atlas:
    """Finds the nodes of thousands of affinities without a pass over all nodes for each.

    It holds for as long as the nodes and their labels stay the same.
    """

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._by_label: dict[str, dict[str | None, list[int]]] = {}

    def links(self, sites: Sequence[Affinity]) -> Links:
        rows = [[row for selector in site for row in self._selected(selector)] for site in sites]
        return Links(
            np.repeat(np.arange(len(sites)), np.fromiter(map(len, rows), np.intp)),
            np.array([row for each in rows for row in each], np.intp),
        )

    def _selected(self, selector: Selector) -> list[int]:
        lookups = [
            [self._labelled(each.key).get(value, ()) for value in each.values]
            for each in selector.requirements
            if each.operator == "In"
        ]
        if not lookups:
            mask = self._nodes.matching(selector.requirements, ALL) & self._nodes.present
            return list(mask.nonzero()[0].tolist())
        fewest = min(lookups, key=lambda lists: sum(map(len, lists)))
        infos = (self._nodes.infos[row] for rows in fewest for row in rows)
        return [info.row for info in infos if info.node and selector.matches(info.node.labels)]

    def _labelled(self, key: str) -> dict[str | None, list[int]]:
        if key not in self._by_label:
            rows = self._by_label[key] = {}
            for info in self._nodes.infos:
                if info.node:
                    rows.setdefault(info.node.labels.get(key), []).append(info.row)
        return self._by_label[key]
