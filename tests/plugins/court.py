"""Asks a profile's plugins about one pod, without scheduling it."""

import pytest

from muster.api.faults import InvalidSpec, parse
from muster.api.profile import ProfileSpec
from muster.api.releases import BASELINE
from muster.framework.attempt import Attempt
from muster.framework.profile import assemble
from muster.objects.pod import Pod
from muster.plugins.registry import built_in
from tests.world import World

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def configured(**args):
    return {"pluginConfig": [{"name": name, "args": each} for name, each in args.items()]}


def refusal(spec):
    """Why a profile is refused."""
    with pytest.raises(InvalidSpec) as raised:
        assemble("muster", parse(ProfileSpec, spec), built_in())
    return str(raised.value)


class Hearing:
    """The keywords are the arguments of plugins, by name."""

    def __init__(self, pod, *cluster, profile=None, release=BASELINE, **args):
        world = World(*cluster, profiles={"muster": profile or configured(**args)}, release=release)
        self._nodes = world.scheduler.view().cluster.nodes
        self.attempt = Attempt(world.scheduler.frameworks["muster"], Pod.parse(pod))
        self.diagnosis = self.attempt.diagnose()
        self.feasible = self._names(self.attempt.feasible())
        self.resolvable = self._names(self.diagnosis.resolvable.nonzero()[0])
        assert self.feasible == self._names(self.diagnosis.feasible.nonzero()[0])

    @property
    def reasons(self):
        """For each node that was turned down."""
        reasons = {}
        for finding in self.diagnosis.findings:
            for name in self._names(finding.rows.nonzero()[0]):
                reasons.setdefault(name, []).append(finding.reason)
        return {name: ", ".join(each) for name, each in reasons.items()}

    def scores(self, plugin):
        """Of the feasible nodes, in order and unweighted. None if the plugin is skipped."""
        scores = dict(self.attempt.scores(self.attempt.feasible())).get(plugin)
        return None if scores is None else (scores // self.attempt.framework.weights[plugin]).tolist()

    def _names(self, rows):
        return [info.name for info in self._nodes.each(rows)]
