"""A World with the volume controller, and a provisioner, at work while PreBind waits."""

from tests.builders import HOSTNAME
from tests.plugins.volumes.builders import SELECTED_NODE, affinity, bind, volume
from tests.world import World

CLAIM, VOLUME = "PersistentVolumeClaim", "PersistentVolume"


def storage_world(*manifests, provisioner=None, **options):
    world = World(*manifests, settle=False, **options)
    world.controllers += [provisioner or provision(), complete_bindings]
    return world.settle()


def unbound_claims(world):
    return {each["metadata"]["name"]: each for each in world.all(CLAIM) if "volumeName" not in each["spec"]}


def complete_bindings(world):
    claims = unbound_claims(world)
    for each in world.all(VOLUME):
        if claim := claims.pop(each["spec"].get("claimRef", {}).get("name"), None):
            world.add(*bind(claim, each), settle=False)


def provision(key=HOSTNAME):
    """New volumes can be reached from the nodes that share the selected node's value of `key`."""

    def provisioner(world):
        for name, claim in unbound_claims(world).items():
            if node := claim["metadata"].get("annotations", {}).get(SELECTED_NODE):
                reach = affinity(key, world.get(node, "Node")["metadata"]["labels"][key])
                made = volume(f"for-{name}", of=claim["spec"]["storageClassName"], nodeAffinity=reach)
                world.add(*bind(claim, made), settle=False)

    return provisioner


def volumes_of(world):
    """The volume of each claim that has one."""
    specs = {each["metadata"]["name"]: each["spec"] for each in world.all(CLAIM)}
    return {name: spec["volumeName"] for name, spec in specs.items() if "volumeName" in spec}
