from typing import Literal

import pytest

from muster.api.faults import Fault, InvalidSpec, parse, suggestion
from muster.api.model import Duration, Model


class Step(Model):
    strategy: Literal["MostAllocated", "LeastAllocated"] = "LeastAllocated"
    max_skew: int = 1


class Args(Model):
    steps: list[Step] = []
    by_name: dict[str, Step] = {}
    first: Step | None = None
    ratio: float = 1.0
    wait_for: Duration = 10.0


def faults(data):
    with pytest.raises(InvalidSpec) as refusal:
        parse(Args, data, ("spec",))
    return [str(fault) for fault in refusal.value.faults]


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        ({"step": []}, 'spec.step: unknown field (did you mean "steps"?)'),
        ({"step": None}, 'spec.step: unknown field (did you mean "steps"?)'),
        ({"wait_for": "1s"}, 'spec.wait_for: unknown field (did you mean "waitFor"?)'),
        ({"colour": 1}, "spec.colour: unknown field"),
        ({"first": {"maxskew": 1}}, 'spec.first.maxskew: unknown field (did you mean "maxSkew"?)'),
        (
            {"byName": {"a/b": {"skew": 1}}},
            'spec.byName["a/b"].skew: unknown field (did you mean "maxSkew"?)',
        ),
        ({"steps": [{}, {"maxSkew": "2"}]}, 'spec.steps[1].maxSkew: must be a whole number, not "2"'),
        ({"steps": [{"maxSkew": True}]}, "spec.steps[0].maxSkew: must be a whole number, not true"),
        ({"steps": {}}, "spec.steps: must be a list, not a mapping"),
        ({"steps": [None]}, "spec.steps[0]: must be a mapping, not null"),
        ([], "spec: must be a mapping, not a list"),
        (
            {"first": {"strategy": "mostAlocated"}},
            'spec.first.strategy: must be "MostAllocated" or "LeastAllocated", not "mostAlocated"'
            ' (did you mean "MostAllocated"?)',
        ),
    ],
)
def test_a_fault_names_the_field_and_the_cure(data, fault):
    assert faults(data) == [fault]


def test_every_fault_is_reported():
    assert len(faults({"ratio": "x", "steps": [{"maxSkew": 1.5}], "other": 1})) == 3


def test_null_means_absent_and_an_integer_is_a_number():
    assert parse(Args, {"steps": None, "waitFor": None, "ratio": 2}) == Args(ratio=2.0)


def test_a_hostile_value_makes_a_short_single_line():
    (fault,) = faults({"ratio": "line\n" * 10_000})
    assert len(fault) < 200
    assert "\n" not in fault


@pytest.mark.parametrize(
    ("text", "seconds"), [("0", 0), ("30s", 30), ("1m30s", 90), ("1.5h", 5400), ("250ms", 0.25), ("-2s", -2)]
)
def test_durations_are_read_as_go_reads_them_and_written_back(text, seconds):
    args = parse(Args, {"waitFor": text})
    assert args.wait_for == seconds
    assert parse(Args, args.model_dump()) == args


@pytest.mark.parametrize("text", [30, "30", "", "1d", "s", "1s\n", "9999999999h", "111s" * 15 + "!"])
def test_other_durations_are_refused(text):
    assert faults({"waitFor": text})[0].startswith("spec.waitFor: must be")


def test_a_suggestion_is_made_only_for_a_near_miss():
    assert suggestion("NodeAfinity", ["NodeAffinity", "NodeName"]) == ' (did you mean "NodeAffinity"?)'
    assert suggestion("Gravity", ["NodeAffinity", "NodeName"]) == ""


def test_a_fault_of_the_whole_object_has_no_path():
    assert str(Fault((), "is empty")) == "is empty"
