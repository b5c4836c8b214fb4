"""The sentences that say what a unit holds, and what it is waiting for."""

from collections import Counter

from muster.engine.gangs.gang import Gang
from muster.engine.gangs.quorum import Census
from muster.engine.holds.hold import Reservation
from muster.objects.quantity import CPU, describe, is_scalar
from muster.objects.times import timestamp
from muster.state.placement import Placement

_NAMED_PODS = 3


def partly_bound(gang: Gang, census: Census) -> str:
    """The start of a message. A broken gang is told what it takes of GPUs and the like, or else of CPU."""
    if not (census.placed and gang.spec):
        return ""
    totals: Counter[str] = Counter()
    for pod in census.placed if gang.is_broken else ():
        totals.update(dict(pod.requests.amounts))
    names = sorted(filter(is_scalar, totals)) or [CPU] * (CPU in totals)
    held = ", ".join(f"{describe(name, totals[name])} {name}" for name in names)
    return (
        f"{len(census.counted)} of {gang.spec.min_member} members are bound{held and ', and hold ' + held}; "
    )


def kept_room(hold: Reservation) -> str:
    start = f"; the start is estimated at {timestamp(hold.expected_start)}" if hold.expected_start else ""
    kept = f"Room has been kept on {len(hold.rows)} node(s)" if hold.rows else "Quota has been kept"
    return f"{kept} since {timestamp(hold.period.since)}{start}."


def awaited_victims(victims: list[Placement]) -> str:
    return f"waiting for {_names(victims)} to leave." if victims else "waiting for devices to be released."


def overdue_victims(victims: list[Placement]) -> str:
    return f"The grace period of {_names(victims)} has ended, but it has not left."


def _names(placements: list[Placement]) -> str:
    names = ", ".join(placement.pod.key for placement in placements[:_NAMED_PODS])
    others = len(placements) - _NAMED_PODS
    return f"{names} and {others} more" if others > 0 else names
