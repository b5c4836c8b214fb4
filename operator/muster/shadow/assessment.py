"""Puts one bound pod through a profile's filters and scores."""

from msgspec.structs import replace

from muster.framework.attempt import Attempt
from muster.framework.runtime import Framework
from muster.framework.status import PluginError
from muster.objects.pod import Pod
from muster.shadow.report import Verdict


def assess(framework: Framework, pod: Pod) -> Verdict:
    """The verdict on the pod's node, in the cluster as it is just now. The pod must not be placed in it."""
    refused = Verdict(
        pod=pod.key, node=pod.node_name, scheduler=pod.scheduler_name, outcome="Refused", allowed=False
    )
    if features := " and ".join(pod.shape.unsupported):
        return replace(refused, reason=f"the pod uses {features}, which muster does not implement")
    try:
        return _assess(Attempt(framework, replace(pod, node_name="", nominated_node="")), refused)
    except PluginError as error:
        return replace(refused, reason=str(error))


def _assess(attempt: Attempt, verdict: Verdict) -> Verdict:
    nodes = attempt.framework.cluster.nodes
    info = nodes.find(verdict.node)
    if info is None or info.node is None:
        return replace(verdict, reason="there is no such node")
    rows = attempt.feasible()
    if len(rows):
        totals = attempt.ranking(rows)
        verdict = replace(verdict, feasible=len(rows), first_choice=nodes.infos[rows[totals.argmax()]].name)
        if len(own := totals[rows == info.row]):
            if better := int((totals > own[0]).sum()):
                return replace(verdict, outcome="RankedLower", allowed=True, rank=better + 1)
            return replace(verdict, outcome="FirstChoice", allowed=True, rank=1, first_choice=verdict.node)
    findings = [each for each in attempt.diagnose().findings if each.rows[info.row]]
    return replace(verdict, plugin=findings[0].plugin, reason=", ".join(each.reason for each in findings))
