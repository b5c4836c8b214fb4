"""The benchmark at its smallest, so that it cannot rot. Preemption touches most of its machinery."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import results


@pytest.mark.sandbox_only
def test_both_schedulers_run_from_one_snapshot_and_pass_the_check(tmp_path):
    file = tmp_path / "results.json"
    command = [sys.executable, "-m", "benchmarks", "preempt", "--scale=0.01", "--runs=1", f"--json={file}"]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    outcomes = {run.contender: (run.figures["bound"], run.figures["evicted"]) for run in results.load(file)}
    assert outcomes == {"muster": (10, 30), "kube-scheduler": (10, 30)}
    assert "muster / kube-scheduler" in done.stdout


@pytest.mark.sandbox_only
def test_a_baseline_runs_its_own_executable_and_refills_a_full_cluster(tmp_path):
    file, other = tmp_path / "results.json", tmp_path / "muster"
    other.write_text(f'#!/bin/sh\necho "$@" >> "$0.calls"\nexec "{sys.executable}" -m muster "$@"\n')
    other.chmod(0o755)
    options = ["--scale=0.02", "--runs=1", f"--json={file}", f"--baseline={other}", "--only=baseline"]
    command = [sys.executable, "-m", "benchmarks", "completions", *options]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    [run] = results.load(file)
    assert (run.contender, run.figures["bound"]) == ("baseline", 2) and run.figures["p50_ms"] > 0
    assert "--leader-elect=false" in (tmp_path / "muster.calls").read_text()
