"""The newer kinds of device in `simulate`, which shares its virtual cluster with `explain`."""

import pytest

from muster.errors import UserError
from muster.offline.cluster.claims import ATTACHED
from muster.offline.simulate.simulation import simulate
from muster.sandbox.nodes import GPU_DRIVER, GpuMode, NodePool
from tests.builders import priority_class
from tests.device_builders import attachable, claim, request, resource_slice, share, shared, taint_rule, using
from tests.offline.scenes import arriving, scenario, task


def one_gpu(mode=GpuMode.WHOLE):
    return NodePool(count=1, gpus=1, resource_slices=True, gpu_mode=mode).manifests()


def claimants(count, wanted):
    names = [f"p{index}" for index in range(count)]
    return [each for name in names for each in (claim(name, wanted), using(task(name, 10), name))]


def starts(*manifests):
    return [each.bound for each in simulate(scenario(*manifests)).runs[0].pods]


def test_plain_gpu_pods_take_turns_and_preempt():
    urgent = arriving(5, task("urgent", 10, gpus=1, priorityClassName="high"))
    first = task("first", 100, gpus=1, terminationGracePeriodSeconds=0)
    late = arriving(6, task("late", 10, gpus=1))
    assert starts(*one_gpu(), priority_class("high", 9), first, urgent, late) == [0, 5, 15]


@pytest.mark.parametrize(
    ("mode", "wanted"),
    [
        (GpuMode.SHARED, share("40Gi", of=GPU_DRIVER)),
        (GpuMode.PARTITIONED, request(of=f"partition.{GPU_DRIVER}")),
    ],
)
def test_two_pods_at_a_time_have_half_a_gpu(mode, wanted):
    assert starts(*one_gpu(mode), *claimants(3, wanted)) == [0, 0, 10]


@pytest.mark.parametrize("version", ["v1", "v1beta2", "v1alpha3"])
def test_a_taint_rule_is_read_in_any_version(version):
    assert starts(*one_gpu(), taint_rule(api_version=f"resource.k8s.io/{version}"), task("p", 1, gpus=1)) == [
        None
    ]


def test_binding_conditions_are_taken_to_be_met():
    node, device_class, _ = one_gpu()
    result = simulate(
        scenario(node, device_class, resource_slice("node-0", [attachable("g")]), task("p", 1, gpus=1))
    )
    assert (result.runs[0].pods[0].bound, ATTACHED in result.notes) == (0, True)


def test_a_malformed_amount_in_a_slice_is_blamed_on_its_line():
    with pytest.raises(UserError, match=r"f\.json:4.*ResourceSlice.*80GB"):
        starts(*one_gpu(), resource_slice("other", [shared("g", "80GB")]), task("p", 1))
