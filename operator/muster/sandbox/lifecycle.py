"""The statuses that a simulated pod goes through, and when. There is no I/O here."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from muster.sandbox.nodes import Manifest

RUN_SECONDS = "sandbox.muster.dev/run-seconds"
EXIT_CODE = "sandbox.muster.dev/exit-code"
SHUTDOWN_SECONDS = "sandbox.muster.dev/shutdown-seconds"
SHUTDOWN_EXIT_CODE = "sandbox.muster.dev/shutdown-exit-code"

EXIT_ON_SIGTERM = 143
EXIT_ON_SIGKILL = 137

Status = dict[str, Any]


@dataclass(frozen=True)
class Ending:
    at: float
    exit_code: int
    reason: str | None = None


def phase(pod: Manifest) -> str:
    return str(pod.get("status", {}).get("phase", "Pending"))


def ending(pod: Manifest, started: float, deleted: float | None) -> Ending | None:
    """How the pod will end if nothing else happens, given when it started and when it was deleted."""
    spec = pod["spec"]
    endings = []
    run_seconds = _annotation(pod, RUN_SECONDS)
    exit_code = _exit_code(pod, EXIT_CODE, 0)
    restarts = {"Never": False, "OnFailure": exit_code != 0}.get(spec.get("restartPolicy"), True)
    if run_seconds is not None and not restarts:
        endings.append(Ending(started + run_seconds, exit_code))
    if deadline := spec.get("activeDeadlineSeconds"):
        endings.append(Ending(started + deadline, EXIT_ON_SIGTERM, "DeadlineExceeded"))
    if deleted is not None:
        grace = pod["metadata"].get("deletionGracePeriodSeconds", 0)
        stopped = deleted + (_annotation(pod, SHUTDOWN_SECONDS) or 0)
        endings.append(Ending(stopped, _exit_code(pod, SHUTDOWN_EXIT_CODE, EXIT_ON_SIGTERM)))
        endings.append(Ending(deleted + grace, EXIT_ON_SIGKILL))
    return min(endings, key=lambda end: end.at, default=None)


def running_status(pod: Manifest) -> Status:
    now = _now()
    ready = ("PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready")
    return {
        "phase": "Running",
        "startTime": now,
        "conditions": [{"type": kind, "status": "True", "lastTransitionTime": now} for kind in ready],
        "containerStatuses": _container_statuses(pod, {"running": {"startedAt": now}}),
    }


def final_status(pod: Manifest, end: Ending) -> Status:
    """A strategic merge patch, so conditions that it does not name, DisruptionTarget among them, stay."""
    now = _now()
    failed = end.exit_code != 0
    terminated = {
        "exitCode": end.exit_code,
        "reason": "Error" if failed else "Completed",
        "startedAt": pod.get("status", {}).get("startTime"),
        "finishedAt": now,
    }
    unready = {
        "status": "False",
        "reason": "PodFailed" if failed else "PodCompleted",
        "lastTransitionTime": now,
    }
    return {
        "phase": "Failed" if failed else "Succeeded",
        "reason": end.reason,
        "conditions": [{"type": kind, **unready} for kind in ("ContainersReady", "Ready")],
        "containerStatuses": _container_statuses(pod, {"terminated": terminated}),
    }


def _container_statuses(pod: Manifest, state: Status) -> list[Status]:
    running = "running" in state
    shared = {"imageID": "", "ready": running, "started": running, "restartCount": 0, "state": state}
    return [{"name": each["name"], "image": each["image"], **shared} for each in pod["spec"]["containers"]]


def _exit_code(pod: Manifest, key: str, default: int) -> int:
    value = _annotation(pod, key)
    return default if value is None else int(value) % 256


def _annotation(pod: Manifest, key: str) -> float | None:
    """None unless it holds a finite number that is not negative."""
    try:
        value = float(pod["metadata"].get("annotations", {}).get(key, ""))
    except ValueError:
        return None
    return value if 0 <= value < math.inf else None


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
