from email.utils import formatdate
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from muster.kube.clock import ServerClock


class Scene:
    """A server's time, and a clock on a machine that is `skew` seconds ahead of it."""

    def __init__(self, skew=0):
        self.elapsed = 0.0
        self.server_started = 1_800_000_000.25
        self.clock = ServerClock(lambda: self.elapsed, lambda: self.server_started + skew)

    def ask(self, times=1, takes=0.01, pause=0.0, lie=0):
        for _ in range(times):
            sent = self.elapsed = self.elapsed + pause
            self.elapsed += takes
            date = formatdate(self.server_started + self.elapsed + lie, usegmt=True)
            self.clock.observe(date.encode(), sent)

    @property
    def error(self):
        return self.clock.now() - self.server_started - self.elapsed


@pytest.mark.parametrize("skew", [120, -120, 10**8])
def test_the_first_reply_sets_the_clock(skew):
    scene = Scene(skew)
    scene.ask()
    assert abs(scene.error) <= 0.5


def test_a_clock_that_is_right_is_left_alone():
    scene = Scene()
    scene.ask(50, pause=0.13)
    scene.ask(5, takes=20)
    assert scene.error == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("lie", [3600, -3600])
def test_a_stray_date_moves_nothing(lie):
    scene = Scene()
    scene.ask()
    scene.ask(2, lie=lie)
    scene.ask(pause=100)
    assert scene.error == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("date", [None, b"", b"soon", b"\xff", b"Fri, 99 Dec 2026 08:00:00 GMT"])
def test_what_is_no_date_is_ignored(date):
    scene = Scene(7)
    scene.clock.observe(date, 0)
    assert scene.error == 7


@pytest.mark.parametrize("step", [120, -120])
def test_a_step_of_the_servers_clock_is_followed(step):
    scene = Scene()
    scene.ask()
    scene.server_started += step
    scene.ask(300, pause=1)
    assert abs(scene.error) <= 1.01


@given(st.lists(st.tuples(st.integers(1, 4), st.floats(0, 5), st.floats(0, 60), st.integers(-300, 300))))
def test_time_passes_at_half_speed_at_least(replies):
    scene = Scene(120)
    scene.ask()
    readings = [(scene.elapsed, scene.clock.now())]
    for reply in replies:
        scene.ask(*reply)
        readings.append((scene.elapsed, scene.clock.now()))
    for (earlier, shown_earlier), (later, shown_later) in pairwise(readings):
        assert shown_later - shown_earlier >= (later - earlier) / 2 - 1e-5
