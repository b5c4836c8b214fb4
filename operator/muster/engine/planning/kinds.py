"""Members that are interchangeable, so that the search tries each arrangement of them once."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from muster.engine.gang import roles_of
from muster.engine.planning.member import Member
from muster.objects.group import GangSpec
from muster.state.arrays import Mask, Vector
from muster.state.cluster import Cluster
from muster.state.counts import PodCounts


@dataclass(eq=False)
class Kind:
    members: list[Member]
    role: int | None

    @property
    def sample(self) -> Member:
        return self.members[0]

    def room(self, within: Mask) -> Vector:
        """For each row, how many of this kind it could take at most."""
        rows = (self.sample.attempt.locally_feasible() & within).nonzero()[0]
        room = np.zeros(len(within), np.int64)
        room[rows] = self.sample.attempt.capacity(rows, each_row=True)
        return room


def sort_into_kinds(members: list[Member], spec: GangSpec, cluster: Cluster) -> list[Kind]:
    """Labels tell members apart only if a selector does: those of an Indexed Job all differ in one."""
    if len(members) == 1:
        return [Kind(members, next(iter(roles_of(spec, members[0].pod)), None))]
    selectors = {term.pods.labels for member in members for term in member.pod.shape.affinity_terms}
    selectors |= {each.selector for member in members for each in member.pod.shape.spread_constraints}
    counts = cluster.index(PodCounts)
    kinds: dict[Hashable, Kind] = {}
    for member in members:
        pod = member.pod
        role = next(iter(roles_of(spec, pod)), None)
        key: Hashable = (pod.shape, role, bool(member.attempt.refusal), member.advice and pod.uid)
        if member.attempt.distant or selectors:
            key = (
                key,
                tuple(selector.matches(pod.labels) for selector in selectors),
                tuple(counts.counting(pod)),
                tuple(member.attempt.distant),
                tuple(
                    pod.labels.get(name)
                    for each in pod.shape.spread_constraints
                    for name in each.match_label_keys
                ),
            )
        kinds.setdefault(key, Kind([], role)).members.append(member)
    return list(kinds.values())
