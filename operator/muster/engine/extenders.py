"""When extenders are asked, and what their answers mean for a plan. The shell does the asking."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from muster.engine.decisions import Answer, Candidate, Consult, Decisions, Question
from muster.engine.placement.clearing import Option
from muster.engine.placement.equivalence import EquivalenceClass
from muster.engine.placement.member import ExtenderVerdict, Member
from muster.engine.placement.selection import HostSelector
from muster.engine.queue.heap import UnitHeap
from muster.engine.queue.scheduling_queue import SchedulingQueue
from muster.engine.unit import GangUnit, Unit
from muster.state.arrays import Mask
from muster.state.nodes import NodeTable

EXTENDER = "extender"
"""What stands for the extenders among the plugins that have turned a pod down."""

_IN_FLIGHT = 8
"""How many units may wait for one extender at a time. More would only ask about staler nodes."""


class ExtenderError(Exception):
    """An extender that is not ignorable has failed."""


class NeedsAnswers(Exception):
    """Ends an attempt, which is made again from the start once the answers are in."""

    def __init__(self, questions: list[Question]) -> None:
        self.questions = questions


@dataclass
class _Interrupted:
    """An attempt that has stopped to ask extenders."""

    started: float
    answers: dict[tuple[str, bool], tuple[Question, Answer]] = field(default_factory=dict)
    """By the pod's UID and whether the question was about victims."""


class ExtenderCalls:
    """The units that wait for extenders, and their answers. A slow one holds up only those that need it."""

    def __init__(self, nodes: NodeTable, queue: SchedulingQueue, decisions: Decisions) -> None:
        self._nodes = nodes
        self._queue = queue
        self._decisions = decisions
        self._interrupted: dict[Unit, _Interrupted] = {}
        self._asking: dict[Consult, Unit] = {}
        self._in_flight: Counter[str] = Counter()
        self._waiting: dict[str, UnitHeap] = {}
        """The units that wait for their turn at each busy extender, by its URL."""
        self._waits_for: dict[Unit, str] = {}

    # During an attempt

    def resumed_from(self, unit: Unit) -> float | None:
        """When the attempt began, if it is being made again with answers."""
        interrupted = self._interrupted.get(unit)
        return interrupted.started if interrupted and interrupted.answers else None

    def apply_verdicts(self, unit: Unit, members: list[Member], selector: HostSelector) -> None:
        """Give each member the extenders' verdict on its nodes, or raise NeedsAnswers."""
        nodes, questions = self._nodes, []
        for member in members:
            extenders = unit.framework.extenders_for(member.pod)
            if not any(each.filter_verb or each.prioritize_verb or each.preempt_verb for each in extenders):
                continue
            verdict = member.verdict = ExtenderVerdict(
                nodes.present.copy(), {}, np.zeros(nodes.size, np.int64)
            )
            if asked := [each for each in extenders if each.filter_verb or each.prioritize_verb]:
                if known := self._answer(unit, member, about_victims=False):
                    _follow(verdict, *known, nodes)
                    continue
                # Where a gang's member can go may depend on where the others do.
                rows = member.attempt.locally_feasible().nonzero()[0]
                if not isinstance(unit, GangUnit):
                    rows = selector.sample(member, selector.feasible(member, None))
                verdict.accepted[:] = False
                if len(rows):
                    questions.append(Question(member.pod, asked, [info.name for info in nodes.each(rows)]))
        if questions:
            raise NeedsAnswers(questions)

    def review_victims(
        self, unit: Unit, classes: list[EquivalenceClass], options: Callable[[EquivalenceClass], list[Option]]
    ) -> None:
        """Put the extenders' word on each class's victims into its verdict, or raise NeedsAnswers."""
        questions = []
        for alike in classes:
            member = alike.sample
            reviewers = [each for each in unit.framework.extenders_for(member.pod) if each.preempt_verb]
            if member.verdict is None or not reviewers:
                continue
            if known := self._answer(unit, member, about_victims=True):
                if known[1].error:
                    raise ExtenderError(known[1].error)
                infos = ((self._nodes.find(name), uids) for name, uids in known[1].victims.items())
                member.verdict.victims = {info.row: uids for info, uids in infos if info}
            elif found := options(alike):
                candidates = {self._nodes.infos[option.row].name: _candidate(option) for option in found}
                questions.append(Question(member.pod, reviewers, candidates=candidates))
            else:
                member.verdict.victims = {}
        if questions:
            raise NeedsAnswers(questions)

    def has_reviewed(self, unit: Unit, member: Member) -> bool:
        return self._answer(unit, member, about_victims=True) is not None

    def _answer(self, unit: Unit, member: Member, about_victims: bool) -> tuple[Question, Answer] | None:
        interrupted = self._interrupted.get(unit)
        return interrupted.answers.get((member.pod.uid, about_victims)) if interrupted else None

    # Between attempts

    def ask(self, unit: Unit, questions: list[Question], started: float) -> None:
        self._interrupted.setdefault(unit, _Interrupted(started)).started = started
        urls = _urls(questions)
        if busy := next((url for url in urls if self._in_flight[url] >= _IN_FLIGHT), None):
            # Its questions would be stale by its turn, so it is attempted afresh then.
            self._waiting.setdefault(busy, UnitHeap()).add(unit)
            self._waits_for[unit] = busy
            return
        self._asking[consult := Consult(questions)] = unit
        self._in_flight.update(urls)
        self._decisions.add(consult)

    def answered(self, consult: Consult, answers: list[Answer]) -> None:
        unit = self._asking.pop(consult)
        self._in_flight -= Counter(_urls(consult.questions))
        if interrupted := self._interrupted.get(unit):
            for question, answer in zip(consult.questions, answers, strict=True):
                interrupted.answers[question.pod.uid, bool(question.candidates)] = (question, answer)
            self._queue.add(unit, "ExtenderAnswered")

    def requeue_waiting(self) -> None:
        """Requeue one unit for each extender that could take another."""
        for unit in [each.head() for url, each in self._waiting.items() if self._in_flight[url] < _IN_FLIGHT]:
            self._stop_waiting(unit)
            self._queue.add(unit, "ExtenderAnswered")

    def forget(self, unit: Unit) -> None:
        """The attempt is over, or the unit is no more."""
        if self._interrupted.pop(unit, None):
            self._stop_waiting(unit)

    def _stop_waiting(self, unit: Unit) -> None:
        if url := self._waits_for.pop(unit, None):
            self._waiting[url].remove(unit)
            if not self._waiting[url]:
                del self._waiting[url]


def _candidate(option: Option) -> Candidate:
    victims = [victim.pod for victim in option.victims if victim.row == option.row]
    return Candidate(victims, int(option.cost[0]) if option.cost else 0)


def _urls(questions: list[Question]) -> set[str]:
    return {extender.url_prefix for question in questions for extender in question.extenders}


def _follow(verdict: ExtenderVerdict, question: Question, answer: Answer, nodes: NodeTable) -> None:
    if answer.error:
        raise ExtenderError(answer.error)

    def mask(names: list[str]) -> Mask:
        return nodes.names().among(names, slice(None))

    verdict.accepted &= mask([name for name in question.node_names if name not in answer.rejected])
    by_reason: dict[str, list[str]] = {}
    for name, reason in answer.rejected.items():
        by_reason.setdefault(reason, []).append(name)
    verdict.rejected = {reason: mask(names) for reason, names in by_reason.items()}
    for name, score in answer.scores.items():
        if info := nodes.find(name):
            verdict.scores[info.row] = score
