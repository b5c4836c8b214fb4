"""Watches fail, and objects are deleted while muster cannot see."""

import pytest

from e2e.harness.drill import BINDING, gang, members, slots
from muster.kube.resources import CRDS
from muster.sandbox.install import install_crds
from tests.builders import node, pod, pod_group, profile

WATCHED = ("/pods$", "/nodes$", "muster.dev/.*/podgroups$", "/schedulingprofiles$")


def cut(proxy, control_plane):
    proxy.cut_watches()


def expired(proxy, control_plane):
    for fault in proxy.expire_watches("|".join(WATCHED)):
        fault.wait()


def server_restarted(proxy, control_plane):
    control_plane.restart_api_server()
    proxy.cut_watches()


def silent_for_ever(proxy, control_plane):
    """It is for muster to notice."""


@pytest.mark.parametrize("fault", [cut, expired, server_restarted, silent_for_ever])
def test_what_is_deleted_in_a_gap_is_forgotten(cluster, control_plane, drill, fault):
    cluster.create(node("kept", cpu="1"), pod("tenant", cpu="1", node="kept"), node("gone", cpu="0", gpus=1))
    cluster.create(pod("heir", cpu="1"), profile("batch"), pod_group("pair", 2), pod("half", group="pair"))
    replica = drill.start()
    proxy, metric = replica.proxy, replica.endpoint.metric
    cluster.wait_unschedulable("heir", "Insufficient cpu")
    cluster.wait(lambda: cluster.pod_scheduled("half")["reason"] == "WaitingForMembers")
    cluster.wait(lambda: all(map(proxy.watching, WATCHED)))
    assert metric("muster_profile_ready", profile="batch") == 1

    proxy.silence_watches()
    doomed = {"Pod": "tenant", "Node": "gone", "PodGroup": "pair", "SchedulingProfile": "batch"}
    for kind, name in doomed.items():
        cluster.delete(kind, name)
    fault(proxy, control_plane)

    assert cluster.wait_bound("heir", timeout=90) == "kept"
    cluster.wait(lambda: cluster.pod_scheduled("half")["reason"] == "PodGroupNotFound")
    cluster.wait(lambda: metric("scheduler_cache_size", type="nodes") == 1)
    cluster.wait(lambda: metric("muster_profile_ready", profile="batch") is None)
    cluster.create(pod("orphan", scheduler="batch"), pod("needs-gone", gpus=1))
    cluster.wait_unschedulable("needs-gone", "0/1 nodes")
    assert cluster.placements() == {"heir": "kept"}
    drill.check()


def test_profiles_and_groups_are_not_listed_again_when_their_watches_resume(cluster, drill):
    proxy = drill.start().proxy

    def counts(watch):
        return [
            sum(watch == ("watch" in each.query) for each in proxy.seen("GET", path)) for path in WATCHED[2:]
        ]

    cluster.wait(lambda: counts(watch=True) == [1, 1])
    proxy.cut_watches()
    cluster.create(profile("batch"))
    cluster.wait(
        lambda: cluster.condition("SchedulingProfile", "batch", "Ready") and counts(watch=True) == [2, 2]
    )
    assert counts(watch=False) == [2, 2]  # The informer's, and kopf's.


def test_what_changes_between_the_first_list_and_kopfs_start_is_seen(cluster, drill):
    cluster.create(profile("old"))
    proxy = drill.proxy()
    kopfs_list = proxy.hold("GET", "/schedulingprofiles$", after=1)
    metric = drill.start(proxy=proxy).endpoint.metric
    kopfs_list.wait()
    cluster.wait(lambda: metric("muster_profile_ready", profile="old") == 1)
    cluster.delete("SchedulingProfile", "old")
    cluster.create(profile("new"))
    kopfs_list.lift()
    cluster.wait(lambda: metric("muster_profile_ready", profile="new") == 1)
    cluster.wait(lambda: metric("muster_profile_ready", profile="old") is None)


def test_bindings_in_flight_outlast_a_restart_of_the_api_server(cluster, control_plane, drill):
    proxy = drill.start().proxy
    held = proxy.hold(*BINDING, after=1)
    cluster.create(*slots(3), *gang("train", 3))
    held.wait(2)
    control_plane.stop_api_server()
    held.lift()
    control_plane.start_api_server()
    cluster.wait_bound(*members("train", 3))
    drill.check()


def test_the_crds_are_deleted_and_installed_again(cluster, drill):
    cluster.create(*slots(5), profile("batch"), pod_group("train", 2), pod("early", group="train"))
    replica = drill.start()
    cluster.wait(lambda: cluster.pod_scheduled("early")["reason"] == "WaitingForMembers")

    for definition in cluster.list(CRDS):
        cluster.delete(CRDS, definition["metadata"]["name"])
    cluster.wait(lambda: not cluster.list(CRDS))
    cluster.wait(lambda: cluster.pod_scheduled("early")["reason"] == "PodGroupNotFound")
    cluster.wait(lambda: replica.endpoint.metric("muster_profile_ready") is None)
    cluster.create(pod("lone", cpu="1"))
    cluster.wait_bound("lone")

    cluster.run(install_crds(cluster.client))
    cluster.create(profile("batch"), *gang("later", 2, scheduler="batch"))
    cluster.wait_bound(*members("later", 2))
    cluster.wait(lambda: cluster.status("PodGroup", "later")["phase"] == "Scheduled")
    cluster.wait(lambda: replica.proxy.watching("/schedulingprofiles$"))
    drill.check()
