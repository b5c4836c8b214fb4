"""The plugins that this installation has: those built in, and those that packages register."""

import inspect
import logging
from collections.abc import Iterable
from functools import cache
from importlib.metadata import EntryPoints, entry_points

from muster.api.profile import PluginRef
from muster.api.releases import BASELINE, Behaviour, Release
from muster.framework import Plugin
from muster.framework.profile import Registry
from muster.plugins.coscheduling import Coscheduling
from muster.plugins.default_binder import DefaultBinder
from muster.plugins.default_preemption import DefaultPreemption
from muster.plugins.defragmentation import Defragmentation
from muster.plugins.dynamic_resources.plugin import DynamicResources
from muster.plugins.gpu_fragmentation.plugin import GpuFragmentation
from muster.plugins.image_locality import ImageLocality
from muster.plugins.inter_pod_affinity import InterPodAffinity
from muster.plugins.node_affinity import NodeAffinity
from muster.plugins.node_declared_features import NodeDeclaredFeatures
from muster.plugins.node_name import NodeName
from muster.plugins.node_ports import NodePorts
from muster.plugins.node_resources.balanced_allocation import NodeResourcesBalancedAllocation
from muster.plugins.node_resources.fit import NodeResourcesFit
from muster.plugins.node_unschedulable import NodeUnschedulable
from muster.plugins.priority_sort import PrioritySort
from muster.plugins.scheduling_gates import SchedulingGates
from muster.plugins.taint_toleration import TaintToleration
from muster.plugins.topology_spread.plugin import PodTopologySpread
from muster.plugins.volumes.binding import VolumeBinding
from muster.plugins.volumes.limits import NodeVolumeLimits
from muster.plugins.volumes.restrictions import VolumeRestrictions
from muster.plugins.volumes.zone import VolumeZone

log = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "muster.plugins"

# kube-scheduler's plugins, in the order of 1.34 and with their score weights, and then Coscheduling.
_DEFAULTS: dict[type[Plugin], int] = {
    SchedulingGates: 0,
    PrioritySort: 0,
    NodeUnschedulable: 0,
    NodeName: 0,
    TaintToleration: 3,
    NodeAffinity: 2,
    NodePorts: 0,
    NodeResourcesFit: 1,
    VolumeRestrictions: 0,
    NodeVolumeLimits: 0,
    VolumeBinding: 0,
    VolumeZone: 0,
    PodTopologySpread: 2,
    InterPodAffinity: 2,
    DynamicResources: 2,
    DefaultPreemption: 0,
    NodeResourcesBalancedAllocation: 1,
    ImageLocality: 1,
    DefaultBinder: 0,
    NodeDeclaredFeatures: 0,
    Coscheduling: 0,
}
_OFF_BY_DEFAULT: tuple[type[Plugin], ...] = (GpuFragmentation, Defragmentation)


def _defaults(release: Release) -> list[PluginRef]:
    order = list(_DEFAULTS)
    if not release.has(Behaviour.FILTER_BY_DECLARED_FEATURES):
        order.remove(NodeDeclaredFeatures)
    if release.has(Behaviour.FILTER_NODE_NAME_FIRST):
        order.remove(NodeName)
        order.insert(order.index(NodeUnschedulable), NodeName)
    return [PluginRef(name=plugin.name, weight=_DEFAULTS[plugin]) for plugin in order]


def built_in(*others: type[Plugin], release: Release = BASELINE) -> Registry:
    """The built-in plugins, and `others`, which are off until a profile enables them."""
    plugins = {plugin.name: plugin for plugin in (*_DEFAULTS, *_OFF_BY_DEFAULT, *others)}
    return Registry(plugins, _defaults(release), release=release)


def installed(release: Release = BASELINE) -> Registry:
    """The built-in plugins, and those that packages register."""
    plugins, broken = _load()
    return Registry(plugins, _defaults(release), broken, release)


@cache
def registered() -> EntryPoints:
    """The plugins that packages register, none of them loaded."""
    return entry_points(group=ENTRY_POINT_GROUP)


@cache
def _load() -> tuple[dict[str, type[Plugin]], dict[str, str]]:
    """A plugin that cannot be loaded spoils only the profiles that name it."""
    plugins, broken = dict(built_in().plugins), {}
    for entry in registered():
        try:
            plugin = entry.load()
            if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
                raise TypeError(f"{entry.value} is not a subclass of muster.framework.Plugin")
            if inspect.isabstract(plugin):
                raise TypeError(
                    f"{entry.value} lacks {', '.join(sorted(vars(plugin)['__abstractmethods__']))}"
                )
            if plugin.name != entry.name:
                raise TypeError(f"{entry.value} is named {plugin.name}, unlike its entry point")
            _check_watches(plugin, plugins.values())
            if plugins.setdefault(plugin.name, plugin) is not plugin:
                raise TypeError(f"{entry.value} has the name of another plugin")
        except Exception as error:
            broken[entry.name] = str(error)
            log.warning("Cannot load the plugin %s: %s", entry.name, error)
    return plugins, broken


def _check_watches(plugin: type[Plugin], others: Iterable[type[Plugin]]) -> None:
    """Stores and events go by the name of a kind, so two API groups cannot share one."""
    groups = {watch.kind: watch.api_version.rpartition("/")[0] for other in others for watch in other.watches}
    for watch in plugin.watches:
        if groups.get(watch.kind, group := watch.api_version.rpartition("/")[0]) != group:
            raise TypeError(f"another plugin watches a {watch.kind} that is not of {watch.api_version}")
