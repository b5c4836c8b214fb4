"""Which profile is in force for which scheduler name, and what its status says."""

import random

import pytest
from pydantic import field_validator

from muster.api.profile import ProfileSpec
from muster.engine import Scheduler
from muster.framework import Model, NodeFilterPlugin
from muster.objects.times import timestamp
from muster.plugins.registry import built_in
from muster.reconcile.profiles import Policy
from tests.builders import profile

NOW = 1_800_000_000.0
BAD = {"plugins": {"score": {"enabled": [{"name": "ImageLocalty"}]}}}


class Fussy(Model):
    level: int = 0

    @field_validator("level")
    @classmethod
    def _is_known(cls, level):
        return {0: 0}[level]


class Stillborn(NodeFilterPlugin):
    Args = Fussy

    def __init__(self, args, handle):
        raise RuntimeError("no licence")

    def filter_node(self, pod, node, placed):
        return None


class Operator:
    """A policy, and the stored profiles that outlive it. Specs differ in their share of nodes to score."""

    def __init__(self, configured=None, **options):
        self.stored = {}
        self.now = NOW
        self._options = {"configured": configured, **options}
        self.restart()

    def restart(self, order=list):
        registry = built_in(Stillborn)
        self.scheduler = Scheduler(registry, lambda: self.now, random.Random(0))
        self.policy = Policy(self.scheduler, registry, **self._options)
        for manifest in order(self.stored.values()):
            self.policy.update(manifest)
        self.publish()

    def apply(self, name, share=None, *, after=1, publish=True, **spec):
        self.now += after
        first = {"name": name, "uid": f"{name}@{self.now}", "creationTimestamp": timestamp(self.now)}
        old = self.stored.get(name, {"metadata": first | {"generation": 0}})
        metadata = old["metadata"] | {"generation": old["metadata"]["generation"] + 1}
        spec |= {} if share is None else {"percentageOfNodesToScore": share}
        self.stored[name] = old | profile(name, **spec) | {"metadata": metadata}
        self.policy.update(self.stored[name])
        if publish:
            self.publish()

    def delete(self, name):
        self.policy.delete(self.stored.pop(name)["metadata"]["uid"])
        self.publish()

    def publish(self):
        for claim in self.policy.take_changes().claims.values():
            self.stored[claim.name] = self.stored[claim.name] | {
                "status": self.policy.status(claim, self.now)
            }
            self.policy.update(self.stored[claim.name])
        self.policy.take_changes()
        for claim in self.policy.claims.values():
            assert self.policy.status(claim, self.now) == self.status(claim.name), "a change was not told"

    def serving(self):
        frameworks = self.scheduler.frameworks
        return {name: each.profile.spec.percentage_of_nodes_to_score for name, each in frameworks.items()}

    def status(self, name):
        return self.stored[name]["status"]

    def ready(self, name):
        return next(each for each in self.status(name)["conditions"] if each["type"] == "Ready")


def test_only_the_name_muster_is_served_unclaimed():
    operator = Operator()
    assert operator.serving() == {"muster": None}
    operator.apply("muster", 10)
    operator.apply("team", 20)
    assert operator.serving() == {"muster": 10, "team": 20}
    operator.delete("muster")
    operator.delete("team")
    assert operator.serving() == {"muster": None}


def test_an_edit_of_the_scheduler_name_gives_up_the_old_one():
    operator = Operator()
    operator.apply("team", 10)
    operator.apply("team", 10, schedulerName="other")
    assert operator.serving() == {"muster": None, "other": 10}


def test_plugins_are_not_set_up_again_unless_their_own_spec_changes():
    operator = Operator()
    operator.apply("team", 10)
    before = dict(operator.scheduler.frameworks)
    assert operator.policy.update(operator.stored["team"]) is None
    operator.apply("other", 20)
    operator.apply("team", **BAD)
    assert all(operator.scheduler.frameworks[name] is each for name, each in before.items())


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        (BAD, "spec.plugins.score.enabled[0].name: unknown plugin"),
        ({"plugins": {"filter": {"enabled": [{"name": "Stillborn"}]}}}, "no licence"),
        ({"schedulerName": "default-scheduler"}, "spec.schedulerName: default-scheduler is kube-scheduler's"),
    ],
    ids=["unknown plugin", "a plugin that cannot be set up", "kube-scheduler's name"],
)
def test_the_last_good_generation_outlasts_bad_edits_and_restarts(spec, fault):
    operator = Operator()
    operator.apply("team", 10)
    for _ in range(2):
        operator.apply("team", 20, **spec)
        before = operator.status("team")
        operator.now += 60
        operator.restart()
        assert operator.status("team") == before
    assert operator.serving()["team"] == 10
    assert (before["observedGeneration"], before["activeGeneration"]) == (3, 1)
    assert {each["type"]: each["status"] for each in before["conditions"]} == {
        "Ready": "False",
        "Stalled": "True",
    }
    assert fault in operator.ready("team")["message"]


def test_a_stored_generation_that_is_no_longer_good_is_not_served():
    operator = Operator()
    operator.apply("team", **BAD)
    operator.status("team").update(activeGeneration=1, active=BAD)
    operator.restart()
    assert "team" not in operator.serving()
    assert operator.status("team").keys() == {"observedGeneration", "conditions"}


def test_a_successor_of_the_same_name_inherits_nothing():
    operator = Operator()
    operator.apply("team", 10)
    operator.delete("team")
    operator.apply("team", **BAD)
    assert "team" not in operator.serving()


@pytest.mark.parametrize("seconds_later", [0, 1])
@pytest.mark.parametrize("order", [list, reversed])
def test_the_older_claim_wins_in_whatever_order_they_are_listed(order, seconds_later):
    operator = Operator()
    operator.apply("older", 10, schedulerName="shared")
    operator.apply("newer", 20, schedulerName="shared", after=seconds_later)
    operator.restart(order)
    assert operator.serving()["shared"] == 10
    assert operator.ready("newer")["reason"] == "NameConflict"
    assert "activeGeneration" not in operator.status("newer")

    operator.delete("older")
    assert (operator.serving()["shared"], operator.ready("newer")["status"]) == (20, "True")


def test_a_late_echo_of_a_status_does_not_move_a_name():
    operator = Operator()
    operator.apply("older", 10, schedulerName="shared", publish=False)
    [first_status] = [operator.policy.status(each, operator.now) for each in operator.policy.claims.values()]
    operator.apply("newer", 20, schedulerName="shared", after=0, publish=False)
    before = operator.serving()
    operator.policy.update(operator.stored["older"] | {"status": first_status})
    operator.apply("unrelated", publish=False)
    assert operator.serving()["shared"] == before["shared"] == 10


def test_a_claim_is_kept_through_a_bad_edit_but_not_made_by_one():
    operator = Operator()
    operator.apply("never-good", schedulerName="shared", **BAD)
    operator.apply("holder", 10, schedulerName="shared")
    operator.apply("rival", 20, schedulerName="shared")
    operator.apply("holder", schedulerName="elsewhere", **BAD)
    assert operator.serving() == {"muster": None, "shared": 10}


def test_a_claim_takes_over_from_the_configuration_file_and_hands_back():
    operator = Operator({"team": ProfileSpec(percentage_of_nodes_to_score=10)})
    operator.apply("team", **BAD)
    assert operator.serving()["team"] == 10
    operator.apply("team", 20)
    assert operator.serving()["team"] == 20
    assert "in place of the configuration file's" in operator.ready("team")["message"]
    operator.delete("team")
    assert operator.serving()["team"] == 10


def test_kube_schedulers_name_can_be_had_by_asking():
    operator = Operator(replaces_default=True)
    operator.apply("default-scheduler", 10)
    assert operator.serving()["default-scheduler"] == 10


def test_the_transition_time_moves_only_when_readiness_does():
    operator = Operator()
    times = []
    for spec in ({}, {"share": 10}, BAD, BAD, {}):
        operator.apply("team", **spec)
        times.append(operator.ready("team")["lastTransitionTime"])
    assert times == [timestamp(NOW + seconds) for seconds in (1, 1, 3, 3, 5)]


def test_a_validator_that_raises_makes_an_edit_bad():
    operator = Operator()
    operator.apply("batch")
    operator.apply("batch", pluginConfig=[{"name": "Stillborn", "args": {"level": 7}}])
    (claim,) = operator.policy.claims.values()
    assert not operator.policy.is_ready(claim)
    assert claim.good.number == 1
