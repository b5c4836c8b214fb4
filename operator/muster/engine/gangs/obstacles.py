"""Why a gang cannot even be tried. None of these reasons makes an autoscaler add nodes."""

from muster.api.podgroup import WAITING_FOR_MEMBERS
from muster.engine.decisions import Condition
from muster.engine.gangs import segments
from muster.engine.gangs.gang import Gang
from muster.engine.gangs.quorum import Census, Headcount, roles_of
from muster.objects.group import GangSpec
from muster.objects.pod import Pod

GROUP_NOT_FOUND = "PodGroupNotFound"


def obstacle_to(gang: Gang, census: Census, ready: list[Pod]) -> Condition | None:
    """`ready` are the unplaced members that could be scheduled."""
    spec = gang.spec
    if spec is None:
        return Condition(GROUP_NOT_FOUND, f"there is no PodGroup {gang.key}")
    if spec.fault:
        return Condition("InvalidPodGroup", spec.fault)
    if fault := _fault_in(spec, census.live):
        return Condition("InvalidMembers", fault)
    present = [*census.counted, *ready]
    headcount = Headcount(spec, present)
    if headcount.has_quorum or gang.has_shrunk:
        return None
    held_back = len(census.live) - len(census.placed) - len(ready)
    counts = [f"{len(present)} of {spec.min_member} members {'are ready' if held_back else 'exist'}"]
    if spec.segments and present:
        counts.append(f"{headcount.count} of them in whole segments")
    for role, count in zip(spec.roles, headcount.by_role, strict=True):
        if count < role.min_member:
            counts.append(f"{count} of {role.min_member} in the role {role.name}")
    if held_back:
        cause = f"; {held_back} more cannot be scheduled yet, as with a scheduling gate"
    elif len(present) < spec.min_member:
        why = gang.controllers.why_too_few(
            gang.members.values(), census.live, spec.min_member, gang.was_evicted
        )
        cause = f". {why}"
    else:
        cause = ". Check the members' labels, and that a controller makes each kind of member."
    return Condition(WAITING_FOR_MEMBERS, ", ".join(counts) + cause)


def incomplete_segment(gang: Gang, spec: GangSpec, pod: Pod) -> Condition:
    """For a member beyond the quorum, whose segment lacks others."""
    return Condition(WAITING_FOR_MEMBERS, f"gang {gang.key}: {segments.describe(spec, pod)} lacks members")


def _fault_in(spec: GangSpec, live: list[Pod]) -> str | None:
    if len(schedulers := sorted({pod.scheduler_name for pod in live})) > 1:
        return f"the members name different schedulers: {', '.join(schedulers)}"
    for pod in live if len(spec.roles) > 1 else ():
        if len(roles := roles_of(spec.roles, pod)) > 1:
            names = " and ".join(spec.roles[role].name for role in roles)
            return f"the pod {pod.name} matches more than one role: {names}"
    return segments.fault_in(spec, live)
