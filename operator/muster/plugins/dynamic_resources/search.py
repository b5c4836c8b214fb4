"""A backtracking search for devices for all of a pod's unallocated claims, on one node."""

import time
from collections import Counter
from collections.abc import Hashable, Sequence

from muster.plugins.dynamic_resources.allocation import Allocation
from muster.plugins.dynamic_resources.demand import MAX_DEVICES, Demand, Request
from muster.plugins.dynamic_resources.inventory import Inventory
from muster.plugins.dynamic_resources.selectors import Failure
from muster.plugins.dynamic_resources.slices import Device, DeviceId, Value


class SearchFailed(Exception):
    """It is not known whether there are devices."""

    def __init__(self, position: int, request: Request, cause: str) -> None:
        super().__init__(f"request {request.name}: {cause}")
        self.position = position
        """That of the claim among those searched for."""


class TimedOut(SearchFailed):
    pass


class Search:
    """First fit: requests in order, each alternative in order, and devices as their slices list them."""

    def __init__(self, inventory: Inventory, demands: Sequence[Demand], row: int, deadline: float) -> None:
        """`deadline` is by `time.monotonic`."""
        self.obstacle: str | None = None
        """Something that was in the way, other than a lack of free devices."""
        self._inventory = inventory
        self._demands = demands
        self._deadline = deadline
        self._slices = inventory.slices(row)
        self._devices = [device for each in self._slices for device in each.devices]
        self._steps = [(claim, options) for claim, each in enumerate(demands) for options in each.requests]
        self._picks: list[list[tuple[Request, Device]]] = [[] for _ in demands]
        self._taken: Counter[DeviceId] = Counter()
        self._required: dict[tuple[int, int], Value] = {}
        """The value that each constraint of each claim has settled on."""
        self._likenesses: dict[DeviceId, Hashable] = {}

    def run(self) -> list[Allocation] | None:
        """One allocation for each demand. Raises SearchFailed."""
        return [Allocation.of(picks) for picks in self._picks] if self._satisfy(0) else None

    def _satisfy(self, step: int) -> bool:
        if step == len(self._steps):
            return True
        claim, options = self._steps[step]
        for request in options:
            candidates = self._candidates(claim, request)
            count = request.count or len(candidates)
            if 0 < count <= MAX_DEVICES - len(self._picks[claim]) and self._pick(
                step, request, candidates, count
            ):
                return True
        return False

    def _candidates(self, claim: int, request: Request) -> list[Device]:
        """The devices that the request could have. None at all, if it wants all and cannot have them."""
        inventory, wants_all = self._inventory, request.count is None
        if wants_all and (pools := [each.pool for each in self._slices if each.pool in inventory.incomplete]):
            self.obstacle = f"pool {'/'.join(pools[0])} is being updated"
            return []
        candidates: list[Device] = []
        for device in self._devices:
            verdict = request.selection.verdict(device.traits)
            if verdict is False:
                continue
            is_free = self._is_free(claim, request, device)
            if isinstance(verdict, Failure):
                # As in kube-scheduler, a device that the search has no need to look at does no harm.
                if request.count is None or (is_free and len(candidates) < request.count):
                    raise SearchFailed(claim, request, f"a selector fails on {device.id}: {verdict.cause}")
                continue
            refusal = inventory.refusal(device)
            self.obstacle = refusal or self.obstacle
            if is_free and not refusal:
                candidates.append(device)
            elif wants_all:
                return []
        return candidates

    def _is_free(self, claim: int, request: Request, device: Device) -> bool:
        if request.admin_access:
            return all(device is not picked for _, picked in self._picks[claim])
        return not self._taken[device.id] and device.id not in self._inventory.holders

    def _pick(self, step: int, request: Request, candidates: list[Device], count: int) -> bool:
        if not count:
            return self._satisfy(step + 1)
        claim = self._steps[step][0]
        if time.monotonic() > self._deadline:
            raise TimedOut(claim, request, "timed out trying to allocate devices")
        names = {(claim, each): self._demands[claim].attributes[each] for each in request.constraints}
        if names:
            candidates = [each for each in candidates if self._agrees(each, names)]
        unsettled = [key for key in names if key not in self._required]
        tried: set[Hashable] = set()
        for position in range(len(candidates) - count + 1):
            device = candidates[position]
            if tried and self._likeness(device) in tried:
                continue
            self._required.update((key, device.traits.attributes[names[key]]) for key in unsettled)
            self._picks[claim].append((request, device))
            self._taken[device.id] += 1
            if self._pick(step, request, candidates[position + 1 :], count - 1):
                return True
            self._taken[device.id] -= 1
            self._picks[claim].pop()
            for key in unsettled:
                del self._required[key]
            tried.add(self._likeness(device))
        return False

    def _agrees(self, device: Device, names: dict[tuple[int, int], str]) -> bool:
        values = ((key, device.traits.attributes.get(name)) for key, name in names.items())
        return all(value is not None and self._required.get(key, value) == value for key, value in values)

    def _likeness(self, device: Device) -> Hashable:
        """Equal for devices that nothing here tells apart. If one has led nowhere, so will the others."""
        if device.id not in self._likenesses:
            traits = device.traits
            self._likenesses[device.id] = (
                device.id in self._inventory.holders,
                *(each.selection.verdict(traits) for _, options in self._steps for each in options),
                *(traits.attributes.get(name) for demand in self._demands for name in demand.attributes),
            )
        return self._likenesses[device.id], self._taken[device.id] and device.id
