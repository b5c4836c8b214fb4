import asyncio

import pytest

from muster.kube.errors import ApiError
from muster.kube.writer import Precedence, Writer

BIND, STATUS, EVENT = Precedence


class Bench:
    """A writer whose jobs end only when told to."""

    def __init__(self, runner, **limits):
        self.run = runner.run
        self.writer = Writer(**limits)
        self.started = []
        self._ends = {}
        self._workers = runner.get_loop().create_task(self.writer.run())

    def submit(self, precedence, *names, key=None):
        for name in names:
            self.writer.submit(precedence, lambda name=name: self._start(name), key)

    def finish(self, *names):
        for name in names:
            assert name in self.running()
            self._ends.pop(name).set_result(None)

    def fail(self, name, error):
        assert name in self.running()
        self._ends.pop(name).set_exception(error)

    def running(self):
        for _ in range(10):
            self.run(asyncio.sleep(0))
        return set(self._ends)

    def _start(self, name):
        self.started.append(name)
        self._ends[name] = asyncio.get_running_loop().create_future()
        return self._ends[name]


@pytest.fixture
def runner():
    with asyncio.Runner() as runner:
        yield runner


def test_binds_go_before_status_before_events(runner):
    bench = Bench(runner, concurrency=1)
    bench.submit(EVENT, "event")
    bench.submit(STATUS, "status")
    bench.submit(BIND, "first", "second")
    bench.finish("first", "second", "status", "event")
    assert bench.started == ["first", "second", "status", "event"]


def test_slow_events_leave_room_for_binds(runner):
    bench = Bench(runner, concurrency=4)
    bench.submit(EVENT, "e1", "e2", "e3")
    assert bench.running() == {"e1", "e2"}
    bench.submit(BIND, "b1", "b2", "b3")
    assert bench.running() == {"e1", "e2", "b1", "b2"}


def test_events_trickle_while_a_bind_is_in_flight(runner):
    bench = Bench(runner, concurrency=8)
    bench.submit(BIND, "bind")
    bench.submit(EVENT, "e1", "e2", "e3")
    assert bench.running() == {"bind", "e1"}
    bench.finish("bind")
    assert bench.running() == {"e1", "e2", "e3"}


def test_one_key_runs_one_job_at_a_time_and_only_the_newest(runner):
    bench = Bench(runner)
    bench.submit(STATUS, "replaced", "first", key="pod")
    assert bench.running() == {"first"}
    bench.submit(STATUS, "stale", key="pod")
    bench.submit(BIND, "bind", key="pod")
    assert bench.running() == {"first"}
    bench.finish("first", "bind")
    bench.run(bench.writer.drain())
    assert bench.started == ["first", "bind"]


def test_a_bind_replaces_its_pods_queued_status(runner):
    bench = Bench(runner)
    bench.submit(STATUS, "unschedulable", key="pod")
    bench.submit(BIND, "bind", key="pod")
    bench.finish("bind")
    bench.run(bench.writer.drain())
    assert bench.started == ["bind"]


def test_only_events_are_dropped(runner):
    bench = Bench(runner, max_events=2)
    for precedence in Precedence:
        bench.submit(precedence, *range(5))
    assert [bench.writer.backlog(precedence) for precedence in Precedence] == [5, 5, 2]
    assert bench.writer.dropped_events == 3


def test_drain_ignores_lower_precedences(runner):
    bench = Bench(runner)
    bench.submit(BIND, "bind")
    bench.submit(EVENT, "event")
    drained = runner.get_loop().create_task(bench.writer.drain(STATUS))
    assert bench.running() == {"bind", "event"}
    assert not drained.done()
    bench.finish("bind")
    assert bench.running() == {"event"}
    assert drained.done()


@pytest.mark.parametrize("error", [ApiError(500, "", "broken"), KeyError("broken")])
def test_a_failed_job_is_logged_and_the_worker_goes_on(runner, caplog, error):
    bench = Bench(runner, concurrency=1)
    bench.submit(BIND, "bad", "good")
    bench.fail("bad", error)
    assert bench.running() == {"good"}
    assert "broken" in caplog.text
