"""The PodGroup of the scheduler-plugins project. Pods join it as they join muster's."""

from muster.api import names
from muster.api.faults import parse
from muster.api.podgroup import WAITING_FOR_MEMBERS, CommunityPodGroupSpec
from muster.objects.dialects import own
from muster.objects.group import Dialect, GangSpec, PodGroup, Progress
from muster.objects.times import timestamp
from muster.objects.wire import Json


def _spec(data: Json) -> GangSpec:
    spec = parse(CommunityPodGroupSpec, data, ("spec",))
    return GangSpec(
        spec.min_member or 1,
        own.amounts(spec.min_resources),
        spec.schedule_timeout_seconds,
        is_approximate=True,
    )


def _status(progress: Progress, group: PodGroup, previous: Json) -> Json:
    """There, Pending means that too few pods exist, and no phase says that all are bound."""
    phase = progress.phase
    if phase in ("Pending", "Scheduling", "Scheduled"):
        phase = "Pending" if progress.reason == WAITING_FOR_MEMBERS else "Scheduling"
    status: Json = {"phase": phase} | {
        key: progress.counts[key] for key in ("running", "succeeded", "failed")
    }
    if occupied_by := ",".join(progress.owners) or previous.get("occupiedBy"):
        status["occupiedBy"] = occupied_by
    if phase != "Pending":
        status["scheduleStartTime"] = previous.get("scheduleStartTime") or timestamp(progress.now)
    return status


DIALECT = Dialect(names.COMMUNITY_API_VERSION, own.DIALECT.origin, _spec, _status, own.DIALECT.ended)
