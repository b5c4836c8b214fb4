"""Scenarios for the tests of explain and simulate, read as files would be."""

import json

from muster.offline.cluster.scenario import compose
from muster.offline.cluster.timing import ARRIVAL_SECONDS, RUN_SECONDS
from muster.offline.explain.explanation import explain
from muster.offline.explain.subjects import finder
from muster.offline.files.documents import parse_documents
from muster.sandbox.nodes import GPU_DRIVER
from tests.builders import container, manifest, pod

SPREAD = {}
PACK = {
    "plugins": {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}},
    "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}],
}


def documents(*manifests):
    """One manifest a line."""
    return parse_documents("\n".join(map(json.dumps, manifests)), "f.json")


def scenario(*manifests):
    return compose(documents(*manifests))


def about(name, *manifests, **options):
    """What `explain` finds about a subject such as `pod/p`."""
    given = scenario(*manifests)
    kind, _, name = name.partition("/")
    subjects = finder(kind)(given, "default", name)
    [finding] = explain(given, subjects, **options).findings
    return finding


def outcomes(finding):
    return [(each.outcome, each.node) for each in finding.pods]


def task(name, seconds, *requests, **fields):
    """A pod that ends by itself."""
    annotations = {RUN_SECONDS: str(seconds)} | fields.pop("annotations", {})
    return pod(name, *requests, annotations=annotations, restartPolicy="Never", **fields)


def arriving(seconds, manifest):
    manifest["metadata"].setdefault("annotations", {})[ARRIVAL_SECONDS] = str(seconds)
    return manifest


def dumped(manifest, created="2030-01-01T00:00:00Z", **status):
    """As if it came from a cluster."""
    manifest["metadata"] |= {"uid": manifest["metadata"]["name"], "creationTimestamp": created}
    return manifest | {"status": manifest.get("status", {}) | status}


def with_device(model):
    """The pod `model` with a claim for one device, and the template of that claim."""
    model["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
    model["spec"]["containers"] = [container() | {"resources": {"claims": [{"name": "gpu"}]}}]
    request = {"name": "gpu", "exactly": {"deviceClassName": GPU_DRIVER}}
    spec = {"spec": {"devices": {"requests": [request]}}}
    return model, manifest("resource.k8s.io/v1", "ResourceClaimTemplate", "one", spec=spec)
