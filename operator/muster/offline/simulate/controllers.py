"""What workload controllers do as their pods go: replace those evicted, and start a Job's next ones."""

import uuid
from collections import Counter

from muster.objects.pod import Pod
from muster.offline.cluster.defaults import Defaults
from muster.offline.cluster.scenario import Item, Scenario
from muster.offline.files.fields import Fields, Json, copied
from muster.offline.workloads.claims import claims_for
from muster.offline.workloads.expansion import MAX_PODS
from muster.offline.workloads.kubernetes import COMPLETION_INDEX
from muster.offline.workloads.table import workload_kind


class Controllers:
    """A new pod is a copy of the one that it follows, so a pod's controller need not be in the input."""

    def __init__(self, scenario: Scenario) -> None:
        manifests = [item.manifest for item in scenario.items if item.view is None]
        self._defaults = Defaults(manifests)
        self._templates = {
            (each["metadata"]["namespace"], each["metadata"]["name"]): each
            for each in manifests
            if each["kind"] == "ResourceClaimTemplate"
        }
        self._names = {pod.key for pod in scenario.pods}
        self._serials: Counter[str] = Counter()
        self._indexes: dict[str, range] = {}
        """For each Job by UID, the completions that no pod has been created for."""
        live = (pod for pod in scenario.pods if not pod.finished)
        active = Counter(pod.controller.uid for pod in live if pod.controller)
        for item in scenario.items:
            if (item.manifest["apiVersion"], item.manifest["kind"]) == ("batch/v1", "Job"):
                job, uid = Fields(item.manifest), item.manifest["metadata"]["uid"]
                with item.blamed():
                    begun = job.child("status").get("succeeded", 0) + active[uid]
                    self._indexes[uid] = range(begun, job.child("spec").get("completions", 0))[:MAX_PODS]

    @property
    def pods_to_come(self) -> int:
        return sum(map(len, self._indexes.values()))

    def replace(self, pod: Pod, model: Item) -> list[Item]:
        """What comes in place of an evicted pod."""
        if pod.controller is None or pod.controller.kind == "Node":
            return []
        workload = workload_kind(pod.controller.api_version, pod.controller.kind)
        keeps_name = workload is not None and workload.keeps_pod_names
        return self._copy(model, pod.name if keeps_name else self._name(pod, pod.controller.name), None)

    def follow(self, pod: Pod, model: Item) -> list[Item]:
        """What comes after a pod that has succeeded."""
        if pod.controller is None or not (indexes := self._indexes.get(pod.controller.uid)):
            return []
        self._indexes[pod.controller.uid] = indexes[1:]
        return self._copy(model, self._name(pod, pod.controller.name), indexes[0])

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
