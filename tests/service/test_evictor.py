"""Which deletions and Evictions are tried as dry runs, and which failures count against a victim."""

import asyncio
from unittest.mock import Mock

import msgspec
import pytest

from muster.engine import Evict, Victim
from muster.kube.errors import ApiError, Fenced
from muster.kube.writer import Writer
from muster.objects.pod import Pod
from muster.service import requests
from muster.service.core import Core
from muster.service.execute.evictor import Evictor
from tests.builders import pod


class Server:
    """It fails the deletions of some pods, dry runs included."""

    def __init__(self, **failures):
        self.failures = failures
        self.tried, self.deleted = [], []

    async def request(self, method, path, body, *_, **__):
        if method == "DELETE":
            name = path.rpartition("/")[2]
            if name in self.failures:
                raise self.failures[name]
            (self.tried if body["dryRun"] else self.deleted).append(name)


def preempt(server, *rounds, at_once=False):
    """A lone pod evicts each round of victims in turn. Returns the engine's mock of `eviction_failed`."""

    async def run():
        core, writer = Core(lambda notify: Mock(now=lambda: 0.0)), Writer()
        evictor, writing = Evictor(core, server, writer, Mock()), asyncio.create_task(writer.run())
        for victims in rounds:
            evictor.submit(
                Evict([], [Victim(Pod.parse(each), "a", Pod.parse(pod("urgent"))) for each in victims])
            )
            if not at_once:
                await asyncio.gather(*core.tasks)
        await asyncio.gather(*core.tasks)
        writing.cancel()
        return core.scheduler.eviction_failed

    return asyncio.run(run())


@pytest.mark.parametrize(("group", "later"), [(None, ["b", "c"]), ("train", ["b"])])
def test_a_dry_run_stands_for_like_pods(group, later):
    preempt(server := Server(), [pod("a", group=group)], [pod(name, group=group) for name in later])
    assert (server.tried, server.deleted) == (["a"], ["a", *later])


def test_a_dry_run_stands_for_those_that_wait_behind_it():
    preempt(server := Server(), *([pod(f"p{index}")] for index in range(100)), at_once=True)
    assert (server.tried, len(server.deleted)) == (["p0"], 100)


def test_a_refusal_leaves_no_gang_half_evicted():
    spare, *rest = (pod(name, group="train") for name in "abc")
    failed = preempt(server := Server(c=ApiError(403, "", "not this one")), [spare], rest)
    survivors, _, refused = failed.call_args.args
    assert server.deleted == ["a"]
    assert ([each.name for each in survivors], [each.name for each in refused]) == (["b", "c"], ["c"])


@pytest.mark.parametrize(
    ("failure", "is_refused"),
    [
        *((ApiError(status, "", "no"), True) for status in (400, 403, 422)),
        *((ApiError(status, "", "no"), False) for status in (302, 401, 408, 429, 500, 503, 504)),
        (Fenced("no"), False),
    ],
)
def test_only_a_refusal_protects_a_victim(failure, is_refused, monkeypatch):
    monkeypatch.setattr(requests, "_RETRY_DELAYS", ())
    failed = preempt(server := Server(a=failure), [pod("a"), pod("b")])
    survivors, message, refused = failed.call_args.args
    assert (server.deleted, len(survivors), message) == ([], 2, "preemption failed: no")
    assert [each.name for each in refused] == ["a"] * is_refused


SPENT = "Cannot evict pod as it would violate the pod's disruption budget."


class EvictionServer:
    """It fails the Evictions of some pods, dry runs included. Every pod stays to be read."""

    def __init__(self, **failures):
        self.failures = failures
        self.requests = []

    async def request(self, method, path, body=None, query=None, **_):
        name = path.split("/")[6]
        if method == "GET":
            return msgspec.json.encode(named(name))
        assert path.endswith("/eviction") and body["deleteOptions"]["preconditions"] == {"uid": name}
        self.requests.append(f"{'try' if query else 'evict'} {name}")
        if name in self.failures:
            raise self.failures[name]
        return b""


def named(name):
    made = pod(name)
    made["metadata"]["uid"] = name
    return made


def move(server, *plans, obsolete=False):
    """Moves the first pod of each plan. Returns the engine's mock of `eviction_failed`."""

    async def run():
        core, writer = Core(lambda notify: Mock(now=lambda: 0.0)), Writer()
        evictor, writing = Evictor(core, server, writer, Mock()), asyncio.create_task(writer.run())
        for plan in plans:
            first, *later = (Pod.parse(named(each)) for each in plan)
            victim = Victim(first, "a", Pod.parse(pod("large")))
            evictor.submit(Evict([], [victim], is_move=True, later=later, obsolete=obsolete))
            await asyncio.gather(*core.tasks)
        writing.cancel()
        return core.scheduler.eviction_failed

    return asyncio.run(run())


def test_every_move_tries_all_that_are_left_afresh():
    assert not move(server := EvictionServer(), "ab", "b").called
    assert server.requests == ["try a", "try b", "evict a", "try b", "evict b"]


def test_nobody_is_moved_for_room_that_is_no_longer_wanted():
    failed = move(server := EvictionServer(), "ab", obsolete=True)
    assert (server.requests, failed.call_args.args[1:]) == ([], (None, []))


@pytest.mark.parametrize(
    ("failure", "tries", "is_refused"),
    [
        (ApiError(429, "TooManyRequests", SPENT), 1, True),
        (ApiError(500, "", "This pod has more than one PodDisruptionBudget"), 1, True),
        (ApiError(429, "", 'admission webhook "drain" denied the request: not now'), 1, True),
        (ApiError(403, "Forbidden", "no"), 1, True),
        (ApiError(409, "Conflict", "the object has been modified"), 1, False),
        (ApiError(503, "", "away"), 2, False),
    ],
    ids=["budget", "two budgets", "webhook", "forbidden", "conflict", "outage"],
)
def test_a_later_pod_that_cannot_be_evicted_spares_the_first(failure, tries, is_refused, monkeypatch):
    monkeypatch.setattr(requests, "_RETRY_DELAYS", (0,))
    survivors, message, refused = move(server := EvictionServer(b=failure), "ab").call_args.args
    assert server.requests == ["try a", *["try b"] * tries]
    assert ([each.name for each in survivors], [each.name for each in refused]) == (["a"], ["b"] * is_refused)
    assert message.startswith("moving pods failed: ") and str(failure) in message
