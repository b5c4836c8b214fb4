import base64
import socket
from contextlib import ExitStack

import pytest

from e2e.servers.extender import Extender, Reply, accepting, name_of, offered, preempting_on, preferring
from muster.kube.certificates import self_signed
from tests.builders import GPU, node, pod, pod_group, priority_class, profile

NODES = [node(name, gpus=8) for name in "abc"]


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Extender(**options))


@pytest.fixture
def dead():
    """The entry of an extender whose port refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield {"urlPrefix": f"http://127.0.0.1:{holder.getsockname()[1]}", "filterVerb": "filter"}


def extended(name, *arguments, **fields):
    return pod(name, *arguments, scheduler="extended", **fields)


def binding_through(cluster):
    def verb(arguments):
        path = "/api/v1/namespaces/{PodNamespace}/pods/{PodName}/binding".format(**arguments)
        metadata = {"name": arguments["PodName"], "uid": arguments["PodUID"]}
        cluster.request("POST", path, {"metadata": metadata, "target": {"name": arguments["Node"]}})
        return {}

    return verb


def test_filters_run_in_sequence_and_scores_are_weighted(cluster, muster, serve):
    first = serve(filter=accepting("b", "c"), prioritize=preferring("b"))
    second = serve(filter=accepting("a", "b", "c"), prioritize=preferring("c"))
    cluster.create(
        *NODES, profile("extended", extenders=[first.spec(), second.spec(weight=2, nodeCacheCapable=True)])
    )
    cluster.create(extended("web"))
    assert cluster.wait_bound("web") == "c"
    assert sorted(offered(second.asked("filter", "web")[0])) == ["b", "c"]


def test_a_pod_that_is_turned_down_gets_the_reason_and_a_new_node(cluster, muster, serve):
    extender = serve(filter=accepting("late"))
    cluster.create(*NODES, profile("extended", extenders=[extender.spec()]), extended("web"))
    cluster.wait_unschedulable("web", f"3 node(s) had no licence (extender {extender.url})")
    cluster.create(node("late"))
    assert cluster.wait_bound("web") == "late"


def test_a_gang_is_filtered_member_by_member_and_bound_by_the_extender(cluster, muster, serve):
    places = {"train-0": ["a", "b"], "train-1": ["a"], "train-2": ["b", "c"]}
    extender = serve(
        filter=lambda each: accepting(*places[name_of(each)])(each), bind=binding_through(cluster)
    )
    cluster.create(*NODES, profile("extended", extenders=[extender.spec()]), pod_group("train", 3))
    cluster.create(*(extended(name, gpus=8, group="train") for name in places))
    assert cluster.wait_bound(*places) == {"train-0": "b", "train-1": "a", "train-2": "c"}
    assert [len(extender.asked("bind", name)) for name in places] == [1, 1, 1]


def test_a_refused_binding_is_reported_and_tried_again(cluster, muster, serve):
    extender = serve(bind=lambda arguments: {"error": "out of\nlicences"})
    cluster.create(*NODES, profile("extended", extenders=[extender.spec()]), extended("web"))
    cluster.wait_unschedulable("web", f"extender {extender.url} reported an error: out of licences")
    extender.verbs["bind"] = binding_through(cluster)
    cluster.wait_bound("web")


def test_a_binding_that_was_made_counts_even_if_the_reply_is_bad(cluster, muster, serve):
    extender = serve(bind=lambda arguments: binding_through(cluster)(arguments) or Reply(status=502))
    cluster.create(*NODES, profile("extended", extenders=[extender.spec()]), extended("web"))
    cluster.wait(lambda: cluster.events("web", reason="Scheduled"))
    assert len(extender.asked("bind", "web")) == 1


def test_a_bad_reply_places_nothing_and_names_the_extender(cluster, muster, serve):
    elsewhere = serve(filter=accepting("a"))
    replies = {
        "garbage": (Reply(b"<html>"), "sent a malformed reply"),
        "wrong-type": ({"NodeNames": "a"}, "sent a malformed reply: NodeNames"),
        "nested": (Reply(b'{"Nodes":' + b"[" * 100_000), "sent a malformed reply"),
        "oversized": (Reply(b'{"NodeNames": ["a"]}'.ljust(9 * 2**20)), "sent a reply of more than 8 MiB"),
        "failing": (Reply(b'{"NodeNames": ["a"]}', 500), "answered with HTTP status 500"),
        "redirected": (
            Reply(status=307, location=f"{elsewhere.url}/filter"),
            "answered with HTTP status 307",
        ),
        "erring": ({"NodeNames": ["a"], "Error": "no database"}, "reported an error: no database"),
        "inventive": ({"NodeNames": ["a", "small"]}, 'named the node "small", which it was not offered'),
    }
    extender = serve(filter=lambda arguments: replies[name_of(arguments)][0])
    with_password = extender.url.replace("//", "//user:secret@")
    spec = extender.spec(nodeCacheCapable=True, urlPrefix=with_password, httpTimeout="30s")
    cluster.create(*NODES, node("small"), profile("extended", extenders=[spec]))
    cluster.create(*(extended(name, gpus=1) for name in replies))
    for name, (_, complaint) in replies.items():
        assert "secret" not in cluster.wait_unschedulable(name, f"extender {extender.url} {complaint}")
    assert not any(cluster.placements().values())
    assert not elsewhere.calls


def test_a_slow_extender_delays_only_the_pods_that_need_it(cluster, muster, serve):
    slow = serve(filter=lambda arguments: slow.released.wait() and accepting("a")(arguments))
    spec = slow.spec(
        httpTimeout="2m", managedResources=[{"name": "example.com/licence", "ignoredByScheduler": True}]
    )
    cluster.create(*NODES, profile("extended", extenders=[spec]))
    needy = [f"needy-{index}" for index in range(12)]
    cluster.create(*(extended(name, requests={"example.com/licence": 1}) for name in needy))
    cluster.wait(lambda: slow.calls)
    cluster.create(extended("web"))
    cluster.wait_bound("web")
    assert [name for name, on in cluster.placements().items() if on] == ["web"]
    slow.released.set()
    assert set(cluster.wait_bound(*needy).values()) == {"a"}
    assert not slow.asked("filter", "web")


def test_a_late_or_dead_extender_fails_its_pods_unless_it_is_ignorable(cluster, muster, serve, dead):
    late = serve(filter=lambda arguments: late.released.wait() and accepting("a")(arguments))
    impatient = late.spec(httpTimeout="200ms")
    broken_scores = serve(filter=accepting("b", "c"), prioritize=lambda arguments: Reply(status=500))
    profiles = {
        "late": [impatient],
        "dead": [dead | {"managedResources": [{"name": GPU}]}],
        "lenient": [dead | {"ignorable": True}, impatient | {"ignorable": True}, broken_scores.spec()],
    }
    cluster.create(*NODES, *(profile(name, extenders=extenders) for name, extenders in profiles.items()))
    cluster.create(*(pod(name, gpus=1, scheduler=name) for name in profiles), pod("web", scheduler="dead"))
    cluster.wait_unschedulable("late", f"extender {late.url} did not answer within 0.2s")
    cluster.wait_unschedulable(
        "dead", f"extender {dead['urlPrefix']} could not be reached: connection refused"
    )
    assert cluster.wait_bound("lenient", "web")["lenient"] in "bc"


def test_https(cluster, muster, serve, tmp_path):
    ours, theirs = self_signed(), self_signed()
    (tmp_path / "tls.crt").write_bytes(ours[0])
    (tmp_path / "tls.key").write_bytes(ours[1])
    extender = serve(key_pair=theirs, trusted_client=ours[0], filter=accepting("b"))
    identity = {"certFile": str(tmp_path / "tls.crt"), "keyFile": str(tmp_path / "tls.key")}
    trust = {"caData": base64.b64encode(theirs[0]).decode()}
    cases = {
        "verified": (identity | trust | {"serverName": "localhost"}, None),
        "unverified": (identity, None),
        "misnamed": (
            identity | trust | {"serverName": "other.example.com"},
            "its certificate is not trusted",
        ),
        "distrusted": (identity | {"caFile": identity["certFile"]}, "its certificate is not trusted"),
        "anonymous": (trust, "could not be reached"),
        "unreadable": ({"caFile": str(tmp_path / "absent")}, "has an unusable tlsConfig"),
    }
    cluster.create(*NODES)
    for name, (tls, _) in cases.items():
        cluster.create(
            profile(name, extenders=[extender.spec(enableHTTPS=True, tlsConfig=tls)]),
            pod(name, scheduler=name),
        )
    for name, (_, complaint) in cases.items():
        if complaint:
            assert extender.url in cluster.wait_unschedulable(name, complaint)
        else:
            assert cluster.wait_bound(name) == "b"


def outline(value, key=None):
    """A request, with each Pod and Node reduced to the fields that tell whether it was sent whole."""
    if isinstance(value, list):
        return sorted((outline(each) for each in value), key=str)
    if not isinstance(value, dict):
        return "a UID" if key in ("UID", "PodUID") else value
    if "spec" in value:
        return (
            value["metadata"]["name"],
            value["metadata"]["annotations"],
            sorted(value["spec"]),
            sorted(value["status"].get("capacity", ())),
        )
    return {key: outline(each, key) for key, each in value.items()}


@pytest.mark.sandbox_only
def test_kube_scheduler_sends_the_same_requests_and_decides_alike(
    cluster, muster, start_kube_scheduler, serve
):
    verbs = {"filter": accepting("a", "b"), "prioritize": preferring("b"), "preempt": preempting_on("a")}
    whole, lean = serve(**verbs, bind=binding_through(cluster)), serve(**verbs)
    extenders = [whole.spec(), lean.spec(nodeCacheCapable=True)]
    start_kube_scheduler(config={"extenders": extenders})
    cluster.create(priority_class("high", 10), profile("extended", extenders=extenders))

    def create(*manifests):
        for each in manifests:
            cluster.create(each | {"metadata": each["metadata"] | {"annotations": {"note": "kept"}}})

    def requests_of(scheduler):
        create(
            pod("on-a", gpus=4, node="a"),
            pod("on-b", gpus=4, node="b"),
            pod("on-c", gpus=4, node="c", priority_class="high"),
        )
        cluster.wait_for_scheduler(scheduler)
        create(pod("web", scheduler=scheduler))
        assert cluster.wait_bound("web") == "b"
        create(pod("urgent", gpus=8, priority_class="high", scheduler=scheduler))
        cluster.wait(lambda: cluster.get("Pod", "on-a")["metadata"]["deletionTimestamp"])
        cluster.delete("Pod", "on-a")
        assert cluster.wait_bound("urgent") == "a"
        for name in ("on-b", "on-c", "web", "urgent"):
            cluster.delete("Pod", name)
        requests = [
            {(verb, name_of(each)): outline(each) for verb, each in reversed(server.calls)}
            for server in (whole, lean)
        ]
        whole.calls.clear()
        lean.calls.clear()
        return requests

    create(*NODES)
    theirs = requests_of("default-scheduler")
    assert {verb for verb, _ in theirs[0]} == {"filter", "prioritize", "preempt", "bind"}
    assert requests_of("extended") == theirs
