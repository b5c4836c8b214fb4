"""Whenever some legal set of victims lets a small gang start, muster must find one, and else evict nobody."""

import os
import random
from itertools import combinations

import pytest

from tests.builders import HOSTNAME, RACK, ZONE, node, pod_group
from tests.engine.brute_force import Case, Guest
from tests.engine.cast import HIGH, role
from tests.world import World

CASES = int(os.environ.get("MUSTER_CASES", "400"))
BATCHES = 2


class CrowdedCase(Case):
    """Some of its residents have a low priority, and some form a gang, which may have members to spare."""

    def __init__(self, seed):
        super().__init__(seed)
        rng = random.Random(-seed)
        self.members = self.members[:3]
        self.minimum, self.roles = rng.randint(len(self.members) - 1, len(self.members)), {}
        self.everyone, free = [], {host: host.cpu for host in self.hosts}
        for host in rng.choices(self.hosts, k=6):
            shuns = (rng.choice((HOSTNAME, ZONE, RACK)), rng.choice("ab")) if rng.random() < 0.3 else None
            if cpu := min(rng.randint(1, 4), free[host]):
                free[host] -= cpu
                self.everyone.append((Guest(rng.choice("abc"), cpu, shuns=shuns), host))
        numbers = range(len(self.everyone))
        self.low = {each for each in numbers if rng.random() < 0.8}
        self.gang = {each for each in numbers if rng.random() < 0.4}
        self.gang_minimum = rng.randint(1, len(self.gang) or 1)

    def manifests(self):
        roles = [role(name, minimum) for name, minimum in self.roles.items()]
        topology = {"required": self.required} if self.required else {}
        return [
            *(node(each.name, each.cpu, zone=each.zone, rack=each.rack) for each in self.hosts),
            *(
                each.manifest(
                    f"r{index}",
                    node=host.name,
                    group="theirs" if index in self.gang else None,
                    priority=0 if index in self.low else HIGH,
                )
                for index, (each, host) in enumerate(self.everyone)
            ),
            pod_group("theirs", self.gang_minimum),
            *(
                each.manifest(f"g{index}", group="g", priority=HIGH)
                for index, each in enumerate(self.members)
            ),
            pod_group("g", self.minimum, roles=roles, topology=topology),
        ]

    def is_legal(self, victims):
        left = len(self.gang - victims)
        return victims <= self.low and (left == 0 or left >= self.gang_minimum)

    def starts_without(self, victims):
        self.residents = [each for index, each in enumerate(self.everyone) if index not in victims]
        return self.can_start()


@pytest.mark.parametrize("batch", range(BATCHES))
def test_victims_are_found_whenever_there_are_any(batch):
    seeds, preempted = range(batch, CASES, BATCHES), 0
    for seed in seeds:
        case = CrowdedCase(seed)
        sets = (set(each) for size in range(7) for each in combinations(sorted(case.low), size))
        can_start = any(case.is_legal(each) and case.starts_without(each) for each in sets)
        world = World(*case.manifests(), seed=seed)
        victims = {int(name[1:]) for name in world.evicted}
        assert case.is_legal(victims) and (can_start or not victims), f"seed {seed}"
        while world.terminating():
            world.let_victims_go()
        assert bool(world.bound("g")) == can_start, f"seed {seed}: {vars(case)}"
        preempted += bool(victims)
    assert preempted / len(seeds) > 0.25, "the cases have become too easy or too hard"
