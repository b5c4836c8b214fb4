"""ResourceSlices, DeviceClasses and ResourceClaims for the differential test."""

import re
from collections import Counter

from e2e.parity.generator import Generator, uid_of
from muster.api.quantity import nanos
from muster.kube.errors import ApiError
from muster.kube.resources import RESOURCE_CLAIMS
from muster.plugins.dynamic_resources.demand import Demands
from muster.state.cluster import Cluster
from tests import device_builders as build
from tests.builders import RACK, ZONE, given

GPUS, NICS = build.DRIVER, "nic.example.com"
NUMA = "example.com/numa"
ADMIN_NAMESPACE = "red"
"""It has the label that admits claims for admin access."""

_ATTRIBUTES, _CAPACITY = f'device.attributes["{GPUS}"]', f'device.capacity["{GPUS}"]'
# None of these can fail: whether kube-scheduler meets a device that fails one is a matter of chance.
SELECTORS = (
    f'has({_ATTRIBUTES}.model) && {_ATTRIBUTES}.model == "a100"',
    f'"model" in {_ATTRIBUTES} && {_ATTRIBUTES}.model in ["a100", "h100"]',
    f'has({_ATTRIBUTES}.model) ? {_ATTRIBUTES}.model.startsWith("h") : true',
    f"!has({_ATTRIBUTES}.shared) || !{_ATTRIBUTES}.shared",
    f'has({_CAPACITY}.memory) && {_CAPACITY}.memory.compareTo(quantity("40Gi")) >= 0',
    f'has({_CAPACITY}.memory) && {_CAPACITY}.memory.sub(quantity("1G")).isLessThan(quantity("42e9"))',
    f'has({_CAPACITY}.memory) && {_CAPACITY}.memory.compareTo(quantity("81920Mi")) != 0',
    f'has({_ATTRIBUTES}.driverVersion) && {_ATTRIBUTES}.driverVersion.isGreaterThan(semver("1.9.0"))',
    f'has({_ATTRIBUTES}.driverVersion) && {_ATTRIBUTES}.driverVersion.isLessThan(semver("2.0.0"))',
    f"has({_ATTRIBUTES}.driverVersion) && {_ATTRIBUTES}.driverVersion.major() == 2",
    'device.attributes["example.com"].exists(name, name == "numa")',
    'has(device.attributes["example.com"].numa) && device.attributes["example.com"].numa != 1',
    'size(device.attributes["absent.example.com"]) == 0',
)
CLASSES = (
    build.device_class("gpu", GPUS, config=[build.opaque(sharing="off")]),
    build.device_class("nic", NICS),
    build.device_class("any", selectors=[]),
)


class Devices(Generator):
    share = 0.35
    written = ("ResourceClaim",)

    def __init__(self, rng):
        super().__init__(rng)
        # kube-scheduler fails a request for all devices if any node has a pool that is being updated.
        self._has_incomplete_pools = rng.chance(0.2)
        self._slices = []
        self._shared_claims = []
        self._classes = Cluster()
        for each in CLASSES:
            self._classes.stores["DeviceClass"].put("", each["metadata"]["name"], each)

    @staticmethod
    def verdict(sentence):
        """What the filters said, less the details that muster adds in brackets."""
        head, colon, reasons = re.sub(r"(?<=all claims) \([^)]*\)", "", sentence).partition(": ")
        items = [re.fullmatch(r"(\d+) (.*)", each) for each in re.split(r", (?=\d)", reasons)]
        if not all(items):
            return sentence
        counts = Counter()
        for item in items:
            counts[item[2]] += int(item[1])
        return head + colon + ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))

    def populate(self, nodes, placed):
        dice, outdated = self.rng, []
        for name in (node["metadata"]["name"] for node in nodes):
            if dice.chance(0.85):
                self._publish(name, GPUS, 14, nodeName=name)
                if dice.chance(0.15):
                    outdated.append(build.resource_slice(name, 4, name=f"{name}-outdated"))
            if dice.chance(0.3):
                self._publish(name, NICS, 3, nodeName=name)
        for key in dice.some((ZONE, RACK), 2) if dice.chance(0.5) else ():
            for value in sorted({node["metadata"]["labels"].get(key) for node in nodes} - {None, ""}):
                pool = f"{key[-4:]}-{value}".lower()
                self._publish(pool, dice.one(GPUS, NICS), 4, nodeSelector=build.nodes_with(key, value))
        if dice.chance(0.25):
            self._publish("everywhere", dice.one(GPUS, NICS), 4, allNodes=True)
        return [*CLASSES, *self._slices, *outdated, *self._allocated_claims(placed)]

    def decorate(self, pod):
        dice, needed = self.rng, []
        if not dice.chance(0.75):
            return None
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        self._loosen(pod)
        if dice.chance(0.6):
            requests, fields = self._spec(namespace, comes_first=True)
            needed.append(build.with_own_claim(pod, *requests, uid=uid_of(pod), **fields)[0])
        shared = [each for space, each in self._shared_claims if space == namespace]
        if shared and dice.chance(0.2):
            build.using(pod, dice.choice(shared))
        if "resourceClaims" not in pod["spec"] or dice.chance(0.15):
            requests, fields = self._spec(namespace)
            needed.append(build.claim(name, *requests, namespace=namespace, **fields))
            self._shared_claims.append((namespace, name))
            build.using(pod, name)
        return needed

    def _loosen(self, pod):
        # Only under muster do evictions free devices, so the two could not agree on victims.
        pod["spec"]["priorityClassName"] = "patient"
        if self.rng.chance(0.6):  # So that more nodes get as far as this filter, which comes last.
            for field in ("affinity", "nodeSelector", "topologySpreadConstraints"):
                pod["spec"].pop(field, None)
            pod["spec"]["tolerations"] = [{"operator": "Exists"}]

    def check(self, decision):
        for claim, allocation in decision.choices.get("DynamicResources", {}).items():
            stored = decision.get("ResourceClaim", claim.metadata["namespace"], claim.metadata["name"])
            [before] = (each for each in decision.case.objects if _is_claim(each, stored))
            if "allocation" in before.get("status", {}):
                continue
            ours = allocation.manifest(self._classes.index(Demands).of(stored))
            if refusal := _refusal(decision.cluster, stored, ours):
                yield f"the API server refuses the allocation of {claim}: {refusal}"
            theirs = stored["status"]["allocation"]
            if self._has_one_slice(decision) and _comparable(theirs) != _comparable(ours):
                yield f"allocation of {claim}:\n    kube-scheduler: {theirs}\n    muster:         {ours}"

    def _has_one_slice(self, decision):
        """kube-scheduler goes through several in no fixed order."""
        names = (each["spec"].get("nodeName", decision.theirs.node) for each in self._slices)
        return sum(name == decision.theirs.node for name in names) == 1

    def _publish(self, pool, driver, most, **reach):
        dice = self.rng
        devices = [self._device(f"d{index}") for index in range(dice.randint(1, most))]
        parts = [devices[:1], devices[1:]] if dice.chance(0.2) else [devices]
        expected = len(parts) + (self._has_incomplete_pools and dice.chance(0.3))
        self._slices += (
            build.resource_slice(
                pool, part, name=f"{pool}-{driver}-{index}", driver=driver, generation=2, of=expected, **reach
            )
            for index, part in enumerate(parts)
        )

    def _device(self, name):
        dice = self.rng
        attributes = {
            dice.one("model", "model", f"{GPUS}/model"): dice.one("a100", "a100", "h100", "l4", None),
            NUMA: dice.one(0, 0, 0, 1, 1, "0", None),
            "shared": dice.one(True, False, None),
        }
        memory = dice.one("16Gi", "40Gi", "43G", "80Gi", None)
        version = dice.one("1.9.0", "1.10.0", "2.0.0-rc.1", "2.0.0", None)
        return build.device(name, memory, version, **given(attributes))

    def _allocated_claims(self, placed):
        """Some are in use, and the others were left allocated."""
        for each in self._slices:
            spec = each["spec"]
            if "nodeName" not in spec or not spec["devices"] or not self.rng.chance(0.3):
                continue
            name, node_name = f"held-{each['metadata']['name'].replace('.', '-')}", spec["nodeName"]
            holder = next((pod for pod in placed if pod["spec"]["nodeName"] == node_name), None)
            namespace = holder["metadata"]["namespace"] if holder else "default"
            device = {"driver": spec["driver"], "pool": node_name, "device": spec["devices"][0]["name"]}
            where = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}]
            status = {
                "allocation": {
                    "devices": {"results": [{"request": "gpus", **device}]},
                    "nodeSelector": {"nodeSelectorTerms": where},
                }
            }
            if holder:
                consumer = {"resource": "pods", "name": holder["metadata"]["name"], "uid": uid_of(holder)}
                status["reservedFor"] = [consumer]
                build.using(holder, name)
            self._shared_claims.append((namespace, name))
            yield build.claim(name, build.request(of="any"), namespace=namespace) | {"status": status}

    def _spec(self, namespace, comes_first=False):
        dice, requests = self.rng, []
        for name in ("first", "second", "third")[: dice.one(1, 1, 1, 1, 2, 2, 3)]:
            # kube-scheduler can grant a later alternative that asks for all devices only some of them. So
            # such a request is never an alternative, and comes first, where no search goes back over it.
            wants_all = comes_first and not (requests or self._has_incomplete_pools) and dice.chance(0.25)
            if dice.chance(0.25):
                options = [self._request(option) for option in ("best", "good")[: dice.one(1, 2)]]
                options.append(self._request("fair"))
                requests.append(build.first_available(*options, name=name))
            else:
                is_admin = namespace == ADMIN_NAMESPACE and dice.chance(0.3)
                requests.append(self._request(name, wants_all, adminAccess=is_admin or None))
        modes = {each["name"]: each.get("exactly") for each in requests if "exactly" in each}
        modes |= {
            f"{each['name']}/{sub['name']}": sub
            for each in requests
            for sub in each.get("firstAvailable", ())
        }
        # kube-scheduler fails the attempt if a request for all devices breaks a constraint.
        counted = [name for name, each in modes.items() if each["allocationMode"] != "All"]
        constraints = []
        for attribute in dice.some((NUMA, f"{GPUS}/model"), 2) if counted and dice.chance(0.35) else ():
            covers_all = len(counted) == len(modes) and dice.chance(0.5)
            covered = None if covers_all else dice.some(counted, 3)
            constraints.append(given({"matchAttribute": attribute, "requests": covered}))
        names = sorted({*modes, *(each["name"] for each in requests)})
        config = [
            build.opaque(n=index) | given({"requests": dice.maybe(0.7, lambda: dice.some(names, 2))})
            for index in range(dice.one(0, 0, 1, 2))
        ]
        return requests, {"constraints": constraints, "config": config}

    def _request(self, name, wants_all=False, **fields):
        dice = self.rng
        count = "All" if wants_all else dice.one(1, 1, 1, 2, 2, 3)
        selectors = dice.some(SELECTORS, 2) if dice.chance(0.45) else ()
        class_name = dice.one("gpu", "gpu", "gpu", "any", "any", "nic") if dice.chance(0.99) else "absent"
        return build.request(count, *selectors, name=name, of=class_name, **fields)


def _is_claim(manifest, claim):
    return manifest["kind"] == "ResourceClaim" and manifest["metadata"]["name"] == claim["metadata"]["name"]


def _refusal(cluster, claim, allocation):
    """The claim has kube-scheduler's allocation by now, so muster's is tried on a twin."""
    name, namespace = f"{claim['metadata']['name']}-twin", claim["metadata"]["namespace"]
    twin = cluster.create(build.claim(name, namespace=namespace) | {"spec": claim["spec"]})
    try:
        options = {"dryRun": "All", "fieldValidation": "Strict"}
        path = RESOURCE_CLAIMS.path(namespace, name, "status")
        cluster.request("PUT", path, twin | {"status": {"allocation": allocation}}, params=options)
    except ApiError as error:
        return str(error)
    finally:
        cluster.delete("ResourceClaim", name, namespace)
    return None


def _comparable(allocation):
    """kube-scheduler repeats a configuration for each request that it applies to, and muster does not."""
    devices = allocation["devices"]
    config = {
        (each["source"], str(each["opaque"]), request)
        for each in devices.get("config", ())
        for request in each.get("requests") or [None]
    }
    # A share's ID is arbitrary, an amount has many spellings, and tolerations are copied only after 1.34.
    results = [
        each
        | {
            "tolerations": None,
            "shareID": "shareID" in each,
            "consumedCapacity": {
                name: nanos(amount) for name, amount in each.get("consumedCapacity", {}).items()
            },
        }
        for each in devices["results"]
    ]
    return results, config, allocation.get("nodeSelector")
