"""What claims hold: whole devices, shares of devices, and through either, their pools' counters."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple, TypeVar

from muster.plugins.dynamic_resources.capacity import Amounts
from muster.plugins.dynamic_resources.pools import Draw, Offer
from muster.plugins.dynamic_resources.slices import DeviceId

K = TypeVar("K")

# A share that consumes nothing fits any number of times. Sums of this still fit in int64.
_COUNTLESS = 2**31


class Share(NamedTuple):
    """One of the allocations of a device that allows several."""

    id: str
    consumed: Amounts


class Holding(NamedTuple):
    device: DeviceId
    share: Share | None
    """None for the whole device."""


class Usage:
    """It can be overdrawn: a preemptor's claim has its devices while its victims' claims still do."""

    def __init__(self) -> None:
        self.in_use: dict[DeviceId, int] = {}
        """How many different holdings each device has."""
        self.drawn: Counter[Hashable] = Counter()
        """By the key of a Draw."""
        self._holders: dict[Holding, int] = {}

    def change(self, holding: Holding, offer: Offer | None, change: int) -> bool:
        """One claim more (1) or fewer (-1) has the holding. Returns whether that changes what is free.

        `offer` is None if no pool lists the device.
        """
        if not _count(self._holders, holding, change):
            return False
        if holding.share:
            self._draw((((holding.device, name), amount) for name, amount in holding.share.consumed), change)
        if _count(self.in_use, holding.device, change) and offer and offer.counters:
            self._draw((each[:2] for each in offer.counters), change)
        return True

    def offered(self, offer: Offer, change: int) -> None:
        """A pool has begun (1) or ceased (-1) to list the device, and so to say what it consumes."""
        if offer.counters and offer.id in self.in_use:
            self._draw((each[:2] for each in offer.counters), change)

    def is_taken(self, offer: Offer) -> bool:
        """Whether no more of the device can be had, whatever is left of its capacities."""
        return offer.id in self.in_use and not (
            offer.traits.allow_multiple_allocations and (offer.id, None) not in self._holders
        )

    def draws(self, offer: Offer, consumed: Amounts, is_picked: bool = False) -> tuple[Draw, ...]:
        """What one more allocation takes. A shared device takes its counters once, with the first."""
        if not offer.traits.allow_multiple_allocations:
            return offer.counters
        draws = capacity_draws(offer, consumed)
        if is_picked or offer.id in self.in_use:
            # The first may be a preemptor's, which has the counters only once its victims have gone.
            return draws + tuple([each._replace(amount=0) for each in offer.counters])
        return draws + offer.counters

    def room(self, offer: Offer, consumed: Amounts) -> int:
        """How many times a device that is not taken could be allocated, if no other device were."""
        if not self.allows(self.draws(offer, consumed)):
            return 0
        if not offer.traits.allow_multiple_allocations:
            return 1
        draws = capacity_draws(offer, consumed)
        times = [(limit - self.drawn[key]) // amount for key, amount, limit in draws if amount]
        return min([_COUNTLESS, *times])

    def allows(self, draws: Iterable[Draw]) -> bool:
        return all(self.drawn[key] + amount <= limit for key, amount, limit in draws)

    def is_undisputed(self, holding: Holding, offer: Offer) -> bool:
        """Whether something that is held could be used at once, beside all else that is held."""
        if holding.share:
            draws = capacity_draws(offer, holding.share.consumed) + offer.counters
            is_alone = not self.is_taken(offer)
        else:
            draws, is_alone = offer.counters, self._holders[holding] == self.in_use[offer.id] == 1
        return is_alone and all(self.drawn[key] <= limit for key, _, limit in draws)

    def _draw(self, amounts: Iterable[tuple[Hashable, int]], change: int) -> None:
        for key, amount in amounts:
            self.drawn[key] += change * amount
            if not self.drawn[key]:
                del self.drawn[key]


def capacity_draws(offer: Offer, consumed: Amounts) -> tuple[Draw, ...]:
    amounts = dict(consumed)
    return tuple(
        Draw((offer.id, each.name), amounts.get(each.name, 0), each.value) for each in offer.traits.capacities
    )


def _count(counts: dict[K, int], key: K, change: int) -> bool:
    """Whether the key has come or gone."""
    count = counts[key] = counts.get(key, 0) + change
    if not count:
        del counts[key]
    return count == (change > 0)
