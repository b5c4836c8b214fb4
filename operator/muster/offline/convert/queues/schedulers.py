"""Reads Volcano's and KAI's Queues, and ElasticQuotas. Each function raises InvalidSpec."""

import math
from fractions import Fraction

from pydantic import TypeAdapter, ValidationError

from muster.api.faults import quoted
from muster.api.model import Duration
from muster.api.teamqueue import DEFAULT_QUEUE, DEVICES_SUFFIX
from muster.objects.quantity import CPU, MEMORY
from muster.objects.team_queue import Measure
from muster.offline.convert.queues.drafts import GPU, Draft, Source, amounts, number
from muster.offline.files.fields import Fields

_VOLCANO_ROOT = "root"
_VOLCANO_DEVICES = "deviceclass/"
# Each of KAI's resources, and how many of the scheduler's units one of KAI's is.
_KAI_RESOURCES = {"gpu": (GPU, 1), "cpu": (CPU, 1), "memory": (MEMORY, 10**6)}
_KAI_UNLIMITED = -1


def volcano_queue(source: Source) -> Draft | None:
    """None for the root of Volcano's tree, which stands for the cluster."""
    spec = source.spec
    if source.name == _VOLCANO_ROOT:
        source.note(("metadata", "name"), "stands for the whole cluster, and is left out with its amounts")
        return None
    draft = Draft(source, ("Volcano", source.name), access={"namespaceSelector": {}})
    if (parent := spec.get("parent", "")) not in ("", _VOLCANO_ROOT):
        draft.parent, draft.parent_at = ("Volcano", parent), ("spec", "parent")
    draft.weight = number(spec, "weight", 1) or Fraction(1)
    draft.limits = _volcano_amounts(spec.child("capability"))
    draft.guaranteed = _volcano_amounts(spec.child("deserved"))
    reserved = _volcano_amounts(spec.child("guarantee", "resource"))
    for measure, each in reserved.items():
        draft.guaranteed[measure] = max(each, draft.guaranteed.get(measure, 0))
    if not spec.child("deserved").data:
        draft.shared = [Measure(each) for each in (GPU, CPU, MEMORY)]
    if any(reserved.values()):
        source.note(("spec", "guarantee"), "is guaranteed, but is now lent while it is idle")
    read = ("parent", "weight", "capability", "deserved", "guarantee")
    source.leave_out(spec, read, {"reclaimable": True, "priority": 0, "dequeueStrategy": "traverse"})
    for key in source.metadata.child("annotations").data:
        if key.startswith("volcano.sh/hierarchy"):
            source.note(("metadata", "annotations", key), "is left out; only spec.parent makes a tree")
    if Fields(source.document.data).child("status").get("state", "") in ("Closed", "Closing"):
        source.note(("status", "state"), "is left out, so the queue is open")
    return draft


def _volcano_amounts(fields: Fields) -> dict[Measure, int]:
    found = {}
    for measure, each in amounts(fields).items():
        if measure.resource.startswith(_VOLCANO_DEVICES):
            measure = Measure(measure.resource.removeprefix(_VOLCANO_DEVICES) + DEVICES_SUFFIX)
        found[measure] = each
    return found


def kai_queue(source: Source) -> Draft:
    spec, resources = source.spec, source.spec.child("resources")
    draft = Draft(source, ("KAI", source.name), access={"namespaceSelector": {}})
    if parent := spec.get("parentQueue", ""):
        draft.parent, draft.parent_at = ("KAI", parent), ("spec", "parentQueue")
    draft.shared, weights = [Measure(GPU)], {}
    for key in filter(resources.has, _KAI_RESOURCES):
        _kai_resource(draft, resources.child(key), *_KAI_RESOURCES[key])
        weights[key] = number(resources.child(key), "overQuotaWeight", 0)
    draft.weight = next(iter(weights.values()), Fraction(1))
    if len(set(weights.values())) > 1:
        source.note(resources.path, f"the weights differ, and a queue has one: that of {next(iter(weights))}")
    if spec.has("reclaimMinRuntime"):
        draft.min_runtime = _seconds(spec, "reclaimMinRuntime")
    source.leave_out(resources, _KAI_RESOURCES)
    source.leave_out(spec, ("parentQueue", "resources", "reclaimMinRuntime"), {"priority": 100})
    return draft


def _kai_resource(draft: Draft, fields: Fields, resource: str, unit: int) -> None:
    source, measure = draft.source, Measure(resource)
    for key, target in (("quota", draft.guaranteed), ("limit", draft.limits)):
        if fields.data.get(key) == _KAI_UNLIMITED:
            if key == "quota":
                source.note((*fields.path, key), "is unlimited, which no guarantee can be, and is left out")
        elif fields.has(key):
            exact = number(fields, key, 0) * unit
            target[measure] = math.floor(exact) if key == "quota" else math.ceil(exact)
            if target[measure] != exact:
                source.note((*fields.path, key), f"is a fraction, and becomes {target[measure]}")
        elif key == "limit":
            source.note(fields.path, "has no limit, which KAI reads as 0; here there is none")
    if not draft.guaranteed.get(measure):
        draft.guaranteed.pop(measure, None)
    source.leave_out(fields, ("quota", "limit", "overQuotaWeight"))


def _seconds(fields: Fields, key: str) -> int:
    try:
        return max(math.ceil(TypeAdapter(Duration).validate_python(fields.data[key])), 0)
    except ValidationError:
        raise fields.fault(key, f'must be a duration such as "10m", not {quoted(fields.data[key])}') from None


def elastic_quota(source: Source) -> Draft:
    """It is named after its namespace, which has only one."""
    spec, namespace = source.spec, source.namespace
    # A queue named `default` would take the place of the one that all other namespaces use.
    name = "default-namespace" if namespace == DEFAULT_QUEUE else namespace
    draft = Draft(source, ("ElasticQuota", name), access={"namespaces": [namespace]})
    draft.guaranteed, draft.limits = amounts(spec.child("min")), amounts(spec.child("max"))
    source.leave_out(spec, ("min", "max"))
    for section in ("labels", "annotations"):
        for key in source.metadata.child(section).data:
            if key.startswith("quota.scheduling.koordinator.sh/"):
                source.note(("metadata", section, key), "is Koordinator's, and is left out")
    return draft
