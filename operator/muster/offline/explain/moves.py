"""The moves by which Defragmentation would start a waiting pod or gang."""

from muster.engine import Trace
from muster.offline.result import Result


class PlannedMove(Result, kw_only=True):
    pod: str
    node: str
    destination: str


class Defragmenting(Result, kw_only=True):
    moves: list[PlannedMove]
    carried_out: bool
    """False in Report mode, and while other moves or the hourly limit are in the way."""
    after_seconds: int
    """How much longer the pod or gang must wait first, at most."""


def defragmenting(trace: Trace, elapsed: int) -> Defragmenting | None:
    moves = [PlannedMove(pod=pod.key, node=node, destination=to) for pod, node, to in trace.moves]
    return Defragmenting(moves=moves, carried_out=trace.is_moving, after_seconds=elapsed) if moves else None
