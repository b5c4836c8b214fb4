"""What a unit needs of the nodes' resources at the very least."""

from collections import Counter
from collections.abc import Hashable

from muster.engine.gangs.quorum import Need
from muster.engine.placement.equivalence import EquivalenceClass
from muster.engine.queue.shortfalls import Demand
from muster.framework.plugin import Reads

_DEMANDS = 8


def demands(classes: list[EquivalenceClass], need: Need) -> list[Demand]:
    """For each size of member, how many must find room whichever of the others do."""
    by_size: dict[Hashable, list[EquivalenceClass]] = {}
    for each in classes:
        attempt = each.sample.attempt
        # Which nodes such a pod can use may change without any node changing.
        if not (attempt.refusal or any(plugin.reads is not Reads.NODE for plugin, _ in attempt.narrowings)):
            by_size.setdefault((*attempt.counted(), attempt.node_key(with_pods=False)), []).append(each)
    offered: Counter[int | None] = Counter()
    for each in classes:
        offered[each.role] += len(each.members)
    found = []
    for group in by_size.values():
        own: Counter[int | None] = Counter()
        for each in group:
            own[each.role] += len(each.members)
        by_role = sum(
            max(needed - (offered[role] - own[role]), 0) for role, needed in enumerate(need.by_role)
        )
        if (pods := max(need.total - (offered.total() - own.total()), by_role)) > 0:
            found.append(Demand(group[0].sample.attempt, pods))
    return sorted(found, key=lambda each: -each.pods)[:_DEMANDS]
