"""When things arrive in a simulation, and for how long pods run."""

import math

from muster.api.faults import quoted
from muster.objects.pod import Pod
from muster.offline.files.fields import Fields, Json

ARRIVAL_SECONDS = "simulate.muster.dev/arrival-seconds"
# The sandbox's kubelet obeys the same two, so one file serves both.
RUN_SECONDS = "sandbox.muster.dev/run-seconds"
SHUTDOWN_SECONDS = "sandbox.muster.dev/shutdown-seconds"

MAX_SECONDS = 10**9


def annotated_seconds(manifest: Json, key: str) -> float | None:
    """Raises InvalidSpec."""
    annotations = Fields(manifest).child("metadata", "annotations")
    if not annotations.has(key):
        return None
    text = annotations.get(key, "")
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= MAX_SECONDS:
        wanted = f'a number of seconds from 0 to {MAX_SECONDS:,}, such as "90"'
        raise annotations.fault(key, f"must be {wanted}, not {quoted(text)}")
    return value


def run_seconds(pod: Pod, manifest: Json) -> float | None:
    """None if the pod runs until it is evicted. What it takes wins over what it tells the scheduler."""
    actual = annotated_seconds(manifest, RUN_SECONDS) if pod.is_batch else None
    if actual is None:
        return pod.runtime
    return float(min(actual, manifest["spec"].get("activeDeadlineSeconds") or actual))


def shutdown_seconds(pod: Pod, manifest: Json) -> float:
    actual = annotated_seconds(manifest, SHUTDOWN_SECONDS)
    return pod.grace_period if actual is None else min(actual, pod.grace_period)
