"""Nodes and pods for scenarios. A slot is one GPU, and a pod takes one unless it says otherwise."""

from muster.api.names import EXPECTED_RUNTIME_ANNOTATION, MIN_MEMBER_ANNOTATION
from tests.builders import HOSTNAME, node, pod, pod_group
from tests.world import members, owned_by

HIGH = 100


def slots(count, prefix="n", **fields):
    return [node(f"{prefix}{index}", gpus=1, **fields) for index in range(count)]


def gang(name, size, minimum=None, spec=None, **fields):
    return [pod_group(name, minimum or size, **(spec or {})), *members(name, size, **{"gpus": 1} | fields)]


def annotated(controller, size, minimum, annotations=None, **fields):
    annotations = {MIN_MEMBER_ANNOTATION: str(minimum)} | (annotations or {})
    pods = members(None, size, prefix=controller, gpus=1, annotations=annotations, **fields)
    return owned_by(controller, *pods)


def batch(name, runtime=None, gpus=1, **fields):
    declared = {EXPECTED_RUNTIME_ANNOTATION: str(runtime)} if runtime else None
    return pod(name, gpus=gpus, annotations=declared, restartPolicy="Never", **fields)


def running(name, count, build=pod, **fields):
    """One pod on each of the first `count` slots."""
    return [build(f"{name}-{index}", gpus=1, node=f"n{index}", **fields) for index in range(count)]


def placed_gang(name, nodes, minimum=None, **fields):
    pods = [pod(f"{name}-{i}", gpus=1, group=name, node=each, **fields) for i, each in enumerate(nodes)]
    return [pod_group(name, minimum or len(pods)), *pods]


def role(name, minimum):
    return {"name": name, "minMember": minimum, "selector": {"matchLabels": {"role": name}}}


def near(labels, key=HOSTNAME, kind="podAffinity"):
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": key}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def away_from(labels, key=HOSTNAME):
    return near(labels, key, "podAntiAffinity")


def rules(**args):
    return {"muster": {"pluginConfig": [{"name": "Coscheduling", "args": args}]}}


def enabling(*plugins):
    """World's arguments for a profile that has these plugins too."""
    enabled = [{"name": plugin.name} for plugin in plugins]
    return {"plugins": plugins, "profiles": {"muster": {"plugins": {"multiPoint": {"enabled": enabled}}}}}
