"""`muster explain` on a cluster whose profile has a plugin that is not installed here."""

import json

import pytest
from typer.testing import CliRunner

from muster.cli.main import app
from muster.errors import UserError
from muster.offline.files.syntax import as_yaml
from tests.builders import node, pod, profile

PRIVATE = {"plugins": {"filter": {"enabled": [{"name": "Licences"}]}}}
SAID = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no licence\x1b[2J"}


def stored(manifest, **status):
    manifest["metadata"] |= {"uid": manifest["metadata"]["name"], "resourceVersion": "1"}
    return manifest | {"status": status}


@pytest.fixture
def explain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pods = (pod("web"), pod("configured", scheduler="from-a-file"))
    cluster = [node("a"), stored(profile("muster", **PRIVATE), activeGeneration=1, active=PRIVATE)]
    (tmp_path / "dump.yaml").write_text(
        as_yaml([*cluster, *(stored(each, conditions=[SAID]) for each in pods)])
    )
    (tmp_path / "new.yaml").write_text(as_yaml([pod("new")]))
    return lambda line: (
        CliRunner().invoke(app, f"explain --dump dump.yaml {line}", catch_exceptions=False).stdout
    )


def test_it_repeats_the_scheduler_instead_of_judging_by_the_default_profile(explain):
    lines = explain("pod/web").splitlines()
    assert lines[:2] == ["pod default/web: pending (profile muster)", "  no licence\\x1b[2J"]
    assert "the profile muster runs in the cluster, but cannot here" in lines[-1] and "Licences" in lines[-1]
    answer = json.loads(explain("pod/web -o json"))
    assert (answer["reported"], answer["findings"][0]["pods"][0]["reason"]) == (True, "Unschedulable")


def test_it_makes_no_forecast_for_a_file(explain):
    with pytest.raises(UserError, match="install its plugins here"):
        explain("-f new.yaml")


def test_it_adds_what_a_profile_that_it_cannot_see_has_said(explain):
    assert "It last said: no licence" in explain("pod/configured")
