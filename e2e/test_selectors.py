"""The real kube-scheduler gives the results that muster's tests of CEL expect."""

import pytest

from muster.kube.errors import ApiError
from tests.builders import node, pod
from tests.device_builders import claim, device_class, request, resource_slice, using
from tests.plugins.dynamic_resources.expressions import FAILING, TRUE, gpu

pytestmark = pytest.mark.current_release


def test_kube_scheduler_agrees_on_every_expression(cluster, kube_scheduler):
    expected = dict.fromkeys(TRUE, True) | dict.fromkeys(FAILING, "error")
    gpus = [gpu(f"gpu-{index}") for index in range(len(expected))]
    cluster.create(node("a"), device_class(), resource_slice("a", gpus))
    names, found = {}, {}
    for index, expression in enumerate(expected):
        try:
            cluster.create(claim(f"claim-{index}", request(1, expression)))
        except ApiError as error:
            found[expression] = str(error)
        else:
            names[expression] = f"pod-{index}"
            cluster.create(using(pod(f"pod-{index}", schedulerName="default-scheduler"), f"claim-{index}"))

    def result(name):
        """A pod may be tried before the scheduler has heard of its claim."""
        condition = cluster.pod_scheduled(name)
        if condition["status"] == "True":
            return [True]
        if "CEL runtime error" in condition["message"]:
            return ["error"]
        return [False] if "cannot allocate all claims" in condition["message"] else None

    for expression, name in names.items():
        [found[expression]] = cluster.wait(lambda name=name: result(name))
    wrong = [f"{each}: {found[each]}" for each in expected if found[each] != expected[each]]
    assert not wrong, "\n".join(wrong)
