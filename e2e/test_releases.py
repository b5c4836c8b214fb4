"""muster follows the release that the API server says it is. A proxy gives the answer to /version."""

import json
import subprocess
import sys

import pytest
import yaml

from e2e.harness.endpoint import Endpoint
from e2e.servers.proxy import Proxy
from tests.builders import node, pod

pytestmark = pytest.mark.sandbox_only

IMPATIENT = """
from muster.__main__ import main
from muster.service import release

release.POLL_SECONDS = 0.05
main()
"""


def claiming(proxy, minor):
    return proxy.answer("GET", "^/version", {"major": "1", "minor": minor}, times=10**6)


def test_muster_restarts_in_place_when_the_server_is_upgraded(cluster, control_plane, stage):
    def follows(server, followed):
        return endpoint.metric("muster_kubernetes_release_info", server=server, followed=followed) == 1

    endpoint = Endpoint(control_plane.admin_token)
    with Proxy(cluster.muster_kubeconfig) as proxy:
        before = claiming(proxy, "35+")
        command = [
            sys.executable,
            "-c",
            IMPATIENT,
            "run",
            f"--kubeconfig={proxy.kubeconfig}",
            *endpoint.flags,
        ]
        process = stage.adopt(control_plane.workspace.spawn("muster", command))
        cluster.wait(lambda: "Scheduling for" in process.logs(), timeout=60)
        assert follows("1.35", "1.35")
        claiming(proxy, "99")
        before.lift()
        cluster.wait(lambda: process.logs().count("Scheduling for") == 2, timeout=60)
        assert follows("1.99", "1.37")
        assert endpoint.metric("muster_kubernetes_release_unknown") == 1
        cluster.create(node("a"), pod("web"))
        assert cluster.wait_bound("web") == "a"
        assert process.logs().count("newer than muster knows") == 1
        assert process.terminate() == 0


@pytest.mark.parametrize(("flags", "outcome"), [([], "Pending"), (["--kubernetes-version=1.34"], "Fits")])
def test_explain_takes_the_clusters_release_unless_it_is_given_one(cluster, flags, outcome):
    cluster.create(node("a"))
    needy = pod("web", hostNetwork=True, hostUsers=False)
    with Proxy(cluster.kubeconfig) as proxy:
        claiming(proxy, "36")
        command = [sys.executable, "-m", "muster", "explain", "-f", "-", "-o", "json", *flags]
        printed = subprocess.check_output(
            [*command, f"--kubeconfig={proxy.kubeconfig}"], input=yaml.safe_dump(needy), text=True
        )
    assert json.loads(printed)["findings"][0]["pods"][0]["outcome"] == outcome
