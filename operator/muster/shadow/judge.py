"""Gives a verdict on each bind, and tells a race from a real difference.

The other scheduler decided a moment before its bind was seen, from watches of its own, and it sends its binds
concurrently. So a disagreement is held back for a moment, and is a race if it vanishes in a state of the
cluster that the other scheduler may have had before it.
"""

from collections import deque
from collections.abc import Container
from contextlib import ExitStack
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from muster.framework.plugin import Reads
from muster.framework.runtime import Framework
from muster.objects.pod import Pod
from muster.shadow.assessment import Assessor
from muster.shadow.mirror import Change, Mirror, Pending
from muster.shadow.report import Verdict

RACE_SECONDS = 2.0
"""How far two watches may be out of step."""
_BINDING_SECONDS = 10.0
"""How long before its bind a pod may have been decided: in a burst, binds queue for a rate limit."""
_OVERTAKING_SECONDS = 0.5
_STALE_SECONDS = 30.0
# These bound the work for one bind, and the memory for a burst of them.
_MAX_UNDONE = 128
_MAX_OVERTAKERS = 32
_MAX_DOUBTS = 500


class _Bind(NamedTuple):
    pod: Pod
    was: Pending
    at: float

    @property
    def turn(self) -> tuple[int, int]:
        """Its place in a scheduler's queue."""
        return -self.pod.priority, self.was.serial


class _Doubt(NamedTuple):
    """A disagreement that may yet prove to be a race."""

    bind: _Bind
    verdict: Verdict
    is_local: bool
    """Whether only a change on the pod's node could lift a refusal."""


class Judge:
    """Judges the binds that a Mirror sees, except under the scheduler names in `own`, while `is_open`."""

    def __init__(self, mirror: Mirror, framework: Framework, own: Container[str]) -> None:
        self.is_open = False
        self._mirror = mirror
        self._assess = Assessor(mirror, framework).assess
        self._plugins = framework.plugins
        self._own = own
        self._recent: deque[_Bind] = deque(maxlen=_MAX_OVERTAKERS)
        self._doubts: dict[str, _Doubt] = {}
        """By the pod's UID, oldest first."""
        self._verdicts: list[Verdict] = []
        self._has_news = False
        mirror.on_bind, mirror.on_change, mirror.on_relist = self._bound, self._changed, self._relisted

    @property
    def has_doubts(self) -> bool:
        return bool(self._doubts)

    def take_verdicts(self) -> list[Verdict]:
        """Those that have become final. Call it several times within RACE_SECONDS."""
        has_news, self._has_news = self._has_news, False
        for doubt in list(self._doubts.values()):
            if has_news and not doubt.is_local and self._is_lifted(doubt):
                self._settle(doubt, "the cluster changed just after the bind")
            elif self._mirror.now() - doubt.bind.at >= RACE_SECONDS:
                self._settle(doubt, None)
        verdicts, self._verdicts = self._verdicts, []
        return verdicts

    def _bound(self, pod: Pod, was: Pending) -> None:
        if not self.is_open or pod.scheduler_name in self._own:
            return
        bind = _Bind(pod, was, self._mirror.now())
        with self._mirror.without([pod]):
            verdict = self._assess(pod)
            if verdict.allowed and was.nominated_node == pod.node_name:
                verdict = replace(verdict, outcome="FirstChoice", first_choice=pod.node_name, nominated=True)
            if verdict.outcome == "FirstChoice":
                self._verdicts.append(verdict)
            else:
                self._doubt(bind, verdict)
        self._reorder(bind)
        self._recent.append(bind)
        if len(self._doubts) > _MAX_DOUBTS:
            self._settle(next(iter(self._doubts.values())), None)

    def _doubt(self, bind: _Bind, verdict: Verdict) -> None:
        plugin = self._plugins.get(verdict.plugin or "")
        is_local = plugin is None or plugin.reads in (Reads.NODE, Reads.NODE_AND_PODS)
        doubt = self._doubts[bind.pod.uid] = _Doubt(bind, verdict, is_local)
        if bind.pod.bound_at and (delay := bind.at - bind.pod.bound_at) > _STALE_SECONDS:
            self._settle(doubt, f"the bind was seen {delay:.0f} s late")
        elif not verdict.allowed and (change := self._earlier_cause(doubt)):
            self._settle(doubt, f"{change.what} just before the bind")

    def _earlier_cause(self, doubt: _Doubt) -> Change | None:
        """The change before which the node was allowed. A scheduler is never behind on its own binds."""
        pod, was, at = doubt.bind
        since = max(was.since - RACE_SECONDS, at - _BINDING_SECONDS)
        changes = [
            each
            for each in takewhile(lambda each: each.at > since, reversed(self._mirror.changes))
            if each.bound_by != pod.scheduler_name and (each.node == pod.node_name or not doubt.is_local)
        ]
        return self._mirror.undo_until(changes[:_MAX_UNDONE], lambda: self._assess(pod).allowed)

    def _reorder(self, bind: _Bind) -> None:
        """Try other orders for the binds seen while this pod was pending, which may have overtaken it."""
        rivals = [
            each
            for each in self._recent
            if each.pod.scheduler_name == bind.pod.scheduler_name
            and each.at >= max(bind.was.since, bind.at - RACE_SECONDS)
        ]
        behind = [
            each for each in rivals if each.turn > bind.turn and bind.at - each.at < _OVERTAKING_SECONDS
        ]
        if behind:
            self._replay([each.pod for each in sorted([bind, *behind], key=lambda each: each.turn)])
        # A pod that is tried again has no turn that can be known, so for a refusal any will do.
        doubt = self._doubts.get(bind.pod.uid)
        if doubt and not doubt.verdict.allowed and (last := self._in_the_way(bind.pod, rivals)):
            self._replay([bind.pod, *last])

    def _in_the_way(self, pod: Pod, rivals: list[_Bind]) -> list[Pod]:
        """The fewest of the latest rivals without which the pod's node is allowed, if there are such."""
        with self._mirror.without([pod]), ExitStack() as stack:
            for index in reversed(range(len(rivals))):
                stack.enter_context(self._mirror.without([rivals[index].pod]))
                if self._assess(pod).allowed:
                    return [each.pod for each in rivals[index:]]
        return []

    def _replay(self, pods: list[Pod]) -> None:
        """Settle the doubts that vanish if the pods were decided in this order."""
        if not any(pod.uid in self._doubts for pod in pods):
            return
        verdicts = self._assess_in_turn(pods)
        if not all(each.allowed for each in verdicts):
            return  # This order only moves the refusal to another pod.
        for pod, verdict in zip(pods, verdicts, strict=True):
            doubt = self._doubts.get(pod.uid)
            if doubt and (verdict.rank == 1 or not doubt.verdict.allowed):
                self._settle(doubt, "binds overtook one another")

    def _assess_in_turn(self, pods: list[Pod]) -> list[Verdict]:
        """Each with only those before it on their nodes."""
        if not pods:
            return []
        with self._mirror.without(pods[-1:]):
            last = self._assess(pods[-1])
            return [*self._assess_in_turn(pods[:-1]), last]

    def _changed(self, change: Change) -> None:
        self._has_news = True
        for doubt in [each for each in self._doubts.values() if each.bind.pod.node_name == change.node]:
            if self._is_lifted(doubt):
                self._settle(doubt, f"{change.what} just after the bind")

    def _relisted(self) -> None:
        """A list gives pods by name, not in the order in which they came and went."""
        for doubt in list(self._doubts.values()):
            self._settle(doubt, "the watch of pods had a gap")

    def _is_lifted(self, doubt: _Doubt) -> bool:
        """Whether it is a refusal that no longer holds. A rank is not asked again: any bind moves it."""
        if doubt.verdict.allowed:
            return False
        with self._mirror.without([doubt.bind.pod]):
            return self._assess(doubt.bind.pod).allowed

    def _settle(self, doubt: _Doubt, race: str | None) -> None:
        del self._doubts[doubt.bind.pod.uid]
        self._verdicts.append(replace(doubt.verdict, outcome="Race", race=race) if race else doubt.verdict)
