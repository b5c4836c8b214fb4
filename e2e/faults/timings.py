"""What depends on the wall clock, with the default settings. Only `make faults` runs it."""

import signal
import time

import pytest

from e2e.faults import approval
from e2e.harness.drill import ELECTED, slots
from tests.builders import manifest, pod


@pytest.fixture
def seconds_to_bind(cluster, capsys):
    def measure(what, since):
        cluster.create(pod("probe"))
        cluster.wait_bound("probe", timeout=60)
        seconds = time.monotonic() - since
        with capsys.disabled():
            print(f"\nA new pod is bound {seconds:.2f} s after {what}")
        return seconds

    return measure


@pytest.mark.parametrize(("ending", "limit"), [(signal.SIGTERM, 3), (signal.SIGKILL, 20)])
def test_failover(cluster, drill, seconds_to_bind, ending, limit):
    cluster.create(*slots(1))
    leader, standby = drill.start_pair(*ELECTED)
    signalled = time.monotonic()
    leader.process.signal(ending)
    cluster.wait(lambda: not leader.process.running or "Stopping" in leader.process.logs())
    assert seconds_to_bind(f"the leader gets {ending.name}", signalled) < limit
    assert standby.proxy.writes("/binding")


def test_a_noisy_tenant(cluster, drill, seconds_to_bind):
    cluster.create(manifest("v1", "Namespace", "noisy"), *slots(100))
    cluster.create_many(pod(f"hopeless-{n}", cpu=f"{2000 + n}m", namespace="noisy") for n in range(5000))
    drill.start()
    assert seconds_to_bind("a start behind 5,000 hopeless pods, all different", time.monotonic()) < 10


def test_a_stuck_leader_gives_up_the_lease_and_fails_its_probe(cluster, drill, tmp_path):
    cluster.create(approval.PROFILE, *slots(1))
    endpoint = drill.start(*ELECTED, env=approval.install(tmp_path)).endpoint
    cluster.wait(drill.lease_holder)
    cluster.create(pod("poison", labels={"hang": "true"}))
    cluster.wait(lambda: not drill.lease_holder(), timeout=90)
    assert endpoint.probe("/livez") != 200
