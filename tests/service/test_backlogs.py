"""When Backlogs are written and what they say, on a fake clock and a fake API server."""

import asyncio
import json
from collections import Counter
from types import SimpleNamespace

import pytest

from muster.api.backlog import MAX_ENTRIES, BacklogStatus
from muster.api.faults import parse
from muster.kube.errors import ApiError
from muster.kube.writer import Precedence
from muster.reconcile.redaction import redacted
from muster.service.execute.backlogs import Backlogs
from tests.builders import GPU, node, pod, pod_group, team_queue
from tests.engine.teams import singles, team_gang
from tests.world import World


class Server:
    """Holds the Backlogs, by namespace."""

    def __init__(self):
        self.stored, self.writes, self.refusal = {}, [], None

    async def get(self, resource, name, namespace):
        if namespace not in self.stored:
            raise ApiError(404, "NotFound", "")
        return {"metadata": {"resourceVersion": "1"}, "status": self.stored[namespace]}

    async def request(self, method, path, body=None, **options):
        if self.refusal:
            raise self.refusal
        if method == "GET":
            items = [{"metadata": {"namespace": each, "resourceVersion": "1"}} for each in self.stored]
            return json.dumps({"items": items}).encode()
        namespace = path.split("/")[5]
        self.writes.append((method, namespace))
        if method == "DELETE":
            del self.stored[namespace]
        else:
            parse(BacklogStatus, body["status"])
            self.stored[namespace] = body["status"]
        return b"{}"

    def names(self, namespace="default"):
        return [each["name"] for each in self.stored[namespace]["waiting"]]


class Instance:
    def __init__(self, world, server):
        self.world, self.jobs = world, []
        clock = SimpleNamespace(now=lambda: world.now)
        client = SimpleNamespace(get=server.get, request=server.request, clock=clock)
        self.backlogs = Backlogs(world.scheduler.view(), client, self, lambda: False, clock.now)

    def submit(self, precedence, job, line):
        assert precedence is max(Precedence)
        self.jobs.append(job)


def run(seconds, *instances):
    async def rounds():
        for each in instances * seconds:
            each.world.advance(1)
            await each.backlogs.write_round()
            while each.jobs:
                await each.jobs.pop()()

    asyncio.run(rounds())


def start(*manifests):
    world, server = World(node("n", gpus=2), *manifests), Server()
    return world, server, Instance(world, server)


def test_it_is_created_rewritten_every_five_seconds_at_most_and_removed():
    world, server, muster = start(pod("large", gpus=4))
    run(20, muster)
    assert server.writes == [("POST", "default")]
    for index in range(20):
        world.add(pod(f"more-{index}", gpus=4))
        run(1, muster)
    assert len(server.writes) == 1 + 4
    world.delete("large", *(f"more-{index}" for index in range(20)))
    run(6, muster)
    assert (server.stored, len(server.writes)) == ({}, 6)


def test_a_gang_that_is_only_being_made_causes_no_write():
    world, server, muster = start(pod_group("train", 2), pod("first", group="train"))
    run(1, muster)
    world.add(pod("second", group="train"))
    run(10, muster)
    assert server.writes == []


def test_a_line_that_stands_still_is_neither_written_nor_looked_at_again(monkeypatch):
    world, server, muster = start(*(p for team in range(100) for p in singles(f"team-{team}", 2, gpus=4)))
    run(10, muster)
    assert Counter(method for method, _ in server.writes) == {"POST": 100}
    monkeypatch.setattr(type(world.scheduler.view()), "waiting", None)
    run(130, muster)
    assert len(server.writes) == 100


def test_a_long_line_is_cut_at_the_back():
    _, server, muster = start(*singles("a", MAX_ENTRIES + 5, gpus=4))
    run(3, muster)
    assert server.names("a") == [f"a-{index}" for index in range(MAX_ENTRIES)]
    assert server.stored["a"]["total"] == MAX_ENTRIES + 5


def test_it_has_the_namespaces_queues_and_names_no_victim_of_another():
    world, server, muster = start(team_queue("a", 2), team_queue("b"), *singles("b", 2, "secret"))
    world.add(*team_gang("a", "train", 2))
    assert "b/secret-0" in world.message("train-0")
    run(3, muster)
    [entry], [queue] = server.stored["a"]["waiting"], server.stored["a"]["queues"]
    assert entry["message"] == "waiting for work in other namespaces to leave."
    assert (queue["name"], queue["resources"][0]["name"], queue["resources"][0]["share"]) == ("a", GPU, "2")


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("0/3 nodes are available: 3 Insufficient nvidia.com/gpu.", None),
        ("1 node(s) had untolerated taint {team/gpu: x}; see http://host:80/filter", None),
        ("there is no PodGroup a/train", None),
        ("is kept for gang b/Train_1.x. More", "is kept for a gang in another namespace. More"),
        ("is kept for pod 12/34. ", "is kept for a pod in another namespace. "),
        ("waiting for a/x, a-b/y and 2 more", "waiting for a/x, work in another namespace and 2 more"),
        ("moved: b/x from n1 to n2.", "moved: work in another namespace from n1 to n2."),
    ],
)
def test_only_other_namespaces_names_are_taken_out(message, shown):
    assert redacted(message, "a") == (shown or message)


def test_two_instances_share_a_backlog_and_come_to_rest():
    pods, server = [pod("x", gpus=4, scheduler="x"), pod("y", gpus=4, scheduler="y")], Server()
    both = [Instance(World(node("n"), *pods, profiles={name: {}}), server) for name in "xy"]
    run(200, *both)
    assert (server.names(), len(server.writes)) == (["x", "y"], 2)
    survivor = both[0]
    survivor.world.delete("x")
    run(10, survivor)
    assert server.names() == ["y"]
    survivor.world.delete("y")
    run(10, survivor)
    assert server.stored == {}


def test_a_new_leader_removes_the_stale_and_leaves_the_true():
    world, server, old = start(*singles("a", 1, gpus=4), *singles("b", 1, gpus=4))
    run(5, old)
    server.writes.clear()
    world.delete("b-0").restart()
    run(5, Instance(world, server))
    assert server.writes == [("DELETE", "b")]


def test_one_that_was_deleted_comes_back():
    _, server, muster = start(pod("large", gpus=4))
    run(5, muster)
    server.stored.clear()
    run(61, muster)
    assert server.names() == ["large"]


def test_without_the_right_it_says_so_once_and_begins_when_it_has_it(caplog):
    _, server, muster = start(pod("large", gpus=4))
    server.refusal = ApiError(403, "Forbidden", "backlogs is forbidden")
    run(200, muster)
    server.refusal = None
    run(11, muster)
    assert (caplog.text.count("Cannot write Backlogs"), server.names()) == (1, ["large"])


def test_a_server_that_forbids_everything_as_it_starts_is_not_complained_of(caplog):
    _, server, muster = start(pod("large", gpus=4))
    run(1, muster)
    server.refusal = ApiError(403, "Forbidden", "backlogs is forbidden")
    run(2, muster)
    server.refusal = None
    run(5, muster)
    assert (caplog.text, server.names()) == ("", ["large"])
