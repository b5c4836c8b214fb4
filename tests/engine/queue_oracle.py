"""The rules of TeamQueues, written a second time over plain manifests, for GPUs alone."""

from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

from muster.api.names import STRENGTH_ANNOTATION
from tests.builders import GPU, GROUP
from tests.engine.oracle import is_live, name, node_of, phase, priority
from tests.engine.teams import gpus_of


class Job(NamedTuple):
    """A lone pod, or a gang that needs all of its members."""

    name: str
    leaf: str
    priority: int
    sizes: tuple
    nodes: tuple
    """Where its members are bound, if they are."""
    mark: int

    @property
    def gpus(self):
        return sum(self.sizes)


def jobs_of(pods, where=node_of):
    by_name = {}
    for each in filter(is_live, pods):
        by_name.setdefault(each["metadata"].get("labels", {}).get(GROUP, name(each)), []).append(each)
    return [
        Job(
            key,
            members[0]["metadata"]["namespace"],
            priority(members[0]),
            tuple(map(gpus_of, members)),
            tuple(filter(None, map(where, members))),
            _mark(members[0]),
        )
        for key, members in by_name.items()
    ]


def _mark(pod):
    text = pod["metadata"].get("annotations", {}).get(STRENGTH_ANNOTATION, "none")
    return {"none": -1, "share": 0}.get(text) if "-" not in text else int(text[-1])


class Rules:
    def __init__(self, queues):
        self.specs = {name(each): each["spec"] for each in queues}

    def amount(self, queue, key, default):
        return self.specs[queue]["resources"][0].get(key, default)

    def path(self, queue):
        return [queue, *self.path(self.specs[queue].get("parent"))] if queue else []

    def used(self, jobs, queue):
        return sum(each.gpus for each in jobs if queue in self.path(each.leaf))

    def recount(self, pods, queue):
        placed = (each for each in pods if node_of(each) and phase(each) not in ("Succeeded", "Failed"))
        return sum(gpus_of(each) for each in placed if queue in self.path(each["metadata"]["namespace"]))

    def shares(self, jobs, pot, parent=None):
        """By pouring: every queue that wants more gets its weight's part of what is left, again and again."""
        children = [key for key, spec in self.specs.items() if spec.get("parent") == parent]
        wanted = {each: self.demand(jobs, each) for each in children}
        got = {each: Fraction(min(self.amount(each, "guaranteed", 0), wanted[each])) for each in children}
        while (left := pot - sum(got.values())) > 0 and (hungry := [k for k in got if got[k] < wanted[k]]):
            weights = sum(self.specs[each]["weight"] for each in hungry)
            for each in hungry:
                got[each] = min(
                    wanted[each], got[each] + Fraction(left) * self.specs[each]["weight"] / weights
                )
        return got | {
            key: share for each in children for key, share in self.shares(jobs, got[each], each).items()
        }

    def demand(self, jobs, queue):
        children = [key for key, spec in self.specs.items() if spec.get("parent") == queue]
        wanted = sum(self.demand(jobs, each) for each in children) if children else self.used(jobs, queue)
        return min(wanted, self.amount(queue, "limit", wanted))

    def is_guaranteed(self, jobs, queue):
        return self.used(jobs, queue) <= self.amount(queue, "guaranteed", 0)

    def is_within_limits(self, jobs, leaf):
        return all(self.used(jobs, each) <= self.amount(each, "limit", 10**9) for each in self.path(leaf))

    def strength(self, jobs, leaf, shares):
        """Of a unit of this leaf that is among `jobs`."""
        if self.used(jobs, leaf) > shares[leaf]:
            return -1
        return max(
            (len(self.path(each)) for each in self.path(leaf) if self.is_guaranteed(jobs, each)), default=0
        )

    def may_evict(self, unit, victims, running, shares, marks):
        after = [*(each for each in running if each not in victims), unit]
        strength, ours = self.strength(after, unit.leaf, shares), self.path(unit.leaf)

        def yields(victim):
            back, theirs, mark = [*after, victim], self.path(victim.leaf), marks.get(victim, -1)
            if victim.leaf == unit.leaf:
                return victim.priority < unit.priority and mark <= strength
            if 0 <= mark >= strength or any(
                self.is_guaranteed(back, each) for each in theirs if each not in ours
            ):
                return False
            if self.used(back, victim.leaf) > shares[victim.leaf]:
                return strength >= 0 or victim.priority < unit.priority
            return strength > 0 and any(
                self.is_guaranteed(after, each) for each in ours if each not in theirs
            )

        return self.is_within_limits(after, unit.leaf) and all(map(yields, victims))

    def mark(self, job):
        """It is no deeper than the tree has since become."""
        return min(job.mark, len(self.path(job.leaf)))

    def sure_marks(self, running, shares):
        """Those of the queues in which all the marks fit the share. Which of the others hold is not said."""
        marked = [each for each in running if each.mark >= 0]
        return {each: self.mark(each) for each in marked if self.used(marked, each.leaf) <= shares[each.leaf]}

    def victims_for(self, unit, running, nodes, shares):
        """Some legal set of victims that would start the unit, if there is one."""
        marks = {each: self.mark(each) for each in running}
        for size in range(len(running) + 1):
            for victims in combinations(running, size):
                free = {name(each): int(each["status"]["allocatable"][GPU]) for each in nodes}
                for job in (each for each in running if each not in victims):
                    for at, gpus in zip(job.nodes, job.sizes, strict=True):
                        free[at] -= gpus
                fits = sum(each // unit.sizes[0] for each in free.values()) >= len(unit.sizes)
                if fits and self.may_evict(unit, victims, running, shares, marks):
                    return victims
        return None
