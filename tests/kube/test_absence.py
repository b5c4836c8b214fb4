"""What is logged of an optional kind that cannot be listed."""

import asyncio
import logging

import pytest

from muster.kube import reflector
from muster.kube.errors import ApiError
from muster.kube.reflector import Absence, Reflector
from muster.kube.resources import COMMUNITY_POD_GROUPS, TypeMeta


class Server:
    """It answers lists with these statuses, and then stays silent. It is the sink as well."""

    def __init__(self, statuses):
        self.statuses = list(statuses)
        self.has_answered_all = asyncio.Event()

    async def request(self, *_, **__):
        if not self.statuses:
            await self._stay_silent()
        if (status := self.statuses.pop(0)) != 200:
            raise ApiError(status, "", "")
        return b'{"metadata": {"resourceVersion": "1"}}'

    async def stream(self, *_, **__):
        yield await self._stay_silent()

    async def _stay_silent(self):
        self.has_answered_all.set()
        await asyncio.Event().wait()

    def listed(self, uids):
        pass


@pytest.mark.parametrize(
    ("statuses", "levels"),
    [
        ([404], ["INFO"]),
        ([404, 404], ["INFO"]),
        ([404, 403], ["WARNING"]),
        ([404, 200], []),
        ([403, 200], []),
    ],
)
def test_a_slow_start_tells_only_what_is_still_true(statuses, levels, caplog, monkeypatch):
    async def start():
        server = Server(statuses)
        watcher = Reflector(server, COMMUNITY_POD_GROUPS, dict, server, optional=True)
        running = asyncio.create_task(watcher.run())
        await asyncio.wait_for(server.has_answered_all.wait(), 10)
        running.cancel()
        assert not caplog.records
        watcher.absence.announce()

    monkeypatch.setattr(reflector, "_POLL_SECONDS", 0)
    caplog.set_level(logging.INFO)
    asyncio.run(start())
    assert [record.levelname for record in caplog.records] == levels


@pytest.mark.parametrize(
    ("statuses", "told"), [([200], [True]), ([403, 403], [False]), ([404, 403, 200], [False, True])]
)
def test_whether_the_kind_is_served_is_told_before_the_start_and_at_each_change(statuses, told, monkeypatch):
    heard = []

    async def start():
        server = Server(statuses)
        watcher = Reflector(server, COMMUNITY_POD_GROUPS, dict, server, optional=True, on_served=heard.append)
        running = asyncio.create_task(watcher.run())
        await watcher.synced.wait()
        assert heard
        await asyncio.wait_for(server.has_answered_all.wait(), 10)
        running.cancel()

    monkeypatch.setattr(reflector, "_POLL_SECONDS", 0)
    asyncio.run(start())
    assert heard == told


@pytest.mark.parametrize(("status", "levels"), [(404, []), (403, ["WARNING"])])
def test_device_taint_rules_are_mentioned_only_if_forbidden(status, levels, caplog):
    caplog.set_level(logging.INFO)
    absence = Absence()
    absence.note(TypeMeta("resource.k8s.io/*", "DeviceTaintRule"), ApiError(status, "", ""))
    absence.announce()
    assert [record.levelname for record in caplog.records] == levels
