"""What `muster dashboard` serves, and to whom. browser.py has what a browser makes of it."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from e2e.harness.dashboard import dashboard
from muster.errors import UserError
from muster.offline.dashboard.server import listen
from tests.builders import node, pod


def ask(port, path="/state", method="GET", **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_it_follows_the_cluster_and_answers_only_to_a_local_name(cluster):
    cluster.create(node("a", gpus=8, rack="r1"))
    with dashboard(cluster.kubeconfig) as port:
        assert "8 of 8 GPUs free" in ask(port)[1]
        cluster.create(pod("train", gpus=6, node="a"))
        cluster.wait(lambda: "2 of 8 GPUs free" in ask(port)[1])
        version = json.loads(ask(port)[1])["version"]
        assert json.loads(ask(port, f"/state?have={version}")[1])["content"] is None

        hosts = ["localhost:9000", "example.com", f"localhost.example.com:{port}", ""]
        assert [ask(port, Host=host)[0] for host in hosts] == [200, 403, 403, 403]
        assert ask(port, method="POST")[0] == 405


def test_it_listens_on_loopback_and_says_if_the_port_is_in_use():
    with listen(0) as first:
        address, port = first.getsockname()
        assert address == "127.0.0.1"
        with pytest.raises(UserError, match="address already in use; choose another with --port"):
            listen(port)
