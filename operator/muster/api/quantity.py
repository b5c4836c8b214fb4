"""The grammar of Kubernetes' quantities, such as 8, 500m, 64Gi and 1e3."""

import re

BINARY_SUFFIXES = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
"""Each with its power of two."""

_DECIMAL_SUFFIXES = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_UP_TO_THE_EXPONENT = r"([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]"
_SYNTAX = re.compile(rf"([-+]?){_UP_TO_THE_EXPONENT}+)?")
_MAX_DIGITS = 1100

SCHEMA_PATTERN = rf"^\+?{_UP_TO_THE_EXPONENT}{{1,3}})?$"
"""For a CRD: nothing negative, and no exponent that is costly to compute."""


def is_amount(text: str) -> bool:
    """Whether the text is a quantity without a minus sign."""
    return bool(_SYNTAX.fullmatch(text)) and not text.startswith("-")


def nanos(text: str) -> int:
    """Billionths, rounded away from zero as Kubernetes rounds them. Raises ValueError if malformed.

    The result saturates at 1,100 digits, since to compute 1e1000000 takes seconds.
    """
    parts = _SYNTAX.fullmatch(text)
    if not parts:
        raise ValueError(f"{text[:80]!r} is not a quantity")
    sign, number, _, suffix = parts.groups("")
    whole, _, fraction = number.partition(".")
    digits = (whole + fraction).lstrip("0")
    magnitude = len(digits) - len(fraction) + _power_of_ten(suffix) + 9
    if not digits:
        size = 0
    elif abs(magnitude) > _MAX_DIGITS:
        size = 10**_MAX_DIGITS if magnitude > 0 else 1
    else:
        kept = digits[: 2 * _MAX_DIGITS]
        mantissa, power = int(kept) << BINARY_SUFFIXES.get(suffix, 0), magnitude - len(kept)
        size = mantissa * 10**power if power >= 0 else -(-mantissa // 10**-power)
    return -size if sign == "-" else size


def _power_of_ten(suffix: str) -> int:
    if not suffix[-1:].isdigit():
        return _DECIMAL_SUFFIXES.get(suffix, 0)
    size = int(suffix.lstrip("eE+-0")[:12] or 0)
    return -size if "-" in suffix else size
