import asyncio
from collections import Counter

import pytest

from muster.kube.errors import ApiError
from muster.kube.writer import SLOW_SECONDS, Precedence, Writer

BIND, STATUS, EVENT = Precedence


class Bench:
    """A writer whose jobs end only when told to."""

    def __init__(self, runner, **limits):
        self.run = runner.run
        self.now = 0
        self.writer = Writer(**limits, clock=lambda: self.now)
        self.started = []
        self._ends = {}
        self._workers = runner.get_loop().create_task(self.writer.run())

    def submit(self, precedence, *names, key=None, line=None):
        for name in names:
            self.writer.submit(precedence, lambda name=name: self._start(name), key, line=line)

    def finish(self, *names):
        for name in names:
            assert name in self.running()
            self._ends.pop(name).set_result(None)

    def fail(self, name, error):
        assert name in self.running()
        self._ends.pop(name).set_exception(error)

    def fill(self, precedence, line, count):
        self.submit(precedence, *((line, number) for number in range(count)), line=line)

    def by_line(self):
        return Counter(line for line, _ in self.running())

    def finish_some(self, line, count):
        for _ in range(count):
            self.finish(min(name for name in self.running() if name[0] == line))

    def linger(self):
        """Makes the running jobs slow, and waits for the writer to notice."""
        self.running()
        self.now += SLOW_SECONDS

        async def noticed():
            while any(run.started < self.now for run in self.writer._slots):  # noqa: ASYNC110
                await asyncio.sleep(0.005)

        self.run(asyncio.wait_for(noticed(), 30))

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


def test_lines_take_turns(runner):
    bench = Bench(runner, concurrency=1)
    bench.fill(BIND, "long", 100)
    bench.fill(BIND, "short", 2)
    bench.finish(("long", 0), ("short", 0), ("long", 1), ("short", 1), ("long", 2))


def test_a_line_earns_its_share_of_the_slots(runner):
    bench = Bench(runner)
    bench.fill(BIND, "a", 400)
    assert bench.by_line() == {"a": 8}
    bench.finish_some("a", 8)
    assert bench.by_line() == {"a": 16}
    bench.finish_some("a", 100)
    assert bench.by_line() == {"a": 32}


@pytest.mark.parametrize("precedence", Precedence)
@pytest.mark.parametrize("hanging", [1, 5, 50])
def test_lines_that_hang_leave_every_slot_to_the_others(runner, precedence, hanging):
    bench = Bench(runner)
    for line in range(hanging):
        bench.fill(precedence, line, 400)
    bench.finish_some(0, 1)
    while bench.writer.prompt_backlog(precedence):
        bench.linger()
    assert bench.writer.backlog(precedence) == 400 * hanging - 1
    assert len(bench.running()) <= 32 + 32 + hanging

    bench.fill(precedence, "healthy", 100)
    bench.finish_some("healthy", 30)
    assert bench.by_line()["healthy"] == (32 if precedence is BIND else 16)


def test_binds_that_hang_hold_up_no_status_and_no_event(runner):
    bench = Bench(runner)
    bench.fill(BIND, "a", 400)
    bench.finish_some("a", 50)
    bench.fill(STATUS, "b", 4)
    bench.fill(EVENT, "c", 4)
    assert bench.by_line() == {"a": 32}
    bench.linger()
    assert bench.by_line() == {"a": 32, "b": 4, "c": 4}


def test_slow_lines_divide_one_allowance_and_recover_with_one_prompt_job(runner):
    bench = Bench(runner)
    for line in "abcdefgh":
        bench.fill(BIND, line, 400)
    for _ in range(3):
        bench.linger()
        bench.finish(*bench.running())
    assert bench.by_line() == dict.fromkeys("abcdefgh", 4)
    bench.finish_some("a", 1)
    assert bench.running() and not bench.writer.is_slow(BIND, "a")
    assert bench.by_line()["a"] > 16 and bench.writer.is_slow(BIND, "b")


def test_when_every_namespace_hangs_the_jobs_in_flight_are_bounded(runner):
    bench = Bench(runner)
    for line in range(1000):
        bench.fill(BIND, line, 1)
    for _ in range(8):
        bench.linger()
    bench.now += SLOW_SECONDS
    bench.writer._free_slots_of_slow_jobs()
    assert len(bench.running()) == 256 + 32


def test_the_events_that_are_dropped_are_those_of_the_longest_line(runner):
    bench = Bench(runner, max_events=6)
    bench.fill(EVENT, "noisy", 20)
    bench.fill(EVENT, "quiet", 2)
    assert bench.by_line() == {"noisy": 4, "quiet": 2}


def test_events_yield_to_their_own_namespaces_binds_even_if_those_are_slow(runner):
    bench = Bench(runner)
    bench.submit(BIND, ("bind", 0), line="a")
    bench.linger()
    bench.submit(EVENT, *(("event", number) for number in range(5)), line="a")
    assert bench.by_line() == {"bind": 1, "event": 1}
    bench.finish(("bind", 0))
    assert bench.by_line() == {"event": 5}
