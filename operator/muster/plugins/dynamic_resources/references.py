"""The ResourceClaims that a pod refers to."""

from typing import NamedTuple

from muster.objects.pod import Pod
from muster.plugins.dynamic_resources.ledger import Claim, Ledger


class NotReady(Exception):
    """The pod cannot be scheduled until one of its claims, or a class, comes or changes."""


class Reference(NamedTuple):
    name: str
    """That of the entry in spec.resourceClaims."""
    claim: Claim
    is_own: bool
    """Whether the claim was made from a template, for this pod alone."""


def references(pod: Pod, ledger: Ledger) -> list[Reference]:
    """Each claim once. Raises NotReady."""
    generated = {status.name: status.resource_claim_name for status in pod.claim_statuses}
    found: dict[Claim, Reference] = {}
    for entry in pod.shape.resource_claims:
        is_own = not entry.get("resourceClaimName")
        if is_own and entry["name"] not in generated:
            raise NotReady(f'pod "{pod.key}": ResourceClaim not created yet')
        name = generated[entry["name"]] if is_own else entry["resourceClaimName"]
        if name is None:  # The controller has found that no claim is needed.
            continue
        claim = ledger.find(pod.namespace, name)
        if claim is None:
            raise NotReady(f'could not find ResourceClaim "{pod.namespace}/{name}"')
        if claim.metadata.get("deletionTimestamp"):
            raise NotReady(f'resourceclaim "{name}" is being deleted')
        owners = claim.metadata.get("ownerReferences") or ()
        if is_own and not any(each.get("controller") and each.get("uid") == pod.uid for each in owners):
            raise NotReady(f"ResourceClaim {claim} was not created for pod {pod.key} (pod is not owner)")
        found.setdefault(claim, Reference(entry["name"], claim, is_own))
    return list(found.values())
