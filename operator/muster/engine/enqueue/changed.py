"""The pods that must go through PreEnqueue again, now or later."""

from collections.abc import Iterable
from functools import partial

from muster.engine.decisions import Condition
from muster.engine.pods import PendingPod, PendingPods, PodState
from muster.engine.status.reporter import Reporter
from muster.engine.timers import Timers
from muster.framework.status import PluginError


class ChangedPods:
    """Each is noted with the name of the event that caused it."""

    def __init__(
        self,
        pods: PendingPods,
        reporter: Reporter,
        timers: Timers,
    ) -> None:
        self._pods = pods
        self._reporter = reporter
        self._timers = timers
        self._events: dict[PendingPod, str] = {}

    def add(self, pending: PendingPod, event: str) -> None:
        if pending.state is not PodState.ASSUMED:
            self._events[pending] = event

    def add_at(self, pending: PendingPod, moment: float, event: str) -> None:
        self._timers.set(pending, moment, partial(self.add, pending, event))

    def try_later(self, pods: Iterable[PendingPod], error: PluginError) -> None:
        for pending in pods:
            self._pods.move(pending, PodState.REFUSED)
            self._pods.back_off(pending)
            self._reporter.set(pending, Condition("SchedulerError", str(error)))
            self.add_at(pending, pending.not_before, "BackoffComplete")

    def forget(self, pending: PendingPod) -> None:
        self._events.pop(pending, None)
        self._timers.cancel(pending)

    def take(self) -> dict[PendingPod, str]:
        events, self._events = self._events, {}
        return events
