"""PodGroup: pods that start together or not at all."""

import re
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, PlainValidator, WithJsonSchema, field_validator, model_validator

from muster.api.conditions import Conditions, Timestamp
from muster.api.faults import Fault, InvalidSpec, quoted, refuse, repeats
from muster.api.model import MAX_INT32, Model, rule, rules
from muster.api.names import LabelKey
from muster.api.quantity import SCHEMA_PATTERN
from muster.api.selectors import LabelSelector

MAX_MEMBERS = 100_000
MAX_ROLES = 64
MAX_RESOURCES = 64
MAX_TOPOLOGY_KEYS = 16
MAX_NAME_LENGTH = 63

WAITING_FOR_MEMBERS = "WaitingForMembers"

_WHOLE_SEGMENTS = "!has(self.segments) || self.minMember % self.segments.size == 0"
_NO_MULTIPLE = "minMember must be a multiple of segments.size, since only whole segments count"
_SEGMENTS_TWICE = "segments may be set here or in roles, but not in both"
_MAX_QUANTITY_LENGTH = 64
# Spelt out, because Kubernetes 1.29 puts the cost of `map(...).sum()` past the limit for a rule.
_SUM_OF_ROLES = " + ".join(
    f"(size(self.roles) > {i} ? self.roles[{i}].minMember : 0)" for i in range(MAX_ROLES)
)


def _quantity(value: object) -> int | str:
    if isinstance(value, float) and value >= 0:
        raise ValueError(f'must be a whole number or a string, so put it in quotes: "{value}"')
    if type(value) is int and 0 <= value < 2**63:
        return value
    if isinstance(value, str) and len(value) <= _MAX_QUANTITY_LENGTH and re.fullmatch(SCHEMA_PATTERN, value):
        return value
    raise ValueError(f'must be a quantity of 0 or more, such as 8, "500m" or "64Gi", not {quoted(value)}')


Quantity = Annotated[
    int | str,
    PlainValidator(_quantity),
    WithJsonSchema(
        {
            "x-kubernetes-int-or-string": True,
            "pattern": SCHEMA_PATTERN,
            "maxLength": _MAX_QUANTITY_LENGTH,
            "minimum": 0,
        }
    ),
]
MemberCount = Annotated[int, Field(ge=1, le=MAX_MEMBERS)]
Seconds = Annotated[int, Field(ge=0, le=MAX_INT32)]
Phase = Literal["Pending", "Scheduling", "Scheduled", "Running", "Finished", "Failed"]


class Segments(Model):
    """Divides members into segments. Each is bound whole or not at all, also beyond the quorum."""

    size: MemberCount
    """How many members a segment has."""
    group_by: list[LabelKey] = Field(default=[], max_length=MAX_TOPOLOGY_KEYS)
    """Pod labels, on which a segment's members agree. Absent means that a segment is consecutive ranks."""
    required_topology: LabelKey | None = None
    """A node label. Each segment goes to one of its domains."""


def _check_whole_segments(min_member: int, segments: Segments | None) -> None:
    if segments and min_member % segments.size:
        message = f"is {min_member}, which no number of whole segments of {segments.size} gives"
        raise InvalidSpec([Fault(("minMember",), message)])


class Role(Model):
    """A kind of member that has a minimum of its own."""

    model_config = ConfigDict(json_schema_extra=rule(_WHOLE_SEGMENTS, _NO_MULTIPLE))

    name: str = Field(min_length=1, max_length=MAX_NAME_LENGTH)
    """The role's name, for messages."""
    min_member: MemberCount
    """How many members of this role the gang needs to start."""
    selector: LabelSelector
    """Which members have this role. No member may match two roles."""
    segments: Segments | None = None
    """How the members of this role divide into segments."""

    @model_validator(mode="after")
    def _minimum_is_whole_segments(self) -> Self:
        _check_whole_segments(self.min_member, self.segments)
        return self


class Topology(Model):
    """How close together the members must be. A domain is the nodes that share a value of a label."""

    required: LabelKey | None = None
    """A node label. All members go to one of its domains, the tightest that fits."""
    preferred: list[LabelKey] = Field(default=[], max_length=MAX_TOPOLOGY_KEYS)
    """Node labels, narrowest first. Each is tried in turn; then the gang spans as few domains as it can."""


class PodGroupSpec(Model):
    """What the gang needs in order to start."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            {
                "the minimums of the roles add up to more than minMember": (
                    f"!has(self.roles) || {_SUM_OF_ROLES} <= self.minMember"
                ),
                _NO_MULTIPLE: _WHOLE_SEGMENTS,
                _SEGMENTS_TWICE: (
                    "!has(self.segments) || !has(self.roles) || self.roles.all(each, !has(each.segments))"
                ),
            }
        )
    )

    min_member: MemberCount
    """How many members must fit before any is bound."""
    min_resources: dict[LabelKey, Quantity] = Field(default={}, max_length=MAX_RESOURCES)
    """What must be free, on the nodes that the members could use, for the gang to start."""
    schedule_timeout_seconds: Seconds | None = None
    """The longest that members wait in Permit. Absent or 0 means the profile's permitWaitingTimeSeconds."""
    roles: list[Role] = Field(
        default=[],
        max_length=MAX_ROLES,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    )
    """Kinds of member that must each reach a minimum of their own."""
    topology: Topology = Topology()
    """How close together the members must be."""
    segments: Segments | None = None
    """How all the members divide into segments. Roles may have segments instead."""
    rank_label: LabelKey | None = None
    """The pod label that holds a member's rank. Absent means the index label that its controller sets."""
    restart_broken_after_seconds: Seconds | None = None
    """After how long below its quorum the gang may be evicted whole, to start anew. Absent: the profile's."""

    @field_validator("roles")
    @classmethod
    def _names_differ(cls, roles: list[Role]) -> list[Role]:
        refuse(
            Fault((index, "name"), f"{quoted(roles[index].name)} is the name of an earlier role")
            for index in repeats(role.name for role in roles)
        )
        return roles

    @model_validator(mode="after")
    def _roles_fit_the_minimum(self) -> Self:
        total = sum(role.min_member for role in self.roles)
        if total > self.min_member:
            message = f"the minimums add up to {total}, which is more than minMember, {self.min_member}"
            raise InvalidSpec([Fault(("roles",), message)])
        return self

    @model_validator(mode="after")
    def _segments_suit_the_minimum(self) -> Self:
        if self.segments and any(role.segments for role in self.roles):
            raise InvalidSpec([Fault(("segments",), "may be set here or in roles, but not in both")])
        _check_whole_segments(self.min_member, self.segments)
        return self


class Reservation(Model):
    """Room that is kept for the gang as it frees."""

    since: Timestamp | None = None
    """When the reservation began."""
    nodes: int = 0
    """On how many nodes room is kept."""
    expected_start: Timestamp | None = None
    """An estimate, if all the pods in the way, or ahead in the queue, declare how long they run."""


class PodGroupStatus(Model):
    """How far the gang has come, and what it waits for."""

    phase: Phase = "Pending"
    """Where the gang is in its life."""
    reason: str = ""
    """The reason of the Scheduled condition, for `kubectl get`."""
    members: int = 0
    """How many pods belong to the gang."""
    scheduled: int = 0
    """How many members are bound to a node."""
    running: int = 0
    """How many members are running."""
    succeeded: int = 0
    """How many members have succeeded."""
    failed: int = 0
    """How many members have failed."""
    reservation: Reservation | None = None
    """Present while room is kept for the gang."""
    observed_generation: int | None = None
    """The last generation that muster has read."""
    conditions: Conditions = []
    """Scheduled says whether the quorum is bound, and if not, what is short and by how much."""


class CommunityPodGroupSpec(Model):
    """What the gang needs in order to start."""

    # Other projects own this API, and may add to it.
    model_config = ConfigDict(extra="ignore")

    min_member: int | None = Field(default=None, ge=0, le=MAX_INT32)
    """How many members must fit before any is bound."""
    min_resources: dict[str, Quantity] = {}
    """What must be free for the gang to start."""
    schedule_timeout_seconds: Seconds | None = None
    """The longest that members wait in Permit. Absent or 0 means the scheduler's default."""


class CommunityPodGroupStatus(Model):
    """How far the gang has come."""

    model_config = ConfigDict(extra="ignore")

    phase: str = ""
    """Pending, Scheduling, Running, Finished or Failed."""
    running: int = 0
    """How many members are running."""
    succeeded: int = 0
    """How many members have succeeded."""
    failed: int = 0
    """How many members have failed."""
    occupied_by: str = ""
    """The owners of the members."""
    schedule_start_time: Timestamp | None = None
    """When scheduling began."""
