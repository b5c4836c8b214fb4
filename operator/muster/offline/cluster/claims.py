"""What the controllers of volume claims and device claims would do, at once and without fail."""

from muster.objects.node import HOSTNAME_LABEL, ZONE_LABEL
from muster.objects.pod import Pod
from muster.offline.cluster.objects import Objects
from muster.offline.files.fields import Json
from muster.state.nodes import NodeTable

_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"

PROVISIONED = "Volumes are taken to be provisioned at once, and to be usable in the zone of their first pod."
ATTACHED = "Devices are taken to meet their binding conditions at once."


class Claims:
    def __init__(self, objects: Objects, nodes: NodeTable, notes: dict[str, None]) -> None:
        self._objects = objects
        self._nodes = nodes
        self._notes = notes
        objects.run_controllers = self._follow_pre_bind

    def admit(self, claim: Json) -> None:
        """Bind a new PersistentVolumeClaim, unless it waits for a pod."""
        spec, volumes = claim["spec"], self._objects.all("PersistentVolume")
        storage = self._objects.all("StorageClass").get(("", spec.get("storageClassName", "")))
        if name := spec.get("volumeName"):
            if volume := volumes.get(("", name)):
                self._bind(claim, volume)
        elif (
            storage
            and storage.get("volumeBindingMode") != "WaitForFirstConsumer"
            and storage.get("provisioner") != _NO_PROVISIONER
        ):
            self._provision(claim, "")

    def release(self, pod: Pod) -> None:
        """Free the devices of a pod that has ended."""
        names = [each.get("resourceClaimName") for each in pod.shape.resource_claims]
        made = [
            *(each.resource_claim_name for each in pod.claim_statuses),
            self._objects.generated.pop(pod.uid, None),
        ]
        for name in names + made:
            if claim := self._objects.all("ResourceClaim").get((pod.namespace, name or "")):
                status = claim.get("status", {})
                others = [each for each in status.get("reservedFor", ()) if each["uid"] != pod.uid]
                self._objects.put(claim | {"status": status | {"reservedFor": others} if others else {}})
                if not others and name not in names:
                    self._objects.remove(claim)

    def _follow_pre_bind(self) -> None:
        while self._objects.written:
            manifest = self._objects.written.pop()
            if manifest["kind"] == "PersistentVolume" and (wanted := manifest["spec"].get("claimRef")):
                claims = self._objects.all("PersistentVolumeClaim")
                self._bind(claims[wanted["namespace"], wanted["name"]], manifest)
            elif manifest["kind"] == "ResourceClaim":
                key = (manifest["metadata"]["namespace"], manifest["metadata"]["name"])
                self._attach(self._objects.all("ResourceClaim").get(key, {}))
            elif node_name := manifest["metadata"].get("annotations", {}).get(_SELECTED_NODE):
                self._provision(manifest, node_name)

    def _attach(self, claim: Json) -> None:
        status = claim.get("status", {})
        reports = [
            {key: result[key] for key in ("driver", "pool", "device", "shareID") if key in result}
            | {"conditions": [{"type": name, "status": "True"} for name in result["bindingConditions"]]}
            for result in status.get("allocation", {}).get("devices", {}).get("results", ())
            if result.get("bindingConditions")
        ]
        if reports and reports != status.get("devices"):
            self._notes[ATTACHED] = None
            self._objects.put(claim | {"status": status | {"devices": reports}})

    def _provision(self, claim: Json, node_name: str) -> None:
        self._notes[PROVISIONED] = None
        name, wanted = f"pvc-{claim['metadata']['uid']}", claim["spec"]
        spec = {
            key: wanted[key] for key in ("accessModes", "storageClassName", "volumeMode") if key in wanted
        }
        spec["capacity"] = wanted.get("resources", {}).get("requests", {})
        if storage := self._objects.all("StorageClass").get(("", wanted.get("storageClassName", ""))):
            spec["csi"] = {"driver": storage.get("provisioner", ""), "volumeHandle": name}
        if (info := self._nodes.find(node_name)) and info.node:
            labels = info.node.labels
            if key := next((key for key in (ZONE_LABEL, HOSTNAME_LABEL) if key in labels), None):
                term = {"matchExpressions": [{"key": key, "operator": "In", "values": [labels[key]]}]}
                spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        metadata = {"name": name, "uid": name}
        self._bind(
            claim, {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}
        )

    def _bind(self, claim: Json, volume: Json) -> None:
        about, bound = claim["metadata"], {"status": {"phase": "Bound"}}
        reference = {key: about[key] for key in ("namespace", "name", "uid")}
        self._objects.put(volume | bound | {"spec": volume["spec"] | {"claimRef": reference}})
        metadata = about | {"annotations": about.get("annotations", {}) | {_BIND_COMPLETED: "yes"}}
        spec = claim["spec"] | {"volumeName": volume["metadata"]["name"]}
        self._objects.put(claim | bound | {"metadata": metadata, "spec": spec})
