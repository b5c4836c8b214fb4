"""The waiting line, as commands get it from Backlogs."""

from dataclasses import dataclass, field

from muster.offline.files.fields import Json
from muster.offline.result import Result


class Entry(Result, kw_only=True, omit_defaults=True):
    """One of a Backlog's entries, with its namespace."""

    namespace: str
    kind: str
    name: str
    queue: str
    position: int
    reason: str
    message: str
    expected_start: str | None = None
    scheduler_name: str


@dataclass
class Line:
    waiting: list[Entry] = field(default_factory=list)
    """By queue, and then in order."""
    unlisted: int = 0
    """How many more wait than the Backlogs have room for."""
    queues: list[Json] = field(default_factory=list)
    """As in a Backlog's status."""
