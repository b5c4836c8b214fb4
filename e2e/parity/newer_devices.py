"""Devices with what later releases have on by default, and 1.34 only behind feature gates."""

from e2e.parity.devices import GPUS, Devices
from e2e.parity.generator import without
from muster.sandbox.control_plane import NEWER_API
from tests import device_builders as build
from tests.builders import GPU, ZONE, given

_ATTRIBUTES = f'device.attributes["{GPUS}"]'
EXTENDED_SELECTORS = (
    f'has({_ATTRIBUTES}.model) && {_ATTRIBUTES}.model.upperAscii().matches("^[AH]1")',
    f'cel.bind(gpu, {_ATTRIBUTES}, has(gpu.model) && gpu.model.find("[0-9]+") in ["100"])',
    f'{_ATTRIBUTES}.exists(name, value, name == "model" && value in ["l4", "h100"])',
    f'{_ATTRIBUTES}.?model.orValue("none") in ["none", "l4"]',
)
SERIAL = "example.com/serial"
"""No two devices have the same. 1.34.3 takes equal values of different devices to be distinct."""
TAINT_KEYS = ("broken", "example.com/draining")
EFFECTS = ("NoSchedule", "NoExecute")


class NewerDevices(Devices):
    """Plainer clusters than those of Devices, so that the feature under test is what decides."""

    # With this gate, 1.34.3 checks the capacity of the slice's nth device when it allocates a request's nth,
    # and panics if the slice has fewer.
    gates = ("DRAConsumableCapacity=false",)
    counts = (1, 1, 1, 2, 2, 3)

    def __init__(self, rng):
        super().__init__(rng)
        self._has_incomplete_pools = False

    def _spec(self, namespace, comes_first=False):
        """Never a request for all devices, on whose errors the two differ on purpose."""
        return super()._spec(namespace)

    def _request(self, name, wants_all=False, **fields):
        dice = self.rng
        selectors = dice.some(EXTENDED_SELECTORS, 1) if dice.chance(0.25) else ()
        count, class_name = dice.choice(self.counts), dice.one("gpu", "gpu", "gpu", "any")
        return build.request(count, *selectors, name=name, of=class_name, **fields | self._request_fields())

    def _request_fields(self):
        return {}

    def _allocated_claims(self, placed):
        """1.34.3 tries to add a missing timestamp, which the API server refuses."""
        for claim in super()._allocated_claims(placed):
            claim["status"]["allocation"]["allocationTimestamp"] = "2024-01-01T00:00:00Z"
            yield claim


class Taints(NewerDevices):
    ablations = {
        "device taints": without("ResourceSlice", "taints"),
        "taint rules": lambda manifest: None if manifest["kind"] == "DeviceTaintRule" else manifest,
        "tolerations": without("ResourceClaim", "tolerations"),
        "CEL extensions": without("ResourceClaim", "selectors"),
    }

    def populate(self, nodes, placed):
        dice, manifests = self.rng, super().populate(nodes, placed)
        for index in range(dice.randint(2, 4)):
            pool = dice.choice(nodes)["metadata"]["name"]
            selector = dice.one(
                {"pool": pool}, {"device": "d1"}, {"driver": GPUS, "pool": pool, "device": "d0"}
            )
            manifests.append(build.taint_rule(f"rule-{index}", self._taint(), NEWER_API, **selector))
        return manifests

    def _taint(self):
        dice = self.rng
        return build.taint(dice.choice(TAINT_KEYS), dice.choice(EFFECTS), value=dice.one("", "yes"))

    def _device(self, name):
        taints = self.rng.maybe(0.4, lambda: self.rng.several(self._taint, 2))
        return super()._device(name) | given({"taints": taints})

    def _request_fields(self):
        return {"tolerations": self.rng.maybe(0.5, lambda: self.rng.several(self._toleration, 2))}

    def _toleration(self):
        dice = self.rng
        key = dice.one(None, *TAINT_KEYS, *TAINT_KEYS)
        operator = dice.one("Exists", "Equal", None) if key else "Exists"
        value = None if operator == "Exists" else dice.one(None, "yes")
        return given({"key": key, "operator": operator, "value": value, "effect": dice.one(None, *EFFECTS)})


def _everywhere(manifest):
    if not manifest.get("spec", {}).get("perDeviceNodeSelection"):
        return manifest
    manifest = without("ResourceSlice", "perDeviceNodeSelection", "nodeName", "nodeSelector", "allNodes")(
        manifest
    )
    return manifest | {"spec": manifest["spec"] | {"allNodes": True}}


class Partitions(NewerDevices):
    ablations = {
        "shared counters": without("ResourceSlice", "sharedCounters", "consumesCounters"),
        "nodes chosen by device": _everywhere,
    }

    def populate(self, nodes, placed):
        dice = self.rng
        names = [node["metadata"]["name"] for node in nodes]
        zones = sorted({node["metadata"]["labels"].get(ZONE) for node in nodes} - {None, ""})
        reaches = [{"nodeName": name} for name in names] + [
            {"nodeSelector": build.nodes_with(ZONE, zone)} for zone in zones
        ]
        self._publish("spanning", GPUS, 8, perDeviceNodeSelection=True)
        for each in (device for published in self._slices for device in published["spec"]["devices"]):
            each |= dice.choice(reaches)
        return super().populate(nodes, placed)

    def _publish(self, pool, driver, most, **reach):
        """In one slice, since 1.34 looks for a device's counters only there."""
        dice = self.rng
        sets = [build.counter_set(name, cores=dice.one(4, 7), memory="40Gi") for name in ("gpu-0", "gpu-1")]
        devices = [self._partition(f"d{index}") for index in range(dice.randint(1, min(most, 8)))]
        self._slices.append(
            build.resource_slice(
                pool, devices, name=f"{pool}-{driver}-0", driver=driver, generation=2, counters=sets, **reach
            )
        )

    def _spec(self, namespace, comes_first=False):
        """Without constraints: 1.34.3 goes on counting a partition that one has ruled out."""
        requests, fields = super()._spec(namespace)
        return requests, fields | {"constraints": []}

    def _partition(self, name):
        dice = self.rng
        amounts = given({"cores": dice.one(1, 2, 3, 4, 7), "memory": dice.one(None, "5Gi", "20Gi", "40Gi")})
        consumes = build.partition(name, dice.one("gpu-0", "gpu-1"), **amounts)["consumesCounters"]
        return self._device(name) | given({"consumesCounters": consumes if dice.chance(0.9) else None})


def _unconstrained(manifest):
    devices = manifest["spec"]["devices"] if manifest["kind"] == "ResourceClaim" else {}
    is_distinct = any("distinctAttribute" in each for each in devices.get("constraints", ()))
    return without("ResourceClaim", "constraints")(manifest) if is_distinct else manifest


class Shares(NewerDevices):
    """One device to a slice and to a request, so that 1.34.3 checks the capacity of the right one."""

    gates = ()
    counts = (1,)
    ablations = {
        "shared devices": without("ResourceSlice", "allowMultipleAllocations", "requestPolicy"),
        "capacity requests": without("ResourceClaim", "capacity"),
        "request policies": without("ResourceSlice", "requestPolicy"),
        "distinct attributes": _unconstrained,
    }

    def _publish(self, pool, driver, most, **reach):
        devices = [self._device(f"d{index}") for index in range(self.rng.one(1, 1, 2, 3))]
        self._slices += (
            build.resource_slice(
                pool,
                [each],
                name=f"{pool}-{driver}-{index}",
                driver=driver,
                generation=2,
                of=len(devices),
                **reach,
            )
            for index, each in enumerate(devices)
        )

    def _device(self, name):
        dice, device = self.rng, super()._device(name)
        device.setdefault("attributes", {})[SERIAL] = {"int": dice.getrandbits(48)}
        if dice.chance(0.3):
            return device
        policy = dice.one(
            {},
            {"default": "10Gi"},
            {"default": "8Gi", "validValues": ["8Gi", "16Gi", "32Gi"]},
            {"default": "4Gi", "validRange": {"min": "4Gi", "step": "4Gi", "max": "24Gi"}},
            {"default": "20Gi", "validRange": {"min": "10Gi"}},
        )
        shared = build.shared(name, dice.one("40Gi", "80Gi"), **policy)
        return device | {key: shared[key] for key in ("allowMultipleAllocations", "capacity")}

    def _allocated_claims(self, placed):
        """The pods that are decided leave enough shares behind."""
        return ()

    def _request_fields(self):
        amount = self.rng.one(None, "1Gi", "9Gi", "16Gi", "20G", "30Gi", "50Gi")
        return {"capacity": amount and {"requests": {"memory": amount}}}

    def _spec(self, namespace, comes_first=False):
        requests, fields = super()._spec(namespace)
        if self.rng.chance(0.5):
            fields["constraints"] = [{"distinctAttribute": SERIAL}]
        return requests, fields


class Conditions(NewerDevices):
    ablations = {
        "binding conditions": without("ResourceSlice", "bindingConditions", "bindingFailureConditions"),
        "binding to a node": without("ResourceSlice", "bindsToNode"),
    }

    def populate(self, nodes, placed):
        """Few, and only shared ones: kube-scheduler looks at a condition once in five seconds."""
        devices = [build.attachable(f"d{index}") | {"bindsToNode": bool(index % 2)} for index in range(6)]
        self._slices.append(build.resource_slice("fabric", devices, allNodes=True))
        return super().populate(nodes[: len(nodes) // 3], placed)

    def attend(self, cluster):
        """As the driver: every device is attached as soon as it is allocated."""
        for claim in cluster.list("ResourceClaim"):
            is_waiting = any(each.get("bindingConditions") for each in build.results_of(claim))
            if is_waiting and not claim["status"].get("devices"):
                name, namespace = claim["metadata"]["name"], claim["metadata"]["namespace"]
                status = {"devices": build.reported(claim, "Attached")["status"]["devices"]}
                cluster.patch("ResourceClaim", name, {"status": status}, namespace, subresource="status")


class Extended(NewerDevices):
    """Some nodes count GPUs, and the others have them only as devices."""

    ablations = {"extended resources": without("DeviceClass", "extendedResourceName")}

    def populate(self, nodes, placed):
        for node in nodes:
            # 1.34 takes a node that lists none of a resource to count it. Later releases do not.
            if node["status"]["allocatable"][GPU] == "0":
                for section in ("allocatable", "capacity"):
                    node["status"][section].pop(GPU, None)
        backing = build.device_class("backing", GPUS, extendedResourceName=GPU)
        return [backing, *super().populate(nodes, placed)]

    def decorate(self, pod):
        """No init container has a GPU, since only later releases let it borrow those of the others."""
        dice, spec = self.rng, pod["spec"]
        for container in (*spec["containers"], *spec.get("initContainers", ())):
            for amounts in container["resources"].values():
                amounts.pop(GPU, None)
        if dice.chance(0.3):
            return super().decorate(pod)
        self._loosen(pod)
        for container in dice.some(spec["containers"], 2):
            count = dice.one("1", "1", "2", "3")
            for section in ("requests", "limits"):
                container["resources"].setdefault(section, {})[GPU] = count
        return []

    def check(self, decision):
        if "resourceClaims" in decision.pod["spec"]:
            yield from super().check(decision)
        elif decision.theirs.node:
            namespace, name = (decision.pod["metadata"][key] for key in ("namespace", "name"))
            status = decision.cluster.status("Pod", name, namespace).get("extendedResourceClaimStatus")
            stored = status and decision.get("ResourceClaim", namespace, status["resourceClaimName"])
            theirs = [each["device"] for each in build.results_of(stored or {})]
            chosen = decision.choices.get("DynamicResources", {}).values()
            ours = [result.device.name for allocation in chosen for result in allocation.results]
            if sorted(theirs) != sorted(ours) if self._has_one_slice(decision) else len(theirs) != len(ours):
                yield f"devices:\n    kube-scheduler: {theirs}\n    muster:         {ours}"
