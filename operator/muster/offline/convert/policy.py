"""The Policy file that kube-scheduler read until 1.22, restated in the plugins of that time."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import Field, field_validator, model_validator

from muster.api.faults import Fault, FieldPath, quoted, suggestion
from muster.api.model import Model, duration_text
from muster.api.names import LabelKey
from muster.api.profile import ExtenderSpec, ManagedResource, TLSConfig, Weight
from muster.offline.files.fields import Json

_PREDICATES = {
    "CheckNodeUnschedulable": ["NodeUnschedulable"],
    "GeneralPredicates": ["NodeName", "NodeAffinity", "NodePorts", "NodeResourcesFit"],
    "HostName": ["NodeName"],
    "PodToleratesNodeTaints": ["TaintToleration"],
    "PodToleratesNodeNoExecuteTaints": ["TaintToleration"],
    "MatchNodeSelector": ["NodeAffinity"],
    "PodFitsHostPorts": ["NodePorts"],
    "PodFitsPorts": ["NodePorts"],
    "PodFitsResources": ["NodeResourcesFit"],
    "NoDiskConflict": ["VolumeRestrictions"],
    "MaxCSIVolumeCountPred": ["NodeVolumeLimits"],
    "MaxEBSVolumeCount": ["NodeVolumeLimits"],
    "MaxGCEPDVolumeCount": ["NodeVolumeLimits"],
    "MaxAzureDiskVolumeCount": ["NodeVolumeLimits"],
    "MaxCinderVolumeCount": ["NodeVolumeLimits"],
    "CheckVolumeBinding": ["VolumeBinding"],
    "NoVolumeZoneConflict": ["VolumeZone"],
    "EvenPodsSpread": ["PodTopologySpread"],
    "MatchInterPodAffinity": ["InterPodAffinity"],
    # Nodes have reported these conditions as taints since 1.12.
    "CheckNodeCondition": ["TaintToleration"],
    "CheckNodeDiskPressure": ["TaintToleration"],
    "CheckNodeMemoryPressure": ["TaintToleration"],
    "CheckNodePIDPressure": ["TaintToleration"],
}
_MANDATORY_FILTERS = ("NodeUnschedulable", "TaintToleration")
_ALSO_SCORE = ("NodeAffinity", "NodeResourcesFit", "PodTopologySpread", "InterPodAffinity")
_ONLY_MESSAGES = "has no equivalent, and is left out; it changed only messages"
_PRIORITIES = {
    "BalancedResourceAllocation": "NodeResourcesBalancedAllocation",
    "EqualPriority": "EqualPriority",
    "EvenPodsSpreadPriority": "PodTopologySpread",
    "ImageLocalityPriority": "ImageLocality",
    "InterPodAffinityPriority": "InterPodAffinity",
    "LeastRequestedPriority": "NodeResourcesLeastAllocated",
    "MostRequestedPriority": "NodeResourcesMostAllocated",
    "NodeAffinityPriority": "NodeAffinity",
    "NodePreferAvoidPodsPriority": "NodePreferAvoidPods",
    "RequestedToCapacityRatioPriority": "RequestedToCapacityRatio",
    "ResourceLimitsPriority": "NodeResourceLimits",
    "SelectorSpreadPriority": "SelectorSpread",
    "ServiceSpreadingPriority": "SelectorSpread",
    "TaintTolerationPriority": "TaintToleration",
}


class Origin(NamedTuple):
    """What a source calls a plugin, and where."""

    name: str
    path: FieldPath


class _Legacy(Model):
    @model_validator(mode="before")
    @classmethod
    def _ignore_case(cls, data: Any) -> Any:
        """Policy files were read without regard to case, so `BindVerb` and `enableHttps` are common."""
        if not isinstance(data, dict):
            return data
        spelling = {str(each.alias).lower(): each.alias for each in cls.model_fields.values()}
        return {spelling.get(key.lower(), key): value for key, value in data.items()}


class _LabelsPresence(_Legacy):
    labels: list[LabelKey] = []
    presence: bool = False


class _PredicateArgument(_Legacy):
    labels_presence: _LabelsPresence | None = None
    service_affinity: Json | None = None


class _Predicate(_Legacy):
    name: str
    argument: _PredicateArgument = _PredicateArgument()
    order: int = 0


class _LabelPreference(_Legacy):
    label: LabelKey
    presence: bool = False


class _ShapePoint(_Legacy):
    utilization: int = 0
    score: int = 0


class _Resource(_Legacy):
    name: str
    weight: int = 1


class _Ratio(_Legacy):
    shape: list[_ShapePoint] = []
    resources: list[_Resource] = []


class _PriorityArgument(_Legacy):
    label_preference: _LabelPreference | None = None
    requested_to_capacity_ratio_arguments: _Ratio | None = None
    service_anti_affinity: Json | None = None


class _Priority(_Legacy):
    name: str
    weight: Weight = Field(default=1, ge=1)
    argument: _PriorityArgument = _PriorityArgument()


class _TLSConfig(_Legacy, TLSConfig):
    pass


class _ManagedResource(_Legacy, ManagedResource):
    pass


class _Extender(_Legacy, ExtenderSpec):
    api_version: str = Field(default="", exclude=True)
    tls_config: _TLSConfig | None = None
    managed_resources: list[_ManagedResource] = []  # type: ignore[assignment]

    @field_validator("http_timeout", mode="before")
    @classmethod
    def _nanoseconds(cls, timeout: object) -> object:
        return duration_text(timeout / 1e9) if type(timeout) is int and abs(timeout) < 2**63 else timeout


class Policy(_Legacy):
    api_version: str = ""
    kind: str = ""
    metadata: Any = None
    predicates: list[_Predicate] | None = None
    priorities: list[_Priority] | None = None
    extenders: list[_Extender] = []
    hard_pod_affinity_symmetric_weight: int = Field(default=0, ge=0, le=100)
    always_check_all_predicates: bool = False


@dataclass
class Translation:
    """Does what kube-scheduler did with a Policy. The result may name plugins that are now retired."""

    notices: list[Fault] = field(default_factory=list)
    origins: dict[str, Origin] = field(default_factory=dict)
    """The entry of the Policy that each plugin stands for."""
    _args: dict[str, Json] = field(default_factory=dict)

    def profile(self, policy: Policy) -> Json:
        plugins: Json = {}
        if policy.predicates is None:
            self._note((), "there are no predicates, so today's default filters apply")
        else:
            plugins |= self._only(self._filters(policy.predicates))
        if policy.priorities is None:
            self._note((), "there are no priorities, so today's default scores apply")
        else:
            plugins["score"] = {"disabled": [{"name": "*"}], "enabled": self._scores(policy.priorities)}
        if weight := policy.hard_pod_affinity_symmetric_weight:
            self._args["InterPodAffinity"] = {"hardPodAffinityWeight": weight}
        if policy.always_check_all_predicates:
            self._note(("alwaysCheckAllPredicates",), _ONLY_MESSAGES)
        return {
            "plugins": plugins,
            "pluginConfig": [{"name": name, "args": args} for name, args in self._args.items()],
            "extenders": [extender.model_dump(exclude_defaults=True) for extender in policy.extenders],
        }

    def _note(self, path: FieldPath, message: str) -> None:
        self.notices.append(Fault(path, message))

    def _leave_out(self, origin: Origin, why: str) -> None:
        self._note(origin.path, f"{quoted(origin.name)} is left out: {why}")

    def _filters(self, predicates: list[_Predicate]) -> list[str]:
        wanted = list(_MANDATORY_FILTERS)
        for index, predicate in enumerate(predicates):
            origin = Origin(predicate.name, ("predicates", index))
            if predicate.order:
                self._note((*origin.path, "order"), _ONLY_MESSAGES)
            if predicate.name in _PREDICATES:
                wanted += _PREDICATES[predicate.name]
            elif presence := predicate.argument.labels_presence:
                key = "presentLabels" if presence.presence else "absentLabels"
                self._args.setdefault("NodeLabel", {}).setdefault(key, []).extend(presence.labels)
                self.origins.setdefault("NodeLabel", origin)
                wanted += ("NodeLabel", "NodeAffinity")
            elif predicate.argument.service_affinity is not None:
                self._leave_out(origin, "serviceAffinity has no equivalent; give the pods a podAffinity")
            else:
                self._leave_out(origin, f"there is no such predicate{suggestion(origin.name, _PREDICATES)}")
        return list(dict.fromkeys(wanted))

    def _only(self, filters: list[str]) -> Json:
        """Enables `filters`, and disables the others that a Policy could have asked for."""
        plugins: Json = {"filter": {"enabled": [{"name": name} for name in filters]}}
        possible = dict.fromkeys(name for names in _PREDICATES.values() for name in names)
        unlisted = [name for name in possible if name not in filters]
        for name in unlisted:
            for point in ("preFilter", "filter") if name in _ALSO_SCORE else ("multiPoint",):
                plugins.setdefault(point, {}).setdefault("disabled", []).append({"name": name})
        if unlisted:
            self._note(
                ("predicates",),
                f"none stands for {', '.join(unlisted)}, so these filters are disabled and pods can be "
                "placed against their rules; delete them under `disabled` unless you mean that",
            )
        return plugins

    def _scores(self, priorities: list[_Priority]) -> list[Json]:
        weights: dict[str, int] = {}
        for index, priority in enumerate(priorities):
            origin = Origin(priority.name, ("priorities", index))
            if plugin := self._score(priority, origin):
                self.origins.setdefault(plugin, origin)
                weights[plugin] = priority.weight + (weights.get(plugin, 0) if plugin == "NodeLabel" else 0)
        if "RequestedToCapacityRatio" in weights:
            falling = [{"utilization": 0, "score": 10}, {"utilization": 100, "score": 0}]
            self._args.setdefault("RequestedToCapacityRatio", {"shape": falling})
        if "PodTopologySpread" in weights and "SelectorSpread" not in weights:
            self._args["PodTopologySpread"] = {"defaultingType": "List"}  # Only pods that ask were spread.
        return [{"name": name, "weight": weight} for name, weight in weights.items()]

    def _score(self, priority: _Priority, origin: Origin) -> str | None:
        argument = priority.argument
        if ratio := argument.requested_to_capacity_ratio_arguments:
            given = {key: value for key, value in ratio.model_dump().items() if value}
            self._args["RequestedToCapacityRatio"] = given
            return "RequestedToCapacityRatio"
        if priority.name in _PRIORITIES:
            return _PRIORITIES[priority.name]
        if preference := argument.label_preference:
            key = "presentLabelsPreference" if preference.presence else "absentLabelsPreference"
            self._args.setdefault("NodeLabel", {}).setdefault(key, []).append(preference.label)
            return "NodeLabel"
        if argument.service_anti_affinity is not None:
            self._leave_out(origin, "serviceAntiAffinity has no equivalent; use topologySpreadConstraints")
        else:
            self._leave_out(origin, f"there is no such priority{suggestion(origin.name, _PRIORITIES)}")
        return None
