"""What `muster queue --watch` is told as the API server goes away and comes back."""

import asyncio
import json

from muster.kube.errors import ApiError, Unreachable
from muster.offline.cluster import waiting
from muster.offline.cluster.line import Line


class Server:
    """Answers each poll with the next of its replies: an error, or how many wait."""

    def __init__(self, *replies):
        self.replies, self.total = iter(replies), None

    async def request(self, *arguments, **options):
        if isinstance(reply := next(self.replies), Exception):
            raise reply
        self.total = reply
        return json.dumps({"items": [{"metadata": {"namespace": "a", "resourceVersion": str(reply)}}]})

    async def list(self, *arguments, **options):
        return [{"metadata": {"namespace": "a"}, "status": {"total": self.total}}]


def test_it_tells_each_change_and_each_outage_once(monkeypatch):
    monkeypatch.setattr(waiting, "_POLL_SECONDS", 0)
    away, starting = Unreachable("away"), ApiError(403, "Forbidden", "")

    async def first_four():
        lines = waiting.follow_line(Server(1, 1, away, away, starting, 1, 1, 2), "a")
        return [await anext(lines) for _ in range(4)]

    assert asyncio.run(first_four()) == [Line(unlisted=1), away, Line(unlisted=1), Line(unlisted=2)]
