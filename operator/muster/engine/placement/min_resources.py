"""A group's minResources: whether it is there, and the room that a reservation keeps for it."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from muster.engine.placement.clearing import Clearing
from muster.engine.placement.member import Member, Plan
from muster.objects import wire
from muster.objects.pod import Pod
from muster.objects.quantity import describe, describe_shortage
from muster.objects.requests import Requests
from muster.objects.shape import shape_of
from muster.state.arrays import Mask
from muster.state.cluster import Cluster, Transaction
from muster.state.placement import Placement


class MinResources:
    """Its methods are called with a plan in place, so what the members take counts as theirs."""

    def __init__(
        self,
        cluster: Cluster,
        wanted: Mapping[str, int],
        promised: Mapping[str, int],
        placed: Sequence[Placement],
    ) -> None:
        """What is `promised` counts as used, or if it is negative, as free."""
        self._cluster = cluster
        self._nodes = cluster.nodes
        self._wanted = wanted
        self._promised = promised
        self._placed = placed

    def shortage(self, plan: Plan, within: Mask) -> str | None:
        rows, lacking = within.nonzero()[0], []
        for resource, surplus in self._surplus(plan).items():
            wanted, promised = self._wanted[resource], self._promised.get(resource, 0)
            if (free := max(self._nodes.total_free(resource, rows) - promised, 0)) < surplus:
                note = (
                    f" beside {describe(resource, promised)} promised to other groups" if promised > 0 else ""
                )
                lacking.append(describe_shortage(resource, wanted, wanted - surplus + free) + note)
        return ", ".join(lacking) or None

    def keep(self, plan: Plan, within: Mask, clearing: Clearing, transaction: Transaction) -> bool:
        """Add room for the surplus to the plan: what is free, and then what pods will leave soonest."""
        model, rows = plan.members[0], within.nonzero()[0]
        lacking = {
            key: max(amount + self._promised.get(key, 0), 0) for key, amount in self._surplus(plan).items()
        }
        kept: dict[int, dict[str, int]] = {}

        def take(row: int) -> None:
            for resource, amount in lacking.items():
                had = kept.get(row, {}).get(resource, 0)
                if (taken := min(amount, int(self._nodes.resource(resource).free[row]) - had)) > 0:
                    kept.setdefault(row, {})[resource] = had + taken
                    lacking[resource] -= taken

        if lacking:
            has_free = np.logical_or.reduce([self._nodes.resource(each).free[rows] > 0 for each in lacking])
            for row in rows[has_free].tolist():
                take(row)
        for victim in _soonest(clearing, model, within) if any(lacking.values()) else ():
            if any(amount and victim.pod.requests.get(resource) for resource, amount in lacking.items()):
                transaction.remove(victim)
                plan.victims.append(victim)
                take(victim.row)
        plan.surplus = [
            Placement(_filler(model.pod, row, each), row, clearing.now) for row, each in kept.items()
        ]
        return not any(lacking.values())

    def _surplus(self, plan: Plan) -> dict[str, int]:
        pods = [each.pod for each in (*self._placed, *plan.placements)]
        rest = {
            key: amount - sum(pod.requests.get(key) for pod in pods) for key, amount in self._wanted.items()
        }
        return {resource: amount for resource, amount in rest.items() if amount > 0}


def _soonest(clearing: Clearing, member: Member, within: Mask) -> Iterable[Placement]:
    infos = clearing.cluster.nodes.each(within.nonzero()[0])
    clearing.effort.charge(0, len(infos) // 4)
    ending = [each for info in infos for each in clearing.ending_on(info)]
    return [each for group in reversed(clearing.regroup(ending)) for each in group]


def _filler(model: Pod, row: int, amounts: dict[str, int]) -> Pod:
    """A pod that takes these amounts, and that no other filter sees."""
    return replace(
        model,
        uid=f"{model.uid}/surplus/{row}",
        labels={},
        shape=shape_of(model.namespace, wire.PodSpec()),
        requests=Requests(tuple(amounts.items()), (), ()),
        claim_statuses=(),
    )
