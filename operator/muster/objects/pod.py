"""A pod, as scheduling sees it."""

import sys
from functools import lru_cache

import msgspec

from muster.api.names import EXPECTED_RUNTIME_ANNOTATION
from muster.objects import wire
from muster.objects.requests import Requests, resized_requests
from muster.objects.selectors import Labels
from muster.objects.shape import PodShape, shape_of
from muster.objects.times import seconds

PREEMPTION_REASON = "PreemptionByScheduler"

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_NONE: Labels = {}


class Pod(msgspec.Struct, frozen=True, eq=False, gc=False, kw_only=True):
    """One version of a pod. Times are seconds since the epoch."""

    uid: str
    namespace: str
    name: str
    resource_version: str
    generation: int
    labels: Labels
    annotations: Labels
    controller: wire.Owner | None
    created: float
    deletion_deadline: float | None
    """When the grace period of a terminating pod ends."""

    shape: PodShape
    requests: Requests
    """The shape's requests, unless the pod is being resized."""
    scheduler_name: str
    node_name: str
    priority: int
    may_preempt: bool
    gates: tuple[str, ...]
    grace_period: int
    is_batch: bool
    """Whether the pod ends by itself: its restartPolicy is not Always."""
    has_local_storage: bool
    """Whether it has a volume whose data would not follow it to another node."""
    runtime: int | None
    """For how many seconds, at most, the pod says that it runs."""

    phase: str
    nominated_node: str
    unscheduled: wire.Condition | None
    """The PodScheduled condition, while it is false."""
    preempted_by: str | None
    """The scheduler name under which the pod was marked as a victim."""
    claim_statuses: tuple[wire.ClaimStatus, ...]
    bound_at: float | None
    started: float | None
    ended: float | None

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def terminating(self) -> bool:
        return self.deletion_deadline is not None

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    def __repr__(self) -> str:
        return f"<Pod {self.key}>"

    @classmethod
    def parse(cls, manifest: wire.Json) -> "Pod":
        return cls.of(msgspec.convert(manifest, wire.Pod))

    @classmethod
    def of(cls, pod: wire.Pod) -> "Pod":
        metadata, spec, status = pod.metadata, pod.spec, pod.status
        shape = shape_of(metadata.namespace, spec)
        has_run = status.container_statuses or status.init_container_statuses or status.resources
        resized = resized_requests(pod) if has_run else None
        annotations = metadata.annotations or {}
        annotations.pop(LAST_APPLIED, None)
        unscheduled = bound_at = preempted_by = None
        for condition in status.conditions:
            if condition.type == "PodScheduled" and condition.status == "True":
                bound_at = seconds(condition.last_transition_time)
            elif condition.type == "PodScheduled":
                unscheduled = condition
            elif condition.reason == PREEMPTION_REASON and condition.status == "True":
                preempted_by = condition.message.partition(":")[0]
        return cls(
            uid=metadata.uid,
            namespace=sys.intern(metadata.namespace),
            name=metadata.name,
            resource_version=metadata.resource_version,
            generation=metadata.generation,
            labels=_shared(tuple(metadata.labels.items())) if metadata.labels else _NONE,
            annotations=annotations or _NONE,
            controller=_controller(metadata.owner_references),
            created=seconds(metadata.creation_timestamp) or 0.0,
            deletion_deadline=seconds(metadata.deletion_timestamp),
            shape=shape,
            requests=resized or shape.requests,
            scheduler_name=sys.intern(spec.scheduler_name),
            node_name=sys.intern(spec.node_name),
            priority=spec.priority,
            may_preempt=spec.preemption_policy != "Never",
            gates=tuple([gate.get("name", "") for gate in spec.scheduling_gates]),
            grace_period=spec.termination_grace_period_seconds,
            is_batch=spec.restart_policy != "Always",
            has_local_storage=any(map(_is_local, spec.volumes)),
            runtime=_runtime(spec.active_deadline_seconds, annotations.get(EXPECTED_RUNTIME_ANNOTATION)),
            phase=sys.intern(status.phase),
            nominated_node=status.nominated_node_name,
            unscheduled=unscheduled,
            preempted_by=preempted_by,
            claim_statuses=status.resource_claim_statuses,
            bound_at=bound_at,
            started=seconds(status.start_time),
            ended=_ended(status) if status.phase == "Succeeded" else None,
        )


@lru_cache(maxsize=1024)
def _shared(labels: tuple[tuple[str, str], ...]) -> Labels:
    """The replicas of a workload share one copy of their labels."""
    return dict(labels)


@lru_cache(maxsize=1024)
def _controller(owners: tuple[wire.Owner, ...]) -> wire.Owner | None:
    return next((owner for owner in owners if owner.controller), None)


def _is_local(volume: wire.Volume) -> bool:
    return bool(
        volume.host_path or volume.ephemeral or (volume.empty_dir and volume.empty_dir.medium != "Memory")
    )


def _runtime(deadline: int | None, expected: str | None) -> int | None:
    if expected is None or not (expected.isascii() and expected.isdigit() and len(expected) <= 10):
        return deadline
    return int(expected) if deadline is None else min(deadline, int(expected))


def _ended(status: wire.PodStatus) -> float | None:
    ends = (each.state.terminated for each in status.container_statuses if each.state)
    return seconds(max((end.finished_at for end in ends if end and end.finished_at), default=None))
