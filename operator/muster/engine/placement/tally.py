"""Trials by arithmetic, for pods that ask nothing of a usable node but resources.

They give the same answers as a transaction with the real filters, in a tenth of the time.
"""

from collections.abc import Iterable, Sequence

from muster.state.nodes import NodeInfo
from muster.state.placement import Placement


class Tally:
    """What would be left of some resources on a node, with a pod that wants these amounts on it."""

    def __init__(self, info: NodeInfo, wanted: Sequence[tuple[str, int]]) -> None:
        offered = info.node.allocatable if info.node else {}
        self._left = {
            name: offered.get(name, 0) - info.requested.get(name, 0) - amount for name, amount in wanted
        }

    @property
    def fits(self) -> bool:
        return min(self._left.values()) >= 0

    def lacking(self) -> list[str]:
        return [name for name, left in self._left.items() if left < 0]

    def add(self, placements: Iterable[Placement], sign: int = 1) -> None:
        left = self._left
        for placement in placements:
            for name, amount in placement.pod.requests.amounts:
                if name in left:
                    left[name] -= sign * amount

    def add_if_it_fits(self, placements: Sequence[Placement]) -> bool:
        self.add(placements)
        if not (fits := self.fits):
            self.add(placements, -1)
        return fits
