"""What it costs the engine to plan one gang that must have room cleared for it."""

from collections.abc import Callable
from typing import Any

from benchmarks.driver import Driver
from benchmarks.scene import BACKGROUND, Replicas, Scene, manifest, node, node_name, pod
from benchmarks.workloads import GROUP, group
from muster.sandbox.nodes import Manifest

_DRIVER = "disk.example.com"
_STORAGE = "storage.k8s.io/v1"


def gang(size: int, **spec: Any) -> list[Manifest]:
    return [pod(index, gpus=8, labels={GROUP: "gang-0"}, **spec) for index in range(size)]


def full(size: int, labels: dict[str, str], *objects: Manifest, **spec: Any) -> Scene:
    """Five nodes for every three members, each taken by two pods."""
    count = size * 5 // 3
    victims = Replicas(
        "old", pod(0, gpus=4, labels=labels, **spec), [node_name(index // 2) for index in range(2 * count)]
    )
    return Scene(
        [*(node(index, gpus=8) for index in range(count)), group(0, size), *objects], running=[victims]
    )


def preempting(size: int, *objects: Manifest, labels: dict[str, str] | None = None) -> Scene:
    scene = full(size, labels or {"app": "old"}, *objects)
    scene.pods.extend(gang(size, priority=100))
    return scene


def reserving(size: int) -> Scene:
    scene = full(size, {"app": "old"}, restartPolicy="Never")
    scene.pods.extend(gang(size))
    return scene


def with_budgets(size: int) -> Scene:
    spec, status = {"selector": {"matchLabels": {"app": "old"}}}, {"disruptionsAllowed": size}
    return preempting(
        size, manifest("policy/v1", "PodDisruptionBudget", "old", BACKGROUND, spec=spec, status=status)
    )


def of_a_gang(size: int) -> Scene:
    """The victims are one gang, which can spare half of the members that must go."""
    victims = manifest(
        "scheduling.muster.dev/v1alpha1", "PodGroup", "old", BACKGROUND, spec={"minMember": size * 7 // 3}
    )
    return preempting(size, victims, labels={GROUP: "old"})


def with_claims(plain: Callable[[int], Scene]) -> Callable[[int], Scene]:
    """As in a StatefulSet, each member has a claim of its own, and the nodes limit attachments."""

    def scene(size: int) -> Scene:
        result = plain(size)
        drivers = [{"name": _DRIVER, "nodeID": "id", "allocatable": {"count": 16}}]
        names = [each["metadata"]["name"] for each in result.objects if each["kind"] == "Node"]
        result.objects.extend(
            manifest(_STORAGE, "CSINode", name, None, spec={"drivers": drivers}) for name in names
        )
        mode = "WaitForFirstConsumer"
        result.objects.append(
            manifest(_STORAGE, "StorageClass", "fast", None, provisioner=_DRIVER, volumeBindingMode=mode)
        )
        spec = {
            "storageClassName": "fast",
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
        }
        for member in result.pods:
            name = f"data-{member['metadata']['name']}"
            member["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
            result.objects.append(manifest("v1", "PersistentVolumeClaim", name, spec=spec))
        return result

    return scene


SCENES: dict[str, Callable[[int], Scene]] = {
    "preempts": preempting,
    "preempts, with a PVC a member": with_claims(preempting),
    "preempts pods that have a PDB and tie": with_budgets,
    "preempts one large gang": of_a_gang,
    "reserves": reserving,
    "reserves, with a PVC a member": with_claims(reserving),
}


def seconds(scene: Scene) -> float:
    """Until the gang has its victims or its reservation."""
    driver = Driver(scene)
    driver.add(scene.pods)
    driver.now += 400
    spent = driver.run()
    if sum(len(hold.pods) for hold in driver.scheduler.view().holds()) != len(scene.pods):
        raise SystemExit("no room was found for the gang")
    return spent
