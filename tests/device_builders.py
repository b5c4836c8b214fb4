"""Manifests of resource.k8s.io/v1, and the part that the ResourceClaim controller plays in a World."""

import itertools
from collections import Counter

from tests.builders import given, manifest

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
FINALIZER = "resource.kubernetes.io/delete-protection"

_uids = itertools.count()


def cel(*expressions):
    return [{"cel": {"expression": each}} for each in expressions] or None


def opaque(driver=DRIVER, **parameters):
    return {"opaque": {"driver": driver, "parameters": parameters}}


def device_class(name="gpu", driver=DRIVER, **spec):
    return manifest(API, "DeviceClass", name, spec={"selectors": cel(f'device.driver == "{driver}"'), **spec})


def device(name, memory=None, version=None, **attributes):
    types = {bool: "bool", int: "int", str: "string"}
    typed = {key: {types[type(value)]: value} for key, value in attributes.items()}
    typed |= given({"driverVersion": version and {"version": version}})
    capacity = memory and {"memory": {"value": memory}}
    return given({"name": name, "attributes": typed or None, "capacity": capacity})


def taint(key="broken", effect="NoSchedule", **fields):
    return {"key": key, "effect": effect, **fields}


def taint_rule(name="rule", of=None, api_version=API, **selector):
    return manifest(
        api_version, "DeviceTaintRule", name, spec={"deviceSelector": selector, "taint": of or taint()}
    )


def _counters(amounts):
    return {name: {"value": str(amount)} for name, amount in amounts.items()}


def counter_set(name, **amounts):
    return {"name": name, "counters": _counters(amounts)}


def partition(name, of, **amounts):
    """A device that consumes from the counter set `of`. Its attribute `size` is its first amount."""
    size = next(iter(amounts.values()))
    return device(name, size=size) | {
        "consumesCounters": [{"counterSet": of, "counters": _counters(amounts)}]
    }


def of_size(size, count=1, **fields):
    """A request for partitions."""
    return request(count, f'device.attributes["{DRIVER}"].size == {size}', **fields)


def shared(name, memory="80Gi", **policy):
    """A device that allows several allocations."""
    capacity = given({"value": memory, "requestPolicy": policy or None})
    return device(name, id=name) | {"allowMultipleAllocations": True, "capacity": {"memory": capacity}}


def share(memory, count=1, **fields):
    return request(count, capacity={"requests": {"memory": memory}}, **fields)


def attachable(name):
    """A device with binding conditions."""
    return device(name) | {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}


def reported(stored_claim, condition, **fields):
    """The claim once its driver has reported a condition as true of each of its devices."""
    true = {"type": condition, "status": "True", "reason": condition, "message": "", **fields}
    reports = [
        given({key: each.get(key) for key in ("driver", "pool", "device", "shareID")})
        | {"conditions": [true | {"lastTransitionTime": "2025-01-01T00:00:00Z"}]}
        for each in results_of(stored_claim)
    ]
    return stored_claim | {"status": stored_claim["status"] | {"devices": reports}}


def resource_slice(pool, devices, *, name=None, driver=DRIVER, generation=1, of=1, counters=None, **reach):
    """`devices` is a list or a count. They are local to the node named `pool`, unless `reach` says more."""
    if isinstance(devices, int):
        devices = [device(f"gpu-{index}") for index in range(devices)]
    spec = {
        "driver": driver,
        "pool": {"name": pool, "generation": generation, "resourceSliceCount": of},
        "devices": devices,
        **given({"sharedCounters": counters}),
        **(reach or {"nodeName": pool}),
    }
    return manifest(API, "ResourceSlice", name or f"{pool}-{driver}", spec=spec)


def nodes_with(key, *values):
    return {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [*values]}]}]
    }


def request(count=1, *selectors, name="gpus", of="gpu", **fields):
    """`count` is a number or "All"."""
    amount = {"allocationMode": "All"} if count == "All" else {"allocationMode": "ExactCount", "count": count}
    exactly = given({"deviceClassName": of, "selectors": cel(*selectors), **amount, **fields})
    return {"name": name, "exactly": exactly}


def first_available(*requests, name="gpus"):
    return {"name": name, "firstAvailable": [{"name": each["name"], **each["exactly"]} for each in requests]}


def claim_spec(*requests, **fields):
    return {"devices": {"requests": list(requests or [request()]), **fields}}


def claim(name, *requests, namespace="default", **fields):
    """The extra keywords are `constraints` and `config`."""
    return manifest(API, "ResourceClaim", name, namespace, spec=claim_spec(*requests, **fields))


def claim_template(name, *requests, namespace="default", **fields):
    spec = {"spec": claim_spec(*requests, **fields)}
    return manifest(API, "ResourceClaimTemplate", name, namespace, spec=spec)


def using(pod, *claim_names):
    entries = pod["spec"].setdefault("resourceClaims", [])
    entries += ({"name": name, "resourceClaimName": name} for name in claim_names)
    return pod


def with_own_claim(pod, *requests, uid=None, **fields):
    """The claim that the controller would make for the pod from a template, and then the pod."""
    metadata = pod["metadata"]
    uid = uid or metadata.setdefault("uid", f"{metadata['name']}@{next(_uids)}")
    own = claim(f"{metadata['name']}-own", *requests, namespace=metadata["namespace"], **fields)
    owner = {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": uid, "controller": True}
    own["metadata"]["ownerReferences"] = [owner]
    pod["spec"].setdefault("resourceClaims", []).append({"name": "own", "resourceClaimTemplateName": "own"})
    status = {"name": "own", "resourceClaimName": own["metadata"]["name"]}
    pod.setdefault("status", {})["resourceClaimStatuses"] = [status]
    return [own, pod]


def with_own_claims(pods, *requests, **fields):
    return [each for pod in pods for each in with_own_claim(pod, *requests, **fields)]


def results_of(stored_claim):
    return stored_claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])


def devices_of(stored_claim):
    """Each as "pool/device"."""
    return [f"{each['pool']}/{each['device']}" for each in results_of(stored_claim)]


def allocated(claims):
    """The devices of each claim that has some. It fails if two have the same one, or the same share."""
    holders = Counter(
        (each["driver"], each["pool"], each["device"], each.get("shareID"))
        for stored in claims
        for each in results_of(stored)
        if not each.get("adminAccess")
    )
    assert max(holders.values(), default=1) == 1, f"{holders.most_common(1)} is allocated twice"
    return {each["metadata"]["name"]: devices for each in claims if (devices := devices_of(each))}


def is_generated(stored_claim):
    return "resource.kubernetes.io/extended-resource-claim" in stored_claim["metadata"].get("annotations", {})


def release_claims(world, settle=True):
    """Take pods that have ended or gone off their claims, and deallocate those that nobody is left on.

    The claims for their extended resources are deleted.
    """
    ended = ("Succeeded", "Failed")
    live = {
        each["metadata"]["uid"] for each in world.all() if each.get("status", {}).get("phase") not in ended
    }
    for each in world.all("ResourceClaim"):
        consumers = each.get("status", {}).get("reservedFor", [])
        kept = [consumer for consumer in consumers if consumer["uid"] in live]
        if kept != consumers:
            world.store(each | {"status": each["status"] | {"reservedFor": kept} if kept else {}})
        if is_generated(each) and each["metadata"]["ownerReferences"][0]["uid"] not in live:
            world.delete(each["metadata"]["name"], kind="ResourceClaim", settle=False)
    return world.settle() if settle else world
