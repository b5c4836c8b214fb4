"""Churns pods, gangs, nodes and profiles under one muster, with labels and shapes that never repeat.

It fails if the checker finds anything, if muster logs an error, or if its memory in the last tenth of the run
is not within 10% of that in the third tenth.
"""

import argparse
import itertools
import random
import statistics
import sys
import time
from collections import deque

from e2e.harness.endpoint import Endpoint
from e2e.harness.janitor import ignoring
from e2e.harness.stage import Stage
from tests.builders import HOSTNAME, RACK, ZONE, node, pod, pod_group, priority_class, profile

NODES, WORKLOADS = 15, 80
GPUS_A_NODE = 2
LONE_PODS_A_GANG = 10
STEPS_A_SECOND = 10
MAX_GROWTH = 0.10
STRATEGIES = ("LeastAllocated", "MostAllocated")


def delete(cluster, objects):
    for each in objects:
        with ignoring(404):
            cluster.delete(each["kind"], each["metadata"]["name"])


class LongQueue:
    """GPU jobs, far more than there are GPUs for. Each step ends the oldest and submits another."""

    def __init__(self, cluster, seed, lone_pods):
        self._cluster = cluster
        self._random = random.Random(seed)
        self._serial = itertools.count()
        self._jobs = deque(self._job() for _ in range(lone_pods + lone_pods // LONE_PODS_A_GANG))
        cluster.create_many([each for job in self._jobs for each in job])

    def step(self):
        delete(self._cluster, self._jobs.popleft())
        self._jobs.append(self._job())
        self._cluster.create_many(self._jobs[-1])

    def _job(self):
        number, pick = next(self._serial), self._random
        name = f"job-{number}"
        fields = {
            "cpu": f"{pick.randint(1, 100)}m",
            "gpus": pick.randint(1, GPUS_A_NODE),
            "restartPolicy": "Never",
        }
        if number % (LONE_PODS_A_GANG + 1):
            return [pod(name, **fields)]
        size = pick.randint(2, 8)
        return [
            pod_group(name, size),
            *(pod(f"{name}-{index}", group=name, **fields) for index in range(size)),
        ]


class Churn:
    """The population stays level, a little over what fits, so that memory has no honest reason to grow."""

    def __init__(self, cluster, seed, reserve_after):
        self._cluster = cluster
        self._reserving = {"name": "Coscheduling", "args": {"reserveAfterSeconds": reserve_after}}
        self._random = random.Random(seed)
        self._serial = itertools.count()
        self._nodes, self._workloads, self._profiles = deque(), deque(), deque()
        cluster.create(priority_class("high", 1000))
        for _ in range(NODES):
            self._add_node()
        self._add_profile()

    def step(self):
        self._add_workload()
        if len(self._workloads) > WORKLOADS:
            delete(self._cluster, self._workloads.popleft())
        chance = self._random.random
        if chance() < 0.1:
            self._replace_node()
        if chance() < 0.05:
            self._edit_profile("muster")
        if chance() < 0.01:
            self._add_profile()

    def _name(self, prefix):
        return f"{prefix}-{next(self._serial)}"

    def _add_node(self):
        name, pick = self._name("node"), self._random
        self._nodes.append(
            self._cluster.create(
                node(
                    name,
                    cpu=pick.choice([4, 8]),
                    gpus=GPUS_A_NODE,
                    zone=f"zone-{pick.randrange(3)}",
                    rack=f"rack-{next(self._serial) // 100}",
                    labels={f"example.com/{name}": name},
                    taints=[{"key": name, "effect": "PreferNoSchedule"}] if pick.random() < 0.2 else None,
                    images={f"example.com/{name}:1": 10**8},
                )
            )
        )

    def _replace_node(self):
        delete(self._cluster, [self._nodes.popleft()])
        self._add_node()

    def _edit_profile(self, name):
        pick = self._random
        resources = [{"name": "cpu", "weight": pick.randint(1, 100)}, {"name": "memory", "weight": 1}]
        args = {"scoringStrategy": {"type": pick.choice(STRATEGIES), "resources": resources}}
        if name == "muster" and pick.random() < 0.2:
            args[self._name("typo")] = True
        fit = {"name": "NodeResourcesFit", "args": args}
        return self._cluster.apply(profile(name, pluginConfig=[fit, self._reserving]))

    def _add_profile(self):
        self._profiles.append(self._edit_profile(self._name("profile")))
        if len(self._profiles) > 3:
            delete(self._cluster, [self._profiles.popleft()])

    def _add_workload(self):
        name, pick = self._name("app"), self._random
        size, is_gang = pick.randint(1, 5), pick.random() < 0.4
        fields = {
            "cpu": f"{pick.randint(100, 1800)}m",
            "memory": f"{pick.randint(10**8, 10**9)}",
            "labels": {"app": name, f"example.com/{name}": "true"},
            "group": name if is_gang else None,
            "priority_class": "high" if pick.random() < 0.1 else None,
            "scheduler": self._profiles[-1]["metadata"]["name"] if pick.random() < 0.2 else "muster",
            **pick.choice(self._constraints(name)),
        }
        if pick.random() < 0.3:
            fields |= {"restartPolicy": "Never", "annotations": {"sandbox.muster.dev/run-seconds": "3"}}
        objects = [pod(f"{name}-{number}", **fields) for number in range(size)]
        if is_gang:
            topology = pick.choice([{}, {"topology": {"required": ZONE, "preferred": [RACK]}}])
            objects.append(pod_group(name, size, **topology))
        pick.shuffle(objects)
        self._cluster.create_many(objects)
        self._workloads.append(objects)

    def _constraints(self, name):
        pick = self._random
        peers = {"labelSelector": {"matchLabels": {"app": name}}}
        required = "requiredDuringSchedulingIgnoredDuringExecution"
        avoided = {"key": f"example.com/{name}", "operator": "DoesNotExist"}
        spread = peers | {"topologyKey": ZONE, "maxSkew": 1}
        return [
            {},
            {"affinity": {"podAntiAffinity": {required: [peers | {"topologyKey": HOSTNAME}]}}},
            {"affinity": {"podAffinity": {required: [peers | {"topologyKey": ZONE}]}}},
            {
                "affinity": {
                    "nodeAffinity": {required: {"nodeSelectorTerms": [{"matchExpressions": [avoided]}]}}
                }
            },
            {"topologySpreadConstraints": [spread | {"whenUnsatisfiable": "DoNotSchedule"}]},
            {"topologySpreadConstraints": [spread | {"whenUnsatisfiable": "ScheduleAnyway"}]},
            {"tolerations": [{"key": name, "operator": "Exists"}]},
            {"host_ports": [pick.randint(1024, 65535)]},
            {"requests": {f"example.com/{name}": 1}},
        ]


def soak(stage, seconds, seed, queue):
    """Returns the median resident memory of each tenth of the run."""
    cluster, endpoint = stage.cluster, Endpoint(stage.plane.admin_token)
    stage.prepare(["kubelet"])
    muster = stage.start_muster(*endpoint.flags, "--leader-elect=true")
    cluster.essential.append(muster)
    cluster.wait_for_scheduler()
    # No gang of the long queue lasts for the default 300 s, and some should have room kept.
    loads = [Churn(cluster, seed, reserve_after=30 if queue else 300)]
    loads += [LongQueue(cluster, seed, queue)] if queue else []
    started, memory = time.monotonic(), []
    for tenth in range(1, 11):
        readings = []
        while not readings or time.monotonic() < started + seconds * tenth / 10:
            second_ends = time.monotonic() + 1
            for load in loads * STEPS_A_SECOND:
                load.step()
            muster.ensure_running()
            if not len(readings) % (1 + queue // 500):  # Listing a long queue would take up the second.
                assert not (violations := cluster.checker().violations()), violations
            readings.append(endpoint.metric("process_resident_memory_bytes"))
            time.sleep(max(0, second_ends - time.monotonic()))
        cluster.check(["muster", *(each["metadata"]["name"] for each in cluster.list("SchedulingProfile"))])
        log = muster.logs()
        assert " ERROR " not in log, log[log.find(" ERROR ") :][:5000]
        memory.append(statistics.median(readings))
        print(
            f"{time.monotonic() - started:4.0f} s: {memory[-1] / 2**20:.1f} MiB,",
            f"{endpoint.metric('scheduler_pod_scheduling_attempts_count'):.0f} pods bound,",
            f"{endpoint.metric('scheduler_preemption_victims_sum'):.0f} evicted,",
            f"{endpoint.metric('scheduler_pending_pods'):.0f} pending,",
            f"{endpoint.metric('muster_gangs_waiting'):.0f} gangs waiting, {len(endpoint.samples())} series",
            flush=True,
        )
    return memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--queue",
        type=int,
        default=0,
        metavar="PODS",
        help="also keep this many lone pods waiting, and a gang for every ten",
    )
    options = parser.parse_args()
    with Stage() as stage:
        memory = soak(stage, options.seconds, options.seed, max(options.queue, 0))
    growth = memory[-1] / memory[2] - 1
    print(f"The checker found nothing. Memory changed by {growth:+.1%} from the third tenth to the last.")
    sys.exit(abs(growth) > MAX_GROWTH)


if __name__ == "__main__":
    main()
