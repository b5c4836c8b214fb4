"""A second look at a plan whose victims were chosen one member at a time."""

from collections import defaultdict
from collections.abc import Iterable

from muster.engine.planning.clearing import Clearing
from muster.engine.planning.member import Plan
from muster.engine.planning.search import Search
from muster.state.cluster import Cluster, Transaction
from muster.state.placement import Placement


def reprieve(plan: Plan, search: Search, clearing: Clearing, transaction: Transaction) -> Plan:
    """Spare the victims that later choices have made needless. The plan is in the transaction.

    A gang that is evicted whole frees room on other nodes, so a member may move to spare its own victims.
    """
    seats = list(plan.placements)
    by_row: defaultdict[int, set[int]] = defaultdict(set)
    for index, seat in enumerate(seats):
        by_row[seat.row].add(index)
    spared = set()
    for group in clearing.regroup(plan.victims):
        checkpoint = transaction.checkpoint()
        near = {index: seats[index] for victim in group for index in sorted(by_row[victim.row])}
        for seat in near.values():
            transaction.remove(seat)
        for victim in group:
            transaction.place(victim)
        if (moved := _seat(near.items(), search, transaction)) is None:
            transaction.rollback(checkpoint)
            continue
        spared.update(group)
        for index, seat in zip(near, moved, strict=True):
            by_row[seats[index].row].remove(index)
            by_row[seat.row].add(index)
            seats[index] = seat
    return Plan(plan.members, seats, [victim for victim in plan.victims if victim not in spared])


def confirm(plan: Plan, search: Search, cluster: Cluster) -> Plan | None:
    """The plan as it would be carried out, with every victim gone first: a member may have relied on one."""
    if not any(member.attempt.distant for member in plan.members):
        return plan
    with cluster.transaction() as transaction:
        for victim in plan.victims:
            transaction.remove(victim)
        seats = _seat(enumerate(plan.placements), search, transaction)
    return None if seats is None else Plan(plan.members, seats, plan.victims)


def _seat(
    wishes: Iterable[tuple[int, Placement]], search: Search, transaction: Transaction
) -> list[Placement] | None:
    seats = []
    for index, wish in wishes:
        seat = search.reseat(index, wish.row)
        if seat is None:
            return None
        transaction.place(seat)
        seats.append(seat)
    return seats
