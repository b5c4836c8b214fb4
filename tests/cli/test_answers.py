"""What `explain`, `simulate` and `plugins` print, and the command line around them."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from muster.cli.main import COMMANDS, app
from muster.errors import UserError
from muster.offline.files.syntax import as_yaml
from tests.builders import node, pod


@pytest.fixture
def muster(tmp_path, monkeypatch):
    """It has files to work on."""
    monkeypatch.chdir(tmp_path)
    old = pod("[red]old\x1b[2J", "3", node="a")
    (tmp_path / "dump.yaml").write_text(as_yaml([node("a"), node("b", "1"), old]))
    (tmp_path / "new.yaml").write_text(as_yaml([pod("new", "2", priority=9)]))
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


def test_explain_in_words(muster):
    lines = muster("explain -f new.yaml --dump dump.yaml").splitlines()
    assert lines[0] == "pod default/new: would be bound after preemption on a (profile muster)"
    assert lines[lines.index("Victims") + 1] == "  default/[red]old\\x1b[2J  on a, priority 0"
    assert lines[-2:] == [
        "  a  short of 1 cpu (2 needed, 1 free)",
        "  b  short of 1 cpu (2 needed, 1 free)",
    ]


def test_explain_as_json(muster):
    [finding] = json.loads(muster("explain pod new --dump dump.yaml -f new.yaml -o json"))["findings"]
    assert (finding["pods"][0]["outcome"], finding["victims"][0]["alreadyLeaving"]) == ("Preempts", False)


def test_simulate_in_words_as_json_and_as_a_page(muster, tmp_path):
    assert "  default/new  a  at 30s\n" in muster("simulate -f dump.yaml new.yaml --report page.html")
    assert "default/new" in (tmp_path / "page.html").read_text()
    [run] = json.loads(muster("simulate -f dump.yaml -f new.yaml --until 10s -o json"))["runs"]
    assert [each["state"] for each in run["pods"]] == ["Evicted", "Pending"]


def test_plugins(muster):
    assert "    permitWaitingTimeSeconds (integer, 60) The longest" in muster("plugins")
    [entry] = json.loads(muster("plugins TaintToleration -o json"))["plugins"]
    assert (entry["extensionPoints"], entry["weight"]) == (["filter", "preScore", "score"], 3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain", "say what to explain"),
        ("explain new.yaml", 'or a workload such as job/NAME, not "new.yaml"; a file needs -f'),
        ("explain job/j --dump dump.yaml", 'there is no job "j" in the namespace default'),
        ("explain gang/g --dump dump.yaml -n team", 'there is no gang "g" in the namespace team'),
        ("explain pod/p --kubeconfig absent", "absent"),
        ("simulate", "say what to simulate"),
        ("simulate -f dump.yaml --until 5", "--until must be a duration with its unit"),
        ("simulate -f dump.yaml --report absent/page.html", "there is no folder absent"),
        ("plugins NodePort", 'did you mean "NodePorts"'),
    ],
)
def test_mistakes(muster, line, message):
    with pytest.raises(UserError, match=message):
        muster(line)


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True).stdout


def test_help_lists_every_command_without_loading_any():
    loaded = "print('loaded:', sorted({'numpy', 'pydantic', 'kopf', 'aiohttp'} & set(sys.modules)))"
    code = f"import sys; from muster.cli.main import app; app(standalone_mode=False); {loaded}"
    output = python(code, "--help")
    assert all(f"\n  {name} " in output for name in COMMANDS)
    assert "Run the scheduler.\n" in output
    assert output.endswith("loaded: []\n")
    assert python(code, "--version").startswith("muster 0.")


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["s"], ["sandbox", "simulate", "shadow"]),
        (["explain", "--d"], ["--dump"]),
        (["plugins", "Cos"], ["Coscheduling"]),
    ],
)
def test_completion_for_kubectl(words, offered):
    code = "from muster.cli.main import complete_for_kubectl; complete_for_kubectl()"
    assert python(code, *words).split() == offered


@pytest.mark.parametrize(
    ("option", "pending", "note"),
    [
        ("", 0, "Some nodes run Kubernetes 1.36, but 1.34 is assumed. Pass --kubernetes-version."),
        ("--kubernetes-version v1.36.2", 1, None),
        ("--kubernetes-version 1.99", 1, "Kubernetes 1.99 is newer than muster knows."),
    ],
)
def test_files_are_simulated_under_the_release_that_is_given(muster, tmp_path, option, pending, note):
    recent = node("a")
    recent["status"]["nodeInfo"] = {"kubeletVersion": "v1.36.1-gke.5"}
    (tmp_path / "all.yaml").write_text(as_yaml([recent, pod("p", hostNetwork=True, hostUsers=False)]))
    result = json.loads(muster(f"simulate -f all.yaml -o json {option}"))
    assert sum(each["node"] is None for each in result["runs"][0]["pods"]) == pending
    assert [note in each for each in result["notes"]] == [True] * bool(note)
