"""muster decides as the real kube-scheduler does. `make parity` plays many more cases of the same kind."""

import json
import re
from dataclasses import replace

import pytest

from e2e.parity.campaign import Disagreement, compare
from e2e.parity.cases import FEATURES, random_case
from e2e.parity.dice import Dice
from e2e.parity.profiles import random_profile
from muster.api.faults import parse
from muster.api.profile import ProfileSpec
from muster.framework.profile import assemble
from muster.plugins.registry import built_in

pytestmark = [pytest.mark.sandbox_only, pytest.mark.current_release]


@pytest.mark.parametrize(("only", "decisions"), [("core", 180), *((name, 60) for name in FEATURES)])
def test_the_schedulers_agree(cluster, only, decisions):
    tally = compare(cluster, built_in(), decisions, only=only, replays=15)
    assert tally.outcomes["scored"] and tally.outcomes["no fit, no preemption"], str(tally)


def test_a_wrong_weight_is_caught(cluster):
    registry = built_in()
    heavier = [
        each.model_copy(update={"weight": 2}) if each.name == "NodeResourcesFit" else each
        for each in registry.defaults
    ]
    with pytest.raises(Disagreement, match="scores of NodeResourcesFit") as raised:
        compare(cluster, replace(registry, defaults=heavier), 60, seed=1, only="core", replays=3)
    assert "--seed 1 " in str(raised.value)
    assert len(raised.value.decision.case.objects) < len(random_case(1, "core").objects)


def test_profiles_are_merged_alike(cluster, start_kube_scheduler, tmp_path):
    dice = Dice(0)
    specs = {f"profile-{index}": random_profile(dice, ["n0"]) for index in range(60)}
    config = {"profiles": [spec | {"schedulerName": name} for name, spec in specs.items()]}
    process = start_kube_scheduler("-v=2", f"--write-config-to={tmp_path / 'config'}", config=config)
    assert process.wait() == 0
    logged = re.findall(r'"the scheduler starts to work with those plugins" Plugins=(.*)', process.logs())
    for (name, spec), theirs in zip(specs.items(), map(json.loads, logged), strict=True):
        for point, ours in assemble(name, parse(ProfileSpec, spec), built_in()).points.items():
            expected = theirs[point[0].upper() + point[1:]]["Enabled"] or ()
            assert [(each["Name"], each["Weight"]) for each in expected] == [
                (plugin.name, weight if point == "score" else 0)
                for plugin, weight in ours
                if plugin.name != "Coscheduling"
            ], f"{point} of {spec}"
