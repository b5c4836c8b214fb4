"""A PodGroup's status, from its members and from what its last attempt found."""

from dataclasses import dataclass

from muster.engine.decisions import Condition
from muster.engine.gangs.membership import Gang
from muster.engine.gangs.obstacles import WAITING_FOR_MEMBERS
from muster.engine.gangs.quorum import Census, need
from muster.engine.holds.hold import Reservation
from muster.objects.group import PodGroup
from muster.objects.pod import Pod
from muster.objects.times import timestamp
from muster.objects.wire import Json

_ENDS = ("Finished", "Failed")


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
        """None while there is nothing to say but that the gang is in the queue."""
        census = self.gang.census()
        finished = self._finished(census)
        counts = {
            "members": len(census.live) + sum(pod.phase == "Succeeded" for pod in finished),
            "scheduled": len(census.placed) + sum(pod.phase == "Succeeded" for pod in finished),
            "running": sum(pod.phase == "Running" for pod in census.placed),
            "succeeded": sum(pod.phase == "Succeeded" for pod in finished),
            "failed": sum(pod.phase == "Failed" for pod in finished),
        }
        verdict = self._ended(census, counts) or self._started(census) or self._waiting(census)
        if verdict is None:
            return None
        phase, is_scheduled, condition = verdict
        if self.group.is_community:
            return self._community(phase, condition, counts, census)
        status = {"phase": phase, "reason": condition.reason, **counts}
        if self.reservation:
            status["reservation"] = self._reservation(self.reservation)
        return status | {
            "observedGeneration": self.group.generation,
            "conditions": [self._condition(is_scheduled, condition)],
        }

    def _finished(self, census: Census) -> list[Pod]:
        """The finished members of the current run or, if there is none, of the last.

        A pod that ends because it is evicted or deleted says nothing of how the run went.
        """
        members = [
            pod
            for pod in self.gang.members.values()
            if not (pod.preempted_by or (pod.terminating and pod.phase == "Failed"))
        ]
        newest = max(census.live or members, key=lambda pod: pod.created, default=None)
        controllers = {pod.controller for pod in (*census.live, *census.succeeded, newest) if pod}
        in_run = [pod for pod in members if pod.finished and pod.controller in controllers]
        return [pod for pod in in_run if pod.phase == "Failed"] + census.succeeded if census.live else in_run

    def _ended(self, census: Census, counts: dict[str, int]) -> tuple[str, bool, Condition] | None:
        """An end stands while the members are deleted, until another run begins."""
        if census.live:
            return None
        phase = self.previous.get("phase")
        if counts["succeeded"] >= self.group.spec.min_member:
            phase = "Finished"
        elif phase not in _ENDS and (counts["succeeded"] or counts["failed"]):
            phase = "Failed" if counts["failed"] else "Finished"
        if phase not in _ENDS:
            return None
        message = (
            "the members have succeeded" if phase == "Finished" else "the members have ended, and some failed"
        )
        return phase, True, Condition(phase, message)

    def _started(self, census: Census) -> tuple[str, bool, Condition] | None:
        spec = self.group.spec
        if spec.fault or need(spec, census.counted).total:
            return None
        running = [pod for pod in census.counted if pod.phase != "Pending"]
        phase = "Scheduled" if need(spec, running).total else "Running"
        message = f"{len(census.counted)} members are bound, of {spec.min_member} needed{self.remark}"
        return phase, True, Condition("Scheduled", message)

    def _waiting(self, census: Census) -> tuple[str, bool, Condition] | None:
        condition = self.condition
        if condition is None:
            return None
        if census.placed:
            bound = f"{len(census.counted)} of {self.group.spec.min_member} members are bound"
            condition = Condition(condition.reason, f"{bound}; {condition.message}")
        return "Scheduling" if self.is_under_way or census.placed else "Pending", False, condition

    def _condition(self, is_scheduled: bool, condition: Condition) -> Json:
        before: Json = next(
            (each for each in self.previous.get("conditions", ()) if each["type"] == "Scheduled"), {}
        )
        since = before.get("lastTransitionTime") if before.get("status") == str(is_scheduled) else None
        return {
            "type": "Scheduled",
            "status": str(is_scheduled),
            "reason": condition.reason,
            "message": condition.message,
            "observedGeneration": self.group.generation,
            "lastTransitionTime": since or timestamp(self.now),
        }

    def _reservation(self, hold: Reservation) -> Json:
        kept = {"since": timestamp(hold.period.since), "nodes": len(hold.rows)}
        return kept | ({"expectedStart": timestamp(hold.expected_start)} if hold.expected_start else {})

    def _community(self, phase: str, condition: Condition, counts: dict[str, int], census: Census) -> Json:
        """There, Pending means that too few pods exist, and no phase says that all are bound."""
        if phase in ("Pending", "Scheduling", "Scheduled"):
            phase = "Pending" if condition.reason == WAITING_FOR_MEMBERS else "Scheduling"
        status: Json = {"phase": phase} | {key: counts[key] for key in ("running", "succeeded", "failed")}
        owners = sorted({f"{pod.namespace}/{pod.controller.name}" for pod in census.live if pod.controller})
        if occupied_by := ",".join(owners) or self.previous.get("occupiedBy"):
            status["occupiedBy"] = occupied_by
        if phase != "Pending":
            status["scheduleStartTime"] = self.previous.get("scheduleStartTime") or timestamp(self.now)
        return status
