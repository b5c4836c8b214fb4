"""Starting `muster run`: on a bare API server, with something missing, and with a package of plugins."""

import signal
import socket

import pytest

from e2e.harness.identity import request_token
from e2e.harness.steps import ROOT, gang_status, last_words, place, refusal, verdict
from e2e.servers.proxy import Proxy
from muster.kube.resources import CRDS
from tests.builders import manifest, node, pod, pod_group, profile
from tests.world import members

PLUGINS = """
from muster.framework import NodeFilterPlugin, PermitPlugin, wait

class Doorman(PermitPlugin):
    def permit(self, state, pod, node_name):
        return wait(600)

class Touchy(NodeFilterPlugin):
    def filter_node(self, pod, node, placed):
        if "cursed" in pod.labels:
            raise RuntimeError("the inventory is down")
"""
ENTRY_POINTS = """
[muster.plugins]
Doorman = extras:Doorman
Touchy = extras:Touchy
Absent = extras:Absent
"""


@pytest.fixture
def extended_muster(start_muster, tmp_path):
    """A muster beside which a package of plugins is installed."""
    (tmp_path / "extras.py").write_text(PLUGINS)
    (metadata := tmp_path / "extras-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: extras\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    return start_muster(env={"PYTHONPATH": str(tmp_path)})


def test_on_a_bare_api_server_the_crds_are_all_that_it_needs(cluster, start_muster):
    for each in cluster.list(CRDS):
        cluster.delete(CRDS, each["metadata"]["name"])
    cluster.wait(lambda: not cluster.list(CRDS))
    line = last_words(start_muster(kubeconfig=cluster.kubeconfig))
    assert line.endswith(".scheduling.muster.dev is not installed; run `kubectl apply -k crds`")

    cluster.kubectl("apply", "-k", ROOT / "crds")
    cluster.kubectl("wait", "--for=condition=Established", "crds", "--all")
    muster = start_muster(kubeconfig=cluster.kubeconfig)
    cluster.create(node("a"))
    assert place(cluster, pod("web")) == "a"
    assert muster.terminate() == 0
    assert {line.split()[1] for line in muster.logs().splitlines()} == {"INFO"}, muster.logs()


def test_a_missing_kubeconfig(start_muster, tmp_path):
    path = tmp_path / "absent"
    assert last_words(start_muster(kubeconfig=path)) == (
        f"muster: cannot read kubeconfig {path}: No such file or directory; check --kubeconfig or KUBECONFIG"
    )


def test_an_unreachable_server(control_plane, start_muster):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        kubeconfig = control_plane.write_kubeconfig("nowhere", "token", f"https://{address}")
        line = last_words(start_muster(kubeconfig=kubeconfig))
    assert address in line and "check that the cluster is up" in line


def test_credentials_that_are_rejected(control_plane, start_muster):
    line = last_words(start_muster(kubeconfig=control_plane.write_kubeconfig("stranger", "expired")))
    assert "rejected the credentials; log in again" in line


def test_missing_permissions(cluster, control_plane, start_muster):
    cluster.create(manifest("v1", "ServiceAccount", "powerless", "default"))
    token = cluster.run(request_token(cluster.client, "powerless", "default"))
    line = last_words(start_muster(kubeconfig=control_plane.write_kubeconfig("powerless", token)))
    assert "missing permission" in line and "cannot list resource" in line and "manifests/rbac.yaml" in line


@pytest.mark.parametrize(
    ("flags", "fault"),
    [
        (["--leader-elect=maybe"], '--leader-elect must be true or false, not "maybe"'),
        (["--leader-elect", "-v=2", "--leader-elect-lease-duration=5s"], "must be longer than renewDeadline"),
    ],
    ids=["boolean", "durations"],
)
def test_a_bad_flag(start_muster, flags, fault):
    assert fault in last_words(start_muster(*flags))


def test_a_faulty_plugin_spoils_only_its_own_pods_and_profiles(cluster, extended_muster):
    for name in ("Touchy", "Absent"):
        cluster.create(profile(name.lower(), plugins={"filter": {"enabled": [{"name": name}]}}))
    cluster.create(node("a"))
    assert "Absent is installed, but cannot be loaded" in verdict(cluster, "absent", "InvalidSpec")["message"]

    fault = 'running Filter plugin "Touchy": the inventory is down'
    assert refusal(cluster, pod("cursed", scheduler="touchy", labels={"cursed": ""}), fault) == fault
    assert cluster.pod_scheduled("cursed")["reason"] == "SchedulerError"
    assert place(cluster, pod("healthy", scheduler="touchy")) == "a"

    cluster.patch("Pod", "cursed", {"metadata": {"labels": None}})
    assert cluster.wait_bound("cursed") == "a"
    assert fault in extended_muster.logs() and "Traceback" not in extended_muster.logs()


def test_a_gang_in_permit_holds_its_room_until_its_profile_is_deleted(cluster, extended_muster):
    cluster.create(profile("guarded", plugins={"permit": {"enabled": [{"name": "Doorman"}]}}))
    cluster.create(node("a"), pod_group("train", 2), *members("train", 2, cpu="2", scheduler="guarded"))
    gang_status(
        cluster, "train", "waits for the plugin Doorman", phase="Scheduling", reason="WaitingInPermit"
    )
    refusal(cluster, pod("web", cpu="1"), saying="1 Insufficient cpu")

    cluster.delete("SchedulingProfile", "guarded")
    cluster.wait_bound("web")
    assert cluster.placements() == {"web": "a"}


@pytest.fixture
def as_pid_1():
    """A process that is started now inherits what PID 1 has: a SIGTERM without a handler is dropped."""
    before = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGTERM, before)


@pytest.mark.parametrize("asking_for", ["/version", "/nodes", "/leases/"])
def test_a_sigterm_during_start_up_ends_it_without_the_lease(cluster, start_muster, as_pid_1, asking_for):
    with Proxy(cluster.muster_kubeconfig) as proxy:
        held = proxy.hold("GET", asking_for)
        muster = start_muster("--leader-elect=true", kubeconfig=proxy.kubeconfig)
        held.wait()
        muster.signal(signal.SIGTERM)
        assert muster.wait() == 0  # With the request still unanswered: an answer could overtake the signal.
        held.lift()
        assert proxy.seen("PUT|POST", "/leases") == []
