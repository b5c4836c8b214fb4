"""The ways in which an attempt can end."""

import math

from msgspec import Struct

from muster.engine.decisions import Question
from muster.engine.holds.hold import Hold
from muster.engine.placement.member import Plan
from muster.engine.preemption.by_moving import MovePlan
from muster.engine.queue.wake_conditions import Misfit
from muster.engine.unit import GangUnit
from muster.state.placement import Placement


class FitError(Struct):
    """Why a unit does not fit on the free room, like kube-scheduler's FitError."""

    message: str
    misfit: Misfit
    reason: str = "Unschedulable"
    effort: int = 0
    """The trial placements that the attempt cost."""
    kept_by: Hold | None = None
    """The hold that the message names."""
    retry_at: float = math.inf
    """When time alone next lets it evict or move a pod."""


class Fits(Struct):
    """It can be bound now."""

    plan: Plan
    yielding: dict[Hold, bool]
    """The holds that the plan was made without, each with whether it only lends its room."""


class Preempts(Struct):
    """It will fit once the plan's victims have gone."""

    error: FitError
    plan: Plan
    yielding: dict[Hold, bool]


class Reserves(Struct):
    """It will fit once some batch pods have ended, and has the room kept meanwhile."""

    error: FitError
    plan: Plan
    awaited: list[Placement]
    """Those of the plan's victims that must end by themselves."""
    yielding: dict[Hold, bool]


class MovesPods(Struct):
    """It will fit once some pods have been moved, each to room that has been proved."""

    error: FitError
    planned: MovePlan


class Restarts(Struct):
    """A broken gang will fit once its placed members have been evicted, and made anew."""

    error: FitError
    unit: GangUnit
    victims: list[Placement]
    room: list[Placement]


class KeepsWaiting(Struct):
    """Its nomination or reservation stands as it is: what it waits for is on its way out."""

    error: FitError


class Unschedulable(Struct):
    """It does not fit, and no room can be made or kept for it."""

    error: FitError


class NeedsExtenders(Struct):
    """It is attempted again once extenders have answered."""

    questions: list[Question]


class Failed(Struct):
    """A plugin or an extender failed. It is attempted again after a backoff."""

    cause: Exception


Decided = Fits | Preempts | MovesPods | Restarts | Reserves | KeepsWaiting | Unschedulable
Outcome = Decided | NeedsExtenders | Failed
