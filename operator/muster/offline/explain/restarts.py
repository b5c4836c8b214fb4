"""What becomes of a gang that is below its quorum, if nothing changes but the time."""

from typing import Literal

from muster.offline.cluster.virtual import BrokenGang
from muster.offline.result import Result

Fate = Literal["Restarts", "GivesWay", "TakesRoom", "Stays"]

_FATES: dict[Fate, str] = {
    "Restarts": "it would be evicted whole, and start again",
    "GivesWay": "it would be evicted, so that an older gang can start",
    "TakesRoom": "it would be completed, by evicting a younger gang that is broken too",
    "Stays": "it could be restarted, but that would start no gang, so nobody would be evicted",
}


class Broken(Result, kw_only=True):
    gang: str
    bound: int
    """How many of its members have nodes."""
    fate: Fate
    after_seconds: int | None
    """For how long it must have been broken by then. None if it is never restarted."""
    message: str


def describe(gang: BrokenGang, fate: Fate, after: int | None) -> Broken:
    if fate == "Stays" and (obstacle := _why_never(gang)):
        after, outlook = None, f"It is never restarted, since {obstacle}"
    else:
        outlook = f"{f'Once it has been so for {after} s' if after else 'Now'}, {_FATES[fate]}"
    message = f"The gang {gang.key} is below its quorum, with {len(gang.placed)} member(s) bound. {outlook}."
    return Broken(gang=str(gang.key), bound=len(gang.placed), fate=fate, after_seconds=after, message=message)


def _why_never(gang: BrokenGang) -> str | None:
    if gang.restart_after is None:
        return "neither it nor its profile sets restartBrokenAfterSeconds"
    bare = next((pod for pod in gang.placed if pod.controller is None), None)
    return f"the pod {bare.name} has no controller to make it again" if bare else None
