"""The work that a change to one SchedulingProfile causes."""

import random
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from muster.engine import Scheduler
from muster.objects.times import timestamp
from muster.plugins.registry import built_in
from muster.reconcile.profiles import Policy
from muster.service.metrics.recorded import Metrics
from muster.service.watch.profiles import Profiles
from tests.builders import profile

COUNT = 200


class Leader:
    """Reconciles profiles, and echoes the statuses that it writes once it is told to."""

    def __init__(self):
        registry, self.metrics = built_in(), Metrics()
        self.scheduler = Mock(wraps=Scheduler(registry, lambda: 0, random.Random(0)))
        policy = Policy(self.scheduler, registry)
        self.computed = policy.status = Mock(wraps=policy.status)
        self.stored, self.written, self._echoed = {}, [], 0
        statuses = SimpleNamespace(replace=self._write, recorder=Mock())
        self.profiles = Profiles(policy, statuses, self.metrics, lambda: 0)
        self.profiles.lead()

    def create(self, name, **spec):
        serial = len(self.written)
        metadata = {"name": name, "uid": f"uid-{serial}", "creationTimestamp": timestamp(serial)}
        self.stored[name] = profile(name, **spec) | {"metadata": metadata}
        self.profiles.update(self.stored[name])

    def echo(self):
        while self._echoed < len(self.written):
            name, status = self.written[self._echoed]
            self._echoed += 1
            self.profiles.update(self.stored[name] | {"status": status})

    def is_ready(self, name):
        return self.metrics.registry.get_sample_value("muster_profile_ready", {"profile": name})

    def _write(self, resource, namespace, name, uid, status):
        self.written.append((name, status))


@pytest.mark.parametrize("spec", [{}, {"schedulerName": "shared"}], ids=["own names", "one name"])
def test_a_new_profile_costs_the_same_however_many_there_are(spec):
    leader = Leader()
    for number in range(COUNT):
        leader.create(f"team-{number}", **spec)
    leader.echo()
    assert len(leader.written) == COUNT
    assert leader.computed.call_count == 2 * COUNT
    assert leader.scheduler.serve.call_count == 1 + COUNT


def test_a_deletion_touches_only_the_rivals_for_its_name():
    leader = Leader()
    for name in ("older", "newer"):
        leader.create(name, schedulerName="shared")
    leader.create("bystander")
    leader.echo()
    leader.computed.reset_mock()
    leader.profiles.delete(leader.stored["older"])
    assert [call.args[0].name for call in leader.computed.call_args_list] == ["newer"]
    assert [leader.is_ready(name) for name in ("older", "newer", "bystander")] == [None, 1, 1]


def test_a_namesake_keeps_its_series_when_the_deletion_is_told_late():
    leader = Leader()
    leader.create("team")
    first = leader.stored["team"]
    leader.create("team")
    leader.profiles.delete(first)
    assert leader.is_ready("team") == 1
