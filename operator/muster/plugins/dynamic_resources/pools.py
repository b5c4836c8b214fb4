"""A pool's newest slices taken together, with the DeviceTaintRules that apply to them."""

from collections.abc import Hashable, Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from muster.objects.wire import Json, Taint
from muster.plugins.dynamic_resources.slices import Device, Reach, Slice, other_fields, parse_taint

PoolId = tuple[str, str]
"""The driver and the name."""

# None, and any effect of a later release, only informs.
_BLOCKING_EFFECTS = ("NoSchedule", "NoExecute")
_RULE_FIELDS = ("driver", "pool", "device")


class TaintRule(NamedTuple):
    """A DeviceTaintRule. A selector's field that is None matches anything."""

    name: str
    taint: Taint
    driver: str | None
    pool: str | None
    device: str | None
    unsupported: str
    """Another field of the selector. It is taken to match, so that no tainted device is given out."""

    @classmethod
    def parse(cls, manifest: Json) -> "TaintRule | None":
        """None for a rule that keeps no device from being allocated."""
        spec = manifest.get("spec") or {}
        taint, selector = parse_taint(spec.get("taint") or {}), spec.get("deviceSelector")
        if selector is None or taint.effect not in _BLOCKING_EFFECTS:
            return None
        driver, pool, device = map(selector.get, _RULE_FIELDS)
        unsupported = next(other_fields(selector, set(_RULE_FIELDS)), "")
        return cls(manifest["metadata"]["name"], taint, driver, pool, device, unsupported)

    def covers(self, pool: PoolId) -> bool:
        return self.driver in (None, pool[0]) and self.pool in (None, pool[1])


class Draw(NamedTuple):
    """A use of something that is limited: a pool's counter, or a shared device's capacity."""

    key: Hashable
    amount: int
    limit: int


class Offer:
    """A device as its pool offers it."""

    __slots__ = (
        "affected",
        "counters",
        "device",
        "id",
        "is_plain",
        "pool",
        "position",
        "refusal",
        "taints",
        "traits",
    )

    def __init__(
        self, device: Device, pool: "Pool", counters: tuple[Draw, ...], rules: list[TaintRule]
    ) -> None:
        self.device = device
        self.id = device.id
        self.traits = device.traits
        self.pool = pool
        self.position = len(pool.offers)
        self.counters = counters
        self.affected: tuple[Reach, ...] = (device.reach,)
        """The nodes that may have more or less to give when the device is taken or freed."""
        self.taints: tuple[tuple[Taint, str], ...] = ()
        """Those that block, each with what to tell a request that does not tolerate it."""
        if device.taints or rules:
            self.taints = tuple(_taints(device, rules))
        self.refusal = ""
        """Why no request can have the device, if that is so."""
        self.is_plain = not (self.taints or counters or self.traits.allow_multiple_allocations)
        """Whether any request that selects the device can have it, for as long as no other claim does."""
        if device.unsupported:
            self.refuse(f"a ResourceSlice uses {device.unsupported}, which muster does not implement")

    def refuse(self, reason: str) -> None:
        self.refusal, self.is_plain = self.refusal or reason, False


class Pool:
    """It is built anew whenever one of its slices or rules changes."""

    def __init__(self, slices: Iterable[Slice], rules: list[TaintRule], must_be_complete: bool) -> None:
        slices = sorted(slices, key=attrgetter("name"))
        generation = max(each.generation for each in slices)
        newest = [each for each in slices if each.generation == generation]
        self.id: PoolId = newest[0].pool
        self.is_complete = all(each.pool_size == len(newest) for each in newest)
        self.offers: list[Offer] = []
        self.by_reach: dict[Reach, list[Offer]] = {reach: [] for each in newest for reach in each.reaches}
        self._fault = ""
        self._definers: dict[str, list[Slice]] = {}
        """The slices that define each counter set."""
        for each in newest:
            for name in each.counter_sets:
                self._definers.setdefault(name, []).append(each)
        for each in newest:
            for device in each.devices:
                offer = Offer(device, self, tuple(self._draws(device, each)), rules)
                self.offers.append(offer)
                self.by_reach[device.reach].append(offer)
        if self._definers and len(self.by_reach) > 1:
            self._link_by_counters()
        if len({offer.id for offer in self.offers}) < len(self.offers):
            self._fault = "lists a device twice"
        elif not self.is_complete and (must_be_complete or self._fault):
            self._fault = "is being updated"
        for offer in self.offers if self._fault else ():
            offer.refuse(f"pool {self} {self._fault}")
        waits = any(offer.device.conditions.binding for offer in self.offers)
        self.rank = (waits, not all(isinstance(reach, str) for reach in self.by_reach), self.id)
        """Devices that need no waiting go first, and then a node's own, which no other node could use."""

    def __str__(self) -> str:
        return "/".join(self.id)

    def _link_by_counters(self) -> None:
        reaches: dict[Hashable, set[Reach]] = {}
        for offer in self.offers:
            for draw in offer.counters:
                reaches.setdefault(draw.key, set()).add(offer.device.reach)
        linked: dict[tuple[Hashable, ...], tuple[Reach, ...]] = {}
        for offer in self.offers:
            if keys := tuple(draw.key for draw in offer.counters):
                if keys not in linked:
                    linked[keys] = tuple(set[Reach]().union(*(reaches[key] for key in keys)))
                offer.affected = linked[keys]

    def _draws(self, device: Device, own: Slice) -> Iterator[Draw]:
        """In 1.34 a counter set belongs to its device's slice. From 1.35 it is in another of the pool."""
        for set_name, amounts in device.counters:
            definers = [own] if set_name in own.counter_sets else self._definers.get(set_name, [])
            if len(definers) != 1:
                self._fault = f"{'has more than one' if definers else 'has no'} counter set {set_name}"
                continue
            limits = definers[0].counter_sets[set_name]
            for name, amount in amounts:
                if name in limits:
                    yield Draw((self.id, definers[0].name, set_name, name), amount, limits[name])
                else:
                    self._fault = f"has no counter {name} in the counter set {set_name}"


def _taints(device: Device, rules: list[TaintRule]) -> Iterator[tuple[Taint, str]]:
    for taint in device.taints:
        if taint.effect in _BLOCKING_EFFECTS:
            yield taint, _untolerated(taint)
    for rule in rules:
        if rule.device in (None, device.id.name):
            doubt = f"DeviceTaintRule {rule.name} uses {rule.unsupported}, which muster does not implement"
            yield rule.taint, doubt if rule.unsupported else _untolerated(rule.taint)


def _untolerated(taint: Taint) -> str:
    return f"a device has the untolerated taint {{{taint.key}: {taint.value}}}"
