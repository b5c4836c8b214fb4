import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muster.plugins.dynamic_resources.cel import selector
from muster.plugins.dynamic_resources.cel.functions import OVERLOADS
from muster.plugins.dynamic_resources.cel.selector import Selector
from muster.plugins.dynamic_resources.selectors import Failure, Selection, selection_of
from muster.plugins.dynamic_resources.slices import Slice
from tests.builders import node, pod
from tests.device_builders import device, device_class, request, resource_slice, with_own_claim
from tests.plugins.dynamic_resources.expressions import ATTRIBUTES, FAILING, MEMORY, TRUE, TRUE_BY_SOURCE, gpu
from tests.world import World

TOO_COSTLY = Failure("the selectors take more than 2,000,000 steps for one device")


def traits_of(*devices):
    return [each.traits for each in Slice(resource_slice("a", list(devices))).devices]


def verdict(*expressions):
    return selection_of(expressions).verdict(*traits_of(gpu()))


def nested(depth, body):
    """It evaluates the body 10**depth times."""
    for level in range(depth):
        body = f"{list(range(10))}.all(x{level}, {body})"
    return body


def doubled(seed, double, times, use):
    use = f"cel.bind(x, {double}, " * times + use + ")" * times
    return f"cel.bind(x, {seed}, {use})"


@pytest.fixture
def evaluated(monkeypatch):
    """The devices on which any selector has been evaluated."""
    seen, convert = [], selector.device_variable
    monkeypatch.setattr(selector, "device_variable", lambda *given: seen.append(given[0]) or convert(*given))
    return seen


@pytest.mark.parametrize("expression", [*TRUE, *TRUE_BY_SOURCE, "true // url(x)\n && 'url(x)' != ''"])
def test_it_holds(expression):
    assert verdict(expression) is True
    assert verdict(f"!({expression})") is False


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        *FAILING.items(),
        ("device.driver == )", "cannot read it beyond line 1, column 18"),
        ("driver == 'x'", "undeclared reference to 'driver'"),
        ("'%e'.format([1.0]) == ''", "muster does not implement %e in format()"),
        pytest.param("[" * 2000 + "]" * 2000, "nested too deeply", id="deep"),
    ],
)
def test_it_fails_with_a_cause(expression, cause, capfd):
    assert cause in verdict(expression).cause
    assert capfd.readouterr() == ("", "")


def test_a_missing_function_is_refused_by_name():
    with pytest.raises(ValueError, match=r"does not implement the function url\(\)"):
        selection_of(('true || url("x") == 1',))


@pytest.mark.parametrize(
    ("expression", "evaluations"),
    [
        ("device.driver != ''", 1),
        (f'{ATTRIBUTES}.model == "m0"', 2),
        (f'cel.bind(gpu, {ATTRIBUTES}, gpu.?model.orValue("") == "m0")', 2),
        (f'{ATTRIBUTES}.model == "m0" || {ATTRIBUTES}.serial == 3', 7),
        (f"{ATTRIBUTES}.exists(name, value, value == 3)", 12),
    ],
)
def test_it_is_evaluated_once_for_the_devices_that_it_cannot_tell_apart(expression, evaluations, evaluated):
    traits = traits_of(*(device(f"g{n}", model=f"m{n % 2}", serial=n % 6, uuid=n % 12) for n in range(24)))
    shared = Selector(expression)
    outcomes = [shared.outcome(each) for each in traits]
    assert len(evaluated) == evaluations
    assert outcomes == [Selector(expression).outcome(each) for each in traits]


def test_claims_that_each_name_a_uuid_evaluate_it_once_a_device_and_bind_at_once(evaluated):
    world = World(device_class())
    for name in map(str, range(20)):
        world.add(node(name), resource_slice(name, [device(f"g{n}", uuid=f"{name}-{n}") for n in range(8)]))
    for index in range(8):
        world.add(*with_own_claim(pod(f"p{index}"), request(1, f'{ATTRIBUTES}.uuid == "{2 * index}-3"')))
    assert world.bound() == {f"p{index}": str(2 * index) for index in range(8)}
    assert 8 * 160 <= len(evaluated) <= 8 * 160 + 1  # The class's selector, unless it is known already.


COSTLY = {
    "nested loops": nested(7, "true"),
    "loops whose errors are absorbed": nested(7, "1 / 0 == 1") + " || true",
    "a string that doubles": doubled("'ab'", "x + x", 40, "size(x) > 0"),
    "a string that squares": doubled("'aaaa'", "x.replace('a', x)", 10, "size(x) > 0"),
    "a list that shares its halves": doubled("[1]", "[x, x]", 60, "x == x"),
    "a huge range": "size(lists.range(9000000000000)) > 0",
    "pairs": "size(lists.range(20000).distinct()) > 0",
    "patterns": nested(4, r"!'a'.matches('\\pL{20}' + string(x0) + string(x1) + string(x2))"),
    "searches": doubled("'aa'", "x + x", 16, "size(x.findAll('a*b|a')) > 0"),
    "walks of the device": nested(6, "size(device.attributes) > 0"),
}


@pytest.mark.parametrize("expression", COSTLY.values(), ids=COSTLY)
def test_one_that_costs_too_much_fails_and_is_not_tried_on_other_devices(expression, evaluated):
    selection = Selection([Selector(f"{ATTRIBUTES}.index > 0 && ({expression})")])
    first, second = traits_of(gpu(), device("other", index=4))
    assert (selection.verdict(first), selection.verdict(second)) == (TOO_COSTLY, TOO_COSTLY)
    assert evaluated == [first]


def test_the_selectors_of_a_request_share_the_bound():
    assert verdict(nested(4, "true")) is True
    assert verdict(*[nested(4, "true")] * 32) == TOO_COSTLY


OPERANDS = st.sampled_from(
    [
        *("0", "-1", "3", "9223372036854775807", "1u", "1.5", "0.0/0.0", "1e308*9.0", "true", "null"),
        *("''", "'a'", "'%s%d'", "'1e999'", r"'\ud800'", r"b'\xff'", "[]", "[1]", "['a']", "[[1], {}]"),
        *("{}", "{'a': 1}", "optional.none()", "device", ATTRIBUTES, MEMORY, "semver('1.0.0')"),
        *("duration('1s')", "timestamp(0)", "ip('::1')", "cidr('10.0.0.0/8')"),
    ]
)
NAMED = st.sampled_from([name for name in OVERLOADS if name[0].isalpha() and name != "in"])
EXPRESSIONS = st.recursive(
    OPERANDS,
    lambda inner: st.one_of(
        st.builds(lambda name, given: f"{name}({', '.join(given)})", NAMED, st.lists(inner, max_size=3)),
        st.builds(
            "({} {} {})".format,
            inner,
            st.sampled_from(["+", "-", "*", "/", "%", "<", "==", "in", "||", "&&"]),
            inner,
        ),
        st.builds("({})[{}{}]".format, inner, st.sampled_from(["", "?"]), inner),
        st.builds("({}).transformMap(k, v, {})".format, inner, inner),
        st.builds("({}).sortBy(x, {})".format, inner, inner),
    ),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(EXPRESSIONS)
def test_any_expression_gives_a_verdict(expression):
    assert isinstance(verdict(expression), bool | Failure)


def test_the_parser_is_not_loaded_until_a_selector_needs_it():
    script = "import sys, muster.plugins.registry; sys.exit('lark' in sys.modules or 're2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
