"""The planner must start a gang whenever some order of some members passes the filters, and only then.

Members that need each other are the exception: one of them may go ahead of its partner, which must then
be among those that come later.

The filters are written out again here, on plain data, so that the two share nothing.
"""

import pytest

from muster.engine import Bind
from tests.engine.brute_force import Case
from tests.world import World

CASES = 3000
BATCHES = 6


def planned(case, seed):
    world = World(*case.manifests(), seed=seed, settle=False)
    world.deliver()
    world.step()
    hosts = {host.name: host for host in case.hosts}
    return [
        (case.members[int(each.pod.name)], hosts[each.node_name])
        for decision in world.scheduler.take_decisions()
        if isinstance(decision, Bind)
        for each in decision.assignments
    ]


@pytest.mark.parametrize(("batch", "with_rings"), [*((batch, False) for batch in range(BATCHES)), (0, True)])
def test_the_planner_agrees_with_brute_force(batch, with_rings):
    seeds, started = range(batch, CASES, BATCHES), 0
    for seed in seeds:
        case = Case(seed, with_rings)
        seated = planned(case, seed)
        assert bool(seated) == case.can_start(), f"seed {seed}: {vars(case)}"
        if seated:
            started += 1
            assert case.is_quorum(seated), f"seed {seed}"
            assert case.is_valid(seated), f"seed {seed}"
    assert 0.25 < started / len(seeds) < 0.75, "the cases have become too easy or too hard"
