"""Writes are refused, lose their replies, or are overtaken by a change."""

import json

import pytest

from e2e.harness.drill import BINDING, EVICTION, full_cluster, gang, members, slots
from e2e.servers.proxy import Proxy
from muster.kube.errors import ApiError
from tests.builders import manifest, node, pod, priority_class

ADMISSION = "admissionregistration.k8s.io/v1"
PODS = "/api/v1/namespaces/default/pods"


@pytest.mark.parametrize("fault", [Proxy.throttle, Proxy.fail, Proxy.lose_reply])
def test_a_preemption_survives_a_fault_in_every_kind_of_write(cluster, kubelet, drill, fault):
    cluster.create(*full_cluster(4))
    proxy = drill.start().proxy
    faults = [
        fault(proxy, "PATCH", r"/pods/urgent-\d/status"),
        fault(proxy, "PATCH", r"/pods/low-\d/status"),
        fault(proxy, *EVICTION),
        fault(proxy, *BINDING, where=lambda request: request.dry_run),
        fault(proxy, *BINDING),
        fault(proxy, "PATCH", "/podgroups/"),
        fault(proxy, "POST", "/events$"),
    ]
    cluster.create(*gang("urgent", 2, priority_class="high"))
    cluster.wait_bound(*members("urgent", 2))
    cluster.wait(lambda: cluster.status("PodGroup", "urgent")["phase"] == "Running")
    for each in faults:
        each.wait()
    assert len(drill.evicted()) == 2
    drill.check()


def test_a_member_whose_binding_keeps_failing_keeps_its_place_in_line(cluster, drill):
    cluster.create(*slots(3))
    proxy = drill.start().proxy
    failing = proxy.fail("POST", "/train-2/binding$", times=6)
    cluster.create(*gang("train", 3))
    failing.wait()
    cluster.create(pod("rival", cpu="1"))
    cluster.wait_bound(*members("train", 3))
    cluster.wait_unschedulable("rival")
    drill.check()


def test_a_binding_whose_reply_is_lost_keeps_its_room(cluster, drill):
    cluster.create(*slots(1), pod("first", cpu="1"), pod("second", cpu="1"))
    proxy = drill.proxy()
    proxy.hold("GET", "/pods$", where=lambda request: "watch" in request.query)  # Only the list shows pods.
    lost = proxy.lose_reply(*BINDING)
    replica = drill.start(proxy=proxy)
    assert lost.wait()[0].status == 201
    cluster.wait(lambda: replica.endpoint.metric("scheduler_schedule_attempts_total", result="scheduled"))
    cluster.wait(lambda: cluster.events(reason="FailedScheduling"))
    assert len(cluster.placements()) == 1
    assert replica.endpoint.metric("scheduler_schedule_attempts_total", result="error") == 0
    drill.check()


def test_a_repeated_delete_spares_the_victims_successor(cluster, drill):
    cluster.create(*full_cluster(1), node("small", cpu="0"))
    proxy = drill.start().proxy
    lost, repeat = proxy.lose_reply(*EVICTION), proxy.hold(*EVICTION)
    cluster.create(pod("urgent", cpu="1", priority_class="high"))
    lost.wait()
    [repeated] = repeat.wait()
    cluster.delete("Pod", "low-0")
    cluster.create(pod("low-0", node="small"))
    repeat.lift()
    assert cluster.wait(lambda: repeated.status) == 409
    cluster.wait_bound("urgent")
    assert "deletionTimestamp" not in cluster.get("Pod", "low-0")["metadata"]
    drill.check()


def test_a_pod_recreated_in_mid_bind_is_judged_afresh(cluster, drill):
    cluster.create(*slots(1), pod("web", cpu="1"))
    proxy = drill.proxy()
    held = proxy.hold(*BINDING)
    drill.start(proxy=proxy)
    [stale] = held.wait()
    cluster.delete("Pod", "web")
    cluster.create(pod("web", cpu="2"), pod("next", cpu="1"))
    held.lift()
    assert cluster.wait(lambda: stale.status) == 409
    cluster.wait_unschedulable("web", "Insufficient cpu")
    cluster.wait_bound("next")
    drill.check()


def test_a_gang_is_planned_again_when_a_node_goes_before_its_first_binding(cluster, drill):
    cluster.create(*slots(3), *gang("train", 3))
    proxy = drill.proxy()
    dry_run = proxy.hold(*BINDING, where=lambda request: request.dry_run)
    replica = drill.start(proxy=proxy)
    dry_run.wait()
    cluster.delete("Node", "node-1")
    cluster.wait(lambda: replica.endpoint.metric("scheduler_cache_size", type="nodes") == 2)
    dry_run.lift()
    cluster.wait_unschedulable("train-0")
    assert cluster.placements() == {}

    cluster.create(node("new", cpu="1"))
    assert set(cluster.wait_bound(*members("train", 3)).values()) == {"node-0", "node-2", "new"}
    drill.check()


def test_a_member_bound_to_a_node_that_has_gone_is_replaced(cluster, drill):
    cluster.create(*slots(3), *gang("train", 2))
    proxy = drill.proxy()
    held = proxy.hold("POST", "/train-1/binding$")
    drill.start(proxy=proxy)
    gone = json.loads(held.wait()[0].body)["target"]["name"]
    cluster.delete("Node", gone)
    held.lift()
    assert cluster.wait_bound("train-1") == gone  # The API server accepts any name.

    cluster.delete("Pod", "train-1")  # As the garbage collector of pods would.
    cluster.create(pod("replacement", cpu="1", group="train"))
    assert cluster.wait_bound("replacement") != gone
    drill.check()


@pytest.fixture
def refuse(cluster):
    """Waits until admission denies a request about the pod `name`, and returns a way to relent."""

    def refuse(name, operation, resource, *dry_run):
        def denies():
            try:
                cluster.request(*dry_run)
            except ApiError as error:
                return error.status == 422
            return False

        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]}
        policy = {
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": f"request.name != '{name}'", "message": "not this one"}],
        }
        enforced = {"policyName": "refuse", "validationActions": ["Deny"]}
        binding = manifest(ADMISSION, "ValidatingAdmissionPolicyBinding", "refuse", spec=enforced)
        cluster.create(manifest(ADMISSION, "ValidatingAdmissionPolicy", "refuse", spec=policy), binding)
        cluster.wait(denies)
        return lambda: (cluster.delete(binding, "refuse"), cluster.wait(lambda: not denies()))

    if b"ValidatingAdmissionPolicy" not in cluster.request("GET", f"/apis/{ADMISSION}"):
        pytest.skip("needs Kubernetes 1.30")
    return refuse


@pytest.fixture
def refuse_binding(refuse):
    def refuse_binding(name):
        body = {"metadata": {"name": name}, "target": {"name": "node-0"}}
        return refuse(name, "CREATE", "pods/binding", "POST", f"{PODS}/{name}/binding?dryRun=All", body)

    return refuse_binding


def test_other_victims_are_found_before_any_goes_if_admission_protects_one(cluster, kubelet, drill, refuse):
    # It has the lowest priority, so it is the first choice.
    protected = pod("protected", cpu="1", node="node-3", priority_class="lowest")
    cluster.create(*full_cluster(3), node("node-3", cpu="1"), priority_class("lowest", -1), protected)
    relent = refuse("protected", "DELETE", "pods", "DELETE", f"{PODS}/protected", {"dryRun": ["All"]})
    replica = drill.start()
    cluster.create(*gang("urgent", 3, priority_class="high"))
    cluster.wait_bound(*members("urgent", 3))
    assert drill.evicted() == ["low-0", "low-1", "low-2"]
    assert not cluster.condition("Pod", "protected", "DisruptionTarget")
    assert "not this one" in replica.process.logs()
    relent()


def test_nobody_is_evicted_for_a_gang_that_admission_would_not_bind(cluster, kubelet, drill, refuse_binding):
    cluster.create(*full_cluster(2), *gang("urgent", 2, priority_class="high"))
    relent = refuse_binding("urgent-1")
    proxy = drill.start().proxy
    cluster.wait(lambda: proxy.seen("POST", "/binding$")[1].status == 422)
    cluster.wait(lambda: "not this one" in cluster.condition("PodGroup", "urgent", "Scheduled")["message"])
    assert not proxy.writes("/pods/low-")
    relent()
    cluster.wait_bound(*members("urgent", 2))
    drill.check()


def test_no_member_is_bound_while_admission_refuses_a_role(cluster, drill, refuse_binding):
    group, *workers, _ = gang("train", 3)
    cluster.create(*slots(3), group, *workers, pod("launcher", cpu="500m", group="train"))
    relent = refuse_binding("launcher")
    drill.start()
    cluster.wait_unschedulable("launcher", "not this one")
    assert cluster.placements() == {}
    relent()
    cluster.wait_bound("launcher", "train-0", "train-1")
    drill.check()


def test_a_gang_is_completed_once_admission_stops_refusing_one_of_its_like_members(
    cluster, drill, refuse_binding
):
    cluster.create(*slots(3), *gang("train", 3))
    relent = refuse_binding("train-1")
    drill.start()
    cluster.wait_unschedulable("train-1", "not this one")
    cluster.wait(lambda: "not this one" in cluster.condition("PodGroup", "train", "Scheduled")["message"])
    relent()
    cluster.wait_bound(*members("train", 3))
    drill.check()
