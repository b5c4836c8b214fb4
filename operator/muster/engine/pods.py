"""Pods that have no node yet, each in one explicit state."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum, auto

from muster.framework.runtime import Verdict
from muster.objects.pod import Pod

_REMEMBERED_REFUSALS = 16


class PodState(IntEnum):
    NEW = auto()
    """It has not been through PreEnqueue yet."""
    UNSERVED = auto()
    """No profile serves its scheduler name."""
    GATED = auto()
    """A PreEnqueue plugin keeps it out of the queue."""
    REFUSED = auto()
    """It uses a feature that muster lacks, has no TeamQueue to be in, or a plugin has failed on it."""
    READY = auto()
    """It has passed PreEnqueue, and is in no unit. It stays so while its gang cannot be tried."""
    QUEUED = auto()
    """It is in a unit, which is in the queue, being attempted, or waiting for an extender."""
    ASSUMED = auto()
    """It has a node in the cache, from Reserve until the watch shows it bound."""
    DONE = auto()
    """It is bound or deleted."""


_AFTER_PRE_ENQUEUE = {PodState.UNSERVED, PodState.GATED, PodState.REFUSED, PodState.READY, PodState.DONE}

TRANSITIONS: Mapping[PodState, set[PodState]] = {
    PodState.NEW: _AFTER_PRE_ENQUEUE,
    PodState.UNSERVED: _AFTER_PRE_ENQUEUE,
    PodState.GATED: _AFTER_PRE_ENQUEUE,
    PodState.REFUSED: _AFTER_PRE_ENQUEUE,
    PodState.READY: _AFTER_PRE_ENQUEUE | {PodState.QUEUED, PodState.ASSUMED},
    PodState.QUEUED: {PodState.READY},
    PodState.ASSUMED: {PodState.READY, PodState.DONE},
    PodState.DONE: set(),
}


@dataclass(frozen=True)
class Backoff:
    """The pause after a failure, in seconds. It doubles from `initial` to `maximum`."""

    initial: float = 1.0
    maximum: float = 10.0

    def after(self, failures: int) -> float:
        return min(self.maximum, self.initial * 2.0 ** min(failures - 1, 62))


class PendingPod:
    """An unbound pod and its history of attempts, like kube-scheduler's QueuedPodInfo."""

    __slots__ = (
        "attempts",
        "errors",
        "gate",
        "not_before",
        "pod",
        "queued_at",
        "refused_on",
        "serial",
        "state",
    )

    def __init__(self, pod: Pod, serial: int) -> None:
        self.pod = pod
        self.serial = serial
        """Tells apart, in their order of arrival, pods that were created in the same second."""
        self.state = PodState.NEW
        self.gate: Verdict | None = None
        """Why it is GATED."""
        self.queued_at: float | None = None
        self.attempts = 0
        self.errors = 0
        self.not_before = 0.0
        """When its backoff ends."""
        self.refused_on: tuple[str, ...] = ()
        """The nodes on which binding has failed. They are tried last."""

    @property
    def is_schedulable(self) -> bool:
        """Whether it has passed PreEnqueue and still needs a node."""
        return self.state in (PodState.READY, PodState.QUEUED)


class PendingPods:
    """Every unbound pod, whether or not a profile serves it. Only this class writes to a PendingPod."""

    def __init__(self, now: Callable[[], float], backoff: Backoff) -> None:
        self.backoff = backoff
        self.version = 0
        """It rises whenever a pod changes state."""
        self._now = now
        self._serials = itertools.count()
        self._pods: dict[str, PendingPod] = {}
        self._gated: dict[str, PendingPod] = {}
        self._assumed: dict[str, PendingPod] = {}
        self._listed = {PodState.GATED: self._gated, PodState.ASSUMED: self._assumed}
        self.by_uid: Mapping[str, PendingPod] = self._pods
        self.gated: Mapping[str, PendingPod] = self._gated
        self.assumed: Mapping[str, PendingPod] = self._assumed

    def __iter__(self) -> Iterator[PendingPod]:
        return iter(self._pods.values())

    def add(self, pod: Pod) -> PendingPod:
        pending = self._pods[pod.uid] = PendingPod(pod, next(self._serials))
        return pending

    def update(self, pending: PendingPod, pod: Pod) -> None:
        pending.pod = pod

    def move(self, pending: PendingPod, state: PodState, gate: Verdict | None = None) -> None:
        uid = pending.pod.uid
        if state not in TRANSITIONS[pending.state]:
            raise RuntimeError(f"{pending.pod.key} cannot go from {pending.state.name} to {state.name}")
        if pending.state in self._listed:
            del self._listed[pending.state][uid]
        pending.state, pending.gate = state, gate
        self.version += 1
        if state in self._listed:
            self._listed[state][uid] = pending
        elif state is PodState.DONE:
            del self._pods[uid]
        elif state is PodState.READY and pending.queued_at is None:
            pending.queued_at = self._now()

    def count_attempt(self, pending: PendingPod) -> None:
        pending.attempts += 1

    def back_off(self, pending: PendingPod) -> None:
        pending.errors += 1
        pending.not_before = self._now() + self.backoff.after(pending.errors)

    def reset_backoff(self, pending: PendingPod) -> None:
        pending.errors, pending.not_before = 0, 0.0

    def note_refusal(self, pending: PendingPod, node_name: str) -> None:
        pending.refused_on = (*pending.refused_on, node_name)[-_REMEMBERED_REFUSALS:]
