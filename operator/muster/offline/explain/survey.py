"""What each filter and each score makes of the nodes, for one pod at one moment."""

import numpy as np

from muster.framework.attempt import Attempt
from muster.framework.diagnosis import Diagnosis
from muster.framework.planning import insufficient
from muster.objects.quantity import describe_shortage
from muster.offline.result import Result
from muster.state.arrays import Vector

SHOWN = 5


class Removal(Result, kw_only=True):
    plugin: str
    nodes: int
    """Of those that earlier filters had left."""
    reasons: dict[str, int]


class Ranked(Result, kw_only=True):
    node: str
    total: int
    scores: dict[str, int]
    """By plugin, weighted."""


class Miss(Result, kw_only=True):
    node: str
    reasons: list[str]
    """From every filter, not only the first."""
    short: dict[str, int]
    """How much of each resource is lacking. CPU is in millicores."""


class Survey(Result, kw_only=True):
    pod: str
    nodes: int
    feasible: int
    filters: list[Removal]
    best: list[Ranked]
    tied: int
    """How many nodes have the highest total."""
    nearest_misses: list[Miss]


class Surveyor:
    """Makes the Survey of one attempt. Raises PluginError."""

    def __init__(self, attempt: Attempt, diagnosis: Diagnosis) -> None:
        self.pod = attempt.pod
        self._attempt = attempt
        self._diagnosis = diagnosis
        self._nodes = attempt.framework.cluster.nodes
        self._rows = rows = diagnosis.feasible.nonzero()[0]
        scored = attempt.scores(rows) if len(rows) else ()
        self._scores = {name: scores.copy() for name, scores in scored}
        self._misses = [] if attempt.refusal else self._nearest_misses()

    def report(self, chosen: str | None) -> Survey:
        """Of nodes that tie, the chosen one comes first."""
        totals: Vector = sum(self._scores.values(), np.zeros(len(self._rows), np.int64))
        info = self._nodes.find(chosen or "")
        order = np.lexsort((self._rows != (info.row if info else -1), -totals))
        best = [
            Ranked(
                node=self._nodes.infos[self._rows[at]].name,
                total=int(totals[at]),
                scores={name: int(scores[at]) for name, scores in self._scores.items()},
            )
            for at in order[:SHOWN]
        ]
        return Survey(
            pod=self.pod.key,
            nodes=self._diagnosis.node_count,
            feasible=len(self._rows),
            filters=self._removals(),
            best=best,
            tied=int((totals == best[0].total).sum()) if best else 0,
            nearest_misses=self._misses,
        )

    def _removals(self) -> list[Removal]:
        removals = []
        for plugin in dict.fromkeys(finding.plugin for finding in self._diagnosis.findings):
            findings = [each for each in self._diagnosis.findings if each.plugin == plugin]
            removed = np.logical_or.reduce([each.rows for each in findings])
            reasons = {each.reason: int(each.rows.sum()) for each in findings}
            removals.append(Removal(plugin=plugin, nodes=int(removed.sum()), reasons=reasons))
        return removals

    def _nearest_misses(self) -> list[Miss]:
        """Those with the fewest objections other than room, and then the least room lacking."""
        nodes, attempt = self._nodes, self._attempt
        missed = nodes.present & ~self._diagnosis.feasible
        for narrowing in attempt.narrowings:
            missed &= nodes.names().among(narrowing.status.node_names, slice(None))
        rows = missed.nonzero()[0]
        rejections = [
            each for plugin in attempt.filters if len(rows) for each in attempt.rejections(plugin, rows)
        ]
        wanted = {
            insufficient(resource): (resource, amount) for resource, amount in self.pod.requests.amounts
        }
        objections, lack = np.zeros(len(rows), np.int64), np.zeros(len(rows))
        for rejection in rejections:
            if rejection.reason in wanted:
                resource, amount = wanted[rejection.reason]
                lack += rejection.rows * (1 - nodes.resource(resource).free[rows] / amount)
            else:
                objections += rejection.rows
        misses = []
        for at in [at for at in np.lexsort((lack, objections)) if objections[at] or lack[at]][:SHOWN]:
            miss = Miss(node=nodes.infos[rows[at]].name, reasons=[], short={})
            for reason in (each.reason for each in rejections if each.rows[at]):
                if reason in wanted:
                    resource, amount = wanted[reason]
                    free = max(int(nodes.resource(resource).free[rows[at]]), 0)
                    miss.short[resource] = amount - free
                    reason = describe_shortage(resource, amount, free)
                miss.reasons.append(reason)
            misses.append(miss)
        return misses
