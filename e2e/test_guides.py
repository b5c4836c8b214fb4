"""Runs the commands in the manual as a reader would: each page from top to bottom, in one shell.

A ```sh block is run, and must succeed. Each line of a ```text output block must have been printed by the
block before it; `...` stands for anything. To cover another page, add it to PAGES.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from muster.sandbox.binaries import find_binaries
from muster.sandbox.nodes import NodePool

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^ *```(sh|text output)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
DIVIDER = "--- the next block ---"


class Page(NamedTuple):
    path: str
    fixtures: tuple[str, ...] = ()
    """With `cluster`, KUBECONFIG names one that has the nodes of `muster sandbox`."""
    not_run: str | None = None
    """A pattern for the commands that a test cannot run, such as those that never return."""


SANDBOX = ("cluster", "muster", "kubelet", "controllers")
PAGES = [
    # The first three are what runs this test. The sandbox and shadow have tests of their own.
    Page("README.md", SANDBOX, not_run=r"^(make |pip install |muster (sandbox|shadow))"),
    Page("docs/files.md"),
    Page("docs/plugins.md"),
    Page("docs/queues.md"),
    Page("docs/explain.md", SANDBOX),
    Page("docs/simulate.md", ("cluster",)),
    Page("docs/writing-plugins.md", ("cluster",)),
]


@pytest.fixture
def checkout(tmp_path):
    """What the commands refer to, in a place where they may write."""
    for folder in ("benchmarks", "crds", "examples", "manifests"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "trace").mkdir()
    (tmp_path / "trace/nodes.csv").write_text("cpu_milli,memory_mib,gpu\n32000,262144,8\n")
    (tmp_path / "trace/pods.csv").write_text(
        "cpu_milli,memory_mib,num_gpu,creation_time,deletion_time,scheduled_time\n6000,12288,1,5,90,\n"
    )
    return tmp_path


def environment(home, cluster):
    programs = [Path(sys.executable).parent, *([find_binaries().path("kubectl").parent] if cluster else [])]
    return {
        "PATH": os.pathsep.join([*map(str, programs), os.environ["PATH"]]),
        "HOME": str(home),
        "KUBECONFIG": str(cluster.kubeconfig if cluster else home / "no-cluster"),
        "LANG": "C.UTF-8",
        # pip builds with what is installed, and fetches nothing. It reads the first of these backwards.
        "PIP_NO_BUILD_ISOLATION": "0",
        "PIP_NO_INDEX": "1",
    }


def runnable(block, not_run):
    commands = block.replace("\\\n", " ").splitlines()
    return "\n".join(each for each in commands if not (not_run and re.search(not_run, each)))


def is_printed(line, output):
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("..."))
    return any(re.fullmatch(pattern, " ".join(each.split())) for each in output.splitlines())


@pytest.mark.sandbox_only
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.path)
def test_the_commands_work(page, checkout, request):
    # `cluster` leaves running what the test names, so it has to know of all the fixtures first.
    request.node.fixturenames.extend(page.fixtures)
    fixtures = {name: request.getfixturevalue(name) for name in page.fixtures}
    if cluster := fixtures.get("cluster"):
        cluster.create(*NodePool().manifests())
    blocks = BLOCK.findall((ROOT / page.path).read_text())
    scripts = [f"echo '{DIVIDER}'\n{runnable(text, page.not_run)}" for kind, text in blocks if kind == "sh"]
    assert scripts, "the page has no commands"
    done = subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", "\n".join([*scripts, "true"])],
        cwd=checkout,
        env=environment(checkout, cluster),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
    outputs = iter(done.stdout.split(DIVIDER)[1:])
    for kind, text in blocks:
        if kind == "sh":
            output = next(outputs)
        else:
            assert [line for line in text.splitlines() if not is_printed(line, output)] == [], output


def test_the_guide_shows_the_example_plugin_as_it_is():
    source = (ROOT / "examples/plugin/muster_example_plugins/cheapest_node.py").read_text()
    assert f"```python\n{source}```" in (ROOT / "docs/writing-plugins.md").read_text()
