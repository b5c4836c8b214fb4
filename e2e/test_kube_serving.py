"""The HTTPS port, with a real API server deciding who may read the metrics."""

import http.client
import socket
import ssl
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry, Gauge

from e2e.harness.rig import Rig
from muster.errors import UserError
from muster.service.http.authorization import CACHE_SECONDS, Authorizer
from muster.service.http.certificates import self_signed_key_pair
from muster.service.http.serving import serve


@pytest.fixture
def rig(cluster, control_plane):
    with Rig(cluster) as rig:
        yield rig


class Site:
    def __init__(self, rig, port=None, **files):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = port or free.getsockname()[1]
        self.state = state = SimpleNamespace(not_ready=None, now=0)
        registry = CollectorRegistry()
        Gauge("answer", "A test value.", registry=registry).set(42)
        checks = {"live": lambda: None, "ready": lambda: state.not_ready}
        authorizer = Authorizer(rig.client, clock=lambda: state.now)
        rig.open(serve("127.0.0.1", self.port, registry=registry, authorizer=authorizer, **checks, **files))

    def get(self, path, token=None):
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=30)
        try:
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()


def test_probes_are_open_and_ask_nothing_of_the_api_server(rig):
    site = Site(rig)
    assert site.get("/readyz") == (200, "ok")
    site.state.not_ready = "pods are not listed yet"
    assert site.get("/readyz") == (500, "pods are not listed yet")
    assert site.get("/livez") == site.get("/healthz") == (200, "ok")
    assert rig.proxy.seen() == []


def test_metrics_need_a_token_that_rbac_allows(cluster, control_plane, rig):
    site = Site(rig)
    assert site.get("/metrics")[0] == site.get("/metrics", "unknown")[0] == 401
    assert site.get("/metrics", cluster.muster_token)[0] == 403
    status, text = site.get("/metrics", control_plane.admin_token)
    assert status == 200
    assert "answer 42.0" in text


def test_a_verdict_is_kept_briefly_and_an_outage_lets_nobody_in(control_plane, rig):
    site = Site(rig)
    assert site.get("/metrics", control_plane.admin_token)[0] == 200
    rig.proxy.fail("POST", "/tokenreviews")
    assert site.get("/metrics", control_plane.admin_token)[0] == 200
    site.state.now += CACHE_SECONDS
    assert site.get("/metrics", control_plane.admin_token)[0] == 503
    assert site.get("/metrics", control_plane.admin_token)[0] == 200


def test_a_malformed_request_leaves_no_token_in_the_log(rig, caplog):
    assert Site(rig).get("/metrics", "s3cr3t\x01")[0] == 400
    assert "s3cr3t" not in caplog.text


def test_a_given_certificate_is_followed_as_it_is_renewed(rig, tmp_path):
    pair = tmp_path / "pair.pem"
    pair.write_bytes(self_signed_key_pair())
    site = Site(rig, cert_file=pair, key_file=pair)
    assert ssl.get_server_certificate(("127.0.0.1", site.port)) in pair.read_text()
    pair.write_bytes(renewed := self_signed_key_pair())
    assert ssl.get_server_certificate(("127.0.0.1", site.port)) in renewed.decode()
    pair.write_text("half written")
    assert ssl.get_server_certificate(("127.0.0.1", site.port)) in renewed.decode()


def test_a_bad_start_is_one_line(rig, tmp_path):
    with pytest.raises(UserError, match="address already in use; change --bind-address or --secure-port"):
        Site(rig, port=Site(rig).port)
    with pytest.raises(UserError, match="must be given together"):
        Site(rig, cert_file=tmp_path / "absent")
    with pytest.raises(UserError, match="absent: No such file"):
        Site(rig, cert_file=tmp_path / "absent", key_file=tmp_path / "absent")
