"""The sentences that say what a unit with a hold is waiting for."""

from muster.engine.holds.hold import Reservation
from muster.objects.times import timestamp
from muster.state.placement import Placement

_NAMED_PODS = 3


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
