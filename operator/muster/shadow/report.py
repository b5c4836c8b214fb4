"""What a run of `shadow` has found, in memory that does not grow with its length."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import Literal

from muster.offline.result import Result

KEPT = 1000
"""How many entries of one sort a report lists, the latest. Its counts are of all."""

Outcome = Literal["FirstChoice", "RankedLower", "Refused", "Race"]
_GRAVEST_FIRST: tuple[Outcome, ...] = ("Refused", "RankedLower", "Race")


class Verdict(Result, kw_only=True):
    """What muster makes of the node to which a pod was bound."""

    pod: str
    node: str
    scheduler: str
    outcome: Outcome
    allowed: bool
    plugin: str | None = None
    """The first that turns the node down. None also if it is no plugin that does."""
    reason: str | None = None
    rank: int | None = None
    """One more than the number of feasible nodes that score higher."""
    feasible: int = 0
    first_choice: str | None = None
    nominated: bool = False
    """Whether the pod was nominated to the node, which is then the first choice whatever its rank."""
    race: str | None = None
    """What happened around the bind that accounts for the disagreement."""


class PartlyBound(Result, kw_only=True):
    """A gang that had members on nodes and others pending, and lacked its quorum."""

    gang: str
    bound: int
    pending: int
    min_member: int
    seconds: float
    ended: bool
    """Whether it has since got its quorum, or lost its bound or its pending members."""


class Summary(Result, kw_only=True):
    bound: int
    first_choice: int
    ranked_lower: int
    refused: int
    races: int
    partly_bound_gangs: int


class Report(Result, kw_only=True):
    profile: str
    seconds: float
    summary: Summary
    disagreements: list[Verdict]
    gangs: list[PartlyBound]
    pods: list[Verdict]
    notes: list[str]


class Tally:
    """Counts verdicts, and keeps the latest of each outcome, so that a rare one is not crowded out."""

    def __init__(self) -> None:
        self._counts: Counter[Outcome] = Counter()
        self._latest: deque[Verdict] = deque(maxlen=KEPT)
        self._by_outcome: defaultdict[Outcome, deque[Verdict]] = defaultdict(lambda: deque(maxlen=KEPT))

    def add(self, verdict: Verdict) -> None:
        self._counts[verdict.outcome] += 1
        self._latest.append(verdict)
        self._by_outcome[verdict.outcome].append(verdict)

    def report(
        self,
        profile: str,
        seconds: float,
        gangs: Sequence[PartlyBound],
        gang_count: int,
        notes: Sequence[str],
    ) -> Report:
        counts = self._counts
        return Report(
            profile=profile,
            seconds=round(seconds, 1),
            summary=Summary(
                bound=counts.total(),
                first_choice=counts["FirstChoice"],
                ranked_lower=counts["RankedLower"],
                refused=counts["Refused"],
                races=counts["Race"],
                partly_bound_gangs=gang_count,
            ),
            disagreements=[each for outcome in _GRAVEST_FIRST for each in self._by_outcome[outcome]],
            gangs=list(gangs),
            pods=list(self._latest),
            notes=list(notes),
        )
