"""Resource quantities as integers that are safe in int64 arithmetic."""

from functools import lru_cache

from muster.api.quantity import BINARY_SUFFIXES, nanos

Quantity = str | int | float | None

CPU = "cpu"
MEMORY = "memory"
EPHEMERAL_STORAGE = "ephemeral-storage"
PODS = "pods"

# What a node offers saturates here (32 PiB), and what a pod asks for one above, so that a request too
# large to represent fits nowhere. Scores multiply twice this by 100, which int64 still holds.
LIMIT = 2**55

_MAX_MILLIS = (LIMIT + 1) * 1000


@lru_cache(maxsize=1024)
def millis(quantity: Quantity) -> int:
    """Thousandths, rounded up as the API server rounds them. Raises ValueError if malformed."""
    return min(max(0, -(-nanos(str(quantity or 0)) // 10**6)), _MAX_MILLIS)


def in_units(resource: str, thousandths: int) -> int:
    """In the scheduler's units, rounded up: millicores of CPU, and whole units of anything else."""
    return min(thousandths if resource == CPU else -(-thousandths // 1000), LIMIT + 1)


@lru_cache(maxsize=1024)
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
        for suffix, shift in reversed(BINARY_SUFFIXES.items()):
            if units >> shift and not units % (1 << shift):
                return f"{units >> shift}{suffix}"
    return str(units)


def describe_shortage(resource: str, needed: int, free: int) -> str:
    lacks, needs, has = (describe(resource, each) for each in (needed - free, needed, free))
    return f"short of {lacks} {resource} ({needs} needed, {has} free)"
