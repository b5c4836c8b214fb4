"""Random histories, in which every decision is judged by what the scheduler had been told when it made it."""

import itertools
import os
import random
import sys

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from muster.api.names import EXPECTED_RUNTIME_ANNOTATION, MIN_MEMBER_ANNOTATION
from muster.engine.decisions import Bind, Evict
from muster.framework import PermitPlugin, wait
from muster.objects.times import timestamp
from tests.builders import ZONE, node, pod, pod_group
from tests.engine import oracle
from tests.engine.cast import enabling, role
from tests.engine.leaks import assert_nothing_is_left
from tests.engine.oracle import Snapshot, gang_of, name, priority
from tests.world import World, owned_by

EXAMPLES = int(os.environ.get("MUSTER_HISTORIES", "150"))


class Approval(PermitPlugin):
    def permit(self, state, pod, node_name):
        return wait(40) if "unapproved" in pod.labels else None


class Watched(World):
    """A world whose watches and writes lag until a rule moves them, with an oracle looking on."""

    def restart(self, settle=True):
        self.told = {}
        self.backlog = []
        self.promised = {}
        self.doomed = set()
        self.had_quorum = set()
        return super().restart(settle)

    def _tell(self, exists, manifest):
        key = (manifest["kind"], name(manifest))
        self.told[key] = manifest
        if not exists:
            del self.told[key]
        super()._tell(exists, manifest)

    def view(self):
        return Snapshot(self.told.values(), self.promised)

    def step(self):
        view = self.view()
        bound = Snapshot(self.told.values())
        for gang in {gang_of(each) for each in view.pods.values()} - {None}:
            if not bound.placed(gang, self.doomed):
                self.had_quorum.discard(gang)
            elif bound.has_quorum(gang, without=self.doomed):
                self.had_quorum.add(gang)
        stepped = super().step()
        for decision in self.scheduler.context.decisions:
            if isinstance(decision, Bind):
                self.judge_bind(decision)
            elif isinstance(decision, Evict):
                self.judge_eviction(decision)
        self.backlog += self.scheduler.take_decisions()
        return stepped

    def settle(self):
        for _ in range(2000):
            self.deliver()
            stepped = self.step()
            if not stepped:
                self.report()
            if not (stepped or self.backlog or self.watch):
                return self
            while self.backlog:
                self.carry_out(self.backlog.pop(0))
        raise AssertionError("the scheduler does not come to rest")

    def report(self):
        self.scheduler.report()
        self.backlog += self.scheduler.take_decisions()

    def carry_out(self, decision):
        super().carry_out(decision)
        if isinstance(decision, Bind):
            for each in decision.assignments:
                if not oracle.node_of(self.stored(each.pod) or {"spec": {}}):
                    del self.promised[each.pod.name]
        elif isinstance(decision, Evict):
            self.doomed -= {victim.pod.name for victim in decision.victims} - set(self.evicted)

    def in_permit(self):
        return {each.pod.name: each.node_name for each in self.scheduler.context.handle.waiting_pods.values()}

    def judge_bind(self, bind):
        nodes = {each.pod.name: each.node_name for each in bind.assignments}
        self.promised |= nodes
        view = self.view()
        assert all(view.free()[each] >= 0 and each in view.nodes for each in nodes.values())
        if gang := gang_of(view.pods[next(iter(nodes))]):
            assert view.has_quorum(gang, without=self.doomed), f"{nodes} are bound without a quorum"
            if view.spec(gang).get("topology") and (scopes := view.scopes(gang, {*nodes, *self.doomed})):
                assert any(set(nodes.values()) <= set(scope) for scope in scopes)

    def judge_eviction(self, evict):
        view, victims = self.view(), {victim.pod.name for victim in evict.victims}
        preemptor = view.pods[evict.victims[0].preemptor.name]
        gang = gang_of(preemptor)
        leaving = {key for key, each in view.pods.items() if "deletionTimestamp" in each["metadata"]}
        gone = victims | leaving | self.doomed
        held = Snapshot(self.told.values(), self.promised | self.in_permit())
        fits = (each.could_start(preemptor, view.free(gone), gone) for each in (view, held))
        assert any(each is not False for each in fits), f"{victims} go for a plan that does not fit"
        rank = priority(preemptor)
        if gang and not held.has_quorum(gang, without=self.doomed):
            rank = min(
                priority(each)
                for each in view.members(gang)
                if oracle.is_live(each) and name(each) not in self.doomed
            )
        for victim in map(view.pods.get, victims):
            theirs = gang_of(victim)
            assert theirs is None or theirs != gang
            may_yield = oracle.has_overrun(victim, self.now) or (theirs and theirs not in self.had_quorum)
            assert priority(victim) < rank or (priority(victim) == rank and gang and may_yield)
            if theirs and view.spec(theirs) and view.placed(theirs, gone):
                assert view.has_quorum(theirs, without=gone), f"{theirs} is left broken"
        self.doomed |= victims

    def judge_rest(self):
        view = self.view()
        free = view.free()
        for hold in self.scheduler.context.holds:
            for placement in hold.placements:
                assert not view.where[placement.pod.name]
                free[self.scheduler.cluster.nodes.infos[placement.row].name] -= oracle.gpus(
                    view.pods[placement.pod.name]
                )
            assert hold.unit.is_quorum, "with no victim left, only a gang may have room kept"
        for each in view.pods.values():
            if oracle.is_live(each) and not view.where[name(each)]:
                assert not view.could_start(each, free), f"{name(each)} waits though there is room"
                assert self.message(name(each)), f"{name(each)} is not told why it waits"


choice = st.integers(0, 2**16)
traits = st.fixed_dictionaries(
    {
        "priority": st.sampled_from((0, 0, 0, 10, 20)),
        "restartPolicy": st.sampled_from(("Never", "Never", "Always")),
        "preemptionPolicy": st.sampled_from(("PreemptLowerPriority",) * 3 + ("Never",)),
    }
)


def pick(candidates, index):
    return [candidates[index % len(candidates)]] if candidates else []


class History(RuleBasedStateMachine):
    @initialize(sizes=st.lists(st.integers(1, 4), min_size=2, max_size=4), seed=choice)
    def begin(self, sizes, seed):
        self.serials = itertools.count()
        self.rng = random.Random(seed)
        self.models = {}
        self.world = Watched(seed=seed, **enabling(Approval))
        for size in sizes:
            self.add_node(size, self.rng.choice("xy"))

    def create(self, *manifests):
        self.world.add(*manifests, settle=False)

    def names(self, kind="Pod", test=lambda manifest: True):
        return [name(each) for each in self.world.all(kind) if test(each)]

    def group(self, gang, minimum):
        extras = ({}, {}, {"topology": {"required": ZONE}}, {"roles": [role("b", 1)]})
        return pod_group(gang, minimum, **self.rng.choice(extras))

    def member(self, gang):
        sizes, fields = self.models[gang]
        kind = self.rng.choice("aab")
        labels = {"role": kind} | ({"unapproved": ""} if self.rng.random() < 0.1 else {})
        fields = fields | ({"priority": 10} if self.rng.random() < 0.05 else {})
        return owned_by(gang, pod(f"{gang}-{next(self.serials)}", gpus=sizes[kind], labels=labels, **fields))[
            0
        ]

    def runtime(self):
        return self.rng.choice(({}, *({EXPECTED_RUNTIME_ANNOTATION: each} for each in ("100", "5000"))))

    # What users and machines do

    @rule(size=st.integers(1, 4), zone=st.sampled_from("xy"))
    def add_node(self, size, zone):
        if len(self.world.all("Node")) < 5:
            self.create(node(f"n{next(self.serials)}", gpus=size, zone=zone))

    @rule(index=choice)
    def lose_node(self, index):
        self.world.delete(*pick(self.names("Node"), index), kind="Node", settle=False)

    @rule(size=st.integers(1, 3), count=st.integers(1, 3), fields=traits)
    def add_pods(self, size, count, fields):
        for _ in range(count):
            labels = {"unapproved": ""} if self.rng.random() < 0.1 else {}
            name = f"p{next(self.serials)}"
            self.create(pod(name, gpus=size, labels=labels, annotations=self.runtime(), **fields))

    @rule(minimum=st.integers(1, 4), surplus=st.sampled_from((0, 0, 0, 1, 2, -1)), fields=traits)
    def add_gang(self, minimum, surplus, fields):
        gang = f"g{next(self.serials)}"
        fields = fields | {"annotations": self.runtime()}
        if self.rng.random() < 0.25:
            fields["annotations"] = fields["annotations"] | {MIN_MEMBER_ANNOTATION: str(minimum)}
        else:
            fields["group"] = gang
            self.create(self.group(gang, minimum))
        self.models[gang] = ({"a": self.rng.choice((1, 1, 2)), "b": self.rng.choice((1, 1, 3))}, fields)
        self.create(*(self.member(gang) for _ in range(minimum + surplus)))

    @rule(index=choice)
    def add_member(self, index):
        self.create(*map(self.member, pick(list(self.models), index)))

    @rule(index=choice, minimum=st.integers(0, 5))
    def edit_group(self, index, minimum):
        for gang in pick([gang for gang, (_, fields) in self.models.items() if "group" in fields], index):
            if minimum:
                self.create(self.group(gang, minimum))
            elif gang in self.names("PodGroup"):
                self.world.delete(gang, kind="PodGroup", settle=False)

    @rule(index=choice, phase=st.sampled_from(("Succeeded", "Succeeded", "Failed")))
    def end_pod(self, index, phase):
        running = self.names(test=lambda each: oracle.phase(each) == "Running")
        self.world.end(*pick(running, index), phase=phase, settle=False)

    @rule(index=choice, gracefully=st.booleans())
    def delete_pod(self, index, gracefully):
        for each in pick(self.world.all(), index):
            if gracefully:
                each["metadata"].setdefault("deletionTimestamp", timestamp(self.world.now + 30))
                self.world.store(each)
            else:
                self.world.delete(name(each), settle=False)

    @rule(index=choice)
    def let_a_victim_go(self, index):
        self.world.delete(*pick(self.world.terminating(), index), settle=False)

    @rule()
    def approve(self):
        for each in self.world.all():
            if each["metadata"].get("labels", {}).pop("unapproved", None) is not None:
                self.world.store(each)

    @rule(seconds=st.sampled_from((1, 10, 100, 400)))
    def pass_time(self, seconds):
        self.world.now += seconds

    @rule(chance=st.sampled_from((0, 0.2, 0.5)))
    def fail_writes(self, chance):
        self.world.refuses = lambda verb, name: self.rng.random() < chance

    @rule()
    def restart(self):
        self.world.restart(settle=False)

    # What the scheduler and its shell get done in between

    @invariant()
    def make_uneven_progress(self):
        world, rng = self.world, self.rng
        if rng.random() < 0.3:
            world.settle()
        for _ in range(rng.randrange(8)):
            world.deliver(rng.randrange(5))
            world.step()
            if rng.random() < 0.5:
                world.report()
            while world.backlog and rng.random() < 0.5:
                world.carry_out(world.backlog.pop(rng.randrange(len(world.backlog))))
        assert min(Snapshot(world.objects.values()).free().values(), default=0) >= 0, (
            "a node is overcommitted"
        )

    @rule()
    def come_to_rest(self):
        self.fail_writes(0)
        self.approve()
        while self.world.advance(30).terminating():
            self.world.let_victims_go()
        self.world.judge_rest()

    def teardown(self):
        if hasattr(self, "world") and sys.exception() is None:
            self.come_to_rest()
            assert_nothing_is_left(self.world)


TestHistory = History.TestCase
TestHistory.settings = settings(
    max_examples=EXAMPLES,
    stateful_step_count=50,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
