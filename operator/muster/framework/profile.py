"""From a profile's spec to what runs at each extension point, merged as kube-scheduler merges it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic.alias_generators import to_snake

from muster.api.faults import Fault, InvalidSpec, parse, quoted, refuse, repeats, suggestion
from muster.api.model import Model
from muster.api.profile import PluginRef, PluginSet, ProfileSpec
from muster.api.releases import BASELINE, Behaviour, Release
from muster.framework.plugin import EXTENSION_POINTS, Plugin, QueueSortPlugin

# What later releases of kube-scheduler have only behind feature gates that are off by default.
_GATED_POINTS = ("placementGenerate", "placementScore", "podGroupPostFilter")
_GATED_PLUGINS = {
    "GangScheduling": "GenericWorkload",
    "TopologyPlacementGenerator": "TopologyAwareWorkloadScheduling",
    "PodGroupPodsCount": "TopologyAwareWorkloadScheduling",
    "DeferredPodScheduling": "InPlacePodVerticalScalingSchedulerPreemption",
}
# Kubernetes 1.37 lets a profile name these, at a point where they change no decision.
_WITHOUT_EFFECT = {("preFilter", name) for name in ("NodeName", "NodeUnschedulable", "TaintToleration")}
# The community's Coscheduling works at these points too. Here the planner does that work.
_WITHOUT_EFFECT |= {(point, "Coscheduling") for point in ("preFilter", "postFilter", "reserve", "postBind")}


@dataclass(frozen=True)
class Registry:
    """The plugins that a profile may name."""

    plugins: Mapping[str, type[Plugin]]
    defaults: Sequence[PluginRef]
    broken: Mapping[str, str] = field(default_factory=dict)
    """Why each plugin that is installed but unusable is so."""
    release: Release = BASELINE
    """The Kubernetes release whose defaults these are."""

    def is_idle(self, point: str, name: str) -> bool:
        """Whether a profile may name the plugin at this point, though it does not run there."""
        if name == "DynamicResources" and point in ("preScore", "score"):
            return not self.release.has(Behaviour.SCORE_BY_FIRST_AVAILABLE)
        return (point, name) in _WITHOUT_EFFECT


class Enabled(NamedTuple):
    plugin: type[Plugin]
    weight: int


@dataclass(frozen=True)
class Profile:
    """A spec that has been checked and resolved. It holds no state."""

    scheduler_name: str
    spec: ProfileSpec
    points: Mapping[str, Sequence[Enabled]]
    args: Mapping[str, Model]
    """For every plugin that runs."""


def assemble(scheduler_name: str, spec: ProfileSpec, registry: Registry) -> Profile:
    """Raises InvalidSpec with every fault. Paths start at the spec."""
    sets = {point: getattr(spec.plugins, to_snake(point)) for point in ("multiPoint", *EXTENSION_POINTS)}
    faults = [fault for point in sets for fault in _check_set(point, sets[point], registry)]
    faults += (
        Fault(("plugins", point, "enabled", index, "name"), f"muster does not implement the point {point}")
        for point in _GATED_POINTS
        for index, _ in enumerate(getattr(spec.plugins, to_snake(point)).enabled)
    )
    args = _configured_args(spec, registry, faults)
    refuse(faults)

    multi_point = _merge_defaults(registry.defaults, sets["multiPoint"])
    points = {
        point: [
            Enabled(registry.plugins[ref.name], ref.weight or 1)
            for ref in _expand(point, sets[point], multi_point, registry)
            if not registry.is_idle(point, ref.name)
        ]
        for point in EXTENSION_POINTS
    }
    points["queueSort"] = _distinct_orders(points["queueSort"], sets["queueSort"])
    if len(points["queueSort"]) != 1:
        names = ", ".join(each.plugin.name for each in points["queueSort"]) or "none"
        faults.append(Fault(("plugins", "queueSort"), f"needs exactly one plugin, and has {names}"))
    if not points["bind"]:
        faults.append(Fault(("plugins", "bind"), "needs at least one plugin"))
    running = {each.plugin.name: each.plugin for enabled in points.values() for each in enabled}
    for name in running.keys() - args.keys():
        try:
            args[name] = parse(running[name].Args, {})
        except InvalidSpec as error:
            faults.append(Fault(("pluginConfig",), f"{name} needs arguments: {error}"))
    refuse(faults)
    _leave_to_extenders(spec, args)
    _leave_to_devices(points, args)
    return Profile(scheduler_name, spec, points, {name: args[name] for name in running})


def _leave_to_extenders(spec: ProfileSpec, args: dict[str, Model]) -> None:
    """As in kube-scheduler, the resources that extenders claim replace NodeResourcesFit's ignored ones."""
    managed = (resource for extender in spec.extenders for resource in extender.managed_resources)
    if (
        ignored := [each.name for each in managed if each.ignored_by_scheduler]
    ) and "NodeResourcesFit" in args:
        args["NodeResourcesFit"] = args["NodeResourcesFit"].model_copy(update={"ignored_resources": ignored})


def _leave_to_devices(points: Mapping[str, Sequence[Enabled]], args: dict[str, Model]) -> None:
    """NodeResourcesFit may pass over a resource that is given as devices only if they would be allocated."""
    needed = (points[point] for point in ("preFilter", "filter", "reserve", "preBind"))
    if all(any(each.plugin.name == "DynamicResources" for each in enabled) for enabled in needed) and (
        tell := getattr(args.get("NodeResourcesFit"), "leave_to_devices", None)
    ):
        tell()


def _check_set(point: str, plugins: PluginSet, registry: Registry) -> Iterator[Fault]:
    repeated = set(repeats(ref.name for ref in plugins.enabled))
    for index, ref in enumerate(plugins.enabled):
        path = ("plugins", point, "enabled", index, "name")
        plugin = registry.plugins.get(ref.name)
        if plugin is None:
            yield Fault(path, _unknown(ref.name, registry))
        elif not issubclass(plugin, EXTENSION_POINTS.get(point, Plugin)) and not registry.is_idle(
            point, ref.name
        ):
            offered = ", ".join(name for name, kind in EXTENSION_POINTS.items() if issubclass(plugin, kind))
            yield Fault(path, f"{ref.name} does not extend {point}; it extends {offered}")
        elif index in repeated:
            yield Fault(path, f"{ref.name} is enabled twice")
    for index, ref in enumerate(plugins.disabled):
        if _is_misspelt(ref.name, registry):
            yield Fault(("plugins", point, "disabled", index, "name"), _unknown(ref.name, registry))


def _is_misspelt(name: str, registry: Registry) -> bool:
    """It is harmless to disable or configure a plugin that is not here, unless another one was meant."""
    near = (known for known in registry.plugins if abs(len(known) - len(name)) <= 2)
    return name not in registry.plugins and name not in _GATED_PLUGINS and bool(suggestion(name, near))


def _unknown(name: str, registry: Registry) -> str:
    if name in registry.broken:
        return f"the plugin {name} is installed, but cannot be loaded: {registry.broken[name]}"
    if name in _GATED_PLUGINS:
        return f"muster does not implement {name}, which needs the feature gate {_GATED_PLUGINS[name]}"
    return f"unknown plugin {quoted(name)}{suggestion(name, registry.plugins)}"


def _configured_args(spec: ProfileSpec, registry: Registry, faults: list[Fault]) -> dict[str, Model]:
    args: dict[str, Model] = {}
    for index in repeats(config.name for config in spec.plugin_config):
        name = spec.plugin_config[index].name
        faults.append(Fault(("pluginConfig", index, "name"), f"{name} is configured twice"))
    for index, config in enumerate(spec.plugin_config):
        if _is_misspelt(config.name, registry):
            faults.append(Fault(("pluginConfig", index, "name"), _unknown(config.name, registry)))
        if config.name in registry.plugins:
            given = {key: value for key, value in config.args.items() if key not in ("apiVersion", "kind")}
            try:
                args[config.name] = parse(registry.plugins[config.name].Args, given)
            except InvalidSpec as error:
                faults += (fault.under("pluginConfig", index, "args") for fault in error.faults)
    return args


def _merge_defaults(defaults: Sequence[PluginRef], changes: PluginSet) -> list[PluginRef]:
    disabled = {ref.name for ref in changes.disabled}
    merged = {ref.name: ref for ref in defaults if not disabled & {"*", ref.name}}
    return list((merged | {ref.name: ref for ref in changes.enabled}).values())


def _expand(point: str, own: PluginSet, multi_point: list[PluginRef], registry: Registry) -> list[PluginRef]:
    disabled = {ref.name for ref in own.disabled}
    if "*" in disabled:
        return own.enabled
    inherited = {
        ref.name: ref
        for ref in multi_point
        if ref.name not in disabled and issubclass(registry.plugins[ref.name], EXTENSION_POINTS[point])
    }
    overrides = [ref for ref in own.enabled if inherited.pop(ref.name, None)]
    return [*overrides, *inherited.values(), *(ref for ref in own.enabled if ref not in overrides)]


def _distinct_orders(enabled: list[Enabled], own: PluginSet) -> list[Enabled]:
    """A plugin that only inherits its order, as Coscheduling does, gives way unless it was named."""
    named = {ref.name for ref in own.enabled}
    distinct: dict[object, Enabled] = {}
    for each in enabled:
        assert issubclass(each.plugin, QueueSortPlugin)
        inherits = "sort_key" not in vars(each.plugin)
        if not (inherits and each.plugin.name not in named and len(enabled) > 1):
            distinct.setdefault(each.plugin.sort_key, each)
    return list(distinct.values())
