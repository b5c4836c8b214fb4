"""A second look at a plan whose victims were chosen one member at a time."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from muster.engine.placement.clearing import Clearing
from muster.engine.placement.member import Plan
from muster.engine.placement.search import Search
from muster.engine.placement.tally import Tally
from muster.state.cluster import Cluster, Transaction
from muster.state.placement import Placement


def reprieve(plan: Plan, search: Search, clearing: Clearing, transaction: Transaction) -> Plan:
    """Spare the victims that later choices have made needless. The plan is in the transaction.

    A gang that is evicted whole frees room on other nodes, so a member may move to spare its own victims.
    """
    placements = list(plan.placements)
    by_row: defaultdict[int, set[int]] = defaultdict(set)
    for index, placement in enumerate(placements):
        by_row[placement.row].add(index)
    spared, is_tight = set(), _is_tight(search)
    for group in clearing.regroup(plan.victims):
        checkpoint = transaction.checkpoint()
        near = {index: placements[index] for victim in group for index in sorted(by_row[victim.row])}
        if is_tight and not all(_has_room_beside(each, group, clearing.cluster) for each in near.values()):
            continue
        for placement in near.values():
            transaction.remove(placement)
        for victim in group:
            transaction.place(victim)
        if (moved := _place_again(near.items(), search, transaction)) is None:
            transaction.rollback(checkpoint)
            continue
        spared.update(group)
        for index, placement in zip(near, moved, strict=True):
            by_row[placements[index].row].remove(index)
            by_row[placement.row].add(index)
            placements[index] = placement
        is_tight = _is_tight(search)
    return Plan(plan.members, placements, [victim for victim in plan.victims if victim not in spared])


def confirm(plan: Plan, search: Search, cluster: Cluster) -> Plan | None:
    """The plan as it would be carried out, with every victim gone first: a member may have relied on one."""
    if not any(member.attempt.uncached for member in plan.members):
        return plan
    with cluster.transaction() as transaction:
        for victim in plan.victims:
            transaction.remove(victim)
        if search.clearing:
            for row in {each.row for each in plan.placements}:
                search.clearing.lift(row, transaction)
        placements = _place_again(enumerate(plan.placements), search, transaction)
    return None if placements is None else replace(plan, placements=placements)


def _is_tight(search: Search) -> bool:
    """Whether the members are all alike, ask only for resources, and have no other node to move to."""
    sample = search.classes[0].sample
    return (
        len(search.classes) == 1
        and sample.attempt.only_counted is not None
        and not len(sample.attempt.feasible(search.scope))
    )


def _has_room_beside(member: Placement, group: list[Placement], cluster: Cluster) -> bool:
    tally = Tally(cluster.nodes.infos[member.row], [(name, 0) for name, _ in member.pod.requests.amounts])
    return tally.add_if_it_fits([each for each in group if each.row == member.row])


def _place_again(
    wishes: Iterable[tuple[int, Placement]], search: Search, transaction: Transaction
) -> list[Placement] | None:
    placements, attempts = [], []
    for index, wish in wishes:
        placement = search.place_again(index, wish)
        if placement is None:
            return None
        transaction.place(placement)
        placements.append(placement)
        attempts.append(search.steps[index].member.attempt)
    have_partners = (
        attempt.has_partner(each.row) for attempt, each in zip(attempts, placements, strict=True)
    )
    return placements if all(have_partners) else None
