"""muster as pip installs it, away from the checkout. `make test-install` runs these; they need an index."""

import subprocess
import sys

import pytest

from e2e.harness.steps import ROOT

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    """Built from the source distribution, so that a file which either leaves out is missed."""
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT, cwd=folder)
    [path] = folder.glob("*.whl")
    return path.as_uri()


def last_commit(_):
    """Older versions of pip refuse a URL with no host."""
    return ROOT.as_uri().replace("file://", "git+file://localhost")


@pytest.mark.parametrize("source", [wheel, last_commit])
def test_the_demo_runs(source, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    programs = tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    run(programs / "pip", "install", f"muster-scheduler[sandbox] @ {source(tmp_path)}", cwd=tmp_path)

    location = run(programs / "python", "-c", "import muster; print(muster.__file__)", cwd=tmp_path)
    assert location.startswith(str(tmp_path))
    assert "Scheduled=True" in run(programs / "muster", "demo", cwd=tmp_path)
