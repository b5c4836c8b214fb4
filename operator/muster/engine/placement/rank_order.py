"""Gives interchangeable members their planned nodes in such a way that neighbouring ranks are close."""

from collections.abc import Hashable

from muster.engine.gangs.segments import segment_of
from muster.engine.placement.equivalence import EquivalenceClass
from muster.engine.placement.member import Member, Plan
from muster.objects.group import GangSpec
from muster.objects.ranks import Rank, rank_of
from muster.state.nodes import NodeTable


def in_rank_order(
    plan: Plan, classes: list[EquivalenceClass], spec: GangSpec, nodes: NodeTable
) -> list[Member]:
    """For each of the plan's placements, the member that should have it.

    Ranks follow the nodes through the domains of the preferred labels, widest first.
    """
    ranks: dict[Member, Rank] = {
        member: rank
        for member in plan.members
        if (rank := rank_of(member.pod, spec.rank_label)) and not member.pending.refused_on
    }
    if len(ranks) < 2:
        return plan.members
    class_of = {member: alike for alike in classes for member in alike.members}
    swappable: dict[Hashable, list[int]] = {}
    for position, member in enumerate(plan.members):
        if member in ranks:
            segment = segment_of(spec, member.pod)
            confined = segment if segment and spec.segments[segment.rule].required_topology else None
            swappable.setdefault((class_of[member], confined), []).append(position)
    columns = [nodes.label(key).codes for key in reversed(spec.preferred_topology)]
    places = [(*(int(codes[each.row]) for codes in columns), each.row) for each in plan.placements]
    members = plan.members.copy()
    for positions in swappable.values():
        by_rank = sorted((plan.members[each] for each in positions), key=ranks.__getitem__)
        for position, member in zip(sorted(positions, key=places.__getitem__), by_rank, strict=True):
            members[position] = member
    return members
