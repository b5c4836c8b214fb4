"""Puts one bound pod through a profile's filters and scores."""

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from muster.framework.attempt import Attempt
from muster.framework.runtime import Framework
from muster.framework.status import PluginError
from muster.objects.pod import Pod
from muster.shadow.mirror import Mirror
from muster.shadow.report import Verdict


class Assessor:
    def __init__(self, mirror: Mirror, framework: Framework) -> None:
        self._mirror = mirror
        self._framework = framework
        self._nodes = framework.cluster.nodes

    def assess(self, pod: Pod) -> Verdict:
        """The verdict on the pod's node, in the cluster as it is just now. The pod must not be placed."""
        refused = Verdict(
            pod=pod.key, node=pod.node_name, scheduler=pod.scheduler_name, outcome="Refused", allowed=False
        )
        if features := " and ".join(pod.shape.unsupported):
            return replace(refused, reason=f"the pod uses {features}, which muster does not implement")
        info = self._nodes.find(pod.node_name)
        if info is None or info.node is None:
            return replace(refused, reason="there is no such node")
        try:
            return self._assess(replace(pod, node_name="", nominated_node=""), info.row, refused)
        except PluginError as error:
            return replace(refused, reason=str(error))

    def _assess(self, pod: Pod, row: int, verdict: Verdict) -> Verdict:
        attempt = Attempt(self._framework, pod)
        rows = attempt.feasible()
        if kept := self._kept_for_nominees(pod, rows[rows != row]):
            rows = np.setdiff1d(rows, kept)
        if len(rows):
            totals = attempt.ranking(rows)
            best = self._nodes.infos[rows[totals.argmax()]].name
            verdict = replace(verdict, feasible=len(rows), first_choice=best)
            if len(own := totals[rows == row]):
                if better := int((totals > own[0]).sum()):
                    return replace(verdict, outcome="RankedLower", allowed=True, rank=better + 1)
                return replace(
                    verdict, outcome="FirstChoice", allowed=True, rank=1, first_choice=verdict.node
                )
        findings = [each for each in attempt.diagnose().findings if each.rows[row]]
        return replace(verdict, plugin=findings[0].plugin, reason=", ".join(each.reason for each in findings))

    def _kept_for_nominees(self, pod: Pod, rows: NDArray[np.intp]) -> list[int]:
        """Those of `rows` that the pod fits only by taking room that is kept for a preemptor."""
        nominees = self._mirror.nominees(pod.priority)
        infos = filter(None, (self._nodes.find(each.nominated_node) for each in nominees))
        contested = {info.name: info.row for info in infos if info.row in rows}
        if not contested:
            return []
        with self._mirror.as_if_bound(each for each in nominees if each.nominated_node in contested):
            feasible = Attempt(self._framework, pod).feasible()
        return [row for row in contested.values() if row not in feasible]
