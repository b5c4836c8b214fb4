"""`muster validate` and `muster convert`, run as people run them."""

import os
import subprocess
import sys
from pathlib import Path

from muster.cli.terminal import escaped
from muster.offline.files.syntax import as_yaml
from tests.builders import pod_group

ROOT = Path(__file__).parents[2]


def muster(*arguments, input=b"", **variables):
    environment = {key: value for key, value in os.environ.items() if key != "FORCE_COLOR"}
    command = [sys.executable, "-m", "muster", *arguments]
    done = subprocess.run(command, input=input, capture_output=True, cwd=ROOT, env=environment | variables)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def test_what_convert_prints_passes_validate():
    code, profiles, notices = muster("convert", "examples/convert/policy.json")
    assert code == 0
    assert '"NodePreferAvoidPodsPriority" has no equivalent' in notices
    assert muster("validate", "-", input=profiles.encode("utf-16")) == (0, "valid: 1 SchedulingProfile\n", "")


def test_a_fault_fails_validate_and_is_printed_as_plain_text():
    group = pod_group("a", "[bold]:rocket:\x1b[2J\u202e")
    assert muster("validate", "-", input=as_yaml([group]).encode()) == (
        1,
        '<stdin>:7: spec.minMember: must be a whole number, not "[bold]:rocket:\\u001b[2J\\u202e"\n',
        "1 fault found\n",
    )


def test_a_locale_that_cannot_spell_a_name_still_shows_the_fault():
    _, faults, _ = muster(
        "validate", "-", input=as_yaml([pod_group("é", 1)]).encode(), PYTHONIOENCODING="ascii"
    )
    assert faults.startswith('<stdin>:4: metadata.name: "\\xe9" is not a name')


def test_convert_prints_nothing_for_a_bad_source():
    assert muster("convert", "absent.yaml") == (1, "", "muster: absent.yaml: No such file or directory\n")


def test_only_what_a_terminal_would_obey_is_escaped():
    assert escaped("é [a]\n\x1b[0m\r\x9b") == "é [a]\n\\x1b[0m\\r\\x9b"
