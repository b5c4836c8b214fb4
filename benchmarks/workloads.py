"""The workloads. Counts are those at full scale."""

import csv
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from benchmarks import measurements
from benchmarks.production import production
from benchmarks.scene import BACKGROUND, BACKLOG, Replicas, Scene, manifest, node, node_name, nodes, pod
from muster.api.names import API_VERSION, QUEUE_LABEL
from muster.errors import UserError
from muster.objects.ranks import JOB_INDEX_LABEL
from muster.sandbox.nodes import GPU, GPU_DRIVER, HOSTNAME, RACK, ZONE, Manifest, gpu_class, gpu_slice

GROUP = "scheduling.x-k8s.io/pod-group"
GPU_PROFILE = Path(__file__).parents[1] / "examples" / "profiles" / "gpu.yaml"
MUSTERS = ("muster", "baseline")
EVERY_SCHEDULER = (*MUSTERS, "kube-scheduler")


@dataclass(frozen=True)
class Inputs:
    scale: float
    trace: Path | None

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))


def basic(inputs: Inputs) -> Scene:
    return Scene(nodes(inputs.scaled(5000)), [pod(i) for i in range(inputs.scaled(5000))])


def distinct(inputs: Inputs) -> Scene:
    pods = [pod(i, f"{100 + i % 500}m", f"{200 + i}Mi") for i in range(inputs.scaled(5000))]
    return Scene(nodes(inputs.scaled(5000)), pods)


def trace(inputs: Inputs) -> Scene:
    def rows(name: str, *columns: str) -> list[list[int]]:
        assert inputs.trace
        path = inputs.trace / name
        try:
            with path.open(newline="", encoding="utf-8-sig") as file:
                return [[int(row[column]) for column in columns] for row in csv.DictReader(file)]
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from error
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path} needs whole numbers in the columns {', '.join(columns)}") from error

    machines = rows("nodes.csv", "cpu_milli", "memory_mib", "gpu")
    tasks = rows("pods.csv", "cpu_milli", "memory_mib", "num_gpu")[: inputs.scaled(5000)]
    # The file is ordered by kind of machine, so a smaller scale samples it rather than cutting it short.
    machines = machines[:: max(1, round(1 / inputs.scale))]
    return Scene(
        [node(i, f"{cpu}m", f"{memory}Mi", gpus) for i, (cpu, memory, gpus) in enumerate(machines)],
        [pod(i, f"{cpu}m", f"{memory}Mi", gpus) for i, (cpu, memory, gpus) in enumerate(tasks)],
    )


def trace_packed(inputs: Inputs) -> Scene:
    spec = yaml.safe_load(GPU_PROFILE.read_bytes())["spec"]
    scene = trace(inputs)
    return replace(
        scene, objects=[manifest(API_VERSION, "SchedulingProfile", "muster", None, spec=spec), *scene.objects]
    )


def group(index: int, size: int, **spec: Any) -> Manifest:
    spec = {"minMember": size, **spec}
    return manifest("scheduling.muster.dev/v1alpha1", "PodGroup", f"gang-{index}", spec=spec)


def members(gangs: int, size: int, gpus: int = 0) -> list[Manifest]:
    return [pod(i, gpus=gpus, labels={GROUP: f"gang-{i // size}"}) for i in range(gangs * size)]


def gangs(inputs: Inputs) -> Scene:
    count = inputs.scaled(50)
    return Scene([*nodes(inputs.scaled(5000)), *(group(i, 100) for i in range(count))], members(count, 100))


def apps(inputs: Inputs, rules: Callable[[dict[str, Any]], dict[str, Any]]) -> Scene:
    """Ten apps. `rules` gives the fields of a pod's spec from the selector of its app."""
    labels = [{"app": f"app-{i % 10}"} for i in range(inputs.scaled(5000))]
    pods = [pod(i, labels=own, **rules({"matchLabels": own})) for i, own in enumerate(labels)]
    return Scene(nodes(inputs.scaled(5000)), pods)


def spread(inputs: Inputs) -> Scene:
    def rules(selector: dict[str, Any]) -> dict[str, Any]:
        constraints = [
            {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": action, "labelSelector": selector}
            for key, action in [(ZONE, "DoNotSchedule"), (HOSTNAME, "ScheduleAnyway")]
        ]
        return {"topologySpreadConstraints": constraints}

    return apps(inputs, rules)


def anti_affinity(inputs: Inputs) -> Scene:
    def rules(selector: dict[str, Any]) -> dict[str, Any]:
        terms = [{"topologyKey": HOSTNAME, "labelSelector": selector}]
        return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}

    return apps(inputs, rules)


def crowded(node_count: int, count: int, labels: dict[str, str] | None = None) -> Scene:
    """`count` pods, each of which must evict three of a node's four."""
    urgent = manifest("scheduling.k8s.io/v1", "PriorityClass", "urgent", None, value=1000)
    # With no grace period a victim goes at once, so no kubelet is needed.
    victim = pod(0, "900m", terminationGracePeriodSeconds=0)
    return Scene(
        [urgent, *nodes(node_count)],
        [pod(i, "3", labels=labels, priorityClassName="urgent") for i in range(count)],
        [Replicas("victim", victim, [node_name(i % node_count) for i in range(4 * node_count)])],
    )


def preempt(inputs: Inputs) -> Scene:
    return crowded(inputs.scaled(1000), inputs.scaled(1000))


def full(inputs: Inputs) -> Scene:
    count = inputs.scaled(5000)
    everywhere = [node_name(i) for i in range(count)]
    running = [Replicas(f"old-{i}", pod(0, labels={"app": f"old-{i}"}), everywhere) for i in range(30)]
    return Scene(nodes(count), [pod(i) for i in range(count)], running)


def production_mix(inputs: Inputs) -> Scene:
    return production(inputs.scaled(5000), inputs.scaled(500))


def claims(inputs: Inputs) -> Scene:
    count = inputs.scaled(500)
    objects = [gpu_class(), *nodes(count), *(gpu_slice(node_name(i), 8) for i in range(count))]
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": GPU_DRIVER}}]}}
    pods = []
    for i in range(4 * count):
        objects.append(manifest("resource.k8s.io/v1", "ResourceClaim", f"claim-{i}", spec=spec))
        pods.append(pod(i, resourceClaims=[{"name": "gpu", "resourceClaimName": f"claim-{i}"}]))
    return Scene(objects, pods)


def claims_by_uuid(inputs: Inputs) -> Scene:
    """The one pod of the backlog tells when the scheduler has started."""
    count = inputs.scaled(500)
    slices = [gpu_slice(node_name(i), 8) for i in range(count)]
    uuids = [f"GPU-{uuid.uuid5(uuid.NAMESPACE_OID, str(i))}" for i in range(8 * count)]
    for device, own in zip((each for one in slices for each in one["spec"]["devices"]), uuids, strict=True):
        device["attributes"]["uuid"] = {"string": own}
    objects, later = [gpu_class(), *nodes(count), *slices], []
    for i, wanted in enumerate(uuids[count // 2 :: count], start=1):
        selector = {"cel": {"expression": f'device.attributes["{GPU_DRIVER}"].uuid == "{wanted}"'}}
        request = {"name": "gpu", "exactly": {"deviceClassName": GPU_DRIVER, "selectors": [selector]}}
        spec = {"devices": {"requests": [request]}}
        objects.append(manifest("resource.k8s.io/v1", "ResourceClaim", f"claim-{i}", spec=spec))
        later.append(pod(i, resourceClaims=[{"name": "gpu", "resourceClaimName": f"claim-{i}"}]))
    return Scene(objects, [pod(0)], later=later)


def many_terms(inputs: Inputs) -> Scene:
    """Every term is different, whatever the scale. The backlog's pod tells when the scheduler has started."""
    selectors = [{"matchExpressions": [{"key": f"key-{i}", "operator": "Exists"}]} for i in range(1100)]
    terms = [{"topologyKey": HOSTNAME, "labelSelector": each, "namespaceSelector": {}} for each in selectors]
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    preemptor = pod(1, "3", priorityClassName="urgent", affinity=affinity)
    return replace(
        crowded(inputs.scaled(100), 0), pods=[pod(0, terminationGracePeriodSeconds=0)], later=[preemptor]
    )


def busy_gpus(node_count: int, waiting: int, completions: int) -> Scene:
    """Every GPU runs a pod. The queue has 200 shapes, of which two in five fit where one pod has ended."""
    machines = [node(i, "64", "512Gi", gpus=8) for i in range(node_count)]
    running = Replicas(
        "job", pod(0, "4", "32Gi", gpus=1), [node_name(i % node_count) for i in range(8 * node_count)]
    )
    shapes = [(f"{1000 + 10 * i}m", f"{4 + i % 20}Gi", (1, 1, 2, 4, 8)[i % 5]) for i in range(200)]
    queue = [pod(100_000 + i, *shapes[i % len(shapes)]) for i in range(waiting)]
    completing = {running.name(i): running.nodes[i] for i in range(completions)}
    return Scene(machines, queue, [running], completing=completing)


def completions(inputs: Inputs) -> Scene:
    return busy_gpus(inputs.scaled(500), inputs.scaled(2000), inputs.scaled(100))


def queue_tree(leaf_count: int, resource: str, guaranteed: int) -> list[Manifest]:
    """Ten leaves to a department, and nine departments to a division. Each leaf is `guaranteed` so much."""
    promised: Counter[tuple[str, str | None]] = Counter()
    for i in range(leaf_count):
        path = (f"team-{i}", f"department-{i // 10}", f"division-{i // 90}")
        promised.update(dict.fromkeys(zip(path, (*path[1:], None), strict=True), guaranteed))
    queues = []
    for (name, parent), amount in promised.items():
        spec: dict[str, Any] = {"resources": [{"name": resource, "guaranteed": amount}]}
        spec |= {"parent": parent} if parent else {}
        spec |= {"namespaces": [BACKLOG, BACKGROUND]} if name.startswith("team") else {}
        queues.append(manifest(API_VERSION, "TeamQueue", name, None, spec=spec))
    return queues


def in_leaf(model: Manifest, index: int) -> Manifest:
    labels = model["metadata"]["labels"] | {QUEUE_LABEL: f"team-{index}"}
    return model | {"metadata": model["metadata"] | {"labels": labels}}


def basic_queues(inputs: Inputs) -> Scene:
    """Half of the CPU is guaranteed."""
    scene, leaves = basic(inputs), inputs.scaled(900)
    queues = queue_tree(leaves, "cpu", 2 * len(scene.objects) // leaves)
    return Scene([*scene.objects, *queues], [in_leaf(each, i % leaves) for i, each in enumerate(scene.pods)])


def completions_queues(inputs: Inputs) -> Scene:
    """Every leaf runs its guarantee or one pod more, and has pods waiting."""
    scene, leaves = completions(inputs), inputs.scaled(900)
    [every] = scene.running
    running = [Replicas(f"job-{i}", in_leaf(every.model, i), every.nodes[i::leaves]) for i in range(leaves)]
    return Scene(
        [*scene.objects, *queue_tree(leaves, GPU, len(every.nodes) // leaves)],
        [in_leaf(each, i % leaves) for i, each in enumerate(scene.pods)],
        running,
        completing={
            running[i % leaves].name(i // leaves): every.nodes[i] for i in range(len(scene.completing))
        },
    )


def gang_completions(inputs: Inputs) -> Scene:
    """The gangs need whole nodes, and have room kept for them from the start."""
    node_count = inputs.scaled(100)
    scene = busy_gpus(node_count, inputs.scaled(500), inputs.scaled(20))
    sizes = [min(2 ** (1 + i % 5), node_count) for i in range(inputs.scaled(50))]
    labels = [{GROUP: f"gang-{i}"} for i, size in enumerate(sizes) for _ in range(size)]
    spec = {"pluginConfig": [{"name": "Coscheduling", "args": {"reserveAfterSeconds": 0}}]}
    profile = manifest("scheduling.muster.dev/v1alpha1", "SchedulingProfile", "muster", None, spec=spec)
    return replace(
        scene,
        objects=[*scene.objects, profile, *(group(i, size) for i, size in enumerate(sizes))],
        pods=[*(pod(i, gpus=8, labels=own) for i, own in enumerate(labels)), *scene.pods],
    )


def arrivals(inputs: Inputs) -> Scene:
    """The one pod of the backlog tells when the scheduler has started."""
    later = [pod(i + 1) for i in range(inputs.scaled(1500))]
    return Scene(nodes(inputs.scaled(5000)), [pod(0)], later=later)


def idle(inputs: Inputs) -> Scene:
    """Each gang needs eight GPU nodes, and there are seven."""
    count = inputs.scaled(500)
    machines = [node(i, gpus=8 if i < 7 else 0) for i in range(inputs.scaled(5000))]
    return Scene([*machines, *(group(i, 8) for i in range(count))], members(count, 8, gpus=8))


def large_gang(inputs: Inputs, **spec: Any) -> Scene:
    """The members wait for their PodGroup, whose creation starts the clock."""
    size = inputs.scaled(1000)
    return Scene(nodes(inputs.scaled(5000)), members(1, size), later=[group(0, size, **spec)])


def rack_gang(inputs: Inputs) -> Scene:
    return large_gang(inputs, topology={"required": RACK})


def segmented_gang(inputs: Inputs) -> Scene:
    """Racks of 18 nodes, each of which takes one member."""
    size, racked = 16 * inputs.scaled(64), [node(i, gpus=4) for i in range(inputs.scaled(5000))]
    for index, each in enumerate(racked):
        each["metadata"]["labels"][RACK] = f"rack-{index // 18}"
    pods = [pod(i, gpus=4, labels={GROUP: "gang-0", JOB_INDEX_LABEL: str(i)}) for i in range(size)]
    return Scene(racked, pods, later=[group(0, size, segments={"size": 16, "requiredTopology": RACK})])


def preempting_gang(inputs: Inputs) -> Scene:
    size = inputs.scaled(1000)
    return replace(crowded(inputs.scaled(5000), size, {GROUP: "gang-0"}), later=[group(0, size)])


@dataclass(frozen=True)
class Workload:
    summary: str
    scene: Callable[[Inputs], Scene]
    measure: measurements.Measurement = measurements.drain
    contenders: tuple[str, ...] = EVERY_SCHEDULER


WORKLOADS = {
    "basic": Workload("identical pods", basic, contenders=(*EVERY_SCHEDULER, "ceiling")),
    "basic-queues": Workload(
        "the same, spread over 1,000 TeamQueues in three levels", basic_queues, contenders=MUSTERS
    ),
    "distinct": Workload("no two pods with the same requests", distinct),
    "trace": Workload("the Alibaba trace's nodes and first 5,000 pods", trace, measurements.drain_what_fits),
    "trace-packed": Workload(
        "the same under the example profile gpu", trace_packed, measurements.drain_what_fits, ("muster",)
    ),
    "gangs": Workload("50 gangs of 100, which kube-scheduler takes as lone pods", gangs),
    "spread": Workload("10 apps, spread strictly by zone and loosely by host", spread),
    "anti-affinity": Workload("10 apps, each with required anti-affinity by host", anti_affinity),
    "preempt": Workload(
        "1,000 nodes; 1,000 pods that each evict 3", preempt, measurements.drain_by_preempting
    ),
    "production": Workload(
        "500 Deployments behind Services, beside 100 status updates a second",
        production_mix,
        measurements.drain_in_churn,
    ),
    "claims": Workload("500 nodes of 8 devices; 2,000 pods with a claim each", claims),
    "arrivals": Workload("time from creation to bind, at 100 pods a second", arrivals, measurements.latency),
    "completions": Workload(
        "500 full nodes of 8 GPUs; 2,000 pods in 200 shapes wait; 5 pods end a second",
        completions,
        partial(measurements.completions, per_second=5, each_is_refilled=True),
    ),
    "completions-queues": Workload(
        "the same, spread over 1,000 TeamQueues in three levels",
        completions_queues,
        partial(measurements.completions, per_second=5, each_is_refilled=True),
        MUSTERS,
    ),
    "gang-completions": Workload(
        "100 such nodes; 50 gangs of 2 to 32 and 500 pods wait; 1 pod ends a second",
        gang_completions,
        partial(measurements.completions, per_second=1, each_is_refilled=False),
        MUSTERS,
    ),
    "many-terms": Workload(
        "a preemptor with 1,100 anti-affinity terms, beside 400 pods", many_terms, measurements.response
    ),
    "claims-by-uuid": Workload(
        "8 claims that each select one of 4,000 devices", claims_by_uuid, measurements.response
    ),
    "idle": Workload("writes and CPU while 500 gangs cannot fit", idle, measurements.idle, MUSTERS),
    "large-gang": Workload(
        "time to plan and to bind a gang of 1,000", large_gang, measurements.plan, MUSTERS
    ),
    "rack-gang": Workload("the same, inside one rack", rack_gang, measurements.plan, MUSTERS),
    "segmented-gang": Workload(
        "1,024 in segments of 16, each inside one rack of 18 nodes",
        segmented_gang,
        measurements.plan,
        MUSTERS,
    ),
    "preempting-gang": Workload(
        "the same, evicting 3 pods for each member", preempting_gang, measurements.plan, MUSTERS
    ),
    "full": Workload("identical pods beside 150,000 running ones", full),
    "stall": Workload(
        "the longest probe and Lease waits while 150,000 pods are listed twice",
        full,
        measurements.stall,
        MUSTERS,
    ),
}
