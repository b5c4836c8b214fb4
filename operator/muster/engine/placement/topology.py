"""The sets of nodes within which to try to place a gang, best first."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from muster.engine.placement.equivalence import EquivalenceClass
from muster.objects.group import GangSpec
from muster.state.arrays import Mask, Vector
from muster.state.nodes import NodeTable


class Topology:
    """The domains of a gang's or a segment's labels, and the room that each has for its members."""

    def __init__(
        self,
        nodes: NodeTable,
        spec: GangSpec,
        classes: list[EquivalenceClass],
        needed: int,
        anchors: list[int],
        within: Mask,
    ) -> None:
        """`anchors` are the rows of the members that are placed already."""
        self._nodes = nodes
        self._required = spec.required_topology
        self._preferred = spec.preferred_topology
        self._needed = needed
        self._anchors = anchors
        self._sizes = np.array([[len(alike.members)] for alike in classes])
        self.everywhere = within.copy()
        """All that the gang may use."""
        if self._required:
            codes = nodes.label(self._required).codes
            self.everywhere &= codes > 0
            if (homes := codes[anchors][codes[anchors] > 0]).size:
                self.everywhere &= codes == np.bincount(homes).argmax()
        self._classes = classes
        self._room = self._measure() if self._required or self._preferred else []

    def _measure(self) -> list[Vector]:
        return [alike.room(self.everywhere) for alike in self._classes]

    def times(self) -> int:
        """How many times over, at most, the free room of the required domains holds all the members."""
        if not self._required:
            return int((np.array([[each.sum()] for each in self._measure()]) // self._sizes).min())
        return int(self._gangs(self._by_domain(self._required, self.everywhere)).astype(np.int64).sum())

    def scopes(self) -> Iterator[Mask]:
        """For free room. Each lies within one required domain."""
        for depth, key in enumerate(self._preferred):
            for domain in self._tightest(key, self.everywhere):
                for part in self._required_domains(domain):
                    yield from self._spans(part, self._preferred[:depth])
        for domain in self._required_domains(self.everywhere):
            yield from self._spans(domain, self._preferred)

    def roomiest_first(self, coming: Mask | None = None) -> Iterator[Mask]:
        """Every required domain, whether or not it has the free room. Nodes with room `coming` count most."""
        if not self._required:
            yield self.everywhere
            return
        codes = self._nodes.label(self._required).codes
        fits = np.minimum(self._by_domain(self._required, self.everywhere), self._sizes).sum(axis=0)
        in_play = np.unique(codes[self.everywhere])
        order = in_play[np.argsort(-fits[in_play], kind="stable")]
        if coming is not None:
            counts = np.bincount(codes[coming & self.everywhere], minlength=len(fits))
            order = order[np.argsort(-counts[order], kind="stable")]
        for code in order:
            yield self.everywhere & (codes == code)

    def _required_domains(self, within: Mask) -> Iterator[Mask]:
        return self._tightest(self._required, within) if self._required else iter([within])

    def _tightest(self, key: str, within: Mask) -> Iterator[Mask]:
        """The domains that may have room for all, least room first. With members placed, only theirs."""
        codes = self._nodes.label(key).codes
        room = self._by_domain(key, within)
        enough = self._suffices(room)
        homes = np.unique(codes[self._anchors])
        if (homes := homes[homes > 0]).size and key != self._required:
            enough &= np.isin(np.arange(len(enough)), homes)
        candidates = enough.nonzero()[0]
        for code in candidates[np.argsort(self._gangs(room)[candidates], kind="stable")]:
            yield within & (codes == code)

    def _spans(self, within: Mask, keys: Sequence[str]) -> Iterator[Mask]:
        """Ever more domains of the narrowest key, starting with as few as may do, and at last all nodes."""
        if keys:
            codes = self._nodes.label(keys[0]).codes
            room = self._by_domain(keys[0], within)
            is_home = np.isin(np.arange(room.shape[1]), codes[self._anchors])
            order = np.lexsort((-room.sum(axis=0), -self._gangs(room), ~is_home))
            order = order[room[:, order].any(axis=0)]
            totals = room[:, order].cumsum(axis=1)
            if (enough := self._suffices(totals)).any():
                count = int(enough.argmax())
                # The last domain need only make up the rest, which leaves the roomy ones for others.
                rest = self._suffices(totals[:, [count]] - room[:, [order[count]]] + room[:, order[count:]])
                last = order[count] if is_home[order[count]] else order[count:][rest][-1]
                yield within & np.isin(codes, [*order[:count], last])
                while (count := count + 1 + count // 4) < len(order):
                    yield within & np.isin(codes, order[: count + 1])
        yield within

    def _by_domain(self, key: str, within: Mask) -> NDArray[np.int64]:
        """For each class, and each domain of the key, how many members it could take."""
        domains = self._nodes.label(key)
        room = np.array([domains.totals(each * within) for each in self._room])
        room[:, 0] = 0
        return room

    def _suffices(self, room: NDArray[np.int64]) -> Mask:
        suffices: Mask = np.minimum(room, self._sizes).sum(axis=0) >= self._needed
        return suffices

    def _gangs(self, room: NDArray[np.int64]) -> NDArray[np.float64]:
        """How many such gangs each domain could take, going by the class that is scarcest there."""
        gangs: NDArray[np.float64] = (room / self._sizes).min(axis=0)
        return gangs
