"""The counts and the search, against trying every combination."""

from itertools import combinations, product

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.builders import node, pod
from tests.device_builders import (
    DRIVER,
    claim,
    device,
    device_class,
    devices_of,
    first_available,
    request,
    resource_slice,
    using,
)
from tests.world import World

# A device is (model, NUMA node), and an alternative (count, the models that it accepts).
DEVICES = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 1)), min_size=2, max_size=7)
ALTERNATIVES = st.tuples(st.sampled_from([1, 1, 2, 3, "All"]), st.sampled_from(["a", "ab", "bc", "abc"]))
REQUESTS = st.lists(st.lists(ALTERNATIVES, min_size=1, max_size=2), min_size=1, max_size=3)


def ways(alternatives, devices):
    """Every set of devices that satisfies a request, the most preferred first."""
    for count, models in alternatives:
        matching = [index for index, (model, _) in enumerate(devices) if model in models]
        yield from combinations(matching, max(len(matching), 1) if count == "All" else count)


def first_fit(requests, devices, constrained):
    for sets in product(*(ways(each, devices) for each in requests)):
        taken = [index for each in sets for index in each]
        numa_nodes = {devices[index][1] for position in constrained for index in sets[position]}
        if len(set(taken)) == len(taken) and len(numa_nodes) <= 1:
            return taken
    return []


def manifest_of(name, alternatives):
    options = [
        request(count, f'device.attributes["{DRIVER}"].model in {list(models)}', name=f"o{index}")
        for index, (count, models) in enumerate(alternatives)
    ]
    return first_available(*options, name=name) if options[1:] else options[0] | {"name": name}


@settings(max_examples=300, deadline=None, derandomize=True)
@given(DEVICES, REQUESTS, st.sets(st.integers(0, 2)), st.integers(0, 7))
def test_a_claim_gets_the_first_combination_that_fits(devices, requests, constrained, local):
    constrained = [position for position in constrained if position < len(requests)]
    constraint = {"matchAttribute": f"{DRIVER}/numa", "requests": [f"r{each}" for each in constrained]}
    published = [device(str(index), model=model, numa=numa) for index, (model, numa) in enumerate(devices)]
    wanted = [manifest_of(f"r{position}", each) for position, each in enumerate(requests)]
    world = World(
        node("a"),
        device_class(),
        resource_slice("a", published[:local]),
        resource_slice("net", published[local:], allNodes=True),
        claim("c", *wanted, constraints=[constraint] if constrained else []),
        using(pod("p"), "c"),
    )
    granted = [int(each.partition("/")[2]) for each in devices_of(world.get("c", "ResourceClaim"))]
    assert granted == first_fit(requests, devices, constrained)
    assert granted or world.condition("p")["reason"] == "Unschedulable"
