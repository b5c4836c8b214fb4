import subprocess
import sys

import pytest

from muster.plugins.dynamic_resources import cel
from muster.plugins.dynamic_resources.selectors import Failure, Selection, Selector, selection_of
from muster.plugins.dynamic_resources.slices import Slice
from tests.device_builders import DRIVER, device, resource_slice

ATTRIBUTES, MEMORY = f'device.attributes["{DRIVER}"]', f'device.capacity["{DRIVER}"].memory'
GPU = device("g", "40Gi", "1.10.0-rc.2", model="a100", index=3, healthy=True, **{"example.com/numa": 1})


def traits_of(*devices):
    return [each.traits for each in Slice(resource_slice("a", list(devices))).devices]


def verdict(expression):
    return selection_of((expression,)).verdict(*traits_of(GPU))


@pytest.mark.parametrize(
    "expression",
    [
        f'device.driver == "{DRIVER}"',
        f'{ATTRIBUTES}.model.startsWith("a") && {ATTRIBUTES}.index % 2 == 1 && {ATTRIBUTES}.healthy',
        f'{ATTRIBUTES}["model"] in [1, "a100"]',
        f'{ATTRIBUTES}.index != "3"',
        'device.attributes["example.com"].numa == 1',
        '!has(device.attributes["unknown.example.com"].model)',
        '!("unknown.example.com" in device.attributes)',
        f"{ATTRIBUTES}.absent == 1 || true",
        f"!(false && {ATTRIBUTES}.absent == 1)",
        f'{ATTRIBUTES}.exists(name, name == "index")',
        f'{MEMORY} == quantity("40960Mi")',
        f'{MEMORY}.isGreaterThan(quantity("42G")) && {MEMORY}.isLessThan(quantity("43e9"))',
        f'{MEMORY}.sub(quantity("39Gi")).add(1).asInteger() == 1073741825',
        'quantity("-1.5").sign() == -1 && !quantity("1500m").isInteger()',
        'quantity("0.1n").compareTo(quantity("1n")) == 0 && quantity("1k").asApproximateFloat() == 1000.0',
        'isQuantity("1Ki") && !isQuantity("1K") && !isQuantity("Mi")',
        f'{ATTRIBUTES}.driverVersion.isGreaterThan(semver("1.9.0"))',
        f'{ATTRIBUTES}.driverVersion.isLessThan(semver("1.10.0-rc.10"))',
        f'{ATTRIBUTES}.driverVersion.compareTo(semver("1.10.0")) == -1',
        f"{ATTRIBUTES}.driverVersion.minor() == 10",
        'semver("1.0.0-9").isLessThan(semver("1.0.0-a")) && semver("1.0.0+one") == semver("1.0.0+two")',
        'semver("v01.2", true) == semver("1.2.0") && !isSemver("v1.2") && !isSemver("1.0.0-01")',
    ],
)
def test_it_holds(expression):
    assert verdict(expression) is True
    assert verdict(f"!({expression})") is False


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        (f'{ATTRIBUTES}.absent == "x"', "absent"),
        (f"{ATTRIBUTES}.model", "its result is not true or false"),
        (f"{ATTRIBUTES}.index / 0 == 1", "divide by zero"),
        (f"quantity({ATTRIBUTES}.model).sign() == 1", "'a100' is not a quantity"),
        (f'{MEMORY}.isLessThan(semver("1.0.0"))', "no such overload"),
    ],
)
def test_it_fails_with_a_cause(expression, cause):
    failure = verdict(expression)
    assert isinstance(failure, Failure)
    assert cause in failure.cause


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("device.driver ==", "cannot read it"),
        ('true || url("x") == 1', r"does not implement the function url\(\)"),
    ],
)
def test_it_is_refused(expression, cause, capsys):
    with pytest.raises(ValueError, match=cause):
        selection_of((expression,))
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("expression", "evaluations"),
    [("device.driver != ''", 1), (f'{ATTRIBUTES}.model == "m0"', 2), (f"size({ATTRIBUTES}) == 2", 6)],
)
def test_it_is_evaluated_once_for_the_devices_that_it_cannot_tell_apart(expression, evaluations, monkeypatch):
    seen, convert = [], cel._device
    monkeypatch.setattr(cel, "_device", lambda traits: seen.append(traits) or convert(traits))
    devices = [device(f"g{index}", model=f"m{index % 2}", serial=index % 6) for index in range(24)]
    selection = Selection([Selector(expression)])
    verdicts = [selection.verdict(traits) for traits in traits_of(*devices)]
    assert len(seen) == evaluations
    assert verdicts == [cel.compile_selector(expression)(traits) for traits in traits_of(*devices)]


def test_one_that_takes_too_long_fails_and_is_not_tried_on_other_devices(monkeypatch):
    expression = f"size({ATTRIBUTES}) > 0"
    for name in "abcdefg":
        expression = f"{list(range(10))}.all({name}, {expression})"
    selection = Selection([Selector(expression)])
    first, second = traits_of(GPU, device("other"))
    assert selection.verdict(first) == Failure("it takes more than 0.25 s to evaluate")
    monkeypatch.setattr(cel, "_device", None)
    assert selection.verdict(second) == selection.verdict(first)


def test_cel_is_not_loaded_until_a_selector_needs_it():
    script = "import sys, muster.plugins.registry; sys.exit('celpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
