"""What each filter and each score makes of the nodes, for one pod at one moment."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from muster.engine import free_or_held, name_kept_room
from muster.framework.attempt import Attempt
from muster.framework.diagnosis import Diagnosis
from muster.framework.planning import insufficient
from muster.objects.quantity import describe_shortage
from muster.offline.result import Result
from muster.state.arrays import ALL, Mask, Vector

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
    planned_node: str | None
    """For a member of a gang, the node that the gang's plan gives it, whatever the scores."""
    domains: dict[str, str]
    """The node labels that the pod's gang and segment confine it to."""
    nodes: int
    feasible: int
    filters: list[Removal]
    best: list[Ranked]
    tied: int
    """How many nodes have the highest total."""
    nearest_misses: list[Miss]


class Surveyor:
    """Makes the Survey of one attempt. Raises PluginError."""

    def __init__(self, attempt: Attempt, diagnosis: Diagnosis, domains: Mapping[str, str]) -> None:
        self.pod = attempt.pod
        self._attempt = attempt
        self._cluster = attempt.framework.cluster
        self._nodes = self._cluster.nodes
        self._domains = dict(domains)
        self._outside: dict[str, Mask] = {
            f"node(s) were outside {key}={value}": ~self._nodes.label(key).among([value], ALL)
            for key, value in domains.items()
        }
        self._diagnosis = diagnosis = replace(
            diagnosis, feasible=diagnosis.feasible.copy(), findings=diagnosis.findings.copy()
        )
        name_kept_room(diagnosis, attempt, self._cluster)
        if plugin := attempt.framework.gang_plugin:
            for reason, outside in self._outside.items():
                diagnosis.reject(plugin.name, reason, outside)
        self._rows = rows = diagnosis.feasible.nonzero()[0]
        scored = attempt.scores(rows) if len(rows) else ()
        self._scores = {name: scores.copy() for name, scores in scored}
        self._misses = [] if attempt.refusal else self._nearest_misses()

    def report(self, chosen: str | None, is_member: bool) -> Survey:
        """Of nodes that tie, the chosen one comes first. A member's is shown whatever its score.

        A member that its gang's attempt gives no node has no best nodes.
        """
        totals: Vector = sum(self._scores.values(), np.zeros(len(self._rows), np.int64))
        info = self._nodes.find(chosen or "")
        is_other = self._rows != (info.row if info else -1)
        order = np.lexsort((is_other, -totals))
        if is_member:
            shown = np.lexsort((-totals, is_other))[: SHOWN if chosen else 0]
            order = order[np.isin(order, shown)]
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
            planned_node=chosen if is_member else None,
            domains=self._domains,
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
        for outside in self._outside.values():
            objections += outside[rows]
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
                    reason = self._shortage(resource, amount, free, rows[at])
                miss.reasons.append(reason)
            miss.reasons += (reason for reason, outside in self._outside.items() if outside[rows[at]])
            misses.append(miss)
        return misses

    def _shortage(self, resource: str, amount: int, free: int, row: int) -> str:
        if free_or_held(self._cluster, resource)[row] >= amount:
            return f"its free {resource} is kept for others"
        return describe_shortage(resource, amount, free)
