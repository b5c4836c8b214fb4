"""The CustomResourceDefinitions, generated from the models. `python -m muster.api.crds DIR` writes them."""

import sys
from pathlib import Path
from typing import Any

import yaml

from muster.api.backlog import BACKLOG_NAME, BacklogStatus
from muster.api.model import Model, rule
from muster.api.names import COMMUNITY_GROUP, GROUP, POD_GROUP_LABEL, QUEUE_LABEL, VERSION
from muster.api.podgroup import (
    MAX_NAME_LENGTH,
    CommunityPodGroupSpec,
    CommunityPodGroupStatus,
    PodGroupSpec,
    PodGroupStatus,
)
from muster.api.profile import ProfileSpec, ProfileStatus
from muster.api.teamqueue import TeamQueueSpec, TeamQueueStatus

Json = dict[str, Any]

_HEADER = "# Generated from the models in operator/muster/api by `make crds`. Do not edit.\n"
_MEMBERSHIP = (
    "A gang: pods that start together or not at all. "
    f"A pod of the same namespace joins it with the label {POD_GROUP_LABEL}."
)


def definitions() -> list[Json]:
    """The CRDs of SchedulingProfile, PodGroup, TeamQueue and Backlog."""
    return [_profile_definition(), _pod_group_definition(), _team_queue_definition(), _backlog_definition()]


def _profile_definition() -> Json:
    schema = _root(
        "The plugins that schedule the pods of one scheduler name. An edit takes effect without a restart.",
        ProfileSpec,
        ProfileStatus,
    )
    # Without this, a GitOps tool takes a profile that nobody has read for a healthy one.
    schema["properties"]["status"]["default"] = {"observedGeneration": -1}
    ready = '.status.conditions[?(@.type=="Ready")]'
    columns = [
        _column("Ready", "string", f"{ready}.status"),
        _column("Reason", "string", f"{ready}.reason"),
        _column("Generation", "integer", ".metadata.generation"),
        _column("Active", "integer", ".status.activeGeneration"),
        _column("Age", "date", ".metadata.creationTimestamp"),
        _column("Scheduler", "string", ".spec.schedulerName", wide=True),
        _column("Message", "string", f"{ready}.message", wide=True),
    ]
    return _definition(GROUP, "SchedulingProfile", ["sprof"], "Cluster", schema, columns)


def _pod_group_definition() -> Json:
    schema = _root(_MEMBERSHIP, PodGroupSpec, PodGroupStatus)
    schema["required"] = ["spec"]
    schema |= rule(
        f"size(self.metadata.name) <= {MAX_NAME_LENGTH}",
        f"the name must be at most {MAX_NAME_LENGTH} characters, since pods carry it as a label value",
    )
    columns = [
        _column("Phase", "string", ".status.phase"),
        _column("Min", "integer", ".spec.minMember"),
        _column("Members", "integer", ".status.members"),
        _column("Scheduled", "integer", ".status.scheduled"),
        _column("Running", "integer", ".status.running"),
        _column("Reason", "string", ".status.reason"),
        _column("Age", "date", ".metadata.creationTimestamp"),
        _column("Message", "string", '.status.conditions[?(@.type=="Scheduled")].message', wide=True),
    ]
    return _definition(GROUP, "PodGroup", ["gang", "gangs"], "Namespaced", schema, columns)


def _team_queue_definition() -> Json:
    description = f"One team's part of the cluster. A pod chooses a queue with the label {QUEUE_LABEL}."
    schema = _root(description, TeamQueueSpec, TeamQueueStatus)
    schema["properties"]["status"]["default"] = {"observedGeneration": -1}
    schema |= rule(
        f"size(self.metadata.name) <= {MAX_NAME_LENGTH}",
        f"the name must be at most {MAX_NAME_LENGTH} characters, since pods carry it as a label value",
    )
    ready, first = '.status.conditions[?(@.type=="Ready")]', ".status.resources[0]"
    columns = [
        _column("Parent", "string", ".spec.parent"),
        _column("Resource", "string", f"{first}.name"),
        *(_column(each.title(), "string", f"{first}.{each}") for each in ("guaranteed", "used", "share")),
        _column("Waiting", "integer", ".status.waiting"),
        _column("Ready", "string", f"{ready}.status"),
        _column("Age", "date", ".metadata.creationTimestamp"),
        _column("Message", "string", f"{ready}.message", wide=True),
    ]
    return _definition(GROUP, "TeamQueue", ["tq"], "Cluster", schema, columns)


def _backlog_definition() -> Json:
    description = f"What waits in a namespace. muster keeps one, named {BACKLOG_NAME}, while anything does."
    first = ".status.waiting[0]"
    columns = [
        _column("Waiting", "integer", ".status.total"),
        _column("First", "string", f"{first}.name"),
        _column("Queue", "string", f"{first}.queue"),
        _column("Position", "integer", f"{first}.position"),
        _column("Reason", "string", f"{first}.reason"),
        _column("Age", "date", ".metadata.creationTimestamp"),
    ]
    definition = _definition(
        GROUP, "Backlog", [], "Namespaced", _root(description, None, BacklogStatus), columns
    )
    # The whole object is muster's, so one write creates it with its status.
    del definition["spec"]["versions"][0]["subresources"], definition["spec"]["names"]["shortNames"]
    return definition


def community_definition() -> Json:
    """The CRD of the PodGroup that job operators create, for clusters that lack it."""
    schema = _root(_MEMBERSHIP, CommunityPodGroupSpec, CommunityPodGroupStatus)
    columns = [
        _column("Phase", "string", ".status.phase"),
        _column("Min", "integer", ".spec.minMember"),
        _column("Running", "integer", ".status.running"),
        _column("Succeeded", "integer", ".status.succeeded"),
        _column("Failed", "integer", ".status.failed"),
        _column("Age", "date", ".metadata.creationTimestamp"),
    ]
    return _definition(COMMUNITY_GROUP, "PodGroup", ["pg", "pgs"], "Namespaced", schema, columns)


def _definition(
    group: str, kind: str, short_names: list[str], scope: str, schema: Json, columns: list[Json]
) -> Json:
    plural = f"{kind.lower()}s"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {
                "kind": kind,
                "listKind": f"{kind}List",
                "plural": plural,
                "singular": kind.lower(),
                "shortNames": short_names,
                "categories": ["muster"],
            },
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
        },
    }


def _column(name: str, kind: str, path: str, *, wide: bool = False) -> Json:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


def _root(description: str, spec: type[Model] | None, status: type[Model]) -> Json:
    properties = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
    }
    for name, model in (("spec", spec), ("status", status)):
        if model:
            schema = model.model_json_schema()
            properties[name] = _structural(schema, schema.get("$defs", {}))
    return {"description": description, "type": "object", "properties": properties}


def _structural(schema: Json, named: Json) -> Json:
    """JSON Schema as the API server wants it: no references, no nulls, and objects closed by omission.

    Defaults are left out too, because a GitOps tool would see them in a stored spec as drift.
    """
    dropped = ("$defs", "title", "default", "propertyNames")
    result = {key: value for key, value in schema.items() if key not in dropped}
    if reference := result.pop("$ref", None):
        return _structural(named[reference.rpartition("/")[2]] | result, named)
    if choices := result.pop("anyOf", None):
        (present,) = (choice for choice in choices if choice.get("type") != "null")
        return _structural(present | result, named)

    if "items" in result:
        result["items"] = _structural(result["items"], named)
    if fields := result.pop("properties", None):
        result["properties"] = {name: _structural(field, named) for name, field in fields.items()}
    values = result.pop("additionalProperties", False)
    if patterned := result.pop("patternProperties", None):
        (values,) = patterned.values()
    if values is True:
        result["x-kubernetes-preserve-unknown-fields"] = True
    elif values:
        result["additionalProperties"] = _structural(values, named)
    return dict(sorted(result.items(), key=lambda item: (item[0] != "description", item[0] != "type")))


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def files() -> dict[str, str]:
    """The text of each file of crds/, by its path there."""
    documents: dict[str, Json] = {}
    for folder, crds in (("", definitions()), ("compat/", [community_definition()])):
        by_name = {f"{crd['metadata']['name']}.yaml": crd for crd in crds}
        documents |= {folder + name: crd for name, crd in by_name.items()}
        documents[f"{folder}kustomization.yaml"] = {
            "apiVersion": "kustomize.config.k8s.io/v1beta1",
            "kind": "Kustomization",
            "resources": list(by_name),
        }
    return {
        name: _HEADER + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=110, allow_unicode=True)
        for name, document in documents.items()
    }


if __name__ == "__main__":
    for name, text in files().items():
        target = Path(sys.argv[1], name)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text, encoding="utf-8")
