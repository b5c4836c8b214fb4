from typing import Literal, Self

from pydantic import Field, model_validator

from muster.api.faults import Fault, refuse, repeats
from muster.api.model import MAX_INT32
from muster.api.names import LabelKey
from muster.framework import Model

Policy = Literal["Honor", "Ignore"]


class DefaultConstraint(Model):
    """A topology spread constraint without a labelSelector: that comes from the pod's Services and owner."""

    max_skew: int = Field(gt=0, le=MAX_INT32)
    """By how many pods one domain may exceed the emptiest."""
    topology_key: LabelKey
    """The node label whose values are the domains."""
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    """Whether the constraint filters or scores."""
    min_domains: int | None = Field(default=None, gt=0, le=MAX_INT32)
    """With fewer domains than this, the emptiest counts as having no pod."""
    node_affinity_policy: Policy = "Honor"
    """Whether nodes that the pod's node affinity rules out are left out of the count."""
    node_taints_policy: Policy = "Ignore"
    """Whether nodes whose taints the pod does not tolerate are left out of the count."""
    match_label_keys: list[LabelKey] = []
    """Ignored in a default constraint, as kube-scheduler ignores it."""


class PodTopologySpreadArgs(Model):
    defaulting_type: Literal["System", "List"] = "System"
    """System softly spreads siblings over hosts and zones. List uses defaultConstraints instead."""
    default_constraints: list[DefaultConstraint] = []
    """The constraints of a pod that has none of its own."""

    @model_validator(mode="after")
    def _constraints_are_listed_once(self) -> Self:
        if self.default_constraints and self.defaulting_type == "System":
            refuse([Fault(("defaultingType",), 'must be "List" when there are defaultConstraints')])
        pairs = ((each.topology_key, each.when_unsatisfiable) for each in self.default_constraints)
        refuse(
            Fault(("defaultConstraints", index), "repeats an earlier topologyKey and whenUnsatisfiable")
            for index in repeats(pairs)
        )
        return self
