"""What a running muster owes to users of the last release. tests/compatibility has the rest."""

import json

from e2e.harness.drill import drill as drill
from e2e.harness.drill import full_cluster, gang, members
from tests.builders import ZONE, manifest, pod, pod_group, profile
from tests.compatibility.surface import RECORDING, RELEASED, assert_kept, key_paths

STORED = RELEASED / "stored.json"
PACKING = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
RESERVING = {"name": "Coscheduling", "args": {"reserveAfterSeconds": 0}}
UNKNOWN_PLUGIN = {"score": {"enabled": [{"name": "Unknown"}]}}
EXTENDER = {"urlPrefix": "http://127.0.0.1:1", "filterVerb": "filter", "ignorable": True, "httpTimeout": "1s"}


def metric_facts(families):
    for family in families:
        yield f"{family.name} is a {family.type}"
        for sample in family.samples:
            yield f"{sample.name} has the labels [{', '.join(sorted(sample.labels))}]"
            for label in sample.labels.keys() & {"le", "queue", "type", "precedence"}:
                if family.type != "counter":  # Which of a counter's series exist depends on timing.
                    yield f"{sample.name} has {label}={sample.labels[label]}"


def as_stored(obj):
    metadata = obj["metadata"]
    fields = {"spec": obj["spec"], "status": obj["status"]}
    return manifest(obj["apiVersion"], obj["kind"], metadata["name"], metadata.get("namespace"), **fields)


def test_routes_metrics_and_statuses_under_the_released_crds_and_rbac(
    cluster, kubelet, released_install, drill
):
    cluster.create(*full_cluster(4), profile("edited", pluginConfig=[PACKING], percentageOfNodesToScore=50))
    cluster.create(profile("muster", pluginConfig=[RESERVING]), profile("extended", extenders=[EXTENDER]))
    replica = drill.start()
    endpoint = replica.endpoint
    cluster.wait(lambda: cluster.status("SchedulingProfile", "edited")["activeGeneration"] == 1)
    cluster.patch("SchedulingProfile", "edited", {"spec": {"plugins": UNKNOWN_PLUGIN}})
    cluster.create(
        *gang("urgent", 2, priority_class="high", restartPolicy="Never", activeDeadlineSeconds=600)
    )
    cluster.wait_bound(*members("urgent", 2))
    role = {"name": "worker", "minMember": 1, "selector": {"matchLabels": {"role": "worker"}}}
    spec = {"roles": [role], "topology": {"preferred": [ZONE]}, "minResources": {"cpu": "1"}}
    cluster.create(pod_group("partial", 2, scheduleTimeoutSeconds=30, **spec), pod("only", group="partial"))
    for name in set(cluster.placements()) - set(members("urgent", 2)):
        cluster.delete("Pod", name)
    cluster.create(*gang("large", 4))

    def settled():
        assert cluster.status("PodGroup", "urgent")["phase"] == "Running"
        assert cluster.status("PodGroup", "partial")["members"] == 1
        assert cluster.status("PodGroup", "large")["reservation"]["expectedStart"]
        assert cluster.status("SchedulingProfile", "edited")["observedGeneration"] == 2
        return endpoint.metric("scheduler_pending_pods", queue="unschedulable")

    cluster.wait(settled)
    # Extension points are timed only now and then.
    cluster.create(*(pod(f"small-{number}") for number in range(24)))
    cluster.wait(lambda: endpoint.metric("scheduler_framework_extension_point_duration_seconds_count"))

    routes = {path: endpoint.probe(path) for path in ("/healthz", "/livez", "/readyz", "/metrics")}
    assert routes == {"/healthz": 200, "/livez": 200, "/readyz": 200, "/metrics": 401}
    assert replica.process.logs().count("teamqueues.scheduling.muster.dev as empty until RBAC") == 1
    assert cluster.wait(lambda: replica.process.logs().count("Cannot write Backlogs")) == 1
    assert_kept("metrics", list(metric_facts(endpoint.families())))
    objects = [as_stored(each) for kind in ("SchedulingProfile", "PodGroup") for each in cluster.list(kind)]
    facts = []
    for each in objects:
        name = f"{each['kind']} {each['metadata']['name']}"
        facts += key_paths(each["status"], f"{name}: status")
        facts += [f"{name} is {c['type']}={c['status']}: {c['reason']}" for c in each["status"]["conditions"]]
    assert_kept("statuses", facts)
    if RECORDING:
        STORED.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}, indent=1) + "\n")


def test_stored_objects_open_whole_and_a_last_good_profile_stays_in_force(cluster, start_muster):
    for each in json.loads(STORED.read_text())["items"]:
        kind, name = each["kind"], each["metadata"]["name"]
        if name == "edited":  # Its status speaks of two generations.
            cluster.create(each | {"spec": {}})
            cluster.patch(kind, name, {"spec": each["spec"]})
        else:
            cluster.create(each)
        stored = cluster.patch(kind, name, {"status": each["status"]}, subresource="status")
        assert set(key_paths(each, "")) <= set(key_paths(stored, ""))
    active = cluster.status("SchedulingProfile", "edited")["active"]

    process = start_muster()
    cluster.create(*full_cluster(1), pod("web", scheduler="edited"))
    cluster.wait_bound("web")
    cluster.wait(lambda: cluster.status("PodGroup", "large")["members"] == 0)
    status = cluster.status("SchedulingProfile", "edited")
    assert (status["activeGeneration"], status["active"]) == (1, active)
    assert "Traceback" not in process.logs()
