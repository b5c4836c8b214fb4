"""What the API server and its default admission plugins add to an object, where it bears on scheduling."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable

from muster.api.faults import quoted, suggestion
from muster.api.names import KUBE_SCHEDULER_NAME
from muster.api.quantity import is_amount
from muster.framework.gang import CONTROLLER_WATCHES
from muster.offline.files.documents import is_applied
from muster.offline.files.fields import Fields, Json, copied
from muster.offline.workloads.expansion import uid_for

_CONTROLLERS = {each.kind for each in CONTROLLER_WATCHES}
_CLUSTER_SCOPED = {
    "CSIDriver",
    "CSINode",
    "DeviceClass",
    "DeviceTaintRule",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "ResourceSlice",
    "RuntimeClass",
    "SchedulingProfile",
    "StorageClass",
    "TeamQueue",
    "VolumeAttachment",
}
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_TOLERATED_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


class Defaults:
    """Fills in manifests as if they were applied to a cluster that holds `objects`.

    Of those it reads the PriorityClasses, RuntimeClasses, StorageClasses and LimitRanges. A manifest
    without a namespace goes to `namespace`. Nothing depends on the time or on chance.
    """

    def __init__(self, objects: Iterable[Json] = (), namespace: str = "default") -> None:
        self._namespace = namespace
        self._serials = itertools.count(1)
        self._known: defaultdict[str, dict[tuple[str, str], Fields]] = defaultdict(dict)
        for name, value in _SYSTEM_PRIORITIES.items():
            self.learn({"kind": "PriorityClass", "metadata": {"name": name}, "value": value})
        for manifest in objects:
            self.learn(manifest)

    def learn(self, manifest: Json) -> None:
        """Add an object to the cluster. Raises InvalidSpec."""
        if manifest.get("kind") in ("PriorityClass", "RuntimeClass", "StorageClass", "LimitRange"):
            known = Fields(self.apply(manifest))
            metadata = known.child("metadata")
            self._known[manifest["kind"]][metadata.get("namespace", ""), metadata.get("name", "")] = known

    def apply(self, manifest: Json) -> Json:
        """A filled-in copy, or `manifest` itself if it is already applied. Raises InvalidSpec."""
        if is_applied(manifest):
            return manifest
        root = Fields(copied(manifest))
        kind = root.get("kind", "")
        self._metadata(root.made("metadata"), root.get("apiVersion", ""), kind)
        if kind in _CONTROLLERS:
            root.data.pop("status", None)  # The server drops it, and a gang would count its successes.
        fill: dict[str, Callable[[Fields], None]] = {
            "Pod": self._pod,
            "PersistentVolumeClaim": self._volume_claim,
            **_SELF_CONTAINED,
        }
        if kind in fill:
            fill[kind](root)
        return root.data

    def _metadata(self, metadata: Fields, api_version: str, kind: str) -> None:
        if not metadata.get("name", ""):
            if not metadata.get("generateName", ""):
                raise metadata.fault("name", "is required")
            metadata.data["name"] = f"{metadata.data['generateName']}{next(self._serials):05}"
        if kind in _CLUSTER_SCOPED:
            metadata.data.pop("namespace", None)
        elif not metadata.get("namespace", ""):
            metadata.data["namespace"] = self._namespace
        for key in filter(metadata.has, ("labels", "annotations")):
            metadata.data[key] = metadata.string_map(key)
        if not metadata.get("uid", ""):
            metadata.data["uid"] = uid_for(
                api_version, kind, metadata.get("namespace", ""), metadata.data["name"]
            )
        metadata.setdefault("generation", 1)

    def _pod(self, pod: Fields) -> None:
        spec = pod.made("spec")
        if not spec.get("containers", []):
            raise spec.fault("containers", "must not be empty")
        spec.setdefault("schedulerName", KUBE_SCHEDULER_NAME)
        spec.setdefault("restartPolicy", "Always")
        spec.setdefault("terminationGracePeriodSeconds", 30)
        if spec.has("nodeSelector"):
            spec.data["nodeSelector"] = spec.string_map("nodeSelector")
        for container in spec.children("initContainers", "containers"):
            _ports(container, host_network=spec.get("hostNetwork", False))
            self._resources(container.made("resources"), pod.data["metadata"]["namespace"])
        _pod_level_requests(spec)
        _quantities(spec.child("overhead"))
        _tolerate_lost_nodes(spec)
        _fold_label_keys(spec, pod.child("metadata").string_map("labels"))
        self._priority(spec)
        self._runtime(spec)
        pod.made("status").setdefault("phase", "Pending")

    def _resources(self, resources: Fields, namespace: str) -> None:
        limits = _quantities(resources.child("limits"))
        requests = limits | _quantities(resources.child("requests"))
        for (home, _), limit_range in self._known["LimitRange"].items():
            for limit in limit_range.child("spec").children("limits") if home == namespace else ():
                if limit.get("type", "") == "Container":
                    limits = limit.child("default").data | limits
                    requests = limit.child("defaultRequest").data | requests
        resources.data.update(
            {key: value for key, value in (("limits", limits), ("requests", requests)) if value}
        )

    def _named(self, kind: str, spec: Fields, key: str) -> Fields:
        name = spec.get(key, "")
        if known := self._known[kind].get(("", name)):
            return known
        hint = suggestion(name, (other for _, other in self._known[kind]))
        raise spec.fault(key, f"there is no {kind} {quoted(name)}{hint or '; add it to the input'}")

    def _priority(self, spec: Fields) -> None:
        chosen = Fields({})
        if spec.get("priorityClassName", ""):
            # A pod that states its priority, as one copied from a cluster does, needs no class.
            if not spec.has("priority"):
                chosen = self._named("PriorityClass", spec, "priorityClassName")
        elif defaults := [c for c in self._known["PriorityClass"].values() if c.get("globalDefault", False)]:
            chosen = min(defaults, key=lambda default: default.get("value", 0))
            spec.data["priorityClassName"] = chosen.data["metadata"]["name"]
        spec.setdefault("priority", chosen.get("value", 0))
        spec.setdefault("preemptionPolicy", chosen.get("preemptionPolicy", "PreemptLowerPriority"))

    def _runtime(self, spec: Fields) -> None:
        if not spec.get("runtimeClassName", ""):
            return
        runtime = self._named("RuntimeClass", spec, "runtimeClassName")
        if overhead := runtime.child("overhead", "podFixed").data:
            spec.setdefault("overhead", dict(overhead))
        scheduling = runtime.child("scheduling")
        if selector := scheduling.string_map("nodeSelector"):
            spec.data["nodeSelector"] = spec.string_map("nodeSelector") | selector
        spec.data["tolerations"] += [
            dict(toleration.data) for toleration in scheduling.children("tolerations")
        ]

    def _volume_claim(self, claim: Fields) -> None:
        spec = claim.made("spec")
        spec.setdefault("volumeMode", "Filesystem")
        _quantities(spec.child("resources", "requests"))
        classes = (known.child("metadata") for known in self._known["StorageClass"].values())
        if defaults := [m for m in classes if m.string_map("annotations").get(_DEFAULT_CLASS) == "true"]:
            newest = max(defaults, key=lambda metadata: metadata.get("creationTimestamp", "~"))
            spec.setdefault("storageClassName", newest.data["name"])
        claim.made("status").setdefault("phase", "Pending")


def _quantities(amounts: Fields) -> Json:
    """Rewrites each amount as a string, in place."""
    for name, amount in amounts.data.items():
        text = "0" if amount is None else str(amount).strip()
        if not is_amount(text):
            raise amounts.fault(
                name, f'must be a quantity, such as 8, "500m" or "64Gi", not {quoted(amount)}'
            )
        amounts.data[name] = text
    return amounts.data


def _ports(container: Fields, *, host_network: bool) -> None:
    for port in container.children("ports"):
        port.setdefault("protocol", "TCP")
        if host_network and not port.get("hostPort", 0):
            port.data["hostPort"] = port.get("containerPort", 0)


def _pod_level_requests(spec: Fields) -> None:
    """A pod-level limit is the request too, unless the containers' requests add up to one."""
    resources = spec.child("resources")
    containers = spec.children("initContainers", "containers")
    requested = {name for container in containers for name in container.child("resources", "requests").data}
    limits = {
        name: limit for name, limit in _quantities(resources.child("limits")).items() if name not in requested
    }
    if requests := limits | _quantities(resources.child("requests")):
        resources.data["requests"] = requests


def _tolerate_lost_nodes(spec: Fields) -> None:
    tolerated = {
        toleration.get("key", "")
        for toleration in spec.children("tolerations")
        if toleration.get("effect", "") in ("", "NoExecute")
    }
    spec.data["tolerations"] = spec.get("tolerations", []) + [
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in _TOLERATED_TAINTS
        if not tolerated & {"", key}
    ]


def _fold_label_keys(spec: Fields, labels: dict[str, str]) -> None:
    terms = list(spec.children("topologySpreadConstraints"))
    for side in ("podAffinity", "podAntiAffinity"):
        affinity = spec.child("affinity", side)
        terms += affinity.children("requiredDuringSchedulingIgnoredDuringExecution")
        preferred = affinity.children("preferredDuringSchedulingIgnoredDuringExecution")
        terms += (weighted.child("podAffinityTerm") for weighted in preferred)
    for term in terms:
        selector = term.child("labelSelector")
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
            for key in filter(labels.__contains__, term.strings(field)):
                requirement = {"key": key, "operator": operator, "values": [labels[key]]}
                selector.data["matchExpressions"] = [*selector.get("matchExpressions", []), requirement]


def _node(node: Fields) -> None:
    status = node.made("status")
    _quantities(status.child("allocatable"))
    status.setdefault("allocatable", dict(_quantities(status.child("capacity"))))


def _namespace(namespace: Fields) -> None:
    metadata = namespace.child("metadata")
    metadata.made("labels").data["kubernetes.io/metadata.name"] = metadata.data["name"]


def _volume(volume: Fields) -> None:
    spec = volume.made("spec")
    spec.setdefault("volumeMode", "Filesystem")
    _quantities(spec.child("capacity"))
    # The server says Pending, but its controller moves on at once.
    volume.made("status").setdefault("phase", "Available")


def _storage_class(storage_class: Fields) -> None:
    storage_class.setdefault("volumeBindingMode", "Immediate")


def _priority_class(priority_class: Fields) -> None:
    priority_class.setdefault("value", 0)
    priority_class.setdefault("globalDefault", False)
    priority_class.setdefault("preemptionPolicy", "PreemptLowerPriority")


def _runtime_class(runtime_class: Fields) -> None:
    _quantities(runtime_class.child("overhead", "podFixed"))


def _limit_range(limit_range: Fields) -> None:
    for limit in limit_range.child("spec").children("limits"):
        given = {key: _quantities(limit.child(key)) for key in ("min", "max", "default", "defaultRequest")}
        if limit.get("type", "") == "Container":
            limit.data["default"] = given["max"] | given["default"]
            limit.data["defaultRequest"] = given["min"] | limit.data["default"] | given["defaultRequest"]


def _resource_claim(claim: Fields) -> None:
    for request in claim.child("spec", "devices").children("requests"):
        alternatives = list(request.children("firstAvailable"))
        for named in (request, *alternatives):
            if not named.get("name", ""):
                raise named.fault("name", "is required")
        for choice in (request.child("exactly"), *alternatives):
            if choice.setdefault("allocationMode", "ExactCount") == "ExactCount":
                choice.setdefault("count", 1)


def _replication_controller(controller: Fields) -> None:
    spec = controller.made("spec")
    spec.setdefault("selector", spec.child("template", "metadata").string_map("labels"))


def _pod_group(group: Fields) -> None:
    _quantities(group.child("spec", "minResources"))


_SELF_CONTAINED = {
    "LimitRange": _limit_range,
    "Namespace": _namespace,
    "Node": _node,
    "PersistentVolume": _volume,
    "PodGroup": _pod_group,
    "PriorityClass": _priority_class,
    "ReplicationController": _replication_controller,
    "ResourceClaim": _resource_claim,
    "RuntimeClass": _runtime_class,
    "StorageClass": _storage_class,
}
