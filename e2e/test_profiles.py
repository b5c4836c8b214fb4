"""SchedulingProfiles, edited while muster runs."""

import statistics
import time

import pytest

from e2e.harness.steps import PACKING, arrange, edit, place, refusal, verdict
from tests.builders import ZONE, node, pod, profile

KIND = "SchedulingProfile"


def fit(**args):
    return {"pluginConfig": [{"name": "NodeResourcesFit", "args": args}]}


def enabling(point, name):
    return {"plugins": {point: {"enabled": [{"name": name}]}}}


def confined_to(zone):
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    affinity = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"pluginConfig": [{"name": "NodeAffinity", "args": {"addedAffinity": affinity}}]}


BAD_EDITS = [
    (
        enabling("score", "ImageLocalty"),
        'spec.plugins.score.enabled[0].name: unknown plugin "ImageLocalty" (did you mean "ImageLocality"?)',
    ),
    (
        enabling("filter", "ImageLocality"),
        "spec.plugins.filter.enabled[0].name: ImageLocality does not extend filter; it extends score",
    ),
    (
        fit(scoringStratgy={}),
        'spec.pluginConfig[0].args.scoringStratgy: unknown field (did you mean "scoringStrategy"?)',
    ),
    (
        fit(scoringStrategy={"type": "MostAlocated"}),
        'spec.pluginConfig[0].args.scoringStrategy.type: must be "LeastAllocated", "MostAllocated" or '
        '"RequestedToCapacityRatio", not "MostAlocated" (did you mean "MostAllocated"?)',
    ),
    (
        fit(scoringStrategy={"type": "LeastAllocated", "resources": [{"name": "cpu", "weight": 101}]}),
        "spec.pluginConfig[0].args.scoringStrategy.resources[0].weight: must be at most 100, not 101",
    ),
    (
        {"plugins": {"bind": {"disabled": [{"name": "*"}]}}},
        "spec.plugins.bind: needs at least one plugin",
    ),
]


@pytest.fixture
def uneven(cluster, muster):
    """Packing picks "busy", and spreading "idle", for any number of pods that ask for nothing."""
    arrange(cluster, node("idle", cpu="64"), node("busy"), pod("tenant", "3", "12Gi", node="busy"))


def test_several_profiles_are_served_at_once(cluster, muster, uneven):
    shape = [{"utilization": 0, "score": 1}, {"utilization": 100, "score": 10}]
    ratio = {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": shape}}
    cluster.create(
        profile("pack", **PACKING), profile("curve", schedulerName="ratio", **fit(scoringStrategy=ratio))
    )
    assert verdict(cluster, "pack")["status"] == "True"
    assert verdict(cluster, "curve")["message"] == "serving the scheduler name ratio"

    cluster.create(pod("unserved", scheduler="curve"))
    placed = {name: place(cluster, pod(name, scheduler=name)) for name in ("pack", "ratio", "muster")}
    assert placed == {"pack": "busy", "ratio": "busy", "muster": "idle"}
    assert cluster.pod_scheduled("unserved") == {}
    assert cluster.wait(lambda: cluster.events("pack", "Scheduled"))[0]["reportingController"] == "pack"


def test_status_shows_the_merged_plugins_and_nothing_else_is_written(cluster, muster):
    score = {"enabled": [{"name": "ImageLocality", "weight": 7}], "disabled": [{"name": "NodeAffinity"}]}
    created = cluster.create(profile("tuned", percentageOfNodesToScore=50, plugins={"score": score}))
    verdict(cluster, "tuned")

    stored = cluster.get(KIND, "tuned")
    weights = {each["name"]: each["weight"] for each in stored["status"]["plugins"]["score"]}
    assert (weights["ImageLocality"], weights["TaintToleration"]) == (7, 3) and "NodeAffinity" not in weights
    assert {"name": "NodeAffinity"} in stored["status"]["plugins"]["filter"]
    assert stored["spec"] == stored["status"]["active"] == created["spec"]
    assert stored["metadata"].keys() == created["metadata"].keys()
    assert [each.get("subresource") for each in stored["metadata"]["managedFields"]].count(None) == 1
    assert cluster.kubectl("get", "sprof", "--no-headers").split()[:5] == [
        "tuned",
        "True",
        "Active",
        "1",
        "1",
    ]

    edit(cluster, "tuned", {})
    verdict(cluster, "tuned")
    assert cluster.status(KIND, "tuned")["active"] == {}


def test_an_edit_turns_spreading_into_packing(cluster, muster, uneven):
    cluster.create(profile("team"))
    assert place(cluster, pod("before", scheduler="team")) == "idle"
    edit(cluster, "team", PACKING)
    verdict(cluster, "team")
    assert place(cluster, pod("after", scheduler="team")) == "busy"


def test_an_edit_is_in_force_within_a_second(cluster, muster):
    cluster.create(profile("team"))
    seconds = []
    for share in range(5):
        began = time.monotonic()
        edit(cluster, "team", {"percentageOfNodesToScore": share})
        verdict(cluster, "team")
        seconds.append(time.monotonic() - began)
    assert statistics.median(seconds) < 1, seconds


def test_pods_that_wait_are_retried_when_their_profile_arrives_or_changes(cluster, muster):
    arrange(cluster, node("a", zone="east"), pod("web", scheduler="team"))
    cluster.create(profile("team", **confined_to("west")))
    cluster.wait_unschedulable("web", saying="scheduler-enforced node affinity")
    edit(cluster, "team", confined_to("east"))
    assert cluster.wait_bound("web") == "a"


def test_a_bad_edit_is_reported_and_the_last_good_generation_goes_on(cluster, muster, uneven):
    cluster.create(profile("team", **PACKING))
    verdict(cluster, "team")
    for index, (spec, fault) in enumerate(BAD_EDITS):
        edit(cluster, "team", spec)
        ready = verdict(cluster, "team", "InvalidSpec")
        assert (ready["status"], ready["message"]) == ("False", f"{fault}. Generation 1 stays in force.")
        assert cluster.condition(KIND, "team", "Stalled")["status"] == "True"
        assert place(cluster, pod(f"p{index}", scheduler="team")) == "busy"
    status = cluster.status(KIND, "team")
    assert (status["activeGeneration"], status["active"]) == (1, PACKING)

    cluster.wait(lambda: len(cluster.events("team", "InvalidSpec", KIND)) == len(BAD_EDITS))
    for event, (_, fault) in zip(cluster.events("team", "InvalidSpec", KIND), BAD_EDITS, strict=True):
        assert event["type"] == "Warning" and event["note"].startswith(fault)
    assert "ImageLocalty" in cluster.kubectl("describe", "sprof", "team")

    edit(cluster, "team", {})
    verdict(cluster, "team")
    assert cluster.condition(KIND, "team", "Stalled") == {}
    assert place(cluster, pod("mended", scheduler="team")) == "idle"


def test_a_profile_that_was_never_good_serves_nothing(cluster, muster, uneven):
    spec, fault = BAD_EDITS[0]
    cluster.create(profile("team", **spec), pod("web", scheduler="team"))
    assert verdict(cluster, "team", "InvalidSpec")["message"] == fault
    cluster.wait_for_scheduler()
    assert "activeGeneration" not in cluster.status(KIND, "team")
    assert cluster.pod_scheduled("web") == {}


def test_the_older_profile_has_the_name_until_it_is_deleted(cluster, muster, uneven):
    cluster.create(profile("older", schedulerName="shared", **PACKING))
    verdict(cluster, "older")
    cluster.create(profile("newer", schedulerName="shared"))
    ready = verdict(cluster, "newer", "NameConflict")
    assert ready["message"] == "the scheduler name shared is claimed by the older profile older"
    assert place(cluster, pod("before", scheduler="shared")) == "busy"

    cluster.delete(KIND, "older")
    verdict(cluster, "newer")
    assert place(cluster, pod("after", scheduler="shared")) == "idle"


@pytest.mark.sandbox_only
def test_the_default_schedulers_name_is_refused(cluster, muster, uneven):
    cluster.create(profile("default-scheduler"), pod("web", scheduler="default-scheduler"))
    ready = verdict(cluster, "default-scheduler", "InvalidSpec")
    assert ready["status"] == "False" and "--replace-default-scheduler" in ready["message"]
    cluster.wait_for_scheduler()
    assert cluster.pod_scheduled("web") == {}


def test_a_deleted_profiles_pods_stay_pending_but_the_name_muster_returns_to_the_defaults(cluster, muster):
    arrange(cluster, node("a", zone="east"))
    cluster.create(profile("team", **confined_to("west")), profile("muster", **confined_to("west")))
    for name in ("team", "muster"):
        verdict(cluster, name)
        refusal(cluster, pod(name, scheduler=name))

    cluster.delete(KIND, "team")
    cluster.delete(KIND, "muster")
    assert cluster.wait_bound("muster") == "a"
    cluster.create(node("b", zone="west"))
    assert place(cluster, pod("later", nodeSelector={ZONE: "west"})) == "b"
    assert "team" not in cluster.placements()


def test_the_last_good_generation_survives_a_restart(cluster, start_muster):
    first = start_muster()
    cluster.create(profile("team", **PACKING))
    verdict(cluster, "team")
    edit(cluster, "team", BAD_EDITS[0][0])
    verdict(cluster, "team", "InvalidSpec")
    before = cluster.get(KIND, "team")
    first.kill()

    cluster.create(node("idle"), node("busy"), pod("tenant", "3", node="busy"), pod("web", scheduler="team"))
    start_muster()
    assert cluster.wait_bound("web") == "busy"
    assert cluster.get(KIND, "team") == before
