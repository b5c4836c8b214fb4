"""Test a plugin without a cluster: the real scheduler, in memory, on a clock that only the test moves.

For example:

    harness = Harness(MyPlugin, node("a", labels={"tier": "gold"}), node("b"), args={"label": "tier"})
    assert harness.scores(pod("web")) == {"a": 100, "b": 0}
    harness.apply(pod("web"))
    assert harness.placements == {"web": "a"}
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from msgspec.structs import replace

from muster.api.faults import parse
from muster.api.names import API_VERSION, DEFAULT_SCHEDULER_NAME, POD_GROUP_LABEL
from muster.api.profile import ProfileSpec
from muster.engine import WAITING_IN_PERMIT
from muster.framework import Plugin, Pod
from muster.framework.attempt import Attempt
from muster.objects.node import HOSTNAME_LABEL
from muster.offline.cluster.defaults import Defaults
from muster.offline.cluster.scenario import EPOCH, Item, Scenario
from muster.offline.cluster.virtual import VirtualCluster
from muster.plugins.registry import built_in

__all__ = ["Harness", "Manifest", "node", "pod", "pod_group"]

Manifest = dict[str, Any]
Strings = Mapping[str, str]

_NONE: Strings = MappingProxyType({})


def node(name: str, *, labels: Strings = _NONE, allocatable: Strings = _NONE, **spec: Any) -> Manifest:
    """It has 4 CPUs and 16Gi of memory, unless `allocatable` says otherwise."""
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME_LABEL: name, **labels}},
        "spec": spec,
        "status": {"allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110", **allocatable}},
    }


def pod(
    name: str,
    *,
    labels: Strings = _NONE,
    annotations: Strings = _NONE,
    requests: Strings = _NONE,
    group: str | None = None,
    **spec: Any,
) -> Manifest:
    """The other keywords are fields of its spec, such as `nodeName` or `priority`."""
    labels = {**labels, POD_GROUP_LABEL: group} if group else dict(labels)
    container = {"name": "main", "image": "main", "resources": {"requests": dict(requests)}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": labels, "annotations": dict(annotations)},
        "spec": {"schedulerName": DEFAULT_SCHEDULER_NAME, "containers": [container], **spec},
    }


def pod_group(name: str, min_member: int, **spec: Any) -> Manifest:
    spec = {"minMember": min_member, **spec}
    return {"apiVersion": API_VERSION, "kind": "PodGroup", "metadata": {"name": name}, "spec": spec}


class Harness:
    """A cluster whose one profile, `muster`, is the default one with `plugin` enabled.

    Pods are known by their names. Every method that changes something runs the scheduler until it is idle.
    The plugin's PreBind and Bind are not run, and the victims of a preemption stay until they are deleted.
    """

    def __init__(
        self, plugin: type[Plugin], *manifests: Manifest, args: Manifest | None = None, weight: int = 1
    ) -> None:
        """Raises ValueError, which names the field, if the plugin's model refuses `args`."""
        spec = {
            "plugins": {"multiPoint": {"enabled": [{"name": plugin.name, "weight": weight}]}},
            "pluginConfig": [{"name": plugin.name, "args": args or {}}],
        }
        scenario = Scenario([], EPOCH, {DEFAULT_SCHEDULER_NAME: parse(ProfileSpec, spec)})
        self._cluster = VirtualCluster(scenario, built_in(plugin), seed=0)
        self._framework = self._cluster.scheduler.frameworks[DEFAULT_SCHEDULER_NAME]
        self._defaults = Defaults()
        self._weight = weight
        self.plugin = self._framework.plugins[plugin.name]
        """The instance that the scheduler calls."""
        self.apply(*manifests)

    # Asking the plugin about a pod that is not applied. What the plugin raises comes through, with a cause.

    def rejections(self, manifest: Manifest) -> dict[str, str]:
        """Why the plugin turns down each node that it does, of those that the built-in filters leave."""
        infos = self._cluster.view.cluster.nodes.infos
        findings = (
            each for each in self._attempt(manifest).diagnose().findings if each.plugin == self.plugin.name
        )
        return {infos[row].name: finding.reason for finding in findings for row in finding.rows.nonzero()[0]}

    def scores(self, manifest: Manifest) -> dict[str, int]:
        """The plugin's score, from 0 to 100, for each feasible node. Empty if its PreScore skips the pod."""
        attempt = self._attempt(manifest)
        rows = attempt.feasible()
        scores = dict(attempt.scores(rows)).get(self.plugin.name) if len(rows) else None
        if scores is None:
            return {}
        infos = self._cluster.view.cluster.nodes.each(rows)
        return {info.name: int(score) // self._weight for info, score in zip(infos, scores, strict=True)}

    def _attempt(self, manifest: Manifest) -> Attempt:
        return Attempt(self._framework, Pod.parse(self._defaults.apply(manifest)))

    # Changing the cluster

    def apply(self, *manifests: Manifest) -> None:
        """Create or replace objects of any kind. A pod that is bound stays so."""
        for manifest in manifests:
            self._defaults.learn(manifest)
            item = Item.of(self._defaults.apply(manifest))
            if isinstance(item.view, Pod) and (old := self._cluster.pods.get(item.view.uid)):
                item.view = replace(item.view, created=old.created, node_name=old.node_name, phase=old.phase)
            self._cluster.add([item])
        self._cluster.run_until_idle()

    def delete(self, *names: str) -> None:
        """Delete pods."""
        for name in names:
            self._cluster.delete(self._pod(name))
        self._cluster.run_until_idle()

    def advance(self, seconds: float) -> None:
        cluster, until = self._cluster, self._cluster.now + seconds
        cluster.run_until_idle()
        while (due := cluster.scheduler.next_due()) is not None and due <= until:
            cluster.now = max(cluster.now, due)
            cluster.run_until_idle()
        cluster.now = until

    # Looking

    @property
    def placements(self) -> dict[str, str]:
        """The node of each bound pod."""
        return {each.name: each.node_name for each in self._cluster.pods.values() if each.node_name}

    @property
    def waiting(self) -> set[str]:
        """The pods that wait in Permit."""
        conditions = self._cluster.view.conditions().items()
        return {self._cluster.pods[uid].name for uid, each in conditions if each.reason == WAITING_IN_PERMIT}

    def message(self, name: str) -> str | None:
        """Why the pod is not bound. None if it is."""
        condition = self._cluster.view.conditions().get(self._pod(name).uid)
        return condition.message if condition else None

    def _pod(self, name: str) -> Pod:
        return {each.name: each for each in self._cluster.pods.values()}[name]
