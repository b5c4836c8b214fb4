"""Plugins and servers that break their contracts in ways that no exception of ours describes."""

import asyncio
from datetime import timedelta

import msgspec
import pytest

from e2e.faults import approval
from e2e.harness.drill import gang, members, slots
from muster.framework import SKIP, BindPlugin, PermitPlugin, PreBindPlugin, wait
from muster.kube.resources import SCHEDULING_PROFILES
from tests.builders import pod, profile

pytestmark = pytest.mark.sandbox_only

ERRATIC = {"enabled": [{"name": "Erratic"}]}
PROFILE = profile("muster", plugins={"multiPoint": ERRATIC, "bind": ERRATIC})
VICES = {
    "waits-for-a-timedelta": 'Permit plugin "Erratic"',
    "is-cancelled-in-pre-bind": "was cancelled",
    "is-cancelled-in-bind": "was cancelled",
    "returns-true": "it returned a bool",
}


class Erratic(PermitPlugin, PreBindPlugin, BindPlugin):
    def permit(self, state, pod, node_name):
        return wait(timedelta(1)) if "waits-for-a-timedelta" in pod.labels else None

    async def pre_bind(self, state, pod, node_name, api):
        if "is-cancelled-in-pre-bind" in pod.labels:
            raise asyncio.CancelledError

    async def bind(self, state, pod, node_name, api):
        if "is-cancelled-in-bind" in pod.labels:
            raise asyncio.CancelledError
        return True if "returns-true" in pod.labels else SKIP


def test_every_attempt_gets_an_outcome_whatever_a_plugin_does(cluster, drill, tmp_path):
    cluster.create(PROFILE, *slots(1), *(pod(vice, labels={vice: "yes"}) for vice in VICES))
    drill.start(env=approval.install(tmp_path, Erratic))
    for vice, message in VICES.items():
        assert message in cluster.wait(lambda vice=vice: cluster.pod_scheduled(vice)["message"])
        cluster.patch("Pod", vice, {"metadata": {"labels": {vice: None}}})
    cluster.wait_bound(*VICES)


def test_a_profile_nested_too_deep_to_decode_is_refused(cluster, drill):
    deep = profile("deep", pluginConfig=[{"name": "NodeResourcesFit", "args": {"x": "DEEP"}}])
    body = msgspec.json.encode(deep).replace(b'"DEEP"', b"[" * 4000 + b"]" * 4000)
    cluster.request("POST", SCHEDULING_PROFILES.path(), body)
    cluster.create(*slots(2), *gang("train", 2))
    drill.start()
    cluster.wait_bound(*members("train", 2))
    assert "nested" in cluster.wait(
        lambda: cluster.condition("SchedulingProfile", "deep", "Ready")["message"]
    )
    cluster.delete("SchedulingProfile", "deep")


def test_a_404_for_pods_does_not_empty_the_nodes(cluster, drill):
    cluster.create(*slots(1), *gang("first", 1))
    muster = drill.start()
    cluster.wait_bound(*members("first", 1))
    refused = muster.proxy.fail("GET", "^/api/v1/pods$", status=404)
    muster.proxy.cut_watches("/pods")
    refused.wait()
    cluster.create(pod("probe"))
    cluster.wait_bound("probe")
    assert "Taking pods as empty" not in muster.process.logs()
    assert "Watching pods failed" in muster.process.logs()
