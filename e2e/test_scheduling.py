"""Lone pods under the default plugins: where they go, and what they are told when they cannot."""

import pytest

from e2e.harness.steps import arrange, names, place, refusal, verdict
from tests.builders import GPU, HOSTNAME, ZONE, container, manifest, node, pod, priority_class, profile

pytestmark = pytest.mark.usefixtures("muster")

TAINT = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}
WEB = {"labelSelector": {"matchLabels": {"app": "web"}}}


def in_zone(zone):
    return {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}


def test_a_bound_pod_has_its_condition_and_an_event(cluster):
    cluster.create(node("a"))
    assert place(cluster, pod("web", cpu="1")) == "a"

    [event] = cluster.wait(lambda: cluster.events("web", "Scheduled"))
    assert (event["type"], event["action"], event["reportingController"]) == ("Normal", "Binding", "muster")
    assert event["note"] == "Successfully assigned default/web to a"
    assert cluster.pod_scheduled("web")["status"] == "True"


def test_a_pod_that_fits_nowhere_is_told_why_in_kube_schedulers_words(cluster):
    arrange(
        cluster, node("small", cpu="1"), node("tainted", taints=[TAINT]), node("cordoned", unschedulable=True)
    )
    message = refusal(cluster, pod("big", cpu="2"))

    assert message.startswith("0/3 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint")
    assert ", 1 node(s) were unschedulable. " in message
    assert message.endswith(
        "preemption: 0/3 nodes are available: 3 Preemption is not helpful for scheduling."
    )
    condition = cluster.pod_scheduled("big")
    assert condition["reason"] == "Unschedulable" and condition["lastTransitionTime"]
    [event] = cluster.wait(lambda: cluster.events("big", "FailedScheduling"))
    assert (event["type"], event["note"]) == ("Warning", message)


@pytest.mark.parametrize(
    ("obstacle", "message", "cure"),
    [
        ({"unschedulable": True}, "were unschedulable", {"spec": {"unschedulable": None}}),
        ({"taints": [TAINT]}, "had untolerated taint", {"spec": {"taints": None}}),
        (
            {"zone": "west"},
            "didn't match Pod's node affinity/selector",
            {"metadata": {"labels": {ZONE: "east"}}},
        ),
    ],
    ids=["NodeUnschedulable", "TaintToleration", "NodeAffinity"],
)
def test_a_pod_wakes_when_the_node_changes(cluster, obstacle, message, cure):
    arrange(cluster, node("a", **{"zone": "east"} | obstacle))
    refusal(cluster, pod("web", nodeSelector={ZONE: "east"}), saying=f"1 node(s) {message}")
    cluster.patch("Node", "a", cure)
    assert cluster.wait_bound("web") == "a"


def test_a_pod_wakes_when_it_gains_a_toleration(cluster):
    arrange(cluster, node("a", taints=[TAINT]))
    refusal(cluster, pod("db"), saying="untolerated taint")
    cluster.patch("Pod", "db", [{"op": "add", "path": "/spec/tolerations/-", "value": TAINT}], type="json")
    assert cluster.wait_bound("db") == "a"


def test_preferences_steer_a_pod_to_the_fuller_node(cluster):
    image = container()["image"]
    arrange(
        cluster,
        node("empty", taints=[TAINT | {"effect": "PreferNoSchedule"}]),
        node("east", zone="east"),
        node("warm", images={image: 3 << 30}),
        pod("on-east", cpu="1", node="east"),
        pod("on-warm", cpu="2", node="warm"),
    )
    preferred = [{"weight": 1, "preference": in_zone("east")}]
    east = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    other_image = [container() | {"image": "example.com/other:1"}]

    assert place(cluster, pod("avoids-the-taint", containers=other_image)) == "east"
    assert place(cluster, pod("follows-the-image")) == "warm"
    assert place(cluster, pod("follows-its-affinity", affinity=east)) == "east"


def test_a_pod_is_pinned_by_its_nodes_name_as_a_daemon_sets_is(cluster):
    arrange(cluster, node("roomy", cpu="64"), node("busy"), pod("tenant", cpu="3", node="busy"))
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["busy"]}]}
    pinned = {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    }
    assert place(cluster, pod("agent", cpu="1", affinity=pinned)) == "busy"


def test_a_host_port_is_given_once(cluster):
    arrange(cluster, node("a"))
    place(cluster, pod("first", host_ports=[8080]))
    refusal(cluster, pod("second", host_ports=[8080]), saying="didn't have free ports")
    assert place(cluster, pod("other", host_ports=[8081])) == "a"
    cluster.delete("Pod", "first")
    assert cluster.wait_bound("second") == "a"


def test_every_kind_of_request_counts(cluster):
    sandboxed = manifest(
        "node.k8s.io/v1", "RuntimeClass", "vm", handler="vm", overhead={"podFixed": {"cpu": "2"}}
    )
    arrange(cluster, sandboxed, node("small", cpu="4"))
    pods = [
        pod("init", cpu="1", initContainers=[container("init", cpu="5")]),
        pod("sidecar", cpu="3", initContainers=[container("proxy", cpu="2", restartPolicy="Always")]),
        pod("overhead", cpu="3", runtimeClassName="vm"),
    ]
    for each in pods:
        refusal(cluster, each, saying="1 Insufficient cpu")
    refusal(cluster, pod("gpu", gpus=1), saying=f"1 Insufficient {GPU}")
    refusal(cluster, pod("absurd", memory="1e30"), saying="1 Insufficient memory")
    assert place(cluster, pod("init-is-not-added", cpu="3", initContainers=[container("init", cpu="4")]))

    cluster.create(node("large", cpu="15", gpus=1))
    assert set(cluster.wait_bound(*names(pods), "gpu").values()) == {"large"}
    cluster.check()


def test_a_pods_own_requests_count_in_place_of_its_containers(cluster):
    arrange(cluster, node("a"))
    whole = pod("whole", cpu="1", resources={"requests": {"cpu": "5"}})
    if "resources" not in cluster.create(whole)["spec"]:
        pytest.skip("this API server drops pod-level resources")
    cluster.wait_unschedulable("whole", saying="1 Insufficient cpu")


def test_a_pod_that_is_resized_gives_up_room(cluster):
    arrange(cluster, node("a"), pod("tenant", cpu="3", node="a"))
    if b"pods/resize" not in cluster.request("GET", "/api/v1"):
        pytest.skip("this API server cannot resize pods")
    refusal(cluster, pod("web", cpu="2"), saying="1 Insufficient cpu")
    smaller = {"spec": {"containers": [container(cpu="2")]}}
    cluster.patch("Pod", "tenant", smaller, type="strategic", subresource="resize")
    assert cluster.wait_bound("web") == "a"


def test_a_node_takes_only_so_many_pods(cluster):
    arrange(cluster, node("a", pods=1), pod("tenant", node="a"))
    refusal(cluster, pod("web"), saying="1 Too many pods")


def test_balanced_allocation_evens_out_cpu_and_memory(cluster):
    only = {"score": {"disabled": [{"name": "*"}], "enabled": [{"name": "NodeResourcesBalancedAllocation"}]}}
    arrange(
        cluster,
        profile("even", plugins=only),
        node("cpu-heavy"),
        node("memory-heavy"),
        pod("cruncher", cpu="2", node="cpu-heavy"),
        pod("cache", memory="8Gi", node="memory-heavy"),
    )
    verdict(cluster, "even")
    assert place(cluster, pod("wants-memory", memory="4Gi", scheduler="even")) == "cpu-heavy"
    assert place(cluster, pod("wants-cpu", cpu="1", scheduler="even")) == "memory-heavy"


def test_anti_affinity_keeps_pods_apart_and_affinity_waits_for_its_partner(cluster):
    def required(kind):
        return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [WEB | {"topologyKey": HOSTNAME}]}}

    def web(name):
        return pod(name, labels={"app": "web"}, affinity=required("podAntiAffinity"))

    arrange(cluster, node("a"), node("b"))
    refusal(cluster, pod("cache", affinity=required("podAffinity")), saying="didn't match pod affinity rules")
    first = place(cluster, web("web-0"))
    assert cluster.wait_bound("cache") == first
    assert place(cluster, web("web-1")) != first
    refusal(cluster, web("web-2"), saying="2 node(s) didn't match pod anti-affinity rules")


def test_a_spread_constraint_holds_a_pod_back_until_the_other_zone_has_room(cluster):
    even = [WEB | {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    first, second = (pod(name, "1", labels={"app": "web"}, topologySpreadConstraints=even) for name in "xy")
    arrange(cluster, node("a", zone="east"), node("b", zone="west"), pod("tenant", cpu="4", node="b"))
    assert place(cluster, first) == "a"
    refusal(cluster, second, saying="didn't match pod topology spread constraints")
    cluster.delete("Pod", "tenant")
    assert cluster.wait_bound("y") == "b"


def test_a_gated_pod_is_left_alone_until_its_last_gate_goes(cluster):
    gates = [{"name": "example.com/quota"}, {"name": "example.com/approval"}]
    arrange(cluster, node("a"), pod("web", schedulingGates=gates))
    cluster.patch("Pod", "web", {"spec": {"schedulingGates": gates[1:]}})
    place(cluster, pod("later"))
    assert cluster.pod_scheduled("web")["reason"] == "SchedulingGated"
    assert not cluster.events("web")

    cluster.patch("Pod", "web", {"spec": {"schedulingGates": None}})
    assert cluster.wait_bound("web") == "a"


def test_room_goes_to_the_highest_priority_and_not_to_the_oldest(cluster):
    cluster.create(priority_class("high", 1000))
    refusal(cluster, pod("old", cpu="4"), saying="no nodes available to schedule pods")
    refusal(cluster, pod("urgent", cpu="4", priority_class="high"))
    cluster.create(node("a"))
    assert cluster.wait_bound("urgent") == "a"
    cluster.wait_unschedulable("old", saying="Insufficient cpu")


@pytest.mark.sandbox_only
def test_pods_of_other_schedulers_are_left_alone_but_take_room_until_they_end(cluster):
    arrange(cluster, node("a"), pod("theirs", cpu="3", scheduler="another"))
    assert cluster.pod_scheduled("theirs") == {}
    binding = manifest("v1", "Binding", "theirs", target={"name": "a"})
    cluster.request("POST", "/api/v1/namespaces/default/pods/theirs/binding", binding)
    refusal(cluster, pod("ours", cpu="3"), saying="1 Insufficient cpu")

    cluster.patch("Pod", "theirs", {"status": {"phase": "Succeeded"}}, subresource="status")
    assert cluster.wait_bound("ours") == "a"
    assert not cluster.events("theirs")


def test_a_burst_fills_the_nodes_exactly(cluster):
    arrange(cluster, *(node(f"n{index}") for index in range(10)))
    cluster.create_many(pod(f"p{index}", cpu="500m") for index in range(90))
    cluster.check()
    assert len(cluster.placements()) == 80
    cluster.wait(lambda: len(cluster.events(reason="Scheduled")) == 80)
