"""Nodes are ranked by which alternatives of firstAvailable they would grant."""

import pytest

from muster.api.releases import Release
from muster.framework.attempt import Attempt
from muster.objects.pod import Pod
from tests.builders import node, pod
from tests.device_builders import claim, device_class, first_available, request, resource_slice, using
from tests.plugins.dynamic_resources.scenes import gang
from tests.world import World

AS_MANY_AS_THERE_ARE = first_available(*(request(count, name=f"n{count}") for count in (4, 2, 1)))


def sized(minor, *manifests):
    nodes = [each for count in (1, 2, 4) for each in (node(f"n{count}"), resource_slice(f"n{count}", count))]
    return World(device_class(), *nodes, *manifests, release=Release(minor))


@pytest.mark.parametrize(
    ("minor", "wanted", "scores"),
    [(35, AS_MANY_AS_THERE_ARE, [150, 174, 200]), (34, AS_MANY_AS_THERE_ARE, None), (35, request(), None)],
)
def test_an_alternative_scores_8_less_its_position_with_weight_2(minor, wanted, scores):
    framework = sized(minor, claim("c", wanted)).scheduler.frameworks["muster"]
    attempt = Attempt(framework, Pod.parse(using(pod("p"), "c")))
    found = dict(attempt.scores(attempt.feasible())).get("DynamicResources")
    assert (found if found is None else found.tolist()) == scores


def test_each_member_of_a_gang_takes_the_best_that_is_left():
    assert sized(35, *gang(3, AS_MANY_AS_THERE_ARE)).bound() == {"g-0": "n4", "g-1": "n2", "g-2": "n1"}
