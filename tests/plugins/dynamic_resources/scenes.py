"""What the tests of devices share."""

from muster import engine
from muster.engine import run_inline
from tests.builders import node, pod, pod_group
from tests.device_builders import (
    allocated,
    claim,
    device_class,
    request,
    resource_slice,
    results_of,
    using,
    with_own_claims,
)
from tests.world import Api, World, members


def world_of(*manifests, **options):
    return World(node("a", rack="r1"), device_class(), *manifests, **options)


def gpu_world(*manifests, **gpus):
    """Each keyword is a node, whose zone is the first letter of its name."""
    nodes = [
        each
        for name, count in gpus.items()
        for each in (node(name, zone=name[0]), resource_slice(name, count))
    ]
    return World(device_class(), *nodes, *manifests)


def one_pod(*requests, **fields):
    return [claim("c", *requests, **fields), using(pod("p"), "c")]


def pods_with(wanted, count, prefix="p", **fields):
    """Each has a claim of its own for the request."""
    return with_own_claims([pod(f"{prefix}-{index}", **fields) for index in range(count)], wanted)


def holders(count, **fields):
    return pods_with(request(), count, "low", **fields)


def gang(size, gpus=1, name="g", spec=None, **fields):
    """`gpus` is a count or a request."""
    wanted = request(gpus) if isinstance(gpus, int) else gpus
    return [pod_group(name, size, **spec or {}), *with_own_claims(members(name, size, **fields), wanted)]


def held(world):
    return allocated(world.all("ResourceClaim"))


def allocation(world):
    return world.get("c", "ResourceClaim")["status"]["allocation"]


def results(world):
    return results_of(world.get("c", "ResourceClaim"))


def next_bind(world):
    """Runs the scheduler until it decides to bind, and does not carry that out."""
    world.deliver()
    while True:
        stepped = world.scheduler.step()
        for decision in world.scheduler.take_decisions():
            if isinstance(decision, engine.Bind):
                return decision
        assert stepped


def pre_bind(world, bind, count):
    for each in bind.assignments[:count]:
        plugins = bind.framework.pre_binders(each.state, each.pod)
        run_inline(bind.framework.run_pre_bind(plugins, each.state, each.pod, each.node_name, Api(world)))
