"""Fields that Kubernetes' API does not have, found with the models of the `kubernetes` package."""

import re
from collections.abc import Iterator
from functools import cache

from muster.api.faults import Fault, FieldPath, suggestion
from muster.offline.files.fields import Json
from muster.offline.workloads.table import pod_templates

# The groups whose kinds bear on scheduling, and are named alike in the package: `V1` and the kind.
_API_VERSIONS = {"v1", "apps/v1", "batch/v1", "policy/v1"} | {
    f"{group}.k8s.io/v1" for group in ("node", "resource", "scheduling", "storage")
}
_MODEL = re.compile(r"(List\[)?(\w*V1\w+)\]?")


def unknown_fields(manifest: Json) -> Iterator[tuple[Fault, bool]]:
    """Each with whether it is a slip for a known field. Any other may be one of a newer release.

    Of a custom kind only the pod templates are known. Raises InvalidSpec.
    """
    if manifest["apiVersion"] in _API_VERSIONS:
        prefix = "Resource" if manifest["kind"] == "ResourceClaim" else ""
        yield from _unknown(manifest, f"{prefix}V1{manifest['kind']}", ())
    else:
        for *_, template in pod_templates(manifest):
            yield from _unknown(template.data, "V1PodTemplateSpec", template.path)


def _unknown(value: object, model: str, path: FieldPath) -> Iterator[tuple[Fault, bool]]:
    """A value of the wrong type is left to whatever reads it."""
    if not (isinstance(value, dict) and (fields := _fields(model))):
        return
    for key, below in value.items():
        if key not in fields:
            hint = suggestion(key, (name for name in fields if name not in value))
            yield Fault((*path, key), f"unknown field{hint}"), bool(hint)
        elif nested := fields[key]:
            if not nested[1]:
                yield from _unknown(below, nested[2], (*path, key))
            elif isinstance(below, list):
                for index, item in enumerate(below):
                    yield from _unknown(item, nested[2], (*path, key, index))


@cache
def _fields(model: str) -> dict[str, re.Match[str] | None]:
    """For each field, the model that it holds, or holds a list of."""
    from kubernetes.client import models  # It is slow to import, and a dump has no need of it.

    if (found := getattr(models, model, None)) is None:
        return {}
    return {found.attribute_map[name]: _MODEL.fullmatch(kind) for name, kind in found.openapi_types.items()}
