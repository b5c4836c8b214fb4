"""The CRDs on a real API server: they accept and refuse what the models do."""

import json
from pathlib import Path

import pytest

from muster.kube.errors import ApiError
from tests.api.cases import BAD_GROUPS, BAD_PROFILES, GOOD_GROUPS, GOOD_PROFILES
from tests.builders import MUSTER_API, manifest, pod_group, profile, team_queue

ROOT = Path(__file__).parents[1]


def dry_run(cluster, body):
    """With the strict field validation that kubectl asks for."""
    params = {"dryRun": "All", "fieldValidation": "Strict"}
    return cluster.run(cluster.client.create(cluster.resource(body), body, params=params))


def group_with(spec):
    return manifest(MUSTER_API, "PodGroup", "a", "default", spec=spec)


def test_good_specs_are_stored_as_they_were_written(cluster):
    for body in [*map(group_with, GOOD_GROUPS), *(profile("a", **spec) for spec in GOOD_PROFILES)]:
        assert dry_run(cluster, body)["spec"] == body["spec"]


def test_bad_specs_are_refused_by_field(cluster):
    cases = [(group_with(spec), field) for spec, field in BAD_GROUPS]
    cases += [(profile("a", **spec), field) for spec, field in BAD_PROFILES]
    cases += [
        (team_queue("a", weight=0), "spec.weight"),
        (team_queue("a", guaranteed="many"), "spec.resources[0].guaranteed"),
        (manifest(MUSTER_API, "PodGroup", "a", "default"), "spec"),
        (pod_group("a" * 64, 1), "label value"),
    ]
    for body, field in cases:
        with pytest.raises(ApiError) as refusal:
            dry_run(cluster, body)
        assert refusal.value.status in (400, 422)
        assert field in refusal.value.message, body


@pytest.mark.parametrize("kind", ["SchedulingProfile", "TeamQueue"])
def test_an_object_that_nobody_has_read_says_so(cluster, kind):
    cluster.create(manifest(MUSTER_API, kind, "bare"))
    assert cluster.status(kind, "bare")["observedGeneration"] == -1


def test_kubectl_shows_a_gang_and_explains_its_fields(cluster):
    cluster.create(pod_group("train", 9), profile("binpack"), team_queue("vision"))
    status = {"phase": "Pending", "members": 6, "scheduled": 0, "running": 0, "reason": "WaitingForMembers"}
    cluster.patch("PodGroup", "train", {"status": status}, subresource="status")

    row = cluster.kubectl("get", "gangs", "--no-headers").split()
    assert row[:-1] == ["train", "Pending", "9", "6", "0", "0", "WaitingForMembers"]
    listed = json.loads(cluster.kubectl("get", "muster", "-o", "json"))["items"]
    assert {"train", "binpack", "vision"} <= {each["metadata"]["name"] for each in listed}
    assert "narrowest first" in cluster.kubectl("explain", "gang.spec.topology.preferred")


@pytest.mark.parametrize("folder", ["crds", "crds/compat"])
def test_each_folder_applies_with_kustomize(cluster, folder):
    assert "podgroups." in cluster.kubectl("apply", "--dry-run=server", "-k", ROOT / folder)


def test_the_examples_are_accepted(cluster):
    for folder in (ROOT / "examples/profiles", ROOT / "examples/gangs"):
        accepted = cluster.kubectl("apply", "--dry-run=server", "-f", folder)
        assert accepted.count("created") >= len(list(folder.iterdir()))
