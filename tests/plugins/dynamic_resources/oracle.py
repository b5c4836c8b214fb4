"""What must hold of devices, worked out from the stored manifests alone and with none of muster's code."""

from collections import Counter

from tests.builders import GPU
from tests.device_builders import is_generated, results_of


def number(quantity):
    return int(str(quantity).removesuffix("Gi"))


def name(manifest):
    return manifest["metadata"]["name"]


def consumers(claim):
    return [each["uid"] for each in claim.get("status", {}).get("reservedFor", ())]


def request_of(claim, result):
    parent, _, alternative = result["request"].partition("/")
    [request] = (each for each in claim["spec"]["devices"]["requests"] if each["name"] == parent)
    return request.get("exactly") or next(
        each for each in request["firstAvailable"] if each["name"] == alternative
    )


def extended_gpus(pod):
    return int(pod["spec"]["containers"][0]["resources"].get("requests", {}).get(GPU, 0))


class Devices:
    """One look at a World. Requests select a device by nothing but its attribute `size`."""

    def __init__(self, world):
        self.world = world
        self.claims = {name(each): each for each in world.all("ResourceClaim")}
        slices = [each["spec"] for each in world.all("ResourceSlice")]
        self.devices = {
            (spec["pool"]["name"], each["name"]): each for spec in slices for each in spec["devices"]
        }
        self.homes = {spec["pool"]["name"]: spec.get("nodeName") for spec in slices}
        self.counters = {
            (spec["pool"]["name"], each["name"]): number(each["counters"]["slices"]["value"])
            for spec in slices
            for each in spec.get("sharedCounters", ())
        }
        self.results = [each for claim in self.claims.values() for each in results_of(claim)]

    def overdrafts(self, *more):
        """Whatever is given out beyond what there is, if `more` results were added."""
        holders, consumed, drawn = Counter(), Counter(), Counter()
        for result in (*self.results, *more):
            holders[key := (result["pool"], result["device"])] += 1
            consumed[key] += number(result.get("consumedCapacity", {}).get("memory", 0))
        for key, count in holders.items():
            device = self.devices[key]
            if device.get("allowMultipleAllocations"):
                if consumed[key] > number(device["capacity"]["memory"]["value"]):
                    yield f"{key} has given {consumed[key]}Gi"
            elif count > 1:
                yield f"{key} is allocated {count} times"
            for each in device.get("consumesCounters", ()):
                drawn[key[0], each["counterSet"]] += number(each["counters"]["slices"]["value"])
        yield from (
            f"{key} has given {used} slices" for key, used in drawn.items() if used > self.counters[key]
        )

    def is_barred(self, key, request):
        taints = list(self.devices[key].get("taints", ()))
        for rule in (each["spec"] for each in self.world.all("DeviceTaintRule")):
            selector = rule["deviceSelector"]
            if (selector.get("pool", key[0]), selector.get("device", key[1])) == key:
                taints.append(rule["taint"])
        tolerated = {each["key"] for each in request.get("tolerations", ())}
        return any(each["effect"] != "None" and each["key"] not in tolerated for each in taints)

    def consumption(self, key, request):
        """As a result would give it. A share is a whole number of 20Gi, and all 80 if none is asked."""
        if not self.devices[key].get("allowMultipleAllocations"):
            return {}
        asked = number(request.get("capacity", {}).get("requests", {}).get("memory", 80))
        return {"memory": f"{-(-asked // 20) * 20}Gi"}

    def check_new_allocation(self, claim):
        assert list(self.overdrafts()) == []
        for result in results_of(claim):
            key, request = (result["pool"], result["device"]), request_of(claim, result)
            assert not self.is_barred(key, request), f"{name(claim)} was given the tainted {key}"
            assert result.get("consumedCapacity", {}) == self.consumption(key, request)
        shares = [each["shareID"] for each in self.results if "shareID" in each]
        assert len(set(shares)) == len(shares)

    def check_new_binding(self, pod):
        node_name, status = pod["spec"]["nodeName"], pod["status"]
        names = [each["resourceClaimName"] for each in status.get("resourceClaimStatuses", ())]
        names += filter(
            None, (each.get("resourceClaimName") for each in pod["spec"].get("resourceClaims", ()))
        )
        counted = int(self.world.get(node_name, "Node")["status"]["allocatable"].get(GPU, 0))
        if extended_gpus(pod) and not counted:
            names.append(status["extendedResourceClaimStatus"]["resourceClaimName"])
            assert len(results_of(self.claims[names[-1]])) == extended_gpus(pod)
        else:
            assert "extendedResourceClaimStatus" not in status
            neighbours = [self.world.get(each) for each, at in self.world.bound().items() if at == node_name]
            assert not counted or sum(map(extended_gpus, neighbours)) <= counted
        for claim in map(self.claims.__getitem__, names):
            assert pod["metadata"]["uid"] in consumers(claim)
            assert "deletionTimestamp" not in claim["metadata"]
            ready = {
                each["device"]: each["conditions"][0]["type"] for each in claim["status"].get("devices", ())
            }
            for result in results_of(claim):
                assert self.homes[result["pool"]] in (node_name, None)
                if self.devices[result["pool"], result["device"]].get("bindingConditions"):
                    assert ready.get(result["device"]) == "Attached"

    def check_nothing_is_left_over(self):
        for pod in (each for each in self.world.all() if not each["spec"].get("nodeName")):
            uid = pod["metadata"]["uid"]
            assert "extendedResourceClaimStatus" not in pod.get("status", {}), name(pod)
            for claim in self.claims.values():
                assert uid not in consumers(claim), f"{name(claim)} is reserved for the unbound {name(pod)}"
                assert not (is_generated(claim) and claim["metadata"]["ownerReferences"][0]["uid"] == uid)
        assert all(consumers(claim) for claim in self.claims.values() if results_of(claim))

    def free_device(self, request, size):
        """One that a request for a single device could have now."""
        for key, device in self.devices.items():
            result = {"pool": key[0], "device": key[1], "consumedCapacity": self.consumption(key, request)}
            is_selected = device["attributes"]["size"]["int"] == size
            if is_selected and not self.is_barred(key, request) and not any(self.overdrafts(result)):
                return key
        return None
