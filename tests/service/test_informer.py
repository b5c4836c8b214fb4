"""Events and lists that arrive late, twice or not at all still give one orderly history."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from muster.errors import UserError
from muster.kube.errors import ApiError, Unreachable
from muster.kube.resources import SCHEDULING_PROFILES
from muster.service.watch.informer import Informer

NOT_SERVED = ApiError(404, "", "404 page not found")


def stored(uid, version, name="team"):
    return {"metadata": {"name": name, "uid": uid, "resourceVersion": str(version)}}


class Rig:
    """An informer whose lists are answered by the test."""

    def __init__(self, **options):
        self.history = []
        self.informer = Informer(
            self, SCHEDULING_PROFILES, self._recorder("update"), self._recorder("delete"), **options
        )
        self.requests = asyncio.Queue()

    def _recorder(self, verb):
        return lambda manifest: self.history.append(
            f"{verb} {manifest['metadata']['uid']}@{manifest['metadata']['resourceVersion']}"
        )

    def send(self, events):
        """Such as "+a@1 -a@2": the UID a is updated at version 1, and deleted at 2."""
        for event in events.split():
            change = "MODIFIED" if event[0] == "+" else "DELETED"
            self.informer.receive({"type": change, "object": stored(*event[1:].split("@"))})

    async def request(self, method, path, timeout):
        reply = asyncio.get_running_loop().create_future()
        self.requests.put_nowait(reply)
        return await reply

    @asynccontextmanager
    async def listing(self, outcome, version=0):
        """The body runs while the list is on its way."""
        self.informer.relist_soon()
        reply = await self.requests.get()
        yield
        if isinstance(outcome, Exception):
            reply.set_exception(outcome)
        else:
            version = max([version, *(int(each["metadata"]["resourceVersion"]) for each in outcome)])
            reply.set_result(json.dumps({"metadata": {"resourceVersion": str(version)}, "items": outcome}))
        await asyncio.sleep(0)

    async def lists(self, outcome, version=0):
        async with self.listing(outcome, version):
            pass


class HurriedLoop(asyncio.SelectorEventLoop):
    """Every delay is a thousandth as long."""

    def call_later(self, delay, *arguments, **options):
        return super().call_later(delay / 1000, *arguments, **options)


def play(scenario, **options):
    """Returns the history. A failure of the informer's own is raised."""

    async def main():
        rig = Rig(**options)
        running = asyncio.create_task(rig.informer.run())
        await scenario(rig)
        if not running.cancel():
            running.result()
        return rig.history

    with asyncio.Runner(loop_factory=HurriedLoop) as runner:
        return runner.run(main())


@pytest.mark.parametrize(
    ("events", "history"),
    [
        ("+a@9 +a@9 +a@10 +a@9", ["update a@9", "update a@10"]),
        ("+a@1 -a@3 +a@2", ["update a@1", "delete a@1"]),
        ("+a@1 +b@3 -a@2", ["update a@1", "delete a@1", "update b@3"]),
        ("+b@3 +a@1 -a@2", ["update b@3"]),
        ("-a@2 +a@1", []),
    ],
    ids=["repeats", "an update after the deletion", "a late deletion", "a late predecessor", "never seen"],
)
def test_events_are_put_in_order(events, history):
    rig = Rig()
    rig.send(events)
    assert rig.history == history


def test_a_list_makes_up_for_missed_events():
    async def scenario(rig):
        await rig.lists([stored("a", 1), stored("b", 2, "other")])
        await rig.lists([stored("b", 4, "other")])

    assert play(scenario) == ["update a@1", "update b@2", "delete a@1", "update b@4"]


def test_a_list_does_not_undo_what_happened_while_it_was_on_its_way():
    async def scenario(rig):
        await rig.lists([stored("a", 1)])
        async with rig.listing([stored("a", 1)]):
            rig.send("-a@2 +b@3@other")

    assert play(scenario) == ["update a@1", "delete a@1", "update b@3"]


def test_an_outage_delays_the_first_list_and_later_changes_nothing():
    async def scenario(rig):
        await rig.lists(Unreachable("refused"))
        assert not rig.informer.synced.is_set()
        await rig.lists([stored("a", 1)])
        assert rig.informer.synced.is_set()
        await rig.lists(ApiError(503, "", "starting"))
        await rig.lists(ApiError(403, "", "forbidden"))

    assert play(scenario) == ["update a@1"]


@pytest.mark.parametrize(
    ("error", "cure"), [(NOT_SERVED, "kubectl apply -k crds"), (ApiError(403, "", "forbidden"), "RBAC")]
)
def test_a_first_list_that_can_never_succeed_ends_with_the_cure(error, cure):
    with pytest.raises(UserError, match=cure):
        play(lambda rig: rig.lists(error))


def test_objects_go_with_their_crd_and_new_ones_come_with_the_next():
    async def scenario(rig):
        await rig.lists([stored("a", 1)])
        await rig.lists(NOT_SERVED)
        assert not rig.informer.served.is_set()
        await rig.lists([stored("b", 5)])
        assert rig.informer.served.is_set()

    assert play(scenario) == ["update a@1", "delete a@1", "update b@5"]


def test_objects_return_with_the_next_list_if_their_kind_was_only_unserved_for_a_moment():
    async def scenario(rig):
        for outcome in ([stored("a", 1)], NOT_SERVED, [stored("a", 1)]):
            await rig.lists(outcome)

    assert play(scenario) == ["update a@1", "delete a@1", "update a@1"]


def test_an_event_that_a_list_has_overtaken_does_not_bring_a_deleted_object_back():
    async def scenario(rig):
        await rig.lists([], version=5)
        rig.send("+a@3")

    assert play(scenario) == []


def test_nothing_is_listed_while_the_watch_holds_until_tombstones_pile_up():
    async def scenario(rig):
        await rig.lists([stored("a", 1)])
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(rig.requests.get(), 60)
        rig.send(" ".join(f"-{number}@2@other" for number in range(10_001)))
        await asyncio.wait_for(rig.requests.get(), 5000)

    assert play(scenario) == ["update a@1"]


@pytest.mark.parametrize("error", [NOT_SERVED, ApiError(403, "", "forbidden")])
def test_an_optional_kind_is_empty_until_it_can_be_listed_which_is_said_once(error, caplog):
    caplog.set_level("INFO", "muster")

    async def scenario(rig):
        await rig.lists(error)
        assert rig.informer.synced.is_set() and not rig.informer.served.is_set()
        assert not caplog.records
        rig.informer.absence.announce()
        await rig.lists(error)
        await rig.lists([stored("a", 1)])

    assert play(scenario, optional=True) == ["update a@1"]
    assert len(caplog.records) == 1


def test_an_optional_kind_that_appears_during_the_start_is_not_called_absent(caplog):
    caplog.set_level("INFO", "muster")

    async def scenario(rig):
        await rig.lists(NOT_SERVED)
        await rig.lists([stored("a", 1)])
        rig.informer.absence.announce()

    assert play(scenario, optional=True) == ["update a@1"]
    assert not caplog.records
