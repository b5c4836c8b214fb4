"""The scheduler's core. Objects and the time go in, decisions come out, and it does no I/O.

The rest of muster may use only these names. Start reading at `schedule_one`, in cycle.py.
"""

from muster.engine.binding.cycle import WAITING_IN_PERMIT
from muster.engine.binding.permit import MAX_PERMIT_SECONDS
from muster.engine.binding.protocol import Binder, BindExecutor, InlineExecutor, run_inline
from muster.engine.decisions import (
    Answer,
    Assignment,
    Bind,
    Candidate,
    Condition,
    Consult,
    Decision,
    Event,
    Evict,
    Nominate,
    Nominee,
    Question,
    ReportGroup,
    ReportPod,
    RunTask,
    Victim,
)
from muster.engine.gangs.quorum import Headcount
from muster.engine.observer import Observer
from muster.engine.placement.kept_room import free_or_held, name_kept_room
from muster.engine.pods import Backoff
from muster.engine.scheduler import Scheduler
from muster.engine.teams.past_usage import HALF_LIFE_SECONDS
from muster.engine.teams.tree import Tree
from muster.engine.trace import Trace
from muster.engine.view import NOT_SERVED, QueueReport, ResourceReport, View
from muster.engine.waiting import Waiting
from muster.engine.watched import Watched
from muster.state.cluster import InconsistentState

__all__ = [
    "HALF_LIFE_SECONDS",
    "MAX_PERMIT_SECONDS",
    "NOT_SERVED",
    "WAITING_IN_PERMIT",
    "Answer",
    "Assignment",
    "Backoff",
    "Bind",
    "BindExecutor",
    "Binder",
    "Candidate",
    "Condition",
    "Consult",
    "Decision",
    "Event",
    "Evict",
    "Headcount",
    "InconsistentState",
    "InlineExecutor",
    "Nominate",
    "Nominee",
    "Observer",
    "Question",
    "QueueReport",
    "ReportGroup",
    "ReportPod",
    "ResourceReport",
    "RunTask",
    "Scheduler",
    "Trace",
    "Tree",
    "Victim",
    "View",
    "Waiting",
    "Watched",
    "free_or_held",
    "name_kept_room",
    "run_inline",
]
