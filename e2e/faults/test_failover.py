"""Two replicas and one Lease. timings.py measures how long a failover takes."""

import signal

from e2e.harness.drill import BINDING, ELECTED, HIGH, QUICKLY_ELECTED, gang, members, slots
from e2e.servers.proxy import WRITES
from tests.builders import pod, profile


def test_a_standby_writes_nothing_until_the_leader_is_killed(cluster, drill):
    leader, standby = drill.start_pair(*QUICKLY_ELECTED)
    cluster.create(*slots(4), profile("batch"), *gang("first", 2), pod("huge", cpu="9"))
    cluster.wait_bound(*members("first", 2))
    cluster.wait_unschedulable("huge")
    cluster.wait(lambda: standby.endpoint.metric("scheduler_cache_size", type="pods") == 2)
    assert leader.endpoint.metric("leader_election_master_status") == 1
    assert standby.endpoint.metric("leader_election_master_status") == 0
    assert standby.proxy.writes() == standby.proxy.seen(WRITES, "/leases") == []

    leader.process.kill()
    cluster.create(*gang("second", 2))
    cluster.wait_bound(*members("second", 2))
    assert len(standby.proxy.writes("/binding")) == 2
    drill.check()


def test_sigterm_finishes_a_gang_that_has_begun_to_bind_and_then_releases_the_lease(cluster, drill):
    # A Lease that outlasts the test, so that only its release can let the standby in.
    leader, standby = drill.start_pair(*ELECTED, "--leader-elect-lease-duration=1h")
    holder = drill.lease_holder()
    held = leader.proxy.hold(*BINDING, after=2)
    cluster.create(*slots(5), *gang("train", 4))
    held.wait(2)

    leader.process.signal(signal.SIGTERM)
    cluster.wait(lambda: "Stopping" in leader.process.logs())
    cluster.create(pod("late", cpu="1"))
    assert drill.lease_holder() == holder
    held.lift()
    assert leader.process.wait() == 0
    assert [each.status for each in leader.proxy.writes("/binding")] == [201] * 4

    cluster.wait_bound("late")
    assert len(standby.proxy.writes("/binding")) == 1
    drill.check()


def test_a_leader_that_was_frozen_past_its_lease_writes_nothing_and_exits(cluster, drill):
    leader, standby = drill.start_pair(*QUICKLY_ELECTED)
    leader.process.signal(signal.SIGSTOP)
    held = standby.proxy.hold(*BINDING)  # The old leader will wake to pods that are still there to take.
    cluster.create(*slots(2), *gang("train", 2), pod("huge", cpu="9"))
    held.wait(2)
    successor = drill.lease_holder()

    leader.process.signal(signal.SIGCONT)
    assert leader.process.wait() == 1
    assert "lost the Lease" in leader.process.logs()
    assert leader.proxy.writes() == []
    assert drill.lease_holder() == successor

    held.lift()
    cluster.wait_bound(*members("train", 2))
    drill.check()


def test_a_leader_that_cannot_renew_leaves_the_work_to_its_successor(cluster, drill):
    leader, standby = drill.start_pair(*QUICKLY_ELECTED)
    holder = drill.lease_holder()
    leader.proxy.hold(".*", "/leases/")
    cluster.wait(lambda: drill.lease_holder() != holder)
    cluster.create(*slots(2), *gang("train", 2))
    cluster.wait_bound(*members("train", 2))
    assert leader.process.wait() == 1
    assert leader.proxy.writes() == []
    assert len(standby.proxy.writes("/binding")) == 2
    drill.check()


def test_a_standby_whose_watch_is_behind_catches_up_before_it_schedules(cluster, drill):
    cluster.create(HIGH, pod("waiting", cpu="1"))
    leader, standby = drill.start_pair(*ELECTED)
    cluster.wait(lambda: standby.proxy.watching("/pods$"))
    standby.proxy.silence_watches("/pods$")
    cluster.create(pod("unseen", cpu="1", priority_class="high"))
    cluster.wait_unschedulable("unseen")
    cluster.create(*slots(1))
    cluster.wait_bound("unseen")
    cluster.wait(lambda: standby.endpoint.metric("scheduler_cache_size", type="nodes") == 1)

    assert leader.process.terminate() == 0
    cluster.wait(lambda: standby.endpoint.metric("scheduler_schedule_attempts_total"), timeout=60)
    assert standby.proxy.writes("/binding") == []
    drill.check()
