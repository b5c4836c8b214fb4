import pytest
import typer
from typer.testing import CliRunner

from benchmarks.tenant_replay import Replay, Way, main
from benchmarks.tenant_traces import LONGEST_RUNTIME, WEEK, Job, Stretch, Trace

HEADER = "submit_s,tenant,gpus,duration_s\n"


def write(folder, jobs, tenants="tenant,nodes\na,3\nb,1\n"):
    (folder / "philly_jobs.csv").write_text(jobs)
    (folder / "philly_tenants.csv").write_text(tenants)
    return folder


def run(folder, *options):
    app = typer.Typer()
    app.command()(main)
    return CliRunner().invoke(app, [str(folder), *options])


@pytest.mark.parametrize(
    ("way", "ends", "late", "evictions", "lost"),
    [
        (Way.WALLS, [7200, 14400, 2400], 0, 0, 0),
        (Way.POOL, [7200, 7210, 7800], 1, 0, 0),
        (Way.QUEUES, [7200, 9630, 2430], 0, 1, 8 * 1790 / 3600),
    ],
)
def test_an_owner_returns_to_a_borrowed_node(way, ends, late, evictions, lost):
    jobs = [Job(0, "a", 8, 7200), Job(10, "a", 8, 7200), Job(1800, "b", 8, 600)]
    replay = Replay(Stretch("made up", jobs, {"a": 1, "b": 1}, 1), way)
    outcome = replay.run()
    assert [each.end for each in replay.jobs] == ends
    assert [each.is_entitled for each in replay.jobs] == [True, False, True]
    assert outcome[:5] == pytest.approx(((sum(ends) - 1810) / 3 / 3600, 2, late, evictions, lost))


def test_an_evicted_gang_counts_once_and_starts_again_from_nothing():
    replay = Replay(
        Stretch("made up", [Job(0, "a", 16, 7200), Job(3600, "b", 1, 600)], {"a": 1, "b": 1}, 1), Way.QUEUES
    )
    outcome = replay.run()
    assert (outcome.evictions, outcome.lost_gpu_hours) == (1, 16)
    assert replay.jobs[0].end == 3600 + 30 + 600 + 7200


def test_a_week_gets_nodes_for_its_demand_and_for_each_tenants_largest_job(tmp_path):
    busy = f"{WEEK},a,8,999999\n" * 26
    trace = Trace.read(write(tmp_path, f"{HEADER}{busy}{WEEK + 1},b,20,60\n0,b,1,60\n"), "philly")
    week = trace.week(2)
    assert (week.jobs[0].runtime, week.jobs[-1].gpus, week.jobs[-1].pods) == (LONGEST_RUNTIME, 24, 3)
    assert (len(week.jobs), week.nodes, round(week.load, 2)) == (27, {"a": 5, "b": 3}, 0.93)


def test_the_table_has_a_row_for_each_stretch_and_way(tmp_path):
    result = run(write(tmp_path, f"{HEADER}0,a,1,3600\n"), "--trace", "philly", "--week", "1", "--whole")
    rows = [line.split(" | ") for line in result.output.splitlines()[2:]]
    assert [(each[0], each[4], each[5]) for each in rows] == [
        (f"| philly, {stretch}", way, "1.0 h") for stretch in ("week 1", "whole") for way in Way
    ]


@pytest.mark.parametrize(
    ("jobs", "options", "message"),
    [
        (f"{HEADER}0,a,1,60\n", [], "itp_jobs.csv: No such file"),
        (HEADER, [], "philly_jobs.csv has no rows"),
        ("submit_s,tenant,gpus\n0,a,1\n", [], "has no column duration_s"),
        (
            f"{HEADER}0,a,1,60\n0,a,0,60\n",
            [],
            "philly_jobs.csv:3: gpus must be a whole number from 1, not '0'",
        ),
        (f"{HEADER}0,a,1\n", [], "philly_jobs.csv:2: duration_s must be"),
        (f"{HEADER}0,c,1,60\n", [], "philly_tenants.csv lacks the tenant c"),
        (f"{HEADER}0,a,1,60\n", ["--week", "2"], "philly has no job in week 2"),
        (f"{HEADER}0,a,1,60\n", ["--profile", "missing.yaml"], "cannot use the profile missing.yaml"),
    ],
)
def test_bad_data_is_named(tmp_path, jobs, options, message):
    result = run(write(tmp_path, jobs), *options)
    assert (result.exit_code, message in result.output) == (2, True), result.output
