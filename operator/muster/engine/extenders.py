"""When extenders are asked, and what their answers mean for a plan. The shell does the asking."""

from collections import Counter

import numpy as np

from muster.api.profile import ExtenderSpec
from muster.engine.context import Context
from muster.engine.decisions import Answer, Candidate, Consult, Question
from muster.engine.planning.clearing import Option
from muster.engine.planning.member import Advice, Chooser, Member
from muster.engine.queue import Line
from muster.engine.unit import Unit
from muster.framework.runtime import Framework
from muster.objects.pod import Pod
from muster.state.arrays import Mask
from muster.state.nodes import NodeTable

_IN_FLIGHT = 8
"""How many units may wait for one extender at a time. More would only ask about staler nodes."""


class ExtenderError(Exception):
    pass


class NeedsAnswers(Exception):
    """Ends an attempt, which is made again from the start once the answers are in."""

    def __init__(self, questions: list[Question]) -> None:
        self.questions = questions


def interested(framework: Framework, pod: Pod) -> list[ExtenderSpec]:
    """The extenders that concern a pod, the ignorable ones last."""
    extenders = [
        extender
        for extender in framework.profile.spec.extenders
        if not extender.managed_resources
        or any(resource.name in pod.shape.resource_names for resource in extender.managed_resources)
    ]
    return sorted(extenders, key=lambda extender: extender.ignorable)


def advise(unit: Unit, members: list[Member], chooser: Chooser, nodes: NodeTable) -> None:
    """Give each member the extenders' verdict on its nodes, or raise NeedsAnswers."""
    questions = []
    for member in members:
        extenders = interested(unit.framework, member.pod)
        if not any(each.filter_verb or each.prioritize_verb or each.preempt_verb for each in extenders):
            continue
        accepted = nodes.present.copy()
        advice = member.advice = Advice(accepted, {}, np.zeros(nodes.size, np.int64))
        if asked := [each for each in extenders if each.filter_verb or each.prioritize_verb]:
            if known := unit.answers.get((member.pod.uid, False)):
                _follow(advice, *known, nodes)
                continue
            # Where a gang's member can go may depend on where the others do.
            rows = member.attempt.locally_feasible().nonzero()[0]
            if not unit.is_quorum:
                rows = chooser.sample(member, chooser.feasible(member, None))
            accepted[:] = False
            if len(rows):
                questions.append(Question(member.pod, asked, [info.name for info in nodes.each(rows)]))
    if questions:
        raise NeedsAnswers(questions)


def reviewers(unit: Unit, member: Member, nodes: NodeTable) -> list[ExtenderSpec]:
    """The extenders that have yet to review the member's victims. Their word goes into its advice."""
    known = unit.answers.get((member.pod.uid, True))
    if known is None or member.advice is None:
        return [each for each in interested(unit.framework, member.pod) if each.preempt_verb]
    if known[1].error:
        raise ExtenderError(known[1].error)
    infos = ((nodes.find(name), uids) for name, uids in known[1].victims.items())
    member.advice.victims = {info.row: uids for info, uids in infos if info}
    return []


def review(
    member: Member, extenders: list[ExtenderSpec], options: list[Option], nodes: NodeTable
) -> Question:
    candidates = {
        nodes.infos[option.row].name: Candidate(
            [victim.pod for victim in option.victims if victim.row == option.row],
            int(option.cost[0]) if option.cost else 0,
        )
        for option in options
    }
    return Question(member.pod, extenders, candidates=candidates)


def _follow(advice: Advice, question: Question, answer: Answer, nodes: NodeTable) -> None:
    if answer.error:
        raise ExtenderError(answer.error)

    def mask(names: list[str]) -> Mask:
        return nodes.names().among(names, slice(None))

    advice.accepted &= mask([name for name in question.node_names if name not in answer.rejected])
    by_reason: dict[str, list[str]] = {}
    for name, reason in answer.rejected.items():
        by_reason.setdefault(reason, []).append(name)
    advice.rejected = {reason: mask(names) for reason, names in by_reason.items()}
    for name, score in answer.scores.items():
        if info := nodes.find(name):
            advice.scores[info.row] = score


class Consultations:
    """The units that wait for extenders. One that is slow holds up only those that need it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._asking: dict[Consult, Unit] = {}
        self._current: dict[Unit, Consult] = {}
        self._in_flight: Counter[str] = Counter()
        self._lines: dict[str, Line] = {}
        self._waiting: dict[Unit, str] = {}

    def ask(self, unit: Unit, questions: list[Question]) -> None:
        urls = _urls(questions)
        if busy := next((url for url in urls if self._in_flight[url] >= _IN_FLIGHT), None):
            # Its questions would be stale by its turn, so it is attempted afresh then.
            self._lines.setdefault(busy, Line()).add(unit)
            self._waiting[unit] = busy
            return
        consult = self._current[unit] = Consult(questions)
        self._asking[consult] = unit
        self._in_flight.update(urls)
        self._context.decisions.append(consult)

    def answered(self, consult: Consult, answers: list[Answer]) -> None:
        unit = self._asking.pop(consult)
        self._in_flight -= Counter(_urls(consult.questions))
        if self._current.pop(unit, None):
            for question, answer in zip(consult.questions, answers, strict=True):
                unit.answers[question.pod.uid, bool(question.candidates)] = (question, answer)
            self._context.queue.add(unit, "ExtenderAnswered")

    def admit(self) -> None:
        """Requeue one unit for each extender that could take another."""
        ready = [line.head() for url, line in self._lines.items() if self._in_flight[url] < _IN_FLIGHT]
        for unit in ready:
            self.forget(unit)
            self._context.queue.add(unit, "ExtenderAnswered")

    def forget(self, unit: Unit) -> None:
        self._current.pop(unit, None)
        if unit in self._waiting:
            url = self._waiting.pop(unit)
            self._lines[url].remove(unit)
            if not self._lines[url]:
                del self._lines[url]


def _urls(questions: list[Question]) -> set[str]:
    return {extender.url_prefix for question in questions for extender in question.extenders}
