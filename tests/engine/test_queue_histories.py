"""Random histories of a small cluster under random trees of TeamQueues, whose victims are made anew.

For a long run: MUSTER_HISTORIES=2000 pytest --timeout=0 tests/engine/test_queue_histories.py
"""

import os
import random

import pytest

from muster.engine import Bind, Evict
from tests.builders import GPU, GROUP, node, team_queue
from tests.engine.leaks import assert_nothing_is_left
from tests.engine.oracle import is_live, name, node_of
from tests.engine.queue_oracle import Rules, jobs_of
from tests.engine.teams import Shared, singles, team_gang

HISTORIES = int(os.environ.get("MUSTER_HISTORIES", "200"))
BATCHES = 4
STEPS = 20


class History(Shared):
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.leaves = "abcd"[: rng.randint(2, 4)]
        self.has_batch_pods = rng.random() < 0.5
        self.reclaims = 0
        super().__init__(
            *(node(f"n{index}", gpus=rng.randint(2, 4)) for index in range(rng.randint(1, 3))), seed=seed
        )
        self.change_queues()

    # What users do

    def change_queues(self):
        rng = self.rng

        def queue(key, guaranteed, **spec):
            limit = rng.choice((None, None, guaranteed + rng.randint(0, 4)))
            return team_queue(key, guaranteed, limit, weight=rng.randint(1, 3), **spec)

        promised = {each: rng.randint(0, 3) for each in self.leaves}
        children = [each for each in self.leaves if rng.random() < 0.4]
        leaves = (
            queue(each, promised[each], parent="p" if each in children else None) for each in self.leaves
        )
        self.add(queue("p", sum(promised[each] for each in children) + rng.randint(0, 2)), *leaves)

    def submit(self):
        rng, key = self.rng, f"j{next(self.serials)}x"
        fields = {"gpus": rng.choice((1, 1, 2, 3)), "priority": rng.choice((0, 0, 1, 2))}
        fields |= {"restartPolicy": "Never"} if self.has_batch_pods else {}
        team = rng.choice(self.leaves)
        self.add(
            *(team_gang(team, key, 2, **fields) if rng.random() < 0.3 else singles(team, 1, key, **fields))
        )

    def finish(self):
        jobs = jobs_of(self.all())
        for job in self.rng.sample(jobs, min(len(jobs), 1)):
            self.delete(
                *(name(each) for each in self.all() if name(each).startswith(job.name.partition("-")[0]))
            )

    def remake_victims(self):
        self.remake(*self.terminating())

    def play(self):
        events = (
            *[self.submit] * 6,
            *[self.remake_victims] * 3,
            self.finish,
            self.restart,
            self.change_queues,
        )
        for _ in range(STEPS):
            self.advance(self.rng.choice((1, 1, 1, 20)))
            self.rng.choice(events)()
            for queue, report in self.scheduler.view().queues().items():
                if queue != "default":
                    assert next(iter(report.resources.values())).used == self.rules.recount(self.all(), queue)

    # What must hold

    @property
    def rules(self):
        return Rules(self.all("TeamQueue"))

    def shares(self):
        return {
            key: next(iter(each.resources.values())).share
            for key, each in self.scheduler.view().queues().items()
        }

    def carry_out(self, decision):
        if isinstance(decision, Evict):
            self.judge_eviction(decision)
        super().carry_out(decision)
        for each in decision.assignments if isinstance(decision, Bind) else ():
            for queue in self.rules.path(each.pod.namespace):
                assert self.rules.recount(self.all(), queue) <= self.rules.amount(queue, "limit", 10**9)

    def judge_eviction(self, evict):
        """Nominees count as running. The unit may have displaced one of its own queue."""
        holds = [each for each in self.scheduler.view().holds() if each.kind == "Nomination"]
        nominated = {pod.name: at for hold in holds for pod, at in hold.pods}
        jobs = [
            each
            for each in jobs_of(self.all(), lambda pod: node_of(pod) or nominated.get(name(pod)))
            if each.nodes
        ]
        first = evict.victims[0].preemptor
        [unit] = [each for each in jobs if each.name == first.labels.get(GROUP, first.name)]
        going = {each.pod.labels.get(GROUP, each.pod.name) for each in evict.victims}
        bound = {each.name for each in jobs_of(self.all()) if each.nodes}
        running = [
            each
            for each in jobs
            if each.name in bound
            or (each is not unit and (each.leaf != unit.leaf or each.priority >= unit.priority))
        ]
        victims, shares = [each for each in running if each.name in going], self.shares()
        marks = self.rules.sure_marks(running, shares)
        assert self.rules.may_evict(unit, victims, running, shares, marks), (unit, victims, running, shares)
        self.reclaims += any(each.leaf != unit.leaf for each in victims)

    def judge_rest(self):
        jobs, rules, nodes = jobs_of(self.all()), self.rules, self.all("Node")
        shares = rules.shares(jobs, sum(int(each["status"]["allocatable"][GPU]) for each in nodes))
        assert self.shares() == {"default": 0} | {key: int(each) for key, each in shares.items()}
        assert all(self.message(name(each)) for each in self.all() if is_live(each) and not node_of(each))
        if self.scheduler.view().holds():
            return
        running = [each for each in jobs if each.nodes]
        for unit in (each for each in jobs if not each.nodes):
            victims = rules.victims_for(unit, running, nodes, shares)
            assert victims != (), f"{unit} waits though there is room"
            if rules.strength([*running, unit], unit.leaf, shares) >= 0:
                assert victims is None, f"{unit} waits though it could evict {victims}"


@pytest.mark.parametrize("batch", range(BATCHES))
def test_queues_keep_their_rules_and_come_to_rest(batch):
    reclaims = 0
    for seed in range(batch, HISTORIES, BATCHES):
        try:
            world = History(seed)
            world.play()
            world.rest().judge_rest()
            reclaims += world.reclaims
            assert_nothing_is_left(world)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert reclaims > HISTORIES / BATCHES / 2, "the histories have become too peaceful"
