"""A plugin may watch, read and write any kind, and one that cannot be had stops nothing."""

import json
import os
import subprocess
import sys

import pytest

from e2e.harness.drill import ELECTED
from e2e.harness.drill import drill as drill
from e2e.harness.identity import NAMESPACE, SERVICE_ACCOUNT
from e2e.harness.steps import place, refusal
from tests.builders import manifest, node, pod, profile

PLUGIN = """
from muster.framework import PreBindPlugin, PreFilterPlugin, Reads, Watch, always, unresolvable

class Ticketed(PreFilterPlugin, PreBindPlugin):
    reads = Reads.CLUSTER
    watches = (Watch("example.com/v1", "Ticket"), Watch("v1", "ConfigMap"), Watch("example.net/v1", "Load"))

    def events_to_register(self):
        return {"TicketAdd": always}

    def pre_filter(self, state, pod):
        if not self.cluster.stores["Ticket"].get(pod.namespace, pod.name):
            return unresolvable("no ticket")

    async def pre_bind(self, state, pod, node_name, api):
        ticket = await api.get("example.com/v1", "Ticket", pod.namespace, pod.name)
        await api.replace(ticket | {"usedOn": node_name})
"""
RBAC = "rbac.authorization.k8s.io/v1"
TICKETS = "/apis/example.com/v1/namespaces/default/stubs"  # A plural that only discovery can tell.
TICKETED = profile("ticketed", plugins={"multiPoint": {"enabled": [{"name": "Ticketed"}]}})


@pytest.fixture
def installed(tmp_path):
    """The environment in which the plugin is installed."""
    (tmp_path / "tickets.py").write_text(PLUGIN)
    (metadata := tmp_path / "tickets-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: tickets\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[muster.plugins]\nTicketed = tickets:Ticketed\n")
    return {"PYTHONPATH": str(tmp_path)}


def define_tickets(cluster):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Ticket", "plural": "stubs"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    cluster.create(
        manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "stubs.example.com", spec=spec)
    )
    cluster.wait(lambda: cluster.serves("example.com/v1"))


def issue_ticket(cluster, name):
    cluster.create(manifest("example.com/v1", "Ticket", name, "default"))


def allow(cluster, *verbs):
    rule = {"apiGroups": ["example.com"], "resources": ["stubs"], "verbs": verbs}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "tickets"}
    subject = {"kind": "ServiceAccount", "name": SERVICE_ACCOUNT, "namespace": NAMESPACE}
    cluster.create(
        manifest(RBAC, "ClusterRole", "tickets", rules=[rule]),
        manifest(RBAC, "ClusterRoleBinding", "tickets", roleRef=role, subjects=[subject]),
    )


def explained(cluster, env, name, kubeconfig):
    command = [
        sys.executable,
        "-m",
        "muster",
        "explain",
        f"pod/{name}",
        "-ojson",
        f"--kubeconfig={kubeconfig}",
    ]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["findings"][0]["pods"][0]["outcome"]


def test_a_kind_is_empty_until_it_is_served_and_allowed(cluster, drill, installed):
    cluster.create(node("a"), TICKETED)
    replica = drill.start(env=installed)
    assert place(cluster, pod("plain")) == "a"
    refusal(cluster, pod("web", scheduler="ticketed"), saying="no ticket")

    define_tickets(cluster)
    issue_ticket(cluster, "web")
    allow(cluster, "list", "watch", "get", "update")
    assert cluster.wait_bound("web") == "a"
    assert json.loads(cluster.request("GET", f"{TICKETS}/web"))["usedOn"] == "a"
    cluster.wait(lambda: len(replica.proxy.seen("GET", "/configmaps$")) > 1)
    for line in ("the kind Ticket of example.com/v1 as empty", "configmaps as empty until RBAC"):
        assert replica.process.logs().count(line) == 1


def test_kinds_that_may_only_be_listed_or_whose_api_is_down_stop_nothing(cluster, drill, installed):
    define_tickets(cluster)
    allow(cluster, "list", "get", "update")
    cluster.create(node("a"), TICKETED, pod("web", scheduler="ticketed"))
    proxy = drill.proxy()
    proxy.fail("GET", "/example.net/", status=503, times=1000)
    replica = drill.launch(*ELECTED, proxy=proxy, env=installed)
    assert explained(cluster, installed, "web", proxy.kubeconfig) == "Pending"
    cluster.wait(lambda: any("watch" in each.query for each in proxy.seen("GET", "/stubs$")))
    issue_ticket(cluster, "web")
    assert cluster.wait_bound("web") == "a"
    for kind in ("Ticket", "Load"):
        assert replica.process.logs().count(f"Watching the kind {kind}") == 1


def test_explain_reads_the_kind_if_it_is_served(cluster, control_plane, installed):
    cluster.create(node("a"), TICKETED, pod("web", scheduler="ticketed"))
    assert explained(cluster, installed, "web", cluster.kubeconfig) == "Pending"
    define_tickets(cluster)
    issue_ticket(cluster, "web")
    assert explained(cluster, installed, "web", cluster.kubeconfig) == "Fits"
