import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from muster.api.quantity import is_amount, nanos
from muster.objects.quantity import LIMIT, amount, describe, is_extended, is_scalar, millis

TOO_MUCH = LIMIT + 1


@pytest.mark.parametrize(
    ("quantity", "cpu", "memory"),
    [
        ("1", 1000, 1),
        ("250m", 250, 1),
        ("1500m", 1500, 2),
        ("0.1", 100, 1),
        (".5", 500, 1),
        ("2.", 2000, 2),
        ("+3", 3000, 3),
        ("1k", 10**6, 1000),
        ("1Ki", 1024_000, 1024),
        ("1.5Gi", 3 * 2**29 * 1000, 3 * 2**29),
        ("129e6", 129 * 10**9, 129 * 10**6),
        ("1E3", 10**6, 1000),
        ("25e-2", 250, 1),
        (2, 2000, 2),
        (0.5, 500, 1),
        (1e-7, 1, 1),
        # Nothing
        ("0", 0, 0),
        ("0e1000000", 0, 0),
        (None, 0, 0),
        ("-1", 0, 0),
        # Next to nothing is rounded up
        ("0.0001m", 1, 1),
        ("1n", 1, 1),
        ("1001u", 2, 1),
        ("1e-30", 1, 1),
        ("1e-1000000", 1, 1),
        # Too much saturates, where kube-scheduler overflows
        ("1e16", TOO_MUCH, 10**16),
        ("32Pi", TOO_MUCH, LIMIT),
        ("1E", TOO_MUCH, TOO_MUCH),
        ("1e30", TOO_MUCH, TOO_MUCH),
        ("8Ei", TOO_MUCH, TOO_MUCH),
        ("9223372036854775808", TOO_MUCH, TOO_MUCH),
        ("10e999999", TOO_MUCH, TOO_MUCH),
        pytest.param("1e" + "9" * 5000, TOO_MUCH, TOO_MUCH, id="an exponent of 5,000 digits"),
        pytest.param("9" * 5000, TOO_MUCH, TOO_MUCH, id="5,000 digits"),
    ],
)
def test_amounts_are_rounded_up_and_saturate(quantity, cpu, memory):
    assert (amount("cpu", quantity), amount("memory", quantity)) == (cpu, memory)


@pytest.mark.parametrize(
    "text", ["lots", "1GB", "1gi", "1 Gi", "Gi", ".", "1e", "1.5e1.5", "1_0", "1\n", "٣"]
)
def test_a_malformed_quantity_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        millis(text)
    assert not is_amount(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("-1.5", -15 * 10**8), ("-0.1n", -1), ("1Ei", 2**60 * 10**9), ("1E", 10**27), ("1E+02", 10**11)],
)
def test_billionths_keep_their_sign_and_are_rounded_away_from_zero(text, expected):
    assert nanos(text) == expected
    assert is_amount(text) == (expected > 0)


SCALES = {"": 1, "n": Fraction(1, 10**9), "m": Fraction(1, 1000), "M": 10**6, "Mi": 2**20, "e4": 10**4}


@given(st.integers(0, 10**12), st.text("0123456789", max_size=12), st.sampled_from(list(SCALES)))
def test_the_arithmetic_is_exact(whole, fraction, suffix):
    exact = Fraction(f"{whole}.{fraction}0") * SCALES[suffix]
    assert amount("memory", f"{whole}.{fraction}{suffix}") == min(math.ceil(exact), TOO_MUCH)
    assert amount("cpu", f"{whole}.{fraction}{suffix}") == min(math.ceil(exact * 1000), TOO_MUCH)


@pytest.mark.parametrize(
    ("resource", "text"),
    [("cpu", "2"), ("cpu", "1500m"), ("memory", "3Gi"), ("memory", "1000"), ("example.com/gpu", "1024")],
)
def test_an_amount_is_described_as_it_was_written(resource, text):
    assert describe(resource, amount(resource, text)) == text


@pytest.mark.parametrize(
    ("resource", "scalar", "extended"),
    [
        ("cpu", False, False),
        ("ephemeral-storage", False, False),
        ("hugepages-2Mi", True, False),
        ("attachable-volumes-csi", True, False),
        ("kubernetes.io/battery", True, False),
        ("nvidia.com/gpu", True, True),
    ],
)
def test_kinds_of_resource(resource, scalar, extended):
    assert (is_scalar(resource), is_extended(resource)) == (scalar, extended)
