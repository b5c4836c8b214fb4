"""What workload controllers do as their pods go: replace those evicted, and start a Job's next ones."""

import uuid
from collections import Counter, defaultdict

from muster.objects.dialects.table import gang_key
from muster.objects.pod import Pod
from muster.objects.ranks import rank_of
from muster.offline.cluster.defaults import Defaults
from muster.offline.cluster.objects import Objects
from muster.offline.cluster.progress import JobProgress
from muster.offline.cluster.scenario import Item, Scenario
from muster.offline.files.fields import Json, copied
from muster.offline.workloads.claims import claims_for
from muster.offline.workloads.kubernetes import COMPLETION_INDEX
from muster.offline.workloads.table import workload_kind


class Controllers:
    """A new pod is a copy of the one that it follows, so a pod's controller need not be in the input."""

    def __init__(self, scenario: Scenario, objects: Objects) -> None:
        manifests = [item.manifest for item in scenario.items if item.view is None]
        self._defaults = Defaults(manifests)
        self._templates = {
            (each["metadata"]["namespace"], each["metadata"]["name"]): each
            for each in manifests
            if each["kind"] == "ResourceClaimTemplate"
        }
        self._names = {pod.key for pod in scenario.pods}
        self._serials: Counter[str] = Counter()
        self._objects = objects
        self._jobs: dict[str, JobProgress] = {}
        """By UID."""
        active: defaultdict[str, list[int | None]] = defaultdict(list)
        for pod in scenario.pods:
            if pod.controller and not pod.finished:
                active[pod.controller.uid].append(_index(pod))
        for job in manifests:
            if (job["apiVersion"], job["kind"]) == ("batch/v1", "Job"):
                uid = job["metadata"]["uid"]
                self._jobs[uid] = JobProgress(job, active[uid])

    @property
    def pods_to_come(self) -> int:
        return sum(job.to_come for job in self._jobs.values())

    def replace(self, pod: Pod, model: Item) -> list[Item]:
        """What comes in place of an evicted pod."""
        if pod.controller is None or pod.controller.kind == "Node":
            return []
        workload = workload_kind(pod.controller.api_version, pod.controller.kind)
        keeps_name = workload is not None and workload.keeps_pod_names
        return self._copy(model, pod.name if keeps_name else self._name(pod, pod.controller.name), None)

    def follow(self, pod: Pod, model: Item) -> list[Item]:
        """What comes after a pod that has succeeded. A gang also hears of it through the Job's status."""
        if pod.controller is None or not (job := self._jobs.get(pod.controller.uid)):
            return []
        if gang_key(pod):
            self._objects.put(job.succeed(_index(pod)))
        index = job.next_index()
        return [] if index is None else self._copy(model, self._name(pod, pod.controller.name), index)

    def _name(self, pod: Pod, prefix: str) -> str:
        stem = f"{pod.namespace}/{prefix}"
        while f"{stem}-{self._serials[stem]}" in self._names:
            self._serials[stem] += 1
        self._names.add(f"{stem}-{self._serials[stem]}")
        return f"{prefix}-{self._serials[stem]}"

    def _copy(self, model: Item, name: str, index: int | None) -> list[Item]:
        """The pod's claims, and then the pod."""
        old = model.manifest["metadata"]
        kept = ("namespace", "labels", "annotations", "ownerReferences")
        metadata: Json = {key: copied(old[key]) for key in kept if old.get(key)}
        metadata |= {"name": name, "uid": str(uuid.uuid5(uuid.NAMESPACE_URL, ascii(f"{old['uid']}/{name}")))}
        for marks in (metadata.get("labels", {}), metadata.get("annotations", {})):
            if index is not None and COMPLETION_INDEX in marks:
                marks[COMPLETION_INDEX] = str(index)
        spec = {key: value for key, value in model.manifest["spec"].items() if key != "nodeName"}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {}}
        with model.blamed():
            claims = [self._defaults.apply(claim) for claim in claims_for(pod, self._templates)]
        return [Item.of(each, model.origin, model.at) for each in (*claims, pod)]


def _index(pod: Pod) -> int | None:
    rank = rank_of(pod, COMPLETION_INDEX)
    return rank.number if rank else None
