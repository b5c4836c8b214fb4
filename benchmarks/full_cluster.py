"""What a completion, and a change that helps nobody, cost the engine on a full cluster with a queue."""

import random
import time
from typing import NamedTuple

from benchmarks.driver import Driver
from benchmarks.scene import Replicas, Scene, node, node_name, pod
from benchmarks.workloads import GROUP, group
from muster.sandbox.nodes import Manifest

SHAPES = 200
_GPUS = 8
_PAST_RESERVE_AFTER = 400


class Costs(NamedTuple):
    """In CPU seconds."""

    completion: float
    label: float
    attempts: float
    """For each completion."""


def gpu_node(index: int, **labels: str) -> Manifest:
    return node(index, cpu="128", memory="1Ti", gpus=_GPUS, **labels)


def job(index: int, shape: int, labels: dict[str, str] | None = None) -> Manifest:
    """A batch pod of one GPU, in one of SHAPES sizes."""
    return pod(index, f"{1 + shape % 10}", f"{1 + shape // 10}Gi", 1, labels, restartPolicy="Never")


def queue(gangs: int, lone_pods: int) -> list[Manifest]:
    """Gangs of 2 to 32 and lone pods, in a random order of arrival."""
    rng, manifests = random.Random(0), list[Manifest]()
    kinds = [True] * gangs + [False] * lone_pods
    rng.shuffle(kinds)
    for index, is_gang in enumerate(kinds):
        shape, size = rng.randrange(SHAPES), rng.randint(2, 32)
        if is_gang:
            manifests.append(group(index, size))
            manifests += [job(len(manifests) + each, shape, {GROUP: f"gang-{index}"}) for each in range(size)]
        else:
            manifests.append(job(len(manifests), shape))
    return manifests


def costs(nodes: int, gangs: int, lone_pods: int, completions: int) -> Costs:
    """Every GPU is taken, and every gang has waited for long enough to reserve. Random pods then end."""
    running = Replicas("old", job(0, 0), [node_name(index // _GPUS) for index in range(nodes * _GPUS)])
    driver, rng = (
        Driver(Scene([gpu_node(index) for index in range(nodes)], running=[running])),
        random.Random(0),
    )
    driver.add(queue(gangs, lone_pods))
    driver.now += _PAST_RESERVE_AFTER
    driver.run()
    attempts, started = driver.attempts, time.process_time()
    for _ in range(completions):
        driver.now += 1
        driver.complete(rng.randrange(len(driver.running)))
        driver.run()
    attempts, completed = driver.attempts - attempts, time.process_time()
    if driver.placed < completions - 2 * 32:
        raise SystemExit(f"only {driver.placed} pods took the room of {completions}")
    labelled = range(0, nodes, nodes // 10)
    for index in labelled:
        driver.add([gpu_node(index, irrelevant="yes")])
        driver.run()
    label = (time.process_time() - completed) / len(labelled)
    return Costs((completed - started) / completions, label, attempts / completions)
