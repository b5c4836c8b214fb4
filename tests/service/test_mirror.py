"""Events and lists that arrive late, twice or not at all still give one orderly history."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from muster.errors import UserError
from muster.kube.errors import ApiError, Unreachable
from muster.kube.resources import SCHEDULING_PROFILES
from muster.service.watch.mirror import Mirror

NOT_SERVED = ApiError(404, "", "404 page not found")


def stored(uid, version, name="team"):
    return {"metadata": {"name": name, "uid": uid, "resourceVersion": str(version)}}


class Rig:
    """A mirror whose lists are answered by the test."""

    def __init__(self):
        self.history = []
        self.mirror = Mirror(self, SCHEDULING_PROFILES, self._recorder("update"), self._recorder("delete"))
        self._requests = asyncio.Queue()

    def _recorder(self, verb):
        return lambda manifest: self.history.append(
            f"{verb} {manifest['metadata']['uid']}@{manifest['metadata']['resourceVersion']}"
        )

    async def list(self, resource):
        reply = asyncio.get_running_loop().create_future()
        self._requests.put_nowait(reply)
        return await reply

    @asynccontextmanager
    async def listing(self, outcome):
        """The body runs while the list is on its way."""
        self.mirror.relist_soon()
        reply = await self._requests.get()
        yield
        (reply.set_exception if isinstance(outcome, Exception) else reply.set_result)(outcome)
        await asyncio.sleep(0)

    async def lists(self, outcome):
        async with self.listing(outcome):
            pass


class HurriedLoop(asyncio.SelectorEventLoop):
    """Every delay is a thousandth as long."""

    def call_later(self, delay, *arguments, **options):
        return super().call_later(delay / 1000, *arguments, **options)


def play(scenario):
    """Returns the history. A failure of the mirror's own is raised."""

    async def main():
        rig = Rig()
        running = asyncio.create_task(rig.mirror.run())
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
    for event in events.split():
        (rig.mirror.observe if event[0] == "+" else rig.mirror.forget)(stored(*event[1:].split("@")))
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
            rig.mirror.forget(stored("a", 2))
            rig.mirror.observe(stored("b", 3, "other"))

    assert play(scenario) == ["update a@1", "delete a@1", "update b@3"]


def test_an_outage_delays_the_first_list_and_later_changes_nothing():
    async def scenario(rig):
        await rig.lists(Unreachable("refused"))
        assert not rig.mirror.synced.is_set()
        await rig.lists([stored("a", 1)])
        assert rig.mirror.synced.is_set()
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
        assert not rig.mirror.served
        await rig.lists([stored("b", 5)])
        assert rig.mirror.served

    assert play(scenario) == ["update a@1", "delete a@1", "update b@5"]


def test_objects_return_with_the_next_list_if_their_kind_was_only_unserved_for_a_moment():
    async def scenario(rig):
        for outcome in ([stored("a", 1)], NOT_SERVED, [stored("a", 1)]):
            await rig.lists(outcome)

    assert play(scenario) == ["update a@1", "delete a@1", "update a@1"]
