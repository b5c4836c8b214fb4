"""Members that are interchangeable, so that the search tries each arrangement of them once."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from muster.engine.gangs.quorum import roles_of
from muster.engine.placement.member import Member
from muster.framework.attempt import Attempt, cache_key
from muster.objects.group import Role
from muster.state.affinity import PlacedTerms
from muster.state.arrays import Mask, Vector
from muster.state.cluster import Cluster
from muster.state.counts import PodCounts


@dataclass(eq=False)
class EquivalenceClass:
    """Members that every filter treats alike, and that have the same role."""

    members: list[Member]
    role: int | None

    @property
    def sample(self) -> Member:
        return self.members[0]

    def room(self, within: Mask) -> Vector:
        """For each row, how many of this class it could take at most."""
        rows = (self.sample.attempt.locally_feasible() & within).nonzero()[0]
        room = np.zeros(len(within), np.int64)
        room[rows] = self.sample.attempt.capacity(rows, each_row=True)
        return room


def equivalence_classes(
    members: list[Member], roles: Sequence[Role], cluster: Cluster
) -> list[EquivalenceClass]:
    """Labels tell members apart only if a selector does: those of an Indexed Job all differ in one."""
    if len(members) == 1:
        return [EquivalenceClass(members, next(iter(roles_of(roles, members[0].pod)), None))]
    shapes = {member.pod.shape for member in members}
    selectors = {term.pods.labels for shape in shapes for term in shape.affinity_terms}
    selectors |= {each.selector for shape in shapes for each in shape.spread_constraints}
    label_keys = {
        key for shape in shapes for each in shape.spread_constraints for key in each.match_label_keys
    }
    # Filtering is what tells PodCounts which selectors matter, so it comes first.
    outlooks = [_outlook(member.attempt) for member in members]
    counts, placed_terms = cluster.index(PodCounts), cluster.index(PlacedTerms)
    classes: dict[Hashable, EquivalenceClass] = {}
    for member, outlook in zip(members, outlooks, strict=True):
        pod = member.pod
        role = next(iter(roles_of(roles, pod)), None)
        attempt, shape = member.attempt, pod.shape
        own = (attempt.node_key(), *attempt.likeness.items(), shape.affinity_terms, shape.spread_constraints)
        key: Hashable = (own, role, id(member.within), member.verdict and pod.uid, outlook)
        if outlook or selectors:
            matched = tuple(selector.matches(pod.labels) for selector in selectors)
            repelled = frozenset(
                group for group, _, _ in placed_terms.about(pod) if group.is_required and group.repels
            )
            key = (
                key,
                matched,
                tuple(map(pod.labels.get, label_keys)),
                tuple(counts.counting(pod)),
                repelled,
            )
        classes.setdefault(key, EquivalenceClass([], role)).members.append(member)
    return list(classes.values())


def _outlook(attempt: Attempt) -> Hashable:
    """How the filters that look beyond one node see a pod. Its labels count only by where it can go."""
    distant = [plugin for plugin in attempt.distant if plugin not in attempt.likeness]
    if not distant:
        return None
    keys, bare = (
        tuple((plugin, cache_key(plugin, pod)) for plugin in distant)
        for pod in (attempt.pod, replace(attempt.pod, labels={}))
    )
    return bare, None if keys == bare else attempt.feasible().tobytes()
