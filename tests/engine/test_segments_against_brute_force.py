"""The planner must start a gang of segments whenever enough whole ones can be placed, and only then."""

import os
import random
from itertools import product

import pytest

from tests.builders import HOSTNAME, RACK, ZONE, node, pod_group
from tests.engine.brute_force import Case, Guest
from tests.engine.cast import role
from tests.world import World

CASES = int(os.environ.get("MUSTER_CASES", "600"))
BATCHES = 2


class SegmentedCase(Case):
    """Its members are in segments of one role each, which differ in size and in their required label."""

    def __init__(self, seed):
        super().__init__(seed)
        rng = random.Random(-seed)
        self.rules = {name: (rng.randint(1, 3), rng.choice((None, HOSTNAME, ZONE, RACK))) for name in "ab"}
        self.segments = []
        models = {name: [self.guest(rng, name) for _ in range(rng.randint(1, 2))] for name in "ab"}
        while sum(map(len, self.segments)) < 4:
            name = rng.choice("aab")
            self.segments.append([rng.choice(models[name]) for _ in range(self.rules[name][0])])
        needed = rng.sample(self.segments, rng.randint(max(len(self.segments) - 1, 1), len(self.segments)))
        self.roles = {each[0].role: len(each) for each in self.segments}
        self.minimum = max(sum(map(len, needed)), sum(self.roles.values()))

    def guest(self, rng, name):
        shuns = (rng.choice((HOSTNAME, RACK)), rng.choice("abc")) if rng.random() < 0.15 else None
        return Guest(name, rng.randint(1, 3), rng.random() < 0.1, shuns=shuns)

    def manifests(self):
        roles = []
        for name, minimum in self.roles.items():
            size, key = self.rules[name]
            segments = {"size": size, "groupBy": ["segment"]} | ({"requiredTopology": key} if key else {})
            roles.append(role(name, minimum) | {"segments": segments})
        topology = {"preferred": self.preferred} | ({"required": self.required} if self.required else {})
        return [
            *(node(each.name, each.cpu, zone=each.zone, rack=each.rack) for each in self.hosts),
            *(each.manifest(f"r{index}", node=at.name) for index, (each, at) in enumerate(self.residents)),
            *(
                each.manifest(f"g-{number}-{index}", {"segment": str(number)}, group="g")
                for number, segment in enumerate(self.segments)
                for index, each in enumerate(segment)
            ),
            pod_group("g", self.minimum, roles=roles, topology=topology),
        ]

    def takes(self, segment, hosts, seated):
        key, seats = self.rules[segment[0].role][1], list(zip(segment, hosts, strict=True))
        return (not key or len({host.domain(key) for host in hosts}) == 1) and all(
            self.admits(*seat, seated + seats[:index]) for index, seat in enumerate(seats)
        )

    def can_start(self, number=0, seated=()):
        if self.is_quorum(seated) or number == len(self.segments):
            return self.is_quorum(seated)
        segment = self.segments[number]
        return self.can_start(number + 1, seated) or any(
            self.can_start(number + 1, (*seated, *zip(segment, hosts, strict=True)))
            for hosts in product(self.hosts, repeat=len(segment))
            if self.takes(segment, hosts, list(seated))
        )


@pytest.mark.parametrize("batch", range(BATCHES))
def test_the_planner_agrees_with_brute_force(batch):
    seeds, started = range(batch, CASES, BATCHES), 0
    for seed in seeds:
        case = SegmentedCase(seed)
        world, hosts, seated = (
            World(*case.manifests(), seed=seed),
            {each.name: each for each in case.hosts},
            [],
        )
        for number, segment in enumerate(case.segments):
            if taken := [hosts[at] for at in world.bound(f"g-{number}-").values()]:
                assert case.takes(segment, taken, seated), f"seed {seed}"
                seated += zip(segment, taken, strict=True)
        assert bool(seated) == case.is_quorum(seated) == case.can_start(), f"seed {seed}: {vars(case)}"
        started += bool(seated)
    assert 0.25 < started / len(seeds) < 0.75, "the cases have become too easy or too hard"
