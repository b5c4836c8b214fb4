"""What the engine tells whoever keeps metrics. It changes no decision."""

from contextlib import AbstractContextManager

from muster.framework.runtime import untimed


class Observer:
    """Ignores everything. Subclasses override what they want."""

    def timed(self, profile: str, point: str) -> AbstractContextManager[object]:
        """Encloses the running of an extension point."""
        return untimed(profile, point)

    def queued(self, queue: str, event: str, pods: int) -> None:
        pass

    def attempt_started(self, pods: int, first_time: int) -> None:
        """`first_time` of the pods have not been attempted before."""

    def attempted(self, profile: str, result: str, pods: int, seconds: float) -> None:
        """An attempt has ended. The result is scheduled, unschedulable or error."""

    def preemption_attempted(self, victims: int) -> None:
        pass

    def permit_ended(self, result: str, seconds: float) -> None:
        """A wait in Permit has ended, with Success or Unschedulable."""

    def wait_timed_out(self, profile: str) -> None:
        """A wait in Permit, or for victims, has run out."""

    def pod_bound(self, attempts: int, seconds: float) -> None:
        """`seconds` is the time since the pod entered the queue."""

    def gang_started(self, profile: str, seconds: float) -> None:
        """`seconds` is the time since the gang had all the members it needed."""

    def gang_broken(self) -> None:
        """Preemption has pushed a gang below its quorum."""
