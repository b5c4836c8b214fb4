"""Which deletions are tried as dry runs, and which failures count against a victim."""

import asyncio
from unittest.mock import Mock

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


def preempt(server, *rounds):
    """A lone pod evicts each round of victims in turn. Returns the engine's mock of `eviction_failed`."""

    async def run():
        core, writer = Core(lambda notify: Mock(now=lambda: 0.0)), Writer()
        evictor, writing = Evictor(core, server, writer, Mock()), asyncio.create_task(writer.run())
        for victims in rounds:
            evictor.submit(
                Evict([], [Victim(Pod.parse(each), "a", Pod.parse(pod("urgent"))) for each in victims])
            )
            await asyncio.gather(*core.tasks)
        writing.cancel()
        return core.scheduler.eviction_failed

    return asyncio.run(run())


@pytest.mark.parametrize(("group", "later"), [(None, ["b", "c"]), ("train", ["b"])])
def test_a_dry_run_stands_for_like_pods(group, later):
    preempt(server := Server(), [pod("a", group=group)], [pod(name, group=group) for name in later])
    assert (server.tried, server.deleted) == (["a"], ["a", *later])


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
