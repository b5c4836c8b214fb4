"""Why a gang cannot even be tried. None of these reasons makes an autoscaler add nodes."""

from muster.engine.decisions import Condition
from muster.engine.gangs.membership import Gang
from muster.engine.gangs.quorum import Census, need, roles_of
from muster.objects.group import GangSpec
from muster.objects.pod import Pod

WAITING_FOR_MEMBERS = "WaitingForMembers"
GROUP_NOT_FOUND = "PodGroupNotFound"

_USUAL_CAUSES = (
    "If no more come, look for a ResourceQuota that refuses them, "
    "or a StatefulSet without podManagementPolicy: Parallel."
)


def obstacle_to(gang: Gang, spec: GangSpec | None, census: Census, ready: list[Pod]) -> Condition | None:
    """`ready` are the unplaced members that could be scheduled."""
    if spec is None:
        return Condition(GROUP_NOT_FOUND, f"there is no PodGroup {gang.key}")
    if spec.fault:
        return Condition("InvalidPodGroup", spec.fault)
    if len(schedulers := sorted({pod.scheduler_name for pod in census.live})) > 1:
        return Condition("InvalidMembers", f"the members name different schedulers: {', '.join(schedulers)}")
    for pod in census.live if len(spec.roles) > 1 else ():
        if len(roles := roles_of(spec.roles, pod)) > 1:
            names = " and ".join(spec.roles[role].name for role in roles)
            return Condition("InvalidMembers", f"the pod {pod.name} matches more than one role: {names}")
    present = [*census.counted, *ready]
    lacking = need(spec, present)
    if not lacking.total:
        return None
    counts = [f"{len(present)} of {spec.min_member} members exist"]
    for role, missing in zip(spec.roles, lacking.by_role, strict=True):
        if missing:
            counts.append(f"{role.min_member - missing} of {role.min_member} in the role {role.name}")
    if held_back := len(census.live) - len(census.placed) - len(ready):
        counts[0] = f"{len(present)} of {spec.min_member} members are ready"
        return Condition(
            WAITING_FOR_MEMBERS,
            f"{', '.join(counts)}; {held_back} more cannot be scheduled yet, as with a scheduling gate",
        )
    return Condition(WAITING_FOR_MEMBERS, f"{', '.join(counts)}. {_USUAL_CAUSES}")
