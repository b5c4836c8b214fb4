"""Restates a profile that names kube-scheduler's retired plugins in today's."""

from collections.abc import Callable
from dataclasses import dataclass

from muster.api.faults import parse
from muster.api.model import Model
from muster.api.names import LabelKey
from muster.api.profile import ProfileSpec
from muster.offline.files.fields import Fields, Json, copied

Note = Callable[[str, str], None]
"""Tells the user about a plugin: takes its name, and the rest of a sentence that starts with it."""

_FIT = "NodeResourcesFit"
_LEAST_ALLOCATED = "NodeResourcesLeastAllocated"
_STRATEGIES = {
    _LEAST_ALLOCATED: "LeastAllocated",
    "NodeResourcesMostAllocated": "MostAllocated",
    "RequestedToCapacityRatio": "RequestedToCapacityRatio",
}
_SUCCESSORS = {
    "SelectorSpread": "PodTopologySpread",
    "DefaultPodTopologySpread": "PodTopologySpread",
    "NodeLabel": "NodeAffinity",
    "EBSLimits": "NodeVolumeLimits",
    "GCEPDLimits": "NodeVolumeLimits",
    "AzureDiskLimits": "NodeVolumeLimits",
    "CinderLimits": "NodeVolumeLimits",
}
_WITHOUT_SUCCESSOR = {
    "EqualPriority": "it gave every node the same score",
    "NodePreferAvoidPods": "taint those nodes with PreferNoSchedule",
    "NodeResourceLimits": "nothing scores by limits",
    "ServiceAffinity": "give the pods a podAffinity or topologySpreadConstraints",
}


class _NodeLabelArgs(Model):
    present_labels: list[LabelKey] = []
    absent_labels: list[LabelKey] = []
    present_labels_preference: list[LabelKey] = []
    absent_labels_preference: list[LabelKey] = []


def modernized(spec: ProfileSpec, note: Note) -> Json:
    """`spec` as JSON, with no retired plugin left. Raises InvalidSpec, with paths within `spec`."""
    result = spec.model_dump(exclude_defaults=True)
    profile = _Profile(result.get("plugins", {}), {}, note)
    for index, config in enumerate(spec.plugin_config):
        own = {key: value for key, value in config.args.items() if key not in ("apiVersion", "kind")}
        if config.name in profile.args:
            raise Fields({}, ("pluginConfig", index)).fault("name", "this plugin is configured twice")
        profile.args[config.name] = Fields(copied(own), ("pluginConfig", index, "args"))
    profile.choose_scoring_strategy()
    profile.turn_node_labels_into_affinity()
    profile.rename()
    spreading = profile.args.get("PodTopologySpread")
    if spreading and spreading.get("defaultConstraints", []):
        spreading.setdefault("defaultingType", "List")  # v1beta1 implied it.
    result["plugins"] = profile.plugins
    result["pluginConfig"] = [
        {"name": name, "args": args.data} for name, args in profile.args.items() if args.data
    ]
    return result


@dataclass
class _Profile:
    plugins: Json
    args: dict[str, Fields]
    note: Note

    def _take(self, name: str, side: str) -> dict[str, int]:
        """Removes a plugin from `enabled` or `disabled`. Returns its weight at each point that had it."""
        found = {}
        for point, plugins in self.plugins.items():
            for ref in [ref for ref in plugins.get(side, []) if ref["name"] == name]:
                plugins[side].remove(ref)
                found[point] = ref.get("weight", 0)
        return found

    def _has(self, point: str, side: str, name: str) -> bool:
        return any(ref["name"] == name for ref in self.plugins.get(point, {}).get(side, []))

    def _add(self, point: str, side: str, name: str, weight: int = 0) -> None:
        """Where two plugins become one, the greater weight counts."""
        refs = self.plugins.setdefault(point, {}).setdefault(side, [])
        if not self._has(point, side, name):
            refs.append({"name": name})
        for ref in refs:
            if ref["name"] == name and weight > ref.get("weight", 0):
                ref["weight"] = weight

    def _args_of(self, name: str) -> Fields:
        return self.args.setdefault(name, Fields({}))

    def choose_scoring_strategy(self) -> None:
        """Three plugins scored by resources. Each is now a strategy of NodeResourcesFit, which has one."""
        weights = {name: max(at.values()) or 1 for name in _STRATEGIES if (at := self._take(name, "enabled"))}
        disabled = {name for name in _STRATEGIES if self._take(name, "disabled")}
        args = {name: self.args.pop(name) for name in _STRATEGIES if name in self.args}
        by_default = _LEAST_ALLOCATED not in disabled and not self._has("score", "disabled", "*")
        chosen = max(weights, key=weights.__getitem__, default=_LEAST_ALLOCATED if by_default else None)

        for name in sorted((weights.keys() | args.keys()) - {chosen}):
            why = (
                f"{_FIT} has room for one strategy, the heaviest" if name in weights else "it is not enabled"
            )
            self.note(name, f"is left out: {why}")
        if chosen is None:
            if _LEAST_ALLOCATED in disabled and not self._has("score", "enabled", _FIT):
                self._add("score", "disabled", _FIT)
            return
        if chosen in weights:
            self._add("score", "enabled", _FIT, weights[chosen])
        elif chosen not in args:
            return
        own = dict(args[chosen].data) if chosen in args else {}
        if "shape" in own:
            own["requestedToCapacityRatio"] = {"shape": own.pop("shape")}
        message = f"becomes {_FIT} with the strategy {_STRATEGIES[chosen]}"
        if self._args_of(_FIT).has("scoringStrategy"):
            message += ", in place of the strategy that it had"
        elif by_default and _LEAST_ALLOCATED not in (chosen, *weights):
            message += f"; {_LEAST_ALLOCATED}, which ran beside it by default, no longer does"
        self._args_of(_FIT).data["scoringStrategy"] = {"type": _STRATEGIES[chosen], **own}
        self.note(chosen, message)

    def turn_node_labels_into_affinity(self) -> None:
        if "NodeLabel" not in self.args:
            return
        written = self.args.pop("NodeLabel")
        labels = parse(_NodeLabelArgs, written.data, written.path)
        required = _requirements(labels.present_labels, labels.absent_labels)
        preferred = _requirements(labels.present_labels_preference, labels.absent_labels_preference)
        for point, requirements in (("filter", required), ("score", preferred)):
            if requirements and not any(self._has(p, "enabled", "NodeLabel") for p in (point, "multiPoint")):
                self.note("NodeLabel", f"is not enabled at {point}, so its labels there are left out")
                requirements.clear()
        if required:
            affinity = self._args_of("NodeAffinity").made("addedAffinity")
            selector = affinity.made("requiredDuringSchedulingIgnoredDuringExecution")
            selector.data["nodeSelectorTerms"] = selector.get("nodeSelectorTerms", []) or [{}]
            for term in selector.children("nodeSelectorTerms"):
                term.data["matchExpressions"] = term.get("matchExpressions", []) + copied(required)
        if preferred:
            affinity = self._args_of("NodeAffinity").made("addedAffinity")
            terms: list[Json] = affinity.setdefault("preferredDuringSchedulingIgnoredDuringExecution", [])
            terms += ({"weight": 100, "preference": {"matchExpressions": [each]}} for each in preferred)

    def rename(self) -> None:
        for name in (*_SUCCESSORS, *_WITHOUT_SUCCESSOR):
            enabled, disabled = self._take(name, "enabled"), self._take(name, "disabled")
            configured = self.args.pop(name, None)
            if enabled and name in _SUCCESSORS:
                for point, weight in enabled.items():
                    self._add(point, "enabled", _SUCCESSORS[name], weight)
                self.note(name, f"becomes {_SUCCESSORS[name]}")
            elif enabled:
                self.note(name, f"has no equivalent, and is left out; {_WITHOUT_SUCCESSOR[name]}")
            elif disabled or configured:
                self.note(name, "is retired, and was not enabled; it is left out")


def _requirements(present: list[str], absent: list[str]) -> list[Json]:
    sides = (("Exists", present), ("DoesNotExist", absent))
    return [{"key": key, "operator": operator} for operator, keys in sides for key in keys]
