from xml.etree import ElementTree

import pytest

from benchmarks import chart, results
from muster.errors import UserError


def run(contender, pace, faults=()):
    figures = {"pods_per_second": pace, "cpu_ms_per_pod": 1000 / pace}
    return results.Run("a<b", 1, contender, "a laptop", figures, list(faults))


RUNS = [
    *(run("muster", pace) for pace in (900, 1000, 1400)),
    run("muster", 9000, ["node a is overcommitted"]),
    run("kube-scheduler", 250),
]


def test_the_table_has_medians_and_ranges_of_the_runs_that_passed():
    rows = [[cell.strip() for cell in line.split("|")[2:-1]] for line in results.markdown(RUNS).splitlines()]
    assert rows[2:5] == [
        ["muster", "1,000 (900-1,400)", "1 (0.714-1.11)", "3 of 4"],
        ["kube-scheduler", "250", "4", "1 of 1"],
        ["muster / kube-scheduler", "**4.00**", "**0.25**", ""],
    ]


def test_the_short_table_has_only_ratios_and_a_baseline_gets_a_row_of_its_own():
    runs = [*RUNS, run("baseline", 10)]
    assert results.ratios(runs).splitlines()[2].replace(" ", "") == "|a<b|4.00|0.25|||"
    assert "|muster/baseline|**100.00**|**0.01**|" in results.markdown(runs).replace(" ", "")


def test_the_chart_is_well_formed_and_shows_the_medians():
    texts = {element.text for element in ElementTree.fromstring(chart.svg(RUNS))}
    assert {"a<b", "1,000", "250"} <= texts


def test_results_accumulate_and_another_file_is_not_overwritten(tmp_path):
    path = tmp_path / "results.json"
    for each in RUNS:
        results.append(path, each)
    assert results.load(path) == RUNS

    path.write_text("my notes")
    with pytest.raises(UserError, match="cannot read results"):
        results.append(path, RUNS[0])
    assert path.read_text() == "my notes"
