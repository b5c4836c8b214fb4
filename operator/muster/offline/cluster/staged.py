"""Pods that their controller creates only once others have started.

Offline they are created with the rest. That would hide a deadlock: a gang whose quorum needs a pod that
waits for the gang's own members never starts. So those pods, and all that wait for them, are left out.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from graphlib import TopologicalSorter

from muster.engine import Headcount
from muster.objects.dialects.table import gang_key, gang_spec, group_in_force
from muster.objects.group import GangKey, PodGroup
from muster.objects.pod import Pod
from muster.offline.workloads.expansion import Wait


def endless_waits(
    pods: Sequence[Pod], groups: Iterable[PodGroup], waits: Mapping[str, Wait], notes: list[str]
) -> set[Wait]:
    """Those of `waits`, which are by UID, that never end. Each cause of a wait gets a note."""
    members = {pod.uid: key for pod in pods if not pod.finished and (key := gang_key(pod))}
    awaited = _awaited_gangs(waits, members)
    declared: defaultdict[GangKey, list[PodGroup]] = defaultdict(list)
    for group in groups:
        declared[group.key].append(group)
    early: defaultdict[GangKey, list[Pod]] = defaultdict(list)
    staged: defaultdict[GangKey, list[Pod]] = defaultdict(list)
    for pod in pods:
        if key := members.get(pod.uid):
            if pod.uid in waits and key in awaited[waits[pod.uid]]:
                staged[key].append(pod)
            else:
                early[key].append(pod)
    specs = {
        key: spec
        for key, late in staged.items()
        if (spec := gang_spec(key, group_in_force(declared[key]), early[key] + late))
    }
    stuck = {key for key, spec in specs.items() if not Headcount(spec, early[key]).has_quorum}

    endings = {wait.cause: "Here they are all created at once" for wait in waits.values()}
    endless = [wait for wait in waits.values() if awaited[wait] & stuck]
    for wait in endless:
        key = min(awaited[wait] & stuck)
        count, minimum = len(early[key]), specs[key].min_member
        lack = f"has {count} of the {minimum} members" if count < minimum else "lacks a role or a segment"
        endings[wait.cause] = f"The gang {key} then {lack} that it needs, and never starts"
    notes += (f"{cause}. {ending}." for cause, ending in endings.items())
    return set(endless)


def _awaited_gangs(waits: Mapping[str, Wait], members: Mapping[str, GangKey]) -> dict[Wait, set[GangKey]]:
    """For each wait, the gangs that must start before it ends."""
    uids = {wait: [pod.data["metadata"]["uid"] for pod in wait.pods] for wait in set(waits.values())}
    earlier = {wait: {waits[uid] for uid in uids[wait] if uid in waits} for wait in uids}
    awaited: dict[Wait, set[GangKey]] = {}
    for wait in TopologicalSorter(earlier).static_order():
        own = {members[uid] for uid in uids[wait] if uid in members}
        awaited[wait] = own.union(*(awaited[each] for each in earlier[wait]))
    return awaited
