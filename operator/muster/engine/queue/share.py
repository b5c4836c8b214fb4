"""A bound on how much of the scheduling loop one namespace's costly or hopeless units can take."""

from muster.engine.unit import Unit

# All in the steps that `Effort.work` counts.
_ORDINARY_WORK = 200
_ORDINARY_WORK_A_MEMBER = 30
_EXCESS_LIMIT = 20_000
_LEAST_REPAYMENT = 8
_IN_VAIN = 40
"""The excess of an attempt that comes to nothing, however cheap, until the namespace is at the limit."""


class LoopShares:
    """Work beyond the ordinary is a namespace's excess, which other namespaces' work pays off step for step.

    A namespace whose excess is over the limit goes after all others, so it gets at most half of a busy loop.
    """

    def __init__(self) -> None:
        self._excess: dict[str, int] = {}

    def charge(self, unit: Unit, work: int, is_in_vain: bool) -> None:
        for namespace in self._excess.keys() - {unit.namespace} if self._excess else ():
            self._excess[namespace] -= max(work, _LEAST_REPAYMENT)
            if self._excess[namespace] <= 0:
                del self._excess[namespace]
        ordinary = _ORDINARY_WORK + _ORDINARY_WORK_A_MEMBER * len(unit.members)
        least = _IN_VAIN if is_in_vain and not self.is_over(unit.namespace) else 0
        if (excess := max(work - ordinary, least)) > 0:
            self._excess[unit.namespace] = self.excess(unit.namespace) + excess

    def excess(self, namespace: str) -> int:
        return self._excess.get(namespace, 0)

    def is_over(self, namespace: str) -> bool:
        return self._excess.get(namespace, 0) > _EXCESS_LIMIT

    def reset(self) -> None:
        """The loop is idle, so nobody is owed anything."""
        self._excess.clear()
