"""Nodes and pods for scenarios. A slot is one GPU, and a pod takes one unless it says otherwise."""

from muster.api.names import COMMUNITY_API_VERSION, EXPECTED_RUNTIME_ANNOTATION, GROUP, MIN_MEMBER_ANNOTATION
from muster.objects.ranks import JOB_INDEX_LABEL
from tests.builders import HOSTNAME, manifest, node, pod, pod_group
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


def ranked(name, ranks, kind="Job", label=JOB_INDEX_LABEL, labels=None, prefix=None, **fields):
    """Pods of one controller, each with its index."""
    pods = [
        pod(f"{prefix or name}-{rank}", **{"gpus": 1} | fields, labels={label: str(rank)} | (labels or {}))
        for rank in ranks
    ]
    return owned_by(name, *pods, kind=kind)


def controller(name, kind="Job", status=None, annotations=None, **spec):
    """What `owned_by` refers to."""
    version = "batch/v1" if kind == "Job" else "apps/v1"
    made = manifest(version, kind, name, "default", annotations=annotations, spec=spec, status=status or {})
    made["metadata"]["uid"] = name
    return made


def declared(**values):
    """Annotations of muster's, as in `declared(min_member=4)`."""
    return {f"{GROUP}/{key.replace('_', '-')}": str(value) for key, value in values.items()}


def racks(*sizes, **fields):
    """Slots in the racks a, b, c and so on, named a0, a1, b0."""
    return [
        each
        for rack, size in zip("abcdef", sizes, strict=False)
        for each in slots(size, rack, rack=rack, **fields)
    ]


def community(name, minimum, **spec):
    return pod_group(name, minimum, **spec) | {"apiVersion": COMMUNITY_API_VERSION}
