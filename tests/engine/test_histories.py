"""Random histories of a small cluster, whose GPUs are either counted or claimed as devices.

For a long run: MUSTER_HISTORIES=2000 pytest --timeout=0 tests/engine/test_histories.py
"""

import itertools
import os
import random
import sys

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from muster.api.names import EXPECTED_RUNTIME_ANNOTATION, MIN_MEMBER_ANNOTATION
from muster.engine import Answer
from muster.framework import PermitPlugin, wait
from muster.objects.times import timestamp
from tests.builders import ZONE, node, pod, pod_group
from tests.device_builders import (
    allocated,
    device_class,
    release_claims,
    request,
    resource_slice,
    with_own_claim,
)
from tests.engine import oracle
from tests.engine.cast import enabling, role
from tests.engine.leaks import assert_nothing_is_left
from tests.engine.oracle import Snapshot, name
from tests.engine.watched import Watched
from tests.world import owned_by

# The CEL library raises the limit when it is first used.
pytestmark = pytest.mark.filterwarnings("ignore:The recursion limit will not be reset")

EXAMPLES = int(os.environ.get("MUSTER_HISTORIES", "80"))


EXTENDER = {"urlPrefix": "http://extender.invalid", "filterVerb": "filter", "preemptVerb": "preempt"}


def agree(question):
    options = question.candidates.items()
    return Answer(victims={at: frozenset(pod.uid for pod in each.victims) for at, each in options})


class Approval(PermitPlugin):
    def permit(self, state, pod, node_name):
        return wait(40) if "unapproved" in pod.labels else None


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
    @initialize(
        sizes=st.lists(st.integers(1, 4), min_size=2, max_size=4),
        seed=choice,
        has_devices=st.booleans(),
        has_extender=st.sampled_from((False, False, False, True)),
    )
    def begin(self, sizes, seed, has_devices, has_extender):
        self.has_devices = has_devices
        self.serials = itertools.count()
        self.rng = random.Random(seed)
        self.models = {}
        arguments = enabling(Approval)
        arguments["profiles"]["muster"]["extenders"] = [EXTENDER] * has_extender
        self.world = Watched(device_class(), seed=seed, **arguments)
        self.world.extender = agree
        for size in sizes:
            self.add_node(size, self.rng.choice("xy"))

    def create(self, *manifests):
        self.world.add(*manifests, settle=False)

    def create_sized(self, size, build, name, **fields):
        manifest = build(name, gpus=0 if self.has_devices else size, **fields)
        manifest["metadata"]["annotations"] = manifest["metadata"].get("annotations", {}) | {
            oracle.SIZE: str(size)
        }
        if not self.has_devices:
            self.create(manifest)
        elif build is node:
            self.create(manifest, resource_slice(name, size))
        else:
            self.create(*self.rng.sample(with_own_claim(manifest, request(size)), 2))

    def names(self, kind="Pod", test=lambda manifest: True):
        return [name(each) for each in self.world.all(kind) if test(each)]

    def group(self, gang, minimum):
        extras = ({}, {}, {"topology": {"required": ZONE}}, {"roles": [role("b", 1)]})
        return pod_group(gang, minimum, **self.rng.choice(extras))

    def create_member(self, gang):
        sizes, fields = self.models[gang]
        kind = self.rng.choice("aab")
        labels = {"role": kind} | ({"unapproved": ""} if self.rng.random() < 0.1 else {})
        fields = fields | ({"priority": 10} if self.rng.random() < 0.05 else {})

        def build(*arguments, **fields):
            return owned_by(gang, pod(*arguments, **fields))[0]

        self.create_sized(sizes[kind], build, f"{gang}-{next(self.serials)}", labels=labels, **fields)

    def runtime(self):
        return self.rng.choice(({}, *({EXPECTED_RUNTIME_ANNOTATION: each} for each in ("100", "5000"))))

    # What users and machines do

    @rule(size=st.integers(1, 4), zone=st.sampled_from("xy"))
    def add_node(self, size, zone):
        if len(self.world.all("Node")) < 5:
            self.create_sized(size, node, f"n{next(self.serials)}", zone=zone)

    @rule(index=choice)
    def lose_node(self, index):
        self.world.delete(*pick(self.names("Node"), index), kind="Node", settle=False)

    @rule(size=st.integers(1, 3), count=st.integers(1, 3), fields=traits)
    def add_pods(self, size, count, fields):
        for _ in range(count):
            labels = {"unapproved": ""} if self.rng.random() < 0.1 else {}
            name = f"p{next(self.serials)}"
            self.create_sized(size, pod, name, labels=labels, annotations=self.runtime(), **fields)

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
        for _ in range(minimum + surplus):
            self.create_member(gang)

    @rule(index=choice)
    def add_member(self, index):
        for gang in pick(list(self.models), index):
            self.create_member(gang)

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
    def release_claims(self):
        release_claims(self.world, settle=False)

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
                world.run_tasks()
            while world.backlog and rng.random() < 0.5:
                world.carry_out(world.backlog.pop(rng.randrange(len(world.backlog))))
        assert min(Snapshot(world.objects.values()).free().values(), default=0) >= 0, (
            "a node is overcommitted"
        )
        allocated(world.all("ResourceClaim"))

    @rule()
    def come_to_rest(self):
        self.fail_writes(0)
        self.approve()
        while release_claims(self.world).advance(330).terminating():
            self.world.let_victims_go()
        self.world.judge_rest()
        if self.has_devices:
            self.world.judge_devices()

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
