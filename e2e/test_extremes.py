"""Whatever the API server accepts must neither stop the loop nor wrap around."""

from e2e.harness.drill import drill as drill
from e2e.harness.drill import gang, members, slots
from tests.builders import GPU, ZONE, container, manifest, node, pod

HUGE = {
    "cpu-1e16": {"cpu": "1e16"},
    "cpu-1e30": {"cpu": "1e30"},
    "cpu-8ei": {"cpu": "8Ei"},
    "memory-past-int64": {"memory": str(2**63)},
    "memory-1e30": {"memory": "1e30"},
    "memory-1e1000": {"memory": "1e1000"},
    "gpus-1e30": {GPU: "1e30"},
}


def test_huge_requests_fit_nowhere(cluster, muster):
    cluster.create(node("a"), *(pod(name, requests=requests) for name, requests in HUGE.items()))
    cluster.create(pod("sum", containers=[container(f"c{n}", memory="4Ei") for n in range(4)]))
    cluster.create(pod("tiny", cpu="1e-30", memory="1n"))
    for name in (*HUGE, "sum"):
        cluster.wait_unschedulable(name, "1 Insufficient")
    cluster.wait_bound("tiny")
    cluster.check()


def test_huge_pods_that_are_already_there_leave_no_room(cluster, muster):
    squatters = (pod(f"squatter-{n}", memory="4Ei", node="a") for n in range(4))
    cluster.create(node("a"), *squatters, pod("web", memory="1Gi"))
    cluster.wait_unschedulable("web", "Insufficient memory")
    for n in range(4):
        cluster.delete("Pod", f"squatter-{n}")
    cluster.wait_bound("web")
    cluster.create(pod("too-large", memory="16Gi"))
    cluster.wait_unschedulable("too-large", "Insufficient memory")


def test_a_huge_node_and_a_bare_one(cluster, muster):
    cluster.create(manifest("v1", "Node", "bare"), node("huge", cpu="1e30", memory="8Ei", pods="1e30"))
    cluster.create(pod("web", cpu="1000", memory="1Pi"), pod("larger-still", cpu="1e31"))
    assert cluster.wait_bound("web") == "huge"
    cluster.wait_unschedulable("larger-still", "Insufficient cpu")
    cluster.check()


def test_a_pod_of_nine_megabytes(cluster, muster):
    # The API server writes each `<` as six bytes.
    cluster.create(node("a"), pod("large", containers=[container(args=["<" * 1_500_000])]), pod("next"))
    assert len(cluster.request("GET", "/api/v1/namespaces/default/pods/large")) > 9_000_000
    cluster.wait_bound("large", "next")


def test_thousands_of_selector_terms(cluster, muster):
    zones = [
        {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [f"z{n}"]}]} for n in range(3000)
    ]
    apart = [{"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": f"a{n}"}}} for n in range(2000)]
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    cluster.create(node("named", zone="z2999"), node("other", cpu="64", zone="elsewhere"))
    cluster.create(
        pod(
            "picky",
            affinity={
                "nodeAffinity": {required: {"nodeSelectorTerms": zones}},
                "podAntiAffinity": {required: apart},
            },
        )
    )
    assert cluster.wait_bound("picky") == "named"
    cluster.create(pod("shunned", labels={"app": "a1999"}, nodeSelector={ZONE: "z2999"}))
    cluster.wait_unschedulable("shunned", "anti-affinity")
    cluster.check()


def test_a_tenants_hopeless_pods_do_not_hold_up_anothers(cluster, drill):
    cluster.create(manifest("v1", "Namespace", "noisy"), *slots(3))
    cluster.create_many(pod(f"hopeless-{n}", cpu=f"{2000 + n}m", namespace="noisy") for n in range(2000))
    proxy = drill.proxy()
    reports = proxy.hold("PATCH|POST", "/namespaces/noisy/")  # Their statuses and Events never get through.
    metric = drill.start(proxy=proxy).endpoint.metric
    reports.wait()
    cluster.create(pod("first", cpu="1"))
    cluster.wait_bound("first")
    cluster.wait(lambda: metric("scheduler_pending_pods", queue="unschedulable") == 2000)

    # Nor do changes that cannot help them put them back in front of others.
    attempts = metric("scheduler_schedule_attempts_total", result="unschedulable")
    cluster.delete("Pod", "first")
    cluster.create(node("added", cpu="1"), *gang("train", 4))
    cluster.wait_bound(*members("train", 4))
    assert metric("scheduler_schedule_attempts_total", result="unschedulable") - attempts <= 4


def test_no_token_reaches_the_most_verbose_log(cluster, control_plane, drill):
    proxy = drill.proxy()
    faults = [proxy.fail("GET", "/podgroups$", times=3, where=lambda request: "watch" in request.query)]
    faults += [proxy.fail("POST", "/binding$", 401), proxy.lose_reply("POST", "/binding$")]
    faults += [proxy.fail("POST", "/tokenreviews$"), proxy.fail("PUT", "/leases/", 403)]
    cluster.create(*slots(2), *gang("train", 2))
    replica = drill.start("--v=10", "--leader-elect=true", proxy=proxy)
    cluster.wait_bound(*members("train", 2))
    tokens = (control_plane.admin_token, cluster.muster_token, "not-a-real-token")
    assert [replica.endpoint.get("/metrics", each)[0] for each in (tokens[0], *tokens)] == [
        503,
        200,
        403,
        401,
    ]
    for fault in faults:
        fault.wait()
    assert replica.process.terminate() == 0

    log = replica.process.logs()
    assert "DEBUG" in log
    assert not [token for token in tokens if token[-16:] in log]
