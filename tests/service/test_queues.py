"""When TeamQueues are put in force, and what their statuses and gauges cost."""

import asyncio
import random
from collections import Counter
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from muster.engine import Scheduler
from muster.objects.times import timestamp
from muster.plugins.registry import built_in
from muster.reconcile.team_queues import TeamQueues
from muster.service.execute.queue_statuses import RATE_BESIDE_BINDS, USAGE_RATE, VERDICT_RATE, QueueStatuses
from muster.service.metrics.queues import MAX_QUEUES, MAX_RESOURCES, queue_gauges
from muster.service.watch.team_queues import Queues
from tests.builders import GPU, node, pod, team_queue
from tests.world import World


class Server:
    """The stored TeamQueues, the instances that watch them, and the time."""

    def __init__(self):
        self.now = 1_800_000_000.0
        self.stored, self.instances, self.writes = {}, [], []
        self._version = 0

    def put(self, *manifests):
        for each in manifests:
            name = each["metadata"]["name"]
            old = self.stored.get(name, {"metadata": {"generation": 0}})
            metadata = {"name": name, "uid": name, "generation": old["metadata"]["generation"] + 1}
            self._store(old | {"metadata": metadata, "spec": each["spec"]})

    def write_status(self, name, status):
        self._store(self.stored[name] | {"status": status})

    def run(self, seconds):
        """Returns the names of the queues that were written."""
        before = len(self.writes)
        for _ in range(seconds):
            self.now += 1
            for each in self.instances:
                each.turn()
        return self.writes[before:]

    def _store(self, manifest):
        self._version += 1
        manifest["metadata"] = manifest["metadata"] | {"resourceVersion": str(self._version)}
        self.stored[manifest["metadata"]["name"]] = manifest
        for each in self.instances:
            each.queues.update(manifest)


class Instance:
    """A leader whose engine reports the usage that the test gives it."""

    def __init__(self, server):
        self.server, self.used, self.is_binding, self.is_leading = server, Counter(), False, True
        self._engine = Scheduler(built_in(), lambda: server.now, random.Random(0))
        self.scheduler = Mock(wraps=self._engine, view=lambda: SimpleNamespace(queues=self.reports))
        self.core = SimpleNamespace(scheduler=self.scheduler, tell=lambda method: method())
        self.queues, self.recorder, self._sent, self._due = TeamQueues(self.scheduler), Mock(), [], 0
        writer = SimpleNamespace(replace=lambda *call: self._sent.append(call), recorder=self.recorder)
        self.statuses = QueueStatuses(
            self.core, self.queues, writer, lambda: self.is_binding, lambda: server.now
        )
        server.instances.append(self)
        for each in server.stored.values():
            self.queues.update(each)

    def reports(self, names=None):
        return {
            name: each._replace(
                resources={key: it._replace(used=self.used[name]) for key, it in each.resources.items()}
            )
            for name, each in self._engine.view().queues(names).items()
        }

    def turn(self):
        if self.queues.has_changes:
            self.queues.apply()
            self._due = 0
        if self.is_leading and self.server.now >= self._due:
            self._due = self.server.now + asyncio.run(self.statuses.write_round())
        while self._sent:
            _, _, name, _, status = self._sent.pop(0)
            self.server.writes.append(name)
            self.server.write_status(name, status)

    def events(self):
        return [call.args[2] for call in self.recorder.record.call_args_list]


def many(count):
    return [team_queue(f"team-{number}", 0) for number in range(count)]


@pytest.fixture
def server():
    return Server()


def used(server, name):
    return server.stored[name]["status"]["resources"][0]["used"]


def test_a_burst_of_queues_is_applied_once_and_attempts_wait_for_it(server):
    instance = Instance(Server())
    server.put(*many(1000))

    async def main():
        listed, applied = asyncio.Event(), asyncio.Event()
        queues = Queues(instance.core, instance.queues, Mock(hurry=applied.set))
        running = asyncio.create_task(queues.run(listed))
        listed.set()
        for each in server.stored.values():
            queues.update(each)
            await asyncio.sleep(0)
        assert queues.is_settling
        await applied.wait()
        assert not queues.is_settling
        running.cancel()

    asyncio.run(main())
    assert [len(call.args[0]) for call in instance.scheduler.set_queues.call_args_list] == [1000]


def test_usage_is_written_every_five_seconds_at_most_and_a_verdict_at_once(server):
    leader = Instance(server)
    server.put(team_queue("a", 1))
    assert server.run(60) == ["a"]
    writes = []
    for gpus in range(1, 12):
        leader.used["a"] = gpus
        writes.append(len(server.run(1)))
    assert writes == [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1]
    server.put(team_queue("a", 2, 1))
    assert server.run(1) == ["a"]
    assert server.run(60) == []
    assert leader.events() == ["Active", "InvalidSpec"]


def test_a_successor_repeats_no_write_and_no_event(server):
    Instance(server)
    server.put(team_queue("a", 1), team_queue("b", parent="missing"))
    server.run(1)
    server.instances.clear()
    successor = Instance(server)
    assert (server.run(20), successor.events()) == ([], [])


def test_a_thousand_busy_queues_take_turns_and_give_way_to_binds(server):
    leader = Instance(server)
    server.put(*many(1000))
    assert len(server.run(1)) == VERDICT_RATE
    server.run(15)
    writes = []
    for _ in range(10):
        leader.used.update(server.stored.keys())
        writes += server.run(5)
    assert len(writes) == len(set(writes)) == 50 * USAGE_RATE
    leader.is_binding = True
    assert len(server.run(10)) == 10 * RATE_BESIDE_BINDS
    server.put(team_queue("team-999", 2, 1))
    assert server.run(1)[0] == "team-999"


@pytest.mark.parametrize("others_usage", [0, 3])
def test_two_instances_that_count_different_pods_come_to_rest(server, others_usage):
    one, other = Instance(server), Instance(server)
    one.used["a"], other.used["a"] = 5, others_usage
    server.put(team_queue("a", 0))
    server.run(15)
    assert server.run(60) == []
    assert used(server, "a") != "0"
    one.used["a"] = 0
    server.run(15)
    assert (server.run(60), used(server, "a")) == ([], str(others_usage))


def test_a_status_that_was_wiped_is_written_again(server):
    Instance(server)
    server.put(team_queue("a", 0))
    server.run(10)
    server.write_status("a", {"observedGeneration": -1})
    assert server.run(10) == ["a"]


def test_a_standby_takes_over_from_the_stored_spec_and_past_usage(server):
    server.put(team_queue("a", 1))
    standby = Instance(server)
    standby.is_leading = False
    server.run(1)
    # The standby gets both edits in one burst, so only the leader had the first in force.
    server.put(team_queue("a", 2), team_queue("a", 9, 3))
    past = {"hours": "2", "time": timestamp(server.now + 1)}
    server.write_status("a", {"activeGeneration": 2, "active": team_queue("a", 2)["spec"], "pastUsage": past})
    server.run(1)
    standby.queues.take_over()
    report = standby.reports()["a"]
    assert ([each.guaranteed for each in report.resources.values()], report.past_usage) == ([2], 7200)


def test_gauges_are_bounded_and_still_name_the_queues_in_trouble():
    resources = [{"name": GPU, "guaranteed": 1}, *({"name": f"example.com/r{n}"} for n in range(9))]
    world = World(node("n", gpus=1), *many(300), team_queue("vision", resources=resources))
    world.add(
        team_queue("wrong", 2, 1), pod("stuck", gpus=1, namespace="vision", nodeSelector={"no": "node"})
    )
    gauges = queue_gauges(world.scheduler.view().queues(), world.queues.declared)
    samples = {each.name: each.samples for each in gauges}
    assert len(samples["muster_queue_used"]) == MAX_QUEUES * MAX_RESOURCES
    assert samples["muster_queues_omitted"][0].value == 302 - MAX_QUEUES
    assert [s.labels["queue"] for s in samples["muster_queue_guarantee_unmet"] if s.value] == ["vision"]
    assert [s.labels["queue"] for s in samples["muster_queue_ready"] if not s.value] == ["wrong"]
