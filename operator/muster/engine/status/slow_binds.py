"""Tells autoscalers where a pod is going while it waits in Permit or PreBind, so they leave the node be."""

from collections.abc import Callable

from muster.engine.binding.cycle import AssumedPod, Phase
from muster.engine.binding.stage import BindingStage
from muster.engine.decisions import Decisions, Nominate
from muster.engine.pods import PendingPods
from muster.engine.timers import Timers
from muster.framework.status import PluginError

SLOW_SECONDS = 1.0
"""A bind that takes less costs no write."""


class SlowBinds:
    """Looks at the assumed pods once a second, for as long as there are any."""

    def __init__(
        self,
        pods: PendingPods,
        binding: BindingStage,
        timers: Timers,
        decisions: Decisions,
        now: Callable[[], float],
    ) -> None:
        self._pods = pods
        self._binding = binding
        self._timers = timers
        self._decisions = decisions
        self._now = now
        self._is_watching = False
        self._written: dict[str, str] = {}
        """The resourceVersion that each pod's nomination was written on, by UID."""

    def watch(self) -> None:
        """Call after every attempt."""
        if self._is_watching != bool(self._pods.assumed):
            self._is_watching = not self._is_watching
            self._timers.cancel(self)
            if self._is_watching:
                self._timers.set(self, self._now() + SLOW_SECONDS, self._look)

    def _look(self) -> None:
        written, self._written, self._is_watching = self._written, {}, False
        for assumed in filter(None, map(self._binding.assumed, self._pods.assumed)):
            pod, node_name = assumed.pending.pod, assumed.assignment.node_name
            if pod.nominated_node != node_name and self._is_slow(assumed):
                # A write that lost a race is made again once the watch shows the version that won.
                if written.get(pod.uid) != pod.resource_version:
                    self._decisions.add(Nominate(pod, node_name))
                self._written[pod.uid] = pod.resource_version
        self.watch()

    def _is_slow(self, assumed: AssumedPod) -> bool:
        """A plain Binding that only waits its turn is not: another write would only make that worse."""
        cycle = assumed.cycle
        if self._now() < cycle.started + SLOW_SECONDS or assumed.phase not in (Phase.WAITING, Phase.BINDING):
            return False
        try:
            return assumed.phase is Phase.WAITING or cycle.needs_pre_bind
        except PluginError:  # The Bind has run into the same fault, and reports it.
            return False
