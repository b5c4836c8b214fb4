"""The claims that controllers create for a pod, whatever made the pod."""

from collections.abc import Mapping

from muster.api.faults import quoted
from muster.offline.files.fields import Fields, Json
from muster.offline.workloads.expansion import owned


def claims_for(pod: Json, templates: Mapping[tuple[str, str], Json]) -> list[Json]:
    """For a filled-in pod's ephemeral volumes, and from ResourceClaimTemplates. Raises InvalidSpec.

    `templates` is keyed by namespace and name. The pod's status is told the names of its ResourceClaims.
    """
    spec, prefix, claims = Fields(pod).child("spec"), pod["metadata"]["name"], []
    for volume in spec.children("volumes"):
        if volume.has("ephemeral"):
            template = volume.child("ephemeral", "volumeClaimTemplate")
            name = f"{prefix}-{volume.get('name', '')}"
            claims.append(owned("v1", "PersistentVolumeClaim", name, template, pod))
    for entry in spec.children("resourceClaims"):
        if wanted := entry.get("resourceClaimTemplateName", ""):
            found = templates.get((pod["metadata"]["namespace"], wanted))
            if found is None:
                message = f"there is no ResourceClaimTemplate {quoted(wanted)}; add it to the input"
                raise entry.fault("resourceClaimTemplateName", message)
            name, template = entry.get("name", ""), Fields(found).child("spec")
            claim = owned(found["apiVersion"], "ResourceClaim", f"{prefix}-{name}", template, pod)
            claim["metadata"]["annotations"]["resource.kubernetes.io/pod-claim-name"] = name
            status = {"name": name, "resourceClaimName": claim["metadata"]["name"]}
            pod["status"].setdefault("resourceClaimStatuses", []).append(status)
            claims.append(claim)
    return claims
