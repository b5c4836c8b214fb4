"""The Permit extension point, and the wait in it."""

from collections.abc import Callable
from functools import partial

from muster.engine.binding.cycle import AssumedPod, BindingCycle, Failure
from muster.engine.holds.hold import PermitHold
from muster.engine.holds.holds import Holds
from muster.engine.observer import Observer
from muster.engine.timers import Timers
from muster.framework.handle import Handle, WaitingPod
from muster.framework.plugin import PermitPlugin
from muster.framework.runtime import ask, call
from muster.framework.status import Code

MAX_PERMIT_SECONDS = 15 * 60


class PermitStage:
    """The pods that wait in Permit, like kube-scheduler's waitingPodsMap. Methods raise PluginError.

    Each pod is allowed or rejected by itself. That a gang's members go together is its plugin's doing.
    """

    def __init__(
        self, handle: Handle, holds: Holds, timers: Timers, observer: Observer, notify: Callable[[], None]
    ) -> None:
        """`notify` is called, from any thread, when a plugin has allowed or rejected a waiting pod."""
        self._waiting_pods = handle.waiting_pods
        self._now = handle.now
        self._holds = holds
        self._timers = timers
        self._observer = observer
        self._notify = notify
        self._held: set[BindingCycle] = set()
        self._changed: dict[BindingCycle, None] = {}

    def run(self, cycle: BindingCycle) -> Failure | None:
        """Ask every plugin about every pod. An outright rejection fails the plan."""
        framework, changed = cycle.unit.framework, partial(self._plugin_spoke, cycle)
        with framework.timer(framework.name, "Permit"):
            for assumed in cycle.pods:
                pod = assumed.assignment.pod
                waiting = WaitingPod(pod, assumed.assignment.node_name, changed)
                cycle.waits[assumed] = self._waiting_pods[pod.uid] = waiting
                for plugin in framework.permit:
                    self._ask(plugin, waiting, assumed)
                if waiting.rejection:
                    return cycle.turned_down(pod.name, waiting.rejection[1])
        return None

    def ask_again(self, assumed: AssumedPod) -> None:
        """The pod has changed while it waits."""
        if waiting := assumed.cycle.waits.get(assumed):
            waiting.pod = assumed.pending.pod
            self.mark_changed(assumed.cycle)
            for plugin in assumed.cycle.unit.framework.permit:
                if plugin.name in waiting.deadlines:
                    self._ask(plugin, waiting, assumed)

    def verdicts(self, cycle: BindingCycle) -> tuple[list[AssumedPod], dict[AssumedPod, Failure]]:
        """The pods that every plugin has allowed, and those that one has rejected or let time out."""
        if not any(waiting.deadlines or waiting.rejection for waiting in cycle.waits.values()):
            return list(cycle.waits), {}
        causes = [each for each, waiting in cycle.waits.items() if waiting.rejection]
        self._tell_gang_plugin(cycle)
        if not causes and (culprit := self._time_out(cycle)):
            causes.append(culprit)
            self._tell_gang_plugin(cycle)
        # A rejection from another thread comes too late for a pod that has just been allowed.
        not_allowed = [*causes, *(each for each, waiting in cycle.waits.items() if waiting.deadlines)]
        rejected = {
            each: cycle.turned_down(each.pending.pod.name, rejection[1])
            for each in not_allowed
            if (rejection := cycle.waits[each].rejection)
        }
        excluded = set(not_allowed)
        return [each for each in cycle.waits if each not in excluded], rejected

    def is_holding(self, cycle: BindingCycle) -> bool:
        return cycle in self._held

    def hold(self, cycle: BindingCycle) -> None:
        """Keep the room of the pods that still wait, until a plugin speaks or the time is up."""
        if cycle not in self._held:
            self._held.add(cycle)
            self._holds.add(PermitHold(cycle.unit, [each.placement for each in cycle.waits]))
            self.mark_changed(cycle)  # A plugin on another thread may have spoken already.
        if (deadline := _deadline(cycle)) is not None:
            self._timers.set(cycle, deadline, partial(self.mark_changed, cycle))

    def leave(self, cycle: BindingCycle, pods: list[AssumedPod], result: str) -> None:
        """These pods wait no longer. If others do, the cycle must be held again."""
        for assumed in pods:
            if cycle.waits.pop(assumed, None):
                del self._waiting_pods[assumed.pending.pod.uid]
        if cycle in self._held:
            self._held.remove(cycle)
            self._holds.release(cycle.unit)
            self._timers.cancel(cycle)
            self._observer.permit_ended(result, self._now() - cycle.started)

    def mark_changed(self, cycle: BindingCycle) -> None:
        self._changed[cycle] = None

    def next_changed(self) -> BindingCycle | None:
        while self._changed:
            cycle, _ = self._changed.popitem()
            if cycle in self._held:
                return cycle
        return None

    def _plugin_spoke(self, cycle: BindingCycle) -> None:
        if cycle in self._held:
            self.mark_changed(cycle)
            self._notify()

    def _ask(self, plugin: PermitPlugin, waiting: WaitingPod, assumed: AssumedPod) -> None:
        status = ask(
            "Permit", plugin, plugin.permit, assumed.assignment.state, waiting.pod, waiting.node_name
        )
        if status is None:
            waiting.deadlines.pop(plugin.name, None)
        elif status.code is Code.WAIT:
            waiting.deadlines.setdefault(plugin.name, self._now() + min(MAX_PERMIT_SECONDS, status.timeout))
        else:
            waiting.rejection = waiting.rejection or (plugin.name, status.reason)

    def _tell_gang_plugin(self, cycle: BindingCycle) -> None:
        quorum, plugin = cycle.pods[0].assignment.state.quorum, cycle.unit.framework.gang_plugin
        if quorum and plugin:
            call("Permit", plugin, plugin.members_changed, quorum, list(cycle.waits.values()))

    def _time_out(self, cycle: BindingCycle) -> AssumedPod | None:
        """When any wait has run out, rejects the pod that holds the others up."""
        deadline = _deadline(cycle) if cycle in self._held else None
        if deadline is None or deadline > self._now() or not (blocker := cycle.blocker()):
            return None
        self._observer.wait_timed_out(cycle.unit.framework.name)
        assumed, plugin = blocker
        reason = f"rejected due to timeout after waiting {deadline - cycle.started:.0f}s at plugin {plugin}"
        cycle.waits[assumed].reject(plugin, reason)
        return assumed


def _deadline(cycle: BindingCycle) -> float | None:
    return min((due for each in cycle.waits.values() for due in list(each.deadlines.values())), default=None)
