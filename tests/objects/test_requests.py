import pytest

from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.objects.quantity import LIMIT
from tests.builders import container, node, pod

ASSUMED_MEMORY = 200 * 2**20


def cpus(*amounts):
    return [container(f"c{index}", cpu=amount) for index, amount in enumerate(amounts)]


def sidecar(cpu):
    return container("sidecar", cpu, restartPolicy="Always")


def requests(status=None, **spec):
    return Pod.parse(pod("p", **spec) | {"status": status or {}}).requests


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        pytest.param({"containers": cpus(1, "500m", None)}, 1500, id="containers add up"),
        pytest.param({"cpu": 1, "initContainers": cpus(3, 2)}, 3000, id="the largest init container"),
        pytest.param({"cpu": 4, "initContainers": cpus(3, 2)}, 4000, id="init containers that are smaller"),
        pytest.param({"cpu": 1, "initContainers": [sidecar(2)]}, 3000, id="a sidecar runs throughout"),
        pytest.param({"cpu": 1, "initContainers": [sidecar(2), *cpus(4)]}, 6000, id="init after a sidecar"),
        pytest.param({"cpu": 1, "initContainers": [*cpus(4), sidecar(2)]}, 4000, id="init before a sidecar"),
        pytest.param({"cpu": 1, "overhead": {"cpu": "250m"}}, 1250, id="overhead"),
        pytest.param({"cpu": 1, "resources": {"requests": {"cpu": "3"}}}, 3000, id="pod level"),
        pytest.param(
            {"cpu": 1, "resources": {"requests": {"memory": "1Gi"}}}, 1000, id="pod level of another"
        ),
        pytest.param({"resources": {"requests": {"cpu": "3"}}, "overhead": {"cpu": "1"}}, 4000, id="both"),
        pytest.param({"containers": [container(resources={"limits": {"cpu": "2"}})]}, 0, id="limits"),
    ],
)
def test_what_a_pod_takes(spec, millicores):
    assert requests(**spec).get("cpu") == millicores


def test_the_sum_is_rounded_and_not_each_container():
    assert requests(containers=[container(name, memory="500m") for name in "abc"]).get("memory") == 2


def test_a_pod_takes_one_of_pods_and_nothing_that_is_zero_or_untracked():
    assert requests(requests={"cpu": 0, "storage": 5, "example.com/fpga": 2}).amounts == (
        ("pods", 1),
        ("example.com/fpga", 2),
    )


def test_a_sum_too_large_exceeds_the_largest_node():
    asked = requests(containers=[container(name, memory="4Ei") for name in "abcd"]).get("memory")
    assert asked > Node.parse(node("n", memory="1e30")).allocatable["memory"] == LIMIT


@pytest.mark.parametrize(
    ("spec", "placed", "incoming"),
    [
        pytest.param({}, 100, 100, id="no request"),
        pytest.param({"cpu": 0}, 0, 0, id="an explicit zero"),
        pytest.param({"containers": cpus(None, None, 1)}, 1200, 1200, id="for each container"),
        pytest.param({"cpu": "10m", "initContainers": cpus(None)}, 100, 100, id="init containers too"),
        pytest.param({"resources": {"requests": {"cpu": "2"}}}, 2000, 100, id="pod level"),
        pytest.param(
            {"containers": cpus(None, 1), "resources": {"requests": {"memory": "1Gi"}}},
            1000,
            1100,
            id="pod level of another",
        ),
    ],
)
def test_what_scoring_assumes_of_cpu(spec, placed, incoming):
    counted = requests(**spec)
    assert (dict(counted.non_zero).get("cpu", 0), dict(counted.scored).get("cpu", 0)) == (placed, incoming)


def test_what_scoring_assumes_of_memory():
    assert dict(requests().non_zero)["memory"] == ASSUMED_MEMORY


@pytest.mark.parametrize(
    ("actuated", "allocated", "pending", "millicores"),
    [
        pytest.param("1", "1", None, 2000, id="growing"),
        pytest.param("3", "2", None, 3000, id="shrinking"),
        pytest.param("1", "4", None, 4000, id="allocated is largest"),
        pytest.param("1", "1", "Deferred", 2000, id="deferred"),
        pytest.param("1", "1", "Infeasible", 1000, id="infeasible"),
        pytest.param(None, "4", None, 2000, id="not running"),
    ],
)
def test_a_pod_being_resized_to_2_cpus(actuated, allocated, pending, millicores):
    running = {"name": "main", "allocatedResources": {"cpu": allocated}}
    if actuated:
        running["resources"] = {"requests": {"cpu": actuated}}
    conditions = [{"type": "PodResizePending", "status": "True", "reason": pending}] if pending else []
    assert (
        requests({"containerStatuses": [running], "conditions": conditions}, cpu=2).get("cpu") == millicores
    )


def test_a_sidecar_is_resized_while_the_pod_still_initializes():
    running = {"name": "sidecar", "resources": {"requests": {"cpu": "3"}}}
    assert requests({"initContainerStatuses": [running]}, initContainers=[sidecar(1)]).get("cpu") == 3000


def test_an_infeasible_resize_of_a_container_that_had_no_requests_takes_nothing():
    status = {
        "containerStatuses": [{"name": "main", "resources": {}}],
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}],
    }
    assert requests(status, cpu=64).get("cpu") == 0


@pytest.mark.parametrize(
    ("actuated", "allocated", "pending", "millicores"),
    [
        pytest.param("1", "1", None, 2000, id="growing"),
        pytest.param("3", "2", None, 3000, id="shrinking"),
        pytest.param("1", "4", None, 4000, id="allocated is largest"),
        pytest.param("1", "1", "Infeasible", 1000, id="infeasible"),
        pytest.param(None, "4", None, 2000, id="not running"),
    ],
)
def test_a_pod_being_resized_to_2_cpus_at_pod_level(actuated, allocated, pending, millicores):
    status = {
        "allocatedResources": {"cpu": allocated},
        "resources": actuated and {"requests": {"cpu": actuated}},
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": pending}] if pending else [],
    }
    assert requests(status, cpu="100m", resources={"requests": {"cpu": "2"}}).get("cpu") == millicores
