"""Commands, their flags, the keys of their JSON, and make's targets."""

import json
import re
import subprocess
import sys
from importlib.metadata import distribution

import pytest

from tests.compatibility.surface import RELEASED, ROOT, assert_kept, key_paths

SCRIPTS = distribution("muster-scheduler").entry_points.select(group="console_scripts")
CLUSTER, WORK = (str(RELEASED / name) for name in ("cluster.yaml", "work.yaml"))


def muster(*arguments):
    done = subprocess.run([sys.executable, "-m", "muster", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def flag_facts(command, text):
    yield command
    options = text.partition("\nOptions:\n")[2].partition("\nCommands:\n")[0]
    for entry in re.split(r"^  (?=-)", options, flags=re.MULTILINE)[1:]:
        spelling, words = re.split(r"  |\n", entry)[0], " ".join(entry.split())
        flags = re.findall(r"(?<!\S)--?\w[\w-]*", spelling)
        for flag in flags:
            yield f"{command} {flag}{'' if spelling.endswith(flags[-1]) else ' VALUE'}"
        for choices in re.findall(r"<(\w+(?:\|\w+)+)>", spelling):
            yield from (f"{command} {flags[-1]} {choice}" for choice in choices.split("|"))
        for default in re.findall(r"\[default: ([^;\]]+)", words):
            yield f"{command} {flags[0]} defaults to {default}"
        if "required]" in words:
            yield f"{command} needs {flags[-1]}"


def test_commands_and_flags(monkeypatch, capsys):
    def help_of(*command):
        monkeypatch.setattr(sys, "argv", ["muster", *command, "--help"])
        with pytest.raises(SystemExit):
            SCRIPTS["muster"].load()()
        return capsys.readouterr().out

    overview = help_of()
    facts = [*SCRIPTS.names, *flag_facts("muster", overview)]
    for command in re.findall(r"^  (\w+)", overview.partition("\nCommands:\n")[2], re.MULTILINE):
        facts += flag_facts(f"muster {command}", help_of(command))
    assert_kept("commands", facts)


@pytest.mark.parametrize(
    "arguments",
    [("plugins",), ("explain", "--dump", CLUSTER, "-f", WORK), ("simulate", "-f", CLUSTER, "-f", WORK)],
    ids=lambda arguments: arguments[0],
)
def test_json_keys(arguments):
    result = json.loads(muster(*arguments, "-o", "json"))
    facts = list(key_paths(result, arguments[0]))
    for plugin in result.get("plugins", ()):
        facts += [plugin["name"], *(f"{plugin['name']} takes {each['name']}" for each in plugin["arguments"])]
    assert_kept(f"json-{arguments[0]}", facts)


def test_stored_objects_are_valid_with_their_status(tmp_path):
    stored = json.loads((RELEASED / "stored.json").read_text())
    stored["items"] = [
        each for each in stored["items"] if each["metadata"]["name"] != "edited"
    ]  # A bad edit.
    (path := tmp_path / "stored.json").write_text(json.dumps(stored))
    assert muster("validate", str(path)).strip() == "valid: 3 PodGroups, 2 SchedulingProfiles"


def test_make_targets():
    targets = re.findall(r"^([a-z][\w-]*):(?!=)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert_kept("make", targets)
