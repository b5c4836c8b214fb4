"""Finds what a scheduler still refers to once the cluster is empty."""

import gc
from types import FunctionType, ModuleType

from muster.engine.gangs.gang import Gang
from muster.engine.holds.hold import Hold
from muster.engine.pods import PendingPod
from muster.engine.unit import Unit


def assert_nothing_is_left(world):
    for kind in ("Pod", "PodGroup", "Node", "TeamQueue"):
        world.delete(*(each["metadata"]["name"] for each in world.all(kind)), kind=kind)
    scheduler = world.advance(1).scheduler
    assert scheduler.next_due() is None
    assert not scheduler.view().cluster.placements
    assert not scheduler.view().waiting_pods
    seen, frontier = {id(world)}, [scheduler]
    while frontier:
        holder = frontier.pop()
        for each in gc.get_referents(holder):
            assert not isinstance(each, PendingPod | Unit | Gang | Hold), f"{holder!r:.200} keeps {each!r}"
            if id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
                seen.add(id(each))
                frontier.append(each)
