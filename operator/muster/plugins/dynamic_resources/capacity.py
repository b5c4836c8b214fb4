"""A device's capacities, and how much of each a request consumes. Amounts are in thousandths."""

from typing import NamedTuple

from muster.objects.quantity import millis
from muster.objects.wire import Json

Amounts = tuple[tuple[str, int], ...]
"""By the name of a capacity, in the order of the names."""

_SUFFIXES = [
    ("", 1),
    *((f"{letter}i", 1024**power) for power, letter in enumerate("KMGTPE", 1)),
    *((letter, 1000**power) for power, letter in enumerate("kMGTPE", 1)),
]


class Capacity(NamedTuple):
    """One capacity of a device, with its requestPolicy."""

    name: str
    value: int
    default: int
    valid_values: tuple[int, ...]
    minimum: int
    step: int
    maximum: int

    @classmethod
    def parse(cls, name: str, capacity: Json) -> "Capacity":
        value, policy = millis(capacity.get("value")), capacity.get("requestPolicy") or {}
        valid = policy.get("validRange") or {}
        return cls(
            name,
            value,
            default=value if policy.get("default") is None else millis(policy["default"]),
            valid_values=tuple(sorted(map(millis, policy.get("validValues") or ()))),
            minimum=millis(valid.get("min")),
            step=millis(valid.get("step")) or 1,
            maximum=value if valid.get("max") is None else min(value, millis(valid["max"])),
        )

    def consumed(self, requested: int | None) -> int | None:
        """The request, rounded up as the policy says. None if even the unused device could not grant it."""
        if requested is None:
            amount: int | None = self.default
        elif self.valid_values:
            amount = next((each for each in self.valid_values if each >= requested), None)
        else:
            steps = -(-max(requested - self.minimum, 0) // self.step)
            amount = self.minimum + steps * self.step
        return amount if amount is not None and amount <= self.maximum else None


def consumption(capacities: tuple[Capacity, ...], requested: Amounts) -> Amounts | None:
    """What a request consumes of every capacity of a device, or None if the device cannot serve it."""
    wanted = dict(requested)
    amounts = []
    for capacity in capacities:
        amount = capacity.consumed(wanted.pop(capacity.name, None))
        if amount is None:
            return None
        amounts.append((capacity.name, amount))
    return None if wanted else tuple(amounts)


def parse_amounts(quantities: Json | None) -> Amounts:
    return tuple(sorted((name, millis(quantity)) for name, quantity in (quantities or {}).items()))


def as_quantity(amount: int) -> str:
    """The shortest way to write it."""
    units, fraction = divmod(amount, 1000)
    if fraction:
        return f"{amount}m"
    return min((f"{units // size}{suffix}" for suffix, size in _SUFFIXES if not units % size), key=len)
