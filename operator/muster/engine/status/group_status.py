"""How far a gang has come, from its members and from what its last attempt found."""

from dataclasses import dataclass
from typing import NamedTuple

from muster.engine.decisions import Condition
from muster.engine.gangs.gang import Gang
from muster.engine.gangs.quorum import Census, Headcount
from muster.engine.holds.hold import Reservation
from muster.engine.status.messages import partly_bound
from muster.objects.group import GangSpec, PodGroup, Progress
from muster.objects.pod import Pod
from muster.objects.times import timestamp
from muster.objects.wire import Json


class _Verdict(NamedTuple):
    phase: str
    is_scheduled: bool
    reason: str
    message: str


@dataclass
class GroupStatus:
    """All that a PodGroup's status is worked out from."""

    gang: Gang
    group: PodGroup
    previous: Json
    """The status last written, or else the one stored."""
    condition: Condition | None
    """What the gang waits for."""
    is_under_way: bool
    """Whether its members have nodes, and wait for victims, Permit or binding."""
    reservation: Reservation | None
    remark: str
    now: float

    def status(self) -> Json | None:
        """In the group's dialect. None while there is nothing to say but that the gang is in the queue."""
        census = self.gang.census()
        finished = self._finished(census)
        succeeded = sum(pod.phase == "Succeeded" for pod in finished)
        counts = {
            "members": len(census.live) + succeeded,
            "scheduled": len(census.placed) + succeeded,
            "running": sum(pod.phase == "Running" for pod in census.placed),
            "succeeded": succeeded,
            "failed": len(finished) - succeeded,
        }
        verdict = self._ended(census, counts) or self._started(census) or self._waiting(census)
        if verdict is None:
            return None
        owners = sorted({f"{pod.namespace}/{pod.controller.name}" for pod in census.live if pod.controller})
        progress = Progress(*verdict, counts, self._reservation(), owners, self.now)
        return self.group.dialect.status(progress, self.group, self.previous)

    @property
    def _spec(self) -> GangSpec:
        return self.gang.spec or self.group.spec

    def _finished(self, census: Census) -> list[Pod]:
        """The finished members of the current run or, if there is none, of the last.

        A pod that ends because it is evicted or deleted says nothing of how the run went.
        """
        members = [
            pod
            for pod in self.gang.members.values()
            if not (pod.preempted_by or (pod.terminating and pod.finished))
        ]
        newest = max(census.live or members, key=lambda pod: pod.created, default=None)
        controllers = {pod.controller for pod in (*census.live, *census.succeeded, newest) if pod}
        in_run = [pod for pod in members if pod.finished and pod.controller in controllers]
        return [pod for pod in in_run if pod.phase == "Failed"] + census.succeeded if census.live else in_run

    def _ended(self, census: Census, counts: dict[str, int]) -> _Verdict | None:
        """An end stands while the members are deleted, until another run begins."""
        if census.live or self.gang.controllers.will_go_on(self.gang.members.values()):
            return None
        phase = self.group.dialect.ended.get(self.previous.get("phase", ""))
        if counts["succeeded"] >= self._spec.min_member:
            phase = "Finished"
        elif phase is None and (counts["succeeded"] or counts["failed"]):
            phase = "Failed" if counts["failed"] else "Finished"
        if phase is None:
            return None
        message = (
            "the members have succeeded" if phase == "Finished" else "the members have ended, and some failed"
        )
        return _Verdict(phase, True, phase, message)

    def _started(self, census: Census) -> _Verdict | None:
        spec = self._spec
        if spec.fault or not (self.gang.has_shrunk or Headcount(spec, census.counted).has_quorum):
            return None
        running = [pod for pod in census.counted if pod.phase != "Pending"]
        phase = "Running" if self.gang.has_shrunk or Headcount(spec, running).has_quorum else "Scheduled"
        others = "; their Job has seen others end" if census.written_off else ""
        bound = len(census.placed) + len(census.succeeded)
        message = f"{bound} members are bound, of {spec.min_member} needed{others}{self.remark}"
        return _Verdict(phase, True, "Scheduled", message)

    def _waiting(self, census: Census) -> _Verdict | None:
        if self.condition is None:
            return None
        reason, message, _ = self.condition
        message = partly_bound(self.gang, census) + message
        return _Verdict(
            "Scheduling" if self.is_under_way or census.placed else "Pending", False, reason, message
        )

    def _reservation(self) -> Json | None:
        if (hold := self.reservation) is None:
            return None
        kept = {"since": timestamp(hold.period.since), "nodes": len(hold.rows)}
        return kept | ({"expectedStart": timestamp(hold.expected_start)} if hold.expected_start else {})
