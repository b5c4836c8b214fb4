"""Random histories of gangs under their controllers: segments, rollouts, clean exits, suspension, lost nodes.

For a long run: MUSTER_HISTORIES=2000 pytest --timeout=0 tests/engine/test_job_histories.py
"""

import itertools
import os
import random

import pytest

from muster.engine import Bind, Evict
from tests.builders import GPU, RACK, node, pod
from tests.engine.cast import declared
from tests.engine.leaks import assert_nothing_is_left
from tests.engine.oracle import is_live, name, node_of, phase
from tests.engine.workloads import Deployment, Job, StatefulSet
from tests.world import World

HISTORIES = int(os.environ.get("MUSTER_HISTORIES", "120"))
BATCHES = 4
STEPS = 30
RACKS = "abc"
TAINT = {"key": "example.com/special", "effect": "NoSchedule"}


class History(World):
    def __init__(self, seed):
        self.rng, self.serials, self.workloads = random.Random(seed), itertools.count(), []
        super().__init__(seed=seed)
        for _ in range(self.rng.randint(3, 6)):
            self.add_node()

    # What users and machines do

    def add_node(self):
        rng, rack = self.rng, self.rng.choice(RACKS)
        taints = [TAINT] if rng.random() < 0.15 else None
        self.add(
            node(
                f"{rack}{next(self.serials)}",
                rng.choice((4, 8)),
                gpus=rng.randint(1, 4),
                rack=rack,
                taints=taints,
            )
        )

    def lose_node(self):
        for lost in self.some(self.all("Node")):
            self.delete(name(lost), kind="Node")
            self.delete(*(name(each) for each in self.all() if node_of(each) == name(lost)))

    def traits(self):
        rng = self.rng
        return {
            "gpus": rng.choice((1, 1, 2)),
            "cpu": rng.randint(1, 3),
            "priority": rng.choice((0, 0, 10)),
            "tolerations": [{"operator": "Exists"}] * (rng.random() < 0.3),
            "annotations": rng.choice(
                ({}, *(declared(expected_runtime_seconds=each) for each in (100, 200_000)))
            ),
        }

    def add_workload(self):
        rng = self.rng
        kind = rng.choice((Job, Job, StatefulSet, Deployment))
        segment = None if kind is Deployment else rng.choice((None, 2, 2, 3))
        minimum = rng.randint(1, 2) * (segment or 2)
        size = minimum + rng.choice((0, 0, 1)) * (segment or 1)
        self.workloads.append(
            kind(self, f"w{next(self.serials)}", size, minimum, segment, rng, **self.traits())
        )

    def add_pod(self):
        extra = {"priority": self.rng.choice((0, 20)), "restartPolicy": self.rng.choice(("Never", "Always"))}
        self.add(pod(f"p{next(self.serials)}", **self.traits() | extra))

    def change_workload(self):
        for workload in self.some(self.workloads):
            workload.change(self.rng)

    def end_pod(self):
        running = [each for each in self.all() if phase(each) == "Running" and is_live(each)]
        for each in self.some(running):
            if each["spec"].get("restartPolicy") == "Never":
                self.end(name(each), phase=self.rng.choice(("Succeeded", "Succeeded", "Failed")))
            else:
                self.delete(name(each))

    def collect_garbage(self):
        self.run_controllers()
        self.delete(*(name(each) for each in self.all() if phase(each) in ("Succeeded", "Failed")))

    def let_pods_leave(self):
        """Some exit 0 on SIGTERM."""
        for leaving in self.terminating():
            if self.rng.random() < 0.4:
                self.end(leaving)
                self.run_controllers()
            self.delete(leaving)

    def pass_time(self):
        self.advance(self.rng.choice((1, 30, 400)))

    def some(self, candidates):
        return self.rng.sample(candidates, min(len(candidates), 1))

    def run_controllers(self):
        while True:
            for workload in self.workloads:
                workload.reconcile()
            if not self.watch:
                return
            self.settle()

    def play(self):
        events = (
            *(self.add_workload, self.add_pod, self.change_workload, self.end_pod, self.let_pods_leave) * 2,
            *(self.add_node, self.lose_node, self.collect_garbage, self.pass_time, self.restart),
        )
        for _ in range(STEPS):
            self.advance(1)
            self.rng.choice(events)()
            if self.rng.random() < 0.8:
                self.run_controllers()
            if self.rng.random() < 0.2:
                self.judge_wake_ups()

    # What must hold

    def carry_out(self, decision):
        before = {each: self.segments(each) for each in self.workloads}
        super().carry_out(decision)
        if isinstance(decision, Bind | Evict):
            for workload in self.workloads:
                for number, placed in self.segments(workload).items():
                    if placed != before[workload].get(number):
                        self.judge_segment(workload, number, placed)

    def segments(self, workload):
        """The nodes of the bound members of each segment, by rank."""
        found = {}
        for each in filter(node_of, workload.live()) if workload.segment else ():
            found.setdefault(workload.rank(each) // workload.segment, {})[workload.rank(each)] = node_of(each)
        return found

    def judge_segment(self, workload, number, placed):
        ranks = set(range(number * workload.segment, (number + 1) * workload.segment))
        succeeded = {workload.rank(each) for each in workload.pods() if phase(each) == "Succeeded"}
        assert ranks <= {*placed, *workload.completed, *succeeded}, f"{workload.gang} is left with {placed}"
        nodes = {name(each) for each in self.all("Node")}
        assert not workload.in_racks or len({at[0] for at in placed.values() if at in nodes}) <= 1

    def judge_wake_ups(self):
        """A new scheduler tries everything again. It may keep other room, so nothing may be held."""
        if not self.settle().scheduler.view().holds():
            before = (self.bound(), len(self.evicted))
            assert (self.restart().bound(), len(self.evicted)) == before, "a wake-up was lost"

    def come_to_rest(self):
        for _ in range(20):
            evicted = len(self.evicted)
            for workload in self.workloads:
                workload.resume()
            for _ in range(8):
                self.run_controllers()
                self.let_pods_leave()
                self.advance(50).run_controllers()
            if evicted == len(self.evicted) and not self.terminating():
                return [each for each in self.all() if is_live(each) and not node_of(each)]
        raise AssertionError("the evictions do not stop")


@pytest.mark.parametrize("batch", range(BATCHES))
def test_no_gang_is_left_waiting_for_what_will_not_come(batch):
    for seed in range(batch, HISTORIES, BATCHES):
        try:
            world = History(seed)
            world.play()
            for each in world.come_to_rest():
                assert world.condition(name(each))["reason"] != "WaitingForMembers", world.message(name(each))
            world.judge_wake_ups()
            world.add(
                *(node(f"{rack}-large", 999, labels={RACK: rack}, resources={GPU: 999}) for rack in RACKS)
            )
            assert not world.come_to_rest()
            assert all(each.is_done_changing() for each in world.workloads)
            assert_nothing_is_left(world)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
