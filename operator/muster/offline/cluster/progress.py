"""How far a Job has got, as its status records it. A gang's quorum counts the Job's successes."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise

from muster.api.faults import quoted
from muster.offline.files.fields import Fields, Json
from muster.offline.workloads.expansion import MAX_PODS

_INDEXES = re.compile(r"[0-9]{1,10}(-[0-9]{1,10})?(,[0-9]{1,10}(-[0-9]{1,10})?)*")


def check_controller(manifest: Json) -> None:
    """Of a Job, ReplicaSet or StatefulSet, the fields that the engine trusts. Raises InvalidSpec."""
    root = Fields(manifest)
    spec, status = root.child("spec"), root.child("status")
    for key in ("completions", "parallelism", "replicas"):
        spec.get(key, 0)
    status.get("succeeded", 0)
    for key in ("completedIndexes", "failedIndexes"):
        _spans(status, key)
    for condition in status.children("conditions"):
        for key in ("type", "status"):
            if not condition.get(key, ""):
                raise condition.fault(key, "is required")
        condition.get("message", "")


class JobProgress:
    """The completions of one Job that have succeeded, and those that no pod has been created for."""

    def __init__(self, job: Json, active: Collection[int | None]) -> None:
        """`active` has the index, if any, of each pod that is not finished."""
        status, completions = Fields(job).child("status"), Fields(job).child("spec").get("completions", 0)
        self._job = job
        self._succeeded = status.get("succeeded", 0)
        self._completed = _spans(status, "completedIndexes")
        if None in active or (self._succeeded and not self._completed):
            begun = [range(self._succeeded + len(active))]
        else:
            running = (range(index, index + 1) for index in active if index is not None)
            begun = [*self._completed, *_spans(status, "failedIndexes"), *running]
        bounds = _merged([range(0), *begun, range(completions, completions)])
        gaps = [
            range(left.stop, min(right.start, completions))[:MAX_PODS] for left, right in pairwise(bounds)
        ]
        self.to_come = min(sum(map(len, gaps)), MAX_PODS)
        """How many more pods it will create."""
        self._indexes: Iterator[int] = (index for gap in gaps for index in gap)

    def next_index(self) -> int | None:
        """That of the next pod to create. None if there is none."""
        if not self.to_come:
            return None
        self.to_come -= 1
        return next(self._indexes)

    def succeed(self, index: int | None) -> Json:
        """Returns the Job with one more success."""
        self._succeeded += 1
        status = (self._job.get("status") or {}) | {"succeeded": self._succeeded}
        if index is not None:
            self._completed = _merged([*self._completed, range(index, index + 1)])
            status["completedIndexes"] = ",".join(f"{each.start}-{each.stop - 1}" for each in self._completed)
        return self._job | {"status": status}


def _spans(status: Fields, key: str) -> list[range]:
    text = status.get(key, "")
    if text and not _INDEXES.fullmatch(text):
        raise status.fault(key, f'must list indexes, as in "0,2-5", not {quoted(text)}')
    bounds = (each.split("-") for each in text.split(",") if each)
    return [range(int(each[0]), int(each[-1]) + 1) for each in bounds]


def _merged(spans: Iterable[range]) -> list[range]:
    merged: list[range] = []
    for span in sorted(spans, key=lambda each: each.start):
        if merged and span.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return merged
