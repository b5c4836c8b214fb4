"""A member's place in its job, by the index labels that controllers set."""

from typing import NamedTuple

from muster.objects.pod import Pod

JOB_INDEX_LABEL = "batch.kubernetes.io/job-completion-index"

# Each label of an index, with the labels of the set within which it counts. The first that a pod has applies:
# the pods of a LeaderWorkerSet also have a StatefulSet's index, which for a leader is that of its replica.
_INDEX_LABELS = {
    "leaderworkerset.sigs.k8s.io/worker-index": ("leaderworkerset.sigs.k8s.io/group-index",),
    "ray.io/replica-host-index": ("ray.io/group", "ray.io/worker-group-replica-index"),
    "grove.io/podclique-pod-index": ("grove.io/podclique",),
    "training.kubeflow.org/replica-index": (
        "training.kubeflow.org/replica-type",
        "training.kubeflow.org/job-role",
    ),
    "volcano.sh/task-index": ("volcano.sh/task-spec",),
    JOB_INDEX_LABEL: ("jobset.sigs.k8s.io/job-global-index",),
    "apps.kubernetes.io/pod-index": (),
}


class Rank(NamedTuple):
    """Ranks sort in the order of their job."""

    within: tuple[str, ...]
    """The set in which the index counts, such as one Job of a JobSet. Numbers are padded with zeros."""
    number: int


def rank_of(pod: Pod, label: str | None) -> Rank | None:
    """By `label` if one is given. None if the pod has no index, or one that is not a whole number."""
    labels = pod.labels
    key = label or next(filter(labels.__contains__, _INDEX_LABELS), "")
    text = labels.get(key, "")
    if not (text.isascii() and text.isdigit()):
        return None
    within = () if label else (labels.get(each, "") for each in _INDEX_LABELS[key])
    return Rank(tuple(map(sortable, within)), int(text))


def sortable(value: str) -> str:
    """A label's value as text that sorts numbers by their size."""
    return value.zfill(63) if value.isdigit() else value
