"""What Prometheus and the kubelet see of a real process, and the components in manifests/ that rely on it."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from e2e.harness.drill import drill as drill
from e2e.harness.drill import full_cluster, gang, members
from e2e.harness.identity import NAMESPACE, request_token
from tests.builders import GPU, node, pod, profile, team_queue

ROOT = Path(__file__).parent.parent
COMPONENTS = ROOT / "manifests" / "components"
RULES = yaml.safe_load((COMPONENTS / "alerts" / "rules.yaml").read_text())["spec"]
ALERTS = {rule["alert"]: rule["expr"] for group in RULES["groups"] for rule in group["rules"]}
PANELS = json.loads((COMPONENTS / "dashboard" / "muster.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", ())]
MANUAL = (ROOT / "docs" / "monitoring.md").read_text()
UNKNOWN_PLUGIN = {"score": {"enabled": [{"name": "Unknown"}]}}


@pytest.fixture
def busy(cluster, kubelet, drill):
    """The endpoint of a replica that has preempted for a gang of 2, and has another gang of 9 waiting."""
    cluster.create(*full_cluster(3), profile("batch"), profile("bad", plugins=UNKNOWN_PLUGIN))
    cluster.create(team_queue("vision", 2, 4), team_queue("orphan", parent="missing"))
    cluster.create(node("gpus", cpu="100m", gpus=8, rack="r1"), pod("infer", gpus=2, node="gpus"))
    cluster.create(*gang("urgent", 2, priority_class="high"))
    endpoint = drill.start().endpoint
    cluster.wait_bound(*members("urgent", 2))
    cluster.create(*gang("large", 9), pod("gated", schedulingGates=[{"name": "example.com/gate"}]))
    cluster.wait(lambda: endpoint.metric("scheduler_pending_pods", queue="gated") == 1)
    cluster.wait(lambda: endpoint.metric("scheduler_pending_pods", queue="unschedulable") == 9)
    cluster.wait(lambda: endpoint.metric("scheduler_pod_scheduling_attempts_count") == 2)
    return endpoint


def test_every_alert_has_a_unit_test_and_a_remedy():
    tests = (COMPONENTS / "alerts" / "rules.test.yaml").read_text()
    assert [name for name in ALERTS if name not in tests or name not in MANUAL] == []


@pytest.mark.sandbox_only
def test_the_components_add_to_the_base(cluster, tmp_path):
    for folder in ("manifests", "crds"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    components = [f"manifests/components/{each.name}" for each in COMPONENTS.iterdir()]
    overlay = {"resources": ["manifests"], "components": components}
    (tmp_path / "kustomization.yaml").write_text(json.dumps(overlay))
    built = {each["kind"]: each for each in yaml.safe_load_all(cluster.kubectl("kustomize", str(tmp_path)))}

    monitor, template = built["PodMonitor"]["spec"], built["Deployment"]["spec"]["template"]
    assert monitor["selector"]["matchLabels"].items() <= template["metadata"]["labels"].items()
    assert template["metadata"]["labels"][monitor["jobLabel"]] == "muster"
    assert monitor["podMetricsEndpoints"][0]["port"] == template["spec"]["containers"][0]["ports"][0]["name"]
    assert {built[kind]["metadata"]["namespace"] for kind in ("PrometheusRule", "ConfigMap")} == {NAMESPACE}


def test_a_scrape_has_every_series_that_the_components_name(cluster, busy):
    cluster.kubectl("apply", "-f", str(COMPONENTS / "prometheus" / "reader.yaml"))
    token = cluster.run(request_token(cluster.client, "muster-metrics-reader"))
    samples = cluster.wait(lambda: busy.samples(token))
    assert (busy.probe("/metrics"), busy.get("/metrics", cluster.muster_token)[0]) == (401, 403)

    queries = " ".join([*ALERTS.values(), *QUERIES])
    selectors = set(re.findall(r'(\w+)\{job="muster"(.*?)\}', queries))
    assert len(selectors) > 20
    assert {name for name, _ in selectors} >= set(re.findall(r"\b(?:scheduler|muster|process)_\w+", queries))
    for name, matchers in selectors - {("up", "")}:  # Prometheus makes that one.
        labels = dict(re.findall(r'(\w+)!?="(\w+)"', matchers))
        assert any(s.name == name and labels.items() <= s.labels.items() for s in samples), (name, labels)

    ours = [family.name for family in busy.families() if not family.name.startswith("process_")]
    assert [name for name in ours if f"`{name}" not in MANUAL] == []
    values = {value for sample in samples for value in sample.labels.values()}
    assert not [value for value in values if re.search("urgent|large|low-|node-", value)]


def test_the_values_tell_what_happened(cluster, busy):
    expected = [
        ("leader_election_master_status", {}, 1),
        ("scheduler_schedule_attempts_total", {"profile": "muster", "result": "scheduled"}, 2),
        ("scheduler_schedule_attempts_total", {"result": "error"}, 0),
        ("scheduler_schedule_attempts_total", {"profile": "batch"}, 0),
        ("scheduler_pending_pods", {"queue": "active"}, 0),
        ("scheduler_unschedulable_pods", {"plugin": "NodeResourcesFit", "profile": "muster"}, 9),
        ("scheduler_cache_size", {"type": "nodes"}, 4),
        ("scheduler_cache_size", {"type": "pods"}, 4),
        ("scheduler_cache_size", {"type": "assumed_pods"}, 0),
        ("scheduler_preemption_attempts_total", {}, 1),
        ("scheduler_preemption_victims_sum", {}, 2),
        ("scheduler_pod_scheduling_sli_duration_seconds_count", {}, 2),
        ("muster_gang_start_duration_seconds_count", {"profile": "muster"}, 1),
        ("muster_gangs_waiting", {"reason": "Unschedulable"}, 1),
        ("muster_gangs_partly_bound", {}, 0),
        ("muster_profile_ready", {"profile": "batch"}, 1),
        ("muster_profile_ready", {"profile": "bad"}, 0),
        ("muster_queue_guaranteed", {"queue": "vision", "resource": GPU}, 2),
        ("muster_queue_limit", {"queue": "vision", "resource": GPU}, 4),
        ("muster_queue_waiting", {"queue": "default"}, 1),
        ("muster_queue_ready", {"queue": "vision"}, 1),
        ("muster_queue_ready", {"queue": "orphan"}, 0),
        ("muster_namespace_used", {"tenant": "default", "resource": GPU}, 2),
        ("muster_namespace_pending", {"tenant": "default", "resource": "cpu"}, 9),
        ("muster_cluster_resources", {"resource": GPU, "state": "free"}, 6),
        ("muster_rack_gang_capacity", {"rack": "r1", "gpus_per_member": "2"}, 3),
        ("muster_profile_reloads_total", {"result": "invalid"}, 1),
    ]

    def as_expected():
        assert [(name, labels, busy.metric(name, **labels)) for name, labels, _ in expected] == expected
        return True

    cluster.wait(as_expected, timeout=10)
    assert busy.metric("scheduler_schedule_attempts_total", result="unschedulable") >= 2 + 9
    for name in (
        "scheduler_scheduling_algorithm_duration_seconds_sum",
        "scheduler_scheduling_attempt_duration_seconds_sum",
        "scheduler_pod_scheduling_sli_duration_seconds_sum",
        "muster_gang_start_duration_seconds_sum",
        "muster_gang_longest_wait_seconds",
    ):
        assert 0 < busy.metric(name) < 3600, name


def test_it_is_ready_after_the_lists_and_live_without_the_api_server(cluster, control_plane, drill):
    proxy = drill.proxy()
    listing = proxy.hold("GET", "/pods$")
    replica = drill.launch(proxy=proxy)
    probe = replica.endpoint.probe
    listing.wait()
    cluster.wait(lambda: probe("/livez") == 200)
    assert probe("/readyz") == 500
    listing.lift()
    cluster.wait(lambda: probe("/readyz") == 200 and proxy.watching("/pods$"))

    control_plane.stop_api_server()
    tries = len(proxy.seen("GET", "/pods$"))
    cluster.wait(lambda: len(proxy.seen("GET", "/pods$")) > tries + 2)
    assert [probe(path) for path in ("/livez", "/healthz", "/readyz")] == [200] * 3
