"""muster's core, which is told what the API server stores and asked what it would do."""

import random
import time

from e2e.parity.outcome import Prediction
from muster.api.faults import parse
from muster.api.profile import ProfileSpec
from muster.engine import Scheduler
from muster.framework.profile import assemble
from muster.objects.node import Node
from muster.objects.pod import Pod


class Candidate:
    """It follows kube-scheduler's decisions and not its own, so its indexes are updated as in service."""

    def __init__(self, registry, profiles, seed):
        self._scheduler = scheduler = Scheduler(registry, time.time, random.Random(seed))
        self._nodes = scheduler.view().cluster.nodes
        self._attempt = None
        for name, spec in profiles.items():
            scheduler.serve(scheduler.instantiate(assemble(name, parse(ProfileSpec, spec), registry)))
        self.kinds = ["Node", *(watch.kind for watch in scheduler.watched), "Pod"]

    def update(self, manifest):
        if manifest["kind"] == "Pod":
            self._scheduler.update_pod(Pod.parse(manifest))
        elif manifest["kind"] == "Node":
            self._scheduler.update_node(Node.parse(manifest))
        else:
            self._scheduler.update_object(manifest["kind"], manifest)

    def delete_pod(self, uid):
        self._scheduler.delete_pod(uid)

    def predict(self, pod):
        self.update(pod)
        predictions = []
        self._scheduler.preview(
            pod["metadata"]["uid"], lambda trace: predictions.append(self._prediction(trace))
        )
        return predictions[0]

    def _prediction(self, trace):
        [attempt] = trace.attempts
        self._attempt, diagnosis, node = attempt, trace.diagnosis(attempt), trace.nodes.get(attempt.pod.uid)
        rows = attempt.feasible()
        names = [self._nodes.infos[row].name for row in rows]
        prediction = Prediction(set(names), rejectors=diagnosis.plugins)
        for plugin, scores in attempt.scores(rows) if len(rows) > 1 else ():
            prediction.scores[plugin] = dict(sorted(zip(names, scores.tolist(), strict=True)))
        if trace.message is None:
            prediction.node = node
            return prediction
        prediction.message, prediction.is_refused = trace.message, bool(attempt.refusal)
        if node:
            prediction.nominated, prediction.victims = node, {victim.key for victim in trace.victims}
        resolvable = self._nodes.each(diagnosis.resolvable.nonzero()[0])
        prediction.awaits_leavers = any(other.terminating for info in resolvable for other in info.pods)
        prediction.awaits_leavers |= self._may_await_a_detach(attempt, {info.name for info in resolvable})
        if args := attempt.framework.profile.args.get("DefaultPreemption"):
            share = len(resolvable) * args.min_candidate_nodes_percentage // 100
            prediction.samples_candidates = max(share, args.min_candidate_nodes_absolute) < len(resolvable)
        return prediction

    def _may_await_a_detach(self, attempt, node_names):
        attachments = self._scheduler.view().cluster.stores["VolumeAttachment"]
        is_limited = any(plugin.name == "NodeVolumeLimits" for plugin in attempt.filters)
        return is_limited and any(each["spec"]["nodeName"] in node_names for each in attachments)

    def choices(self, node_name):
        """Of the pod last predicted."""
        return self._attempt.choices(self._nodes.find(node_name).row)
