"""Binding conditions: what drivers report, in a claim's status, of devices that must be made ready first."""

from collections.abc import Iterator
from typing import NamedTuple

from muster.framework import Api
from muster.objects.times import seconds
from muster.objects.wire import Json
from muster.plugins.dynamic_resources.allocation import Result
from muster.plugins.dynamic_resources.ledger import Choice, Claim


class NotAttached(Exception):
    """A device has failed to become ready, or has not in time."""


class Unmet(NamedTuple):
    """A binding condition that is not true yet, or a failure condition that is."""

    description: str
    has_failed: bool


def unmet_conditions(claim: Claim) -> Iterator[Unmet]:
    for result in claim.stored.results if claim.stored else ():
        if result.conditions.binding:
            true = _true_conditions(claim, result)
            subject = f"device {result.device} of claim {claim}"
            for name in result.conditions.failure:
                if name in true:
                    detail = true[name].get("message") or true[name].get("reason")
                    yield Unmet(f"{subject} reports {name}" + (f": {detail}" if detail else ""), True)
            for name in result.conditions.binding:
                if name not in true:
                    yield Unmet(f"{subject} has not reported {name}", False)


def failure(claim: Claim) -> str | None:
    return next((each.description for each in unmet_conditions(claim) if each.has_failed), None)


async def wait_for(choice: Choice, api: Api, timeout: float, now: float) -> None:
    """Until all devices are ready. The time runs from the allocation, so a restart does not extend it."""
    awaited = {claim: allocation for claim, allocation in choice.items() if allocation.has_conditions}
    if not awaited:
        return

    def are_ready() -> bool:
        for claim, allocation in awaited.items():
            if claim.stored != allocation:
                raise NotAttached(f"claim {claim} has been deallocated meanwhile")
            if cause := failure(claim):
                raise NotAttached(cause)
        return not any(any(unmet_conditions(claim)) for claim in awaited)

    if are_ready():
        return
    allocations = (
        claim.manifest["status"]["allocation"] for claim in awaited if any(unmet_conditions(claim))
    )
    started = min(now, *(seconds(each.get("allocationTimestamp")) or now for each in allocations))
    try:
        await api.until(are_ready, max(started + timeout - now, 0))
    except TimeoutError:
        unmet = [each.description for claim in awaited for each in unmet_conditions(claim)]
        raise NotAttached(": ".join([f"device binding timeout of {timeout:g}s", *unmet[:1]])) from None


def _true_conditions(claim: Claim, result: Result) -> dict[str, Json]:
    """A report that names no share counts for all shares of its device."""
    shares = (None, result.share and result.share.id)
    return {
        condition["type"]: condition
        for report in (claim.manifest.get("status") or {}).get("devices") or ()
        if (report["driver"], report["pool"], report["device"]) == result.device
        and report.get("shareID") in shares
        for condition in report.get("conditions") or ()
        if condition.get("status") == "True"
    }
