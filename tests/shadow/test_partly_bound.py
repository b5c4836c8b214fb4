"""Which gangs `shadow` reports as left partly bound."""

import pytest

from tests.builders import node, pod_group
from tests.shadow.onlooker import Onlooker, theirs


def gang_of_three(minimum=3, **fields):
    return Onlooker(
        node("a"), pod_group("g", minimum), *(theirs(name, group="g", **fields) for name in "pqr")
    )


def found(seen):
    gangs, count = seen.gangs.findings()
    assert count == len(gangs)
    return [(each.gang, each.bound, each.pending, each.seconds, each.ended) for each in gangs]


def test_it_is_timed_from_its_first_bind():
    seen = gang_of_three()
    assert found(seen) == []
    seen.bind(p="a")
    seen.wait(10)
    seen.bind(q="a")
    seen.wait(20)
    assert found(seen) == [("default/g", 2, 1, 30, False)]


@pytest.mark.parametrize(("seconds", "expected"), [(1, []), (40, [("default/g", 2, 1, 40, True)])])
def test_one_that_became_whole_is_reported_only_if_that_took_long(seconds, expected):
    seen = gang_of_three()
    seen.bind(p="a", q="a")
    seen.wait(seconds)
    seen.bind(r="a")
    assert found(seen) == expected


@pytest.mark.parametrize(("phase", "count"), [("Running", 0), ("Succeeded", 0), ("Failed", 1)])
def test_a_quorum_is_enough_and_members_that_succeeded_count(phase, count):
    seen = gang_of_three(minimum=2)
    seen.bind(p="a", q="a")
    seen.update("p", phase=phase)
    assert len(found(seen)) == count


def test_musters_own_gangs_are_left_out():
    seen = gang_of_three(scheduler="muster")
    seen.bind(p="a")
    assert found(seen) == []
