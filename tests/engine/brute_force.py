"""Small random cases, with the filters written out again on plain data, so that the two share nothing."""

import random
from typing import NamedTuple

from tests.builders import HOSTNAME, RACK, ZONE, node, pod, pod_group
from tests.engine.cast import away_from, near, role


class Host(NamedTuple):
    name: str
    cpu: int
    zone: str
    rack: str

    def domain(self, key):
        return {HOSTNAME: self.name, ZONE: self.zone, RACK: self.rack}[key]


class Guest(NamedTuple):
    """Each of its terms is a topology key and the role that it selects."""

    role: str
    cpu: int
    port: bool = False
    likes: tuple | None = None
    shuns: tuple | None = None
    spreads: tuple | None = None

    def manifest(self, name, labels=None, **fields):
        affinity = {}
        for term, build in ((self.likes, near), (self.shuns, away_from)):
            affinity |= build({"role": term[1]}, term[0]) if term else {}
        if self.spreads:
            selector = {"matchLabels": {"role": self.spreads[1]}}
            constraint = {"maxSkew": 1, "topologyKey": self.spreads[0], "whenUnsatisfiable": "DoNotSchedule"}
            fields["topologySpreadConstraints"] = [constraint | {"labelSelector": selector}]
        ports = [80] if self.port else []
        return pod(
            name,
            self.cpu,
            labels={"role": self.role} | (labels or {}),
            host_ports=ports,
            affinity=affinity,
            **fields,
        )


class Case:
    def __init__(self, seed, with_rings=False):
        rng = random.Random(seed)

        def term(chance):
            return (rng.choice((HOSTNAME, ZONE, RACK)), rng.choice("ab")) if rng.random() < chance else None

        def guest(cpu):
            return Guest(rng.choice("aabbc"), cpu, rng.random() < 0.15, term(0.25), term(0.15), term(0.35))

        self.hosts = [
            Host(f"n{index}", rng.randint(2, 7), rng.choice("xy"), rng.choice("pq"))
            for index in range(rng.randint(2, 4))
        ]
        self.residents = [(guest(1), rng.choice(self.hosts)) for _ in range(rng.randint(0, 2))]
        models = [guest(rng.randint(1, 3)) for _ in range(rng.randint(1, 3))]
        self.members = [rng.choice(models) for _ in range(rng.randint(2, 5))]
        if rng.random() < 0.3:
            self.members[0] = self.members[0]._replace(role=rng.choice("abc"))
        if with_rings:
            ring = rng.choice(("ab", "abc"))
            keys = {name: rng.choice((HOSTNAME, ZONE, RACK)) for name in ring}
            models = [
                guest(rng.randint(1, 3))._replace(role=name, likes=(keys[name], ring[index - 1]))
                for index, name in enumerate(ring)
            ]
            self.members = models + [
                rng.choice(models + self.members) for _ in range(rng.randint(0, 5 - len(ring)))
            ]
        self.minimum = max(1, len(self.members) - rng.choice((0, 0, 1, 2)))
        roles = [each.role for each in rng.sample(self.members, self.minimum) if rng.random() < 0.5]
        self.roles = {name: roles.count(name) for name in roles}
        self.required = rng.choice((None, None, ZONE, RACK))
        self.preferred = rng.choice(([], [], [RACK], [HOSTNAME, ZONE]))

    def manifests(self):
        topology = {"preferred": self.preferred} | ({"required": self.required} if self.required else {})
        roles = [role(name, minimum) for name, minimum in self.roles.items()]
        return [
            *(node(each.name, each.cpu, zone=each.zone, rack=each.rack) for each in self.hosts),
            *(
                each.manifest(f"r{index}", node=host.name)
                for index, (each, host) in enumerate(self.residents)
            ),
            *(each.manifest(str(index), group="g") for index, each in enumerate(self.members)),
            pod_group("g", self.minimum, roles=roles, topology=topology),
        ]

    def admits(self, guest, host, seated, is_ahead=False):
        everyone = [*self.residents, *seated]

        def count(term, where):
            return sum(
                each.role == term[1] for each, at in everyone if at.domain(term[0]) == where.domain(term[0])
            )

        here = [each for each, at in everyone if at == host]
        if guest.cpu + sum(each.cpu for each in here) > host.cpu or any(guest.port and e.port for e in here):
            return False
        if self.required and any(at.domain(self.required) != host.domain(self.required) for _, at in seated):
            return False
        if guest.likes and not (is_ahead or count(guest.likes, host)):
            is_first = guest.role == guest.likes[1] and all(each.role != guest.role for each, _ in everyone)
            if not is_first:
                return False
        if guest.shuns and count(guest.shuns, host):
            return False
        for each, at in everyone:
            if (
                each.shuns
                and each.shuns[1] == guest.role
                and at.domain(each.shuns[0]) == host.domain(each.shuns[0])
            ):
                return False
        if guest.spreads:
            fewest = min(count(guest.spreads, each) for each in self.hosts)
            return count(guest.spreads, host) + (guest.role == guest.spreads[1]) - fewest <= 1
        return True

    def is_in_a_ring(self, guest):
        needed = set()
        for _ in self.members:
            needy = (each for each in (guest, *(each for each in self.members if each.role in needed)))
            needed |= {each.likes[1] for each in needy if each.likes}
        return guest.role in needed and guest.likes[1] != guest.role

    def has_partner(self, guest, host, seated):
        key, wanted = guest.likes
        return any(each.role == wanted and at.domain(key) == host.domain(key) for each, at in seated)

    def is_valid(self, seated):
        """Each passes the filters in its turn, or would but for a partner that comes later."""
        return all(
            self.admits(
                guest,
                host,
                seated[:index],
                self.is_in_a_ring(guest) and self.has_partner(guest, host, seated),
            )
            for index, (guest, host) in enumerate(seated)
        )

    def is_quorum(self, seated):
        roles = [each.role for each, _ in seated]
        return len(roles) >= self.minimum and all(roles.count(name) >= n for name, n in self.roles.items())

    def can_start(self):
        """A state is the seats that are taken, and those of the members that still lack their partners."""
        reached = {(frozenset(), frozenset())}
        while reached:
            grown = set()
            for taken, ahead in reached:
                seated = [(self.members[index], host) for index, host in taken]
                ahead = frozenset(seat for seat in ahead if not self.has_partner(*seat, seated))
                if self.is_quorum(seated) and not ahead:
                    return True
                for index in set(range(len(self.members))) - {index for index, _ in taken}:
                    guest = self.members[index]
                    for host in self.hosts:
                        if self.admits(guest, host, seated):
                            grown.add((taken | {(index, host)}, ahead))
                        elif self.is_in_a_ring(guest) and self.admits(guest, host, seated, is_ahead=True):
                            grown.add((taken | {(index, host)}, ahead | {(guest, host)}))
            reached = grown
        return False
