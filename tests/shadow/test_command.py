"""The profile that `shadow` judges by, its bad input, and what it prints."""

import pytest
from typer.testing import CliRunner

from muster.cli import shadow as command
from muster.cli.main import app
from muster.errors import UserError
from muster.plugins.registry import built_in
from muster.shadow.profiles import choose, own_names
from muster.shadow.report import Tally, Verdict
from tests.builders import node, profile
from tests.offline.scenes import documents, dumped


@pytest.mark.parametrize(
    ("name", "given", "chosen"),
    [(None, "", "muster"), ("stored", "", "stored"), (None, "a", "a"), ("b", "ab", "b")],
)
def test_the_profile_is_the_one_named_or_else_the_files_or_else_the_default(name, given, chosen):
    files = documents(*map(profile, given))
    assert choose(name, files, [dumped(profile("stored"))], built_in()).scheduler_name == chosen


@pytest.mark.parametrize(
    ("name", "manifests", "message"),
    [
        ("absent", [], "there is no profile .absent.; there is muster"),
        (None, [profile("a"), profile("b")], "the profiles a, b; choose one with --profile"),
        (None, [node("a")], "the files hold no profile"),
    ],
)
def test_a_profile_that_cannot_be_chosen(name, manifests, message):
    with pytest.raises(UserError, match=message):
        choose(name, documents(*manifests), [], built_in())


def test_musters_own_scheduler_names_are_those_in_force():
    served = dumped(profile("a"), activeGeneration=1, active={"schedulerName": "renamed"})
    assert own_names([served, dumped(profile("default-scheduler"))]) == {"muster", "renamed"}


def test_a_duration_needs_its_unit():
    with pytest.raises(UserError, match="--for must be a duration with its unit"):
        CliRunner().invoke(app, ["shadow", "--for", "10"], catch_exceptions=False)


def test_what_is_printed_stays_text(monkeypatch):
    async def shadow(credentials, profile, files, seconds, audience):
        reason = "[red]taint\x1b[2J"
        verdict = Verdict(pod="n/p", node="a", scheduler="s", outcome="Refused", allowed=False, reason=reason)
        audience.judged(verdict)
        (tally := Tally()).add(verdict)
        return tally.report("muster", seconds, [], 0, [])

    monkeypatch.setattr(command, "shadow", shadow)
    monkeypatch.setattr(command, "load_credentials", lambda *_: None)
    monkeypatch.setattr(command.logging.getLogger("muster"), "handlers", [])
    lines = CliRunner().invoke(app, ["shadow", "--for", "90s"], catch_exceptions=False).stdout.splitlines()
    assert lines[0] == "n/p on a: refused: [red]taint\\x1b[2J"
    assert "1 pod(s) bound in 1m30s, judged by the profile muster" in lines
    assert lines[-2:] == ["Refused", "  n/p  on a  refused: [red]taint\\x1b[2J"]
