"""What pods take of the counted measures, which depends on the kind of node that they get."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from muster.api.teamqueue import DEVICES_SUFFIX
from muster.engine.teams.tree import Tree
from muster.objects.claims import claim_names, devices_by_class
from muster.objects.constraints import NodeAffinity
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.objects.selectors import Selector
from muster.state.arrays import ALL, Mask
from muster.state.categories import Categories
from muster.state.cluster import Cluster

Kind = tuple[int, ...]
"""The measures that count on a node."""
Amounts = tuple[tuple[str, int], ...]


class Ask(NamedTuple):
    """What some pods take. Not to be changed."""

    amounts: dict[int, int]
    """By measure. All of them count against limits."""
    judged: frozenset[int]
    """The measures that decide its strength: for each resource, a guaranteed type of node if it is on one."""

    def zeroed(self) -> "Ask":
        """For asking how a queue stands in the same measures, with nothing added."""
        return Ask(dict.fromkeys(self.amounts, 0), self.judged)


NOTHING = Ask({}, frozenset())


def total(asks: Iterable[Ask]) -> Ask:
    amounts: dict[int, int] = {}
    judged: frozenset[int] = frozenset()
    for ask in asks:
        judged = judged if ask.judged <= judged else judged | ask.judged
        for measure, amount in ask.amounts.items():
            amounts[measure] = amounts.get(measure, 0) + amount
    return Ask(amounts, judged)


class Measures:
    """The counted measures of one tree, on the cluster's nodes."""

    def __init__(self, cluster: Cluster, tree: Tree) -> None:
        self.all = tree.measures
        self.is_typed = any(each.labels for each in self.all)
        self.counts_devices = any(each.resource.endswith(DEVICES_SUFFIX) for each in self.all)
        self.ask = lru_cache(maxsize=4096)(self._ask)
        self._cluster = cluster
        self._nodes = cluster.nodes
        self._guaranteed = tree.guaranteed
        self._selectors = [Selector.of(dict(each.labels)) for each in self.all]
        self._untyped = tuple(index for index, each in enumerate(self.all) if not each.labels)
        self._kinds = lru_cache(maxsize=1024)(self._find_kinds)
        self._offered: tuple[object, list[int]] = (None, [])

    def kind_of(self, node: Node | None) -> Kind:
        if node is None or not self.is_typed:
            return self._untyped
        return tuple(index for index, each in enumerate(self._selectors) if each.matches(node.labels))

    def kinds_for(self, pod: Pod) -> Sequence[Kind]:
        """The kinds of node that the pod may go to, by its node affinity."""
        found = (
            self._kinds(pod.shape.node_affinity, self._nodes.node_changes.version) if self.is_typed else ()
        )
        return found or (self._untyped,)

    def is_counted(self, pod: Pod) -> bool:
        """Whether the kind of its node could make a difference."""
        typed = {each.resource for each in self.all if each.labels}
        return bool(pod.shape.resource_claims) or any(name in typed for name, _ in pod.requests.amounts)

    def nodes_of(self, kinds: Iterable[Kind]) -> Mask:
        return self._kind_column().among(kinds, ALL) & self._nodes.present

    def claims_of(self, pod: Pod) -> list[tuple[str, str]]:
        """The keys of the pod's claims, if any queue counts devices."""
        if not (self.counts_devices and pod.shape.resource_claims):
            return []
        return [(pod.namespace, name) for name in dict.fromkeys(claim_names(pod)) if name]

    def devices(self, claims: Iterable[tuple[str, str]]) -> Amounts:
        stored = filter(None, (self._cluster.stores["ResourceClaim"].get(*key) for key in claims))
        return tuple(
            (name + DEVICES_SUFFIX, n) for claim in stored for name, n in devices_by_class(claim).items()
        )

    def offered(self) -> list[int]:
        """How much of each measure the nodes have."""
        nodes, stores = self._nodes, self._cluster.stores
        version = (nodes.node_changes.version, stores["ResourceSlice"].version, stores["DeviceClass"].version)
        if version != self._offered[0]:
            rows = [
                (nodes.matching(each.requirements, ALL) & nodes.present).nonzero()[0]
                for each in self._selectors
            ]
            self._offered = (
                version,
                [
                    sum(nodes.resource(each.resource).allocatable[on].tolist())
                    + nodes.offered_as_devices(each.resource, on)
                    for each, on in zip(self.all, rows, strict=True)
                ],
            )
        return self._offered[1]

    def _ask(self, requests: Amounts, kind: Kind) -> Ask:
        amounts: dict[int, int] = {}
        judged: set[int] = set()
        for resource, amount in requests:
            counting = [index for index in kind if self.all[index].resource == resource]
            for index in counting:
                amounts[index] = amounts.get(index, 0) + amount
            typed = [index for index in counting if self.all[index].labels]
            untyped = [index for index in counting if index not in typed]
            judged.update([each for each in typed if each in self._guaranteed] or untyped or typed)
        return Ask(amounts, frozenset(judged))

    def _kind_column(self) -> Categories[Kind]:
        return self._nodes.categories(self, self.kind_of, self._untyped)

    def _find_kinds(self, affinity: NodeAffinity, version: int) -> list[Kind]:
        kinds = self._kind_column()
        codes = kinds.codes[self._nodes.matching_affinity(affinity, ALL) & self._nodes.present]
        return sorted(kinds.values[code] for code in np.unique(codes).tolist())
