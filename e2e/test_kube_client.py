"""Requests, credentials and Events against a real API server."""

import asyncio
import json
import sys
import time
from contextlib import asynccontextmanager, suppress

import kopf
import pytest

from e2e.harness.rig import Rig
from e2e.harness.stage import Stage
from muster.kube import connections, events
from muster.kube.credentials import load_credentials
from muster.kube.errors import ApiError, Fenced, Unreachable, explain
from muster.kube.events import ObjectRef, Recorder
from muster.kube.resources import NODES, PODS, SCHEDULING_PROFILES
from muster.kube.session import open_session
from muster.kube.writer import Writer
from muster.service.http.certificates import self_signed_key_pair
from tests.builders import pod, profile


@pytest.fixture
def rig(cluster, control_plane):
    with Rig(cluster) as rig:
        yield rig


@pytest.fixture
def edited(cluster, tmp_path):
    """muster's kubeconfig with another user, or with more said about the cluster."""

    def edited(user=None, **fields):
        config = json.loads(cluster.muster_kubeconfig.read_text())
        config["clusters"][0]["cluster"] |= {name.replace("_", "-"): value for name, value in fields.items()}
        config["users"][0]["user"] = user or config["users"][0]["user"]
        (tmp_path / "config").write_text(json.dumps(config))
        return tmp_path / "config"

    return edited


def bind(client, name, **options):
    binding = {"metadata": {"name": name}, "target": {"name": "a"}}
    return client.request("POST", PODS.path("default", name, "binding"), binding, **options)


def test_a_failure_carries_the_servers_reason(cluster, rig):
    cluster.create(pod("web"))
    rig.run(bind(rig.client, "web"))
    with pytest.raises(ApiError, match="already assigned") as raised:
        rig.run(bind(rig.client, "web"))
    assert (raised.value.status, raised.value.reason) == (409, "Conflict")


def test_delete_spares_another_pod_of_the_same_name(cluster, rig):
    uid = cluster.create(pod("web"))["metadata"]["uid"]
    with pytest.raises(ApiError, match="does not match the UID"):
        rig.run(rig.client.delete(PODS, "web", "default", uid="another"))
    rig.run(rig.client.delete(PODS, "web", "default", uid=uid))
    assert cluster.get("Pod", "web") is None


def test_a_429_is_retried_when_the_server_says(cluster, rig):
    cluster.create(pod("web"))
    rig.proxy.throttle("POST", "/binding", retry_after=2)
    started = time.monotonic()
    rig.run(bind(rig.client, "web"))
    assert time.monotonic() - started >= 2
    assert [request.status for request in rig.proxy.writes()] == [None, 201]


def test_the_fence_stops_a_write_that_was_waiting_to_be_retried(cluster, rig):
    cluster.create(pod("web"))
    throttled = rig.proxy.throttle("POST", "/binding")
    rig.client.may_write = lambda: not throttled.struck
    with pytest.raises(Fenced):
        rig.run(bind(rig.client, "web"))
    assert len(rig.proxy.writes()) == 1
    assert "nodeName" not in rig.run(rig.client.get(PODS, "web", "default"))["spec"]


def test_a_write_whose_reply_is_lost_is_not_sent_twice(cluster, rig):
    cluster.create(pod("web"))
    rig.proxy.lose_reply("POST", "/binding")
    with pytest.raises(Unreachable):
        rig.run(bind(rig.client, "web"))
    assert [request.status for request in rig.proxy.writes()] == [201]


def test_a_late_reply_is_not_taken_for_the_next_requests(cluster, rig):
    cluster.create(pod("web"))
    held = rig.proxy.hold("POST", "/binding")
    with pytest.raises(Unreachable, match="no answer in time"):
        rig.run(bind(rig.client, "web", timeout=0.2))
    held.lift()
    assert rig.run(rig.client.get(PODS, "web", "default"))["kind"] == "Pod"


def test_a_short_timeout_does_not_outlive_its_request(cluster, rig):
    cluster.create(pod("web"))
    rig.run(rig.client.request("GET", "/version", timeout=1))
    first, second = rig.proxy.hold("POST", "/binding"), rig.proxy.hold("GET", "/version")
    binding = rig.start(bind(rig.client, "web"))
    first.wait()
    with pytest.raises(Unreachable, match="no answer in time"):
        rig.run(rig.client.request("GET", "/version", timeout=1))
    first.lift()
    second.lift()
    assert json.loads(binding.result(60))["status"] == "Success"


def burst(rig, size):
    """Returns how many connections were open while all of its requests were in flight."""
    held = rig.proxy.hold("GET", "/version")
    requests = [rig.start(rig.client.request("GET", "/version")) for _ in range(size)]
    held.wait(size)
    peak = rig.proxy.connections
    held.lift()
    for request in requests:
        request.result(60)
    return peak


def test_the_connections_of_a_burst_are_closed_once_idle(cluster, rig, monkeypatch):
    monkeypatch.setattr(connections, "_IDLE_SECONDS", 0.2)
    assert burst(rig, 5) == 5
    cluster.wait(lambda: rig.proxy.connections == 0)


def test_a_trickle_of_requests_keeps_some_connections_of_a_burst_for_the_next(cluster, rig, monkeypatch):
    monkeypatch.setattr(connections, "_MAX_IDLE", 3)
    monkeypatch.setattr(connections, "_SPARE_SECONDS", 0.2)
    monkeypatch.setattr(connections, "_REST_SECONDS", 0)
    burst(rig, 5)
    cluster.wait(lambda: rig.proxy.connections == 3)
    # Each connection that is used from now on closes soon after.
    monkeypatch.setattr(connections, "_IDLE_SECONDS", 0.2)
    for _ in range(3):
        rig.run(rig.client.request("GET", "/version"))
    cluster.wait(lambda: rig.proxy.connections == 0, timeout=20)


def test_a_burst_that_follows_another_opens_no_connection(cluster, rig, monkeypatch):
    monkeypatch.setattr(connections, "_MAX_IDLE", 3)
    monkeypatch.setattr(connections, "_SPARE_SECONDS", 30)
    burst(rig, 5)
    monkeypatch.setattr(connections.Pool, "_connect", lambda pool: pytest.fail("a connection was opened"))
    assert burst(rig, 5) == 5


def test_a_rotated_token_is_picked_up_on_a_401(cluster, rig, edited, tmp_path):
    (tmp_path / "token").write_text("expired")
    client = rig.connect(edited({"tokenFile": "token"}))
    with pytest.raises(ApiError) as raised:
        rig.run(client.list(NODES))
    assert "rejected the credentials" in explain(raised.value)
    (tmp_path / "token").write_text(cluster.muster_token)
    assert rig.run(client.list(NODES)) == []


def test_an_exec_plugin_logs_in(cluster, rig, edited):
    reply = {"name": "REPLY", "value": json.dumps({"status": {"token": cluster.muster_token}})}
    plugin = {"command": sys.executable, "args": ["-c", "import os; print(os.environ['REPLY'])"]}
    user = {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "env": [reply], **plugin}}
    assert rig.run(rig.connect(edited(user)).list(NODES)) == []


@pytest.mark.sandbox_only
def test_a_renewed_client_certificate_gets_new_connections(tmp_path):
    trusted, pair = tmp_path / "trusted.pem", tmp_path / "pair.pem"
    trusted.write_bytes(self_signed_key_pair())
    pair.write_bytes(self_signed_key_pair())
    with Stage(api_server_flags=[f"--client-ca-file={trusted}"]) as stage, Rig(stage.cluster) as rig:
        config = json.loads(stage.cluster.kubeconfig.read_text())
        config["users"][0]["user"] = {"client-certificate": pair.name, "client-key": pair.name}
        (tmp_path / "config").write_text(json.dumps(config))
        client = rig.connect(tmp_path / "config")

        async def stream():
            return b"".join([chunk async for chunk in client.stream("/api", {}, silence=30)])

        for attempt in (stream(), client.request("GET", "/api")):
            with pytest.raises(ApiError, match="Unauthorized"):
                rig.run(attempt)
        pair.write_bytes(trusted.read_bytes())
        assert b"APIVersions" in rig.run(client.request("GET", "/api"))
        assert b"APIVersions" in rig.run(stream())


@asynccontextmanager
async def tunnel_to(port):
    """An HTTP proxy that takes every CONNECT to one local port. Yields its URL and what it was asked."""
    asked, pipes = [], []

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def connect(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        pipes.append(asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer)))

    async with await asyncio.start_server(connect, "127.0.0.1") as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", asked
        await asyncio.gather(*pipes)


@pytest.mark.parametrize("proxied", [False, True])
def test_the_certificate_is_checked_against_tls_server_name(cluster, control_plane, rig, edited, proxied):
    cluster.create(pod("web"))
    url, asked = rig.open(tunnel_to(control_plane.port))
    route = {"proxy_url": url} if proxied else {}
    with pytest.raises(Unreachable, match="not valid for 'elsewhere'"):
        rig.run(bind(rig.connect(edited(tls_server_name="elsewhere", **route)), "web"))
    rig.run(bind(rig.connect(edited(tls_server_name="localhost", **route)), "web"))
    assert cluster.placements() == {"web": "a"}
    assert len(asked) == 2 * proxied
    assert cluster.muster_token not in "".join(asked)


def test_kopf_logs_in_again_when_the_token_has_rotated(cluster, rig, edited, tmp_path):
    cluster.create(profile("binpack"))
    (tmp_path / "token").write_text("expired")
    credentials = load_credentials(edited({"tokenFile": "token"}))
    (tmp_path / "token").write_text(cluster.muster_token)
    registry, settings, seen, stop = kopf.OperatorRegistry(), kopf.OperatorSettings(), [], asyncio.Event()
    settings.scanning.disabled, settings.posting.enabled = True, False

    @kopf.on.login(registry=registry)
    async def login(**_):
        return kopf.AiohttpSession(server=credentials.server, aiohttp_session=open_session(credentials))

    @kopf.on.event(SCHEDULING_PROFILES.api_version, SCHEDULING_PROFILES.plural, registry=registry)
    async def on_profile(name, **_):
        seen.append(name)
        stop.set()

    options = {"standalone": True, "clusterwide": True, "stop_flag": stop}
    rig.run(kopf.operator(registry=registry, settings=settings, **options))
    assert seen == ["binpack"]


@pytest.fixture
def record(rig):
    """Records an Event and waits for the writes that are due."""
    writer = Writer()
    rig.start(writer.run())
    recorder = Recorder(rig.client, writer)

    def record(note="no room", regarding=None, controller="muster"):
        regarding = regarding or ObjectRef("v1", "Pod", "default", "web", "uid")
        rig.call(recorder.record, regarding, "Warning", "Tested", "Scheduling", note, controller)
        rig.run(writer.drain())

    return record


def test_repeats_fold_into_a_series_that_is_written_late(cluster, rig, record, monkeypatch):
    monkeypatch.setattr(events, "_UPDATE_SECONDS", 1)
    for _ in range(20):
        record("again")
    record("something else")

    def counts():
        return {e["note"]: e.get("series", {}).get("count") for e in cluster.events(reason="Tested")}

    cluster.wait(lambda: counts().items() >= {"again": 20, "something else": None}.items())
    assert len(rig.proxy.writes()) < 10


def test_behind_a_long_backlog_only_the_latest_event_of_an_object_and_reason_waits(cluster, rig, monkeypatch):
    monkeypatch.setattr(events, "_LONG_BACKLOG", 2)
    writer = Writer()
    recorder = Recorder(rig.client, writer)
    said = [("web", "Waits", f"{count} ahead") for count in range(50, 0, -1)]
    for name, reason, note in [*said, ("web", "Starts", "bound"), ("db", "Waits", "no room")]:
        regarding = ObjectRef("v1", "Pod", "default", name, f"uid-{name}")
        rig.call(recorder.record, regarding, "Warning", reason, "Scheduling", note, "muster")

    rig.start(writer.run())
    rig.run(writer.drain())

    notes = {each["note"] for reason in ("Waits", "Starts") for each in cluster.events(reason=reason)}
    assert notes == {"50 ahead", "49 ahead", "1 ahead", "bound", "no room"}


def test_an_event_is_cut_to_what_the_server_accepts(cluster, record):
    name = "a" * 235 + "-" + "b" * 17
    record("€" * 1000, ObjectRef(SCHEDULING_PROFILES.api_version, "SchedulingProfile", None, name, "u"), name)
    [event] = [each for each in cluster.events() if each["regarding"]["name"] == name]
    assert event["note"] == "€" * 340 + " ..."


def test_an_event_survives_a_lost_reply_and_its_own_expiry(cluster, rig, record):
    rig.proxy.lose_reply("POST", "/events")
    record("lost")
    cluster.wait(lambda: [request.status for request in rig.proxy.writes()] == [201, 409])
    [event] = [each for each in cluster.events() if each.get("note") == "lost"]
    cluster.delete("Event", event["metadata"]["name"])
    record("lost")
    assert [each["series"]["count"] for each in cluster.events() if each.get("note") == "lost"] == [2]
