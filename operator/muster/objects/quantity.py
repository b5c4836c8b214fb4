"""Resource quantities as integers that are safe in int64 arithmetic."""

import re
from functools import lru_cache

Quantity = str | int | float | None

CPU = "cpu"
MEMORY = "memory"
EPHEMERAL_STORAGE = "ephemeral-storage"
PODS = "pods"

# What a node offers saturates here (32 PiB), and what a pod asks for one above, so that a request too
# large to represent fits nowhere. Scores multiply twice this by 100, which int64 still holds.
LIMIT = 2**55

_MAX_MILLIS = (LIMIT + 1) * 1000
_MAX_DIGITS = 40
_SYNTAX = re.compile(r"([-+]?)([0-9]*)(?:\.([0-9]*))?(?:[eE]([-+]?[0-9]+)|([KMGTPE]i|[numkMGTPE])?)")
_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}


@lru_cache(maxsize=1024)
def millis(quantity: Quantity) -> int:
    """Thousandths, rounded up as the API server rounds them. Raises ValueError if malformed."""
    parts = _SYNTAX.fullmatch(str(quantity or 0))
    if not parts or not (parts[2] or parts[3]):
        raise ValueError(f"{str(quantity)[:80]!r} is not a quantity")
    sign, whole, fraction, exponent, suffix = parts.groups("")
    digits = (whole + fraction).lstrip("0")
    if sign == "-" or not digits:
        return 0
    # Magnitudes are compared before anything is computed: 10**1000000 takes seconds.
    power = _exponent(exponent) + _DECIMAL.get(suffix, 0) + 3 - len(fraction)
    magnitude = len(digits) + power
    if abs(magnitude) > _MAX_DIGITS:
        return _MAX_MILLIS if magnitude > 0 else 1
    kept = digits[: 2 * _MAX_DIGITS]
    power += len(digits) - len(kept)
    mantissa = int(kept) << _BINARY.get(suffix, 0)
    exact: int = mantissa * 10**power if power >= 0 else -(-mantissa // 10**-power)
    return min(exact, _MAX_MILLIS)


def _exponent(text: str) -> int:
    size = int(text.lstrip("+-0")[:12] or 0)
    return -size if text.startswith("-") else size


def in_units(resource: str, thousandths: int) -> int:
    """In the scheduler's units, rounded up: millicores of CPU, and whole units of anything else."""
    return min(thousandths if resource == CPU else -(-thousandths // 1000), LIMIT + 1)


def amount(resource: str, quantity: Quantity) -> int:
    return in_units(resource, millis(quantity))


def is_scalar(resource: str) -> bool:
    return "/" in resource or resource.startswith(("hugepages-", "attachable-volumes-"))


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource and not resource.startswith("requests.")


def describe(resource: str, units: int) -> str:
    """An amount as a person would write it in a manifest."""
    if resource == CPU:
        return f"{units}m" if units % 1000 else str(units // 1000)
    if resource in (MEMORY, EPHEMERAL_STORAGE) or resource.startswith("hugepages-"):
        for suffix, shift in reversed(_BINARY.items()):
            if units >> shift and not units % (1 << shift):
                return f"{units >> shift}{suffix}"
    return str(units)


def describe_shortage(resource: str, needed: int, free: int) -> str:
    lacks, needs, has = (describe(resource, each) for each in (needed - free, needed, free))
    return f"short of {lacks} {resource} ({needs} needed, {has} free)"
