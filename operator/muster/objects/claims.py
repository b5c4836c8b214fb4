"""The ResourceClaims that a pod names, and how many devices each stands for."""

from collections import Counter

from muster.objects.pod import Pod
from muster.objects.wire import Json

_MAX_DEVICES = 32


def claim_names(pod: Pod) -> list[str | None]:
    named = (entry.get("resourceClaimName") for entry in pod.shape.resource_claims)
    return [*named, *(status.resource_claim_name for status in pod.claim_statuses)]


def devices_by_class(claim: Json) -> Counter[str]:
    """What it has been allocated or else, as a ResourceQuota counts it, the most that it may be."""
    allocation = (claim.get("status") or {}).get("allocation")
    results = ((allocation or {}).get("devices") or {}).get("results") or ()
    allocated = Counter(each.get("request") for each in results)
    total: Counter[str] = Counter()
    for request in ((claim.get("spec") or {}).get("devices") or {}).get("requests") or ():
        name = request.get("name")
        choices = {f"{name}/{each.get('name')}": each for each in request.get("firstAvailable") or ()}
        most: Counter[str] = Counter()
        for key, each in (choices or {name: request.get("exactly") or {}}).items():
            wanted = _MAX_DEVICES if each.get("allocationMode") == "All" else each.get("count", 1)
            most |= Counter({each.get("deviceClassName", ""): allocated[key] if allocation else wanted})
        total += most
    return total
