"""Leader election against a real API server, under the shipped RBAC."""

import time

import pytest

from e2e.harness.identity import NAMESPACE
from e2e.harness.rig import Rig
from muster.errors import UserError
from muster.kube.credentials import load_credentials
from muster.kube.lease import Lease

QUICK = {"duration": 3, "renew_deadline": 2, "retry_period": 0.2}


@pytest.fixture
def rig(cluster, control_plane):
    with Rig(cluster) as rig:
        yield rig


@pytest.fixture
def candidate(cluster, rig):
    def candidate(identity, kubeconfig=cluster.muster_kubeconfig, name="muster", **timing):
        return rig.open(Lease(load_credentials(kubeconfig), NAMESPACE, name, identity=identity, **timing))

    return candidate


def record(cluster):
    return cluster.get("Lease", "muster", NAMESPACE)["spec"]


def test_one_of_many_wins(cluster, rig, candidate):
    leases = [candidate(f"c{number}", rig.proxy.kubeconfig) for number in range(5)]
    creations = rig.proxy.hold("POST", "/leases")
    for lease in leases:
        rig.start(lease.acquire())
    creations.wait(5)
    creations.lift()
    cluster.wait(lambda: len(rig.proxy.seen("GET")) >= 9 and any(lease.may_write() for lease in leases))
    assert [lease.identity for lease in leases if lease.may_write()] == [record(cluster)["holderIdentity"]]


def test_a_standby_writes_nothing_and_takes_over_soon_after_a_release(cluster, rig, candidate):
    leader, standby = candidate("leader"), candidate("standby", rig.proxy.kubeconfig)
    rig.run(leader.acquire())
    acquired = rig.start(standby.acquire())
    cluster.wait(lambda: len(rig.proxy.seen("GET")) >= 2)
    assert rig.proxy.seen("PUT|POST") == []
    rig.run(leader.release())
    assert not leader.may_write()
    acquired.result(3)
    assert (record(cluster)["holderIdentity"], record(cluster)["leaseTransitions"]) == ("standby", 1)


@pytest.mark.parametrize("deleted", [False, True], ids=["frozen", "frozen and its Lease deleted"])
def test_a_leader_stops_writing_before_another_starts(cluster, rig, candidate, deleted):
    leader, standby = candidate("leader", **QUICK), candidate("standby", rig.proxy.kubeconfig, **QUICK)
    started = time.monotonic()
    rig.run(leader.acquire())
    acquired = rig.start(standby.acquire())
    cluster.wait(lambda: len(rig.proxy.seen("GET")) >= 2)
    if deleted:
        cluster.delete("Lease", "muster", NAMESPACE)
    acquired.result(30)
    assert time.monotonic() - started >= QUICK["duration"]
    assert not leader.may_write()
    rig.run(leader.hold())
    rig.run(leader.release())
    assert record(cluster)["holderIdentity"] == "standby"


def test_a_leader_rides_out_failures_but_gives_up_when_cut_off(cluster, rig, candidate):
    leader = candidate("leader", rig.proxy.kubeconfig, duration=4, renew_deadline=3, retry_period=0.2)
    rig.run(leader.acquire())
    rig.proxy.lose_reply("PUT", "/leases")
    rig.proxy.fail("PUT", "/leases")
    holding = rig.start(leader.hold())
    cluster.wait(lambda: len(rig.proxy.seen("PUT")) >= 4)
    assert leader.may_write()
    rig.proxy.hold(".*", "/leases")
    holding.result(10)
    assert not leader.may_write()


def test_the_service_account_cannot_touch_another_lease(rig, candidate):
    with pytest.raises(UserError, match="cannot take the Lease muster-system/other: missing permission"):
        rig.run(candidate("leader", name="other").acquire())


def test_a_lease_that_is_no_longer_wanted_is_not_taken(cluster, rig, candidate):
    looks = rig.proxy.hold("GET", "/leases/")
    lease = candidate("leaving", rig.proxy.kubeconfig, is_wanted=lambda: not looks.struck)
    rig.start(lease.acquire())
    looks.wait()
    looks.lift()
    cluster.wait(lambda: len(rig.proxy.seen("GET")) >= 2)
    assert rig.proxy.seen("PUT|POST") == [] and not lease.may_write()


def test_a_lease_that_is_taken_as_its_candidate_leaves_is_released(cluster, rig, candidate):
    lease = candidate("leaving", rig.proxy.kubeconfig, duration=60, renew_deadline=40, retry_period=30)
    creation = rig.proxy.hold("POST", "/leases")
    acquiring = rig.start(lease.acquire())
    creation.wait()
    acquiring.cancel()
    released = rig.start(lease.release())
    creation.lift()
    released.result(60)
    assert record(cluster)["holderIdentity"] == ""
