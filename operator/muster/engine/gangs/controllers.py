"""What the controllers of a gang's members know: which have ended, and which they will yet make."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice

from msgspec.structs import replace

from muster.objects.group import GangSpec
from muster.objects.pod import Pod
from muster.objects.ranks import JOB_INDEX_LABEL
from muster.objects.wire import Json, Owner
from muster.state.store import Store

KINDS = ("Job", "ReplicaSet", "StatefulSet")

_EVICTED = "The others were evicted, and it waits for them to be made anew."
_USUAL_CAUSES = (
    "If no more come, look for a ResourceQuota that refuses them, "
    "or a StatefulSet without podManagementPolicy: Parallel."
)


class Controllers:
    """Reads the stored Jobs, ReplicaSets and StatefulSets. Without them, only the pods are heeded."""

    def __init__(self, stores: Mapping[str, Store]) -> None:
        self._stores = {kind: stores[kind] for kind in KINDS}

    def of(self, pod: Pod) -> Json | None:
        owner = pod.controller
        store = self._stores.get(owner.kind) if owner else None
        manifest = store.get(pod.namespace, owner.name) if store and owner else None
        return manifest if manifest and owner and manifest["metadata"]["uid"] == owner.uid else None

    def written_off(self, spec: GangSpec, live: Collection[Pod], succeeded: Collection[Pod]) -> list[Pod]:
        """Stand-ins for the members, besides `succeeded`, that these pods' Jobs will not make again.

        A long Job has many, so there are only as many as can bear on the quorum and on live segments.
        """
        found: list[Pod] = []
        for owner, (model, job) in self._known((*succeeded, *live), "Job").items():
            status = job.get("status", {})
            if not (status.get("succeeded") or status.get("failedIndexes")):
                continue
            seen, enough = [pod for pod in succeeded if pod.controller == owner], 2 * spec.min_member
            model = replace(model, phase="Succeeded")
            spans = _spans(status.get("completedIndexes", ""), status.get("failedIndexes", ""))
            if not spans:
                found += [model] * min(status["succeeded"] - len(seen), enough)
                continue
            siblings = [pod for pod in live if pod.controller == owner]
            indexes = set(islice((index for span in spans for index in span), enough))
            indexes.update(each for each in _mates(spec, siblings) if any(each in span for span in spans))
            found += (
                replace(model, labels={**model.labels, JOB_INDEX_LABEL: str(index)})
                for index in sorted(indexes - _indexes((*seen, *siblings)))
            )
        return found

    def will_go_on(self, members: Iterable[Pod]) -> bool:
        """Whether any of them belongs to a Job that is suspended, or that has completions still to come."""
        for _, job in self._known(members, "Job").values():
            spec, status = job.get("spec", {}), job.get("status", {})
            has_ended = any(
                each["type"] in ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")
                and each["status"] == "True"
                for each in status.get("conditions", ())
            )
            if not has_ended and status.get("succeeded", 0) < spec.get("completions", 1):
                return True
        return False

    def why_too_few(
        self, members: Collection[Pod], live: Collection[Pod], minimum: int, was_evicted: bool
    ) -> str:
        """A sentence on why a gang with these members has no more of them."""
        known = self._known(members)
        running = self._known(live) or known
        for owner, (_, manifest) in running.items():
            if cause := _cause(owner, manifest, sum(pod.controller == owner for pod in live)):
                return f"The {owner.kind} {owner.name} {cause}."
        if not running or any(pod.controller not in known for pod in live):
            return _EVICTED if was_evicted else _USUAL_CAUSES
        sizes = {owner: _size(owner, manifest) for owner, (_, manifest) in running.items()}
        if sum(size for _, size in sizes.values()) >= minimum:
            if was_evicted:
                return _EVICTED
            first = next(f"{owner.kind} {owner.name}" for owner in sizes)
            return f"If no more come, the Events of the {first} say why, as they do for a ResourceQuota."
        each = [f"{owner.kind} {owner.name} has {field}: {size}" for owner, (field, size) in sizes.items()]
        return f"The {', and the '.join(each[:3])}{', among others' if each[3:] else ''}."

    def _known(self, pods: Iterable[Pod], kind: str | None = None) -> dict[Owner, tuple[Pod, Json]]:
        """The stored controllers of these pods, each with one of its pods."""
        if kind and not self._stores[kind]:
            return {}
        models = {pod.controller: pod for pod in pods}
        return {
            owner: (pod, manifest)
            for owner, pod in models.items()
            if owner and kind in (None, owner.kind) and (manifest := self.of(pod))
        }


def _cause(owner: Owner, manifest: Json, live: int) -> str | None:
    spec = manifest.get("spec", {})
    if spec.get("suspend"):
        return "is suspended"
    if live >= _size(owner, manifest)[1]:
        return None
    if owner.kind == "StatefulSet" and spec.get("podManagementPolicy") != "Parallel":
        return "makes each pod only once the last is ready, since it lacks podManagementPolicy: Parallel"
    for condition in manifest.get("status", {}).get("conditions", ()):
        if (condition["type"], condition["status"]) == ("ReplicaFailure", "True"):
            return f"cannot create pods: {condition.get('message', '').rstrip('.')}"
    return None


def _size(owner: Owner, manifest: Json) -> tuple[str, int]:
    """The field that limits how many pods it runs at once, and its value."""
    spec = manifest.get("spec", {})
    if owner.kind != "Job":
        return "replicas", spec.get("replicas", 1)
    parallelism = spec.get("parallelism", 1)
    completions = spec.get("completions", parallelism)
    return ("completions", completions) if completions < parallelism else ("parallelism", parallelism)


def _spans(*texts: str) -> list[range]:
    """Of lists of indexes such as "0,2-5"."""
    bounds = (each.partition("-") for text in texts for each in text.split(",") if each)
    return [range(int(first), int(last or first) + 1) for first, _, last in bounds]


def _indexes(pods: Iterable[Pod]) -> set[int]:
    texts = (pod.labels.get(JOB_INDEX_LABEL, "") for pod in pods)
    return {int(text) for text in texts if text.isdigit()}


def _mates(spec: GangSpec, pods: Collection[Pod]) -> Iterator[int]:
    """Every index that may share a segment with one of these pods."""
    for size in {rule.size for rule in spec.segments}:
        for number in {index // size for index in _indexes(pods)}:
            yield from range(number * size, (number + 1) * size)
