"""What kube-scheduler does differently from one Kubernetes release to the next.

A feature that shows in an object's fields has no row here. The API server stores such fields only while
their gate is on, so muster honours them on any release.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self

from muster.api.faults import quoted


class Behaviour(Enum):
    """A rule that kube-scheduler follows by default from some release on."""

    SCORE_BY_FIRST_AVAILABLE = auto()
    """DynamicResources, with weight 2, prefers the nodes that grant a request's earlier alternatives."""
    SKIP_INCOMPLETE_POOLS = auto()
    """No device is allocated from a pool of which a slice is missing."""
    NOMINATE_BEFORE_BINDING = auto()
    """A pod gets `status.nominatedNodeName` before it waits in Permit or runs PreBind."""
    FILTER_BY_DECLARED_FEATURES = auto()
    """NodeDeclaredFeatures is a default plugin."""
    SCORE_CHANGE_IN_BALANCE = auto()
    """BalancedAllocation scores what the pod does to a node's balance, not the balance that results."""
    DEVICES_AS_EXTENDED_RESOURCES = auto()
    """Every DeviceClass answers to an implicit resource name, and NodeResourcesFit scores such devices."""
    SCORE_STORAGE_CAPACITY = auto()
    """VolumeBinding scores nodes by how much of their storage the pod's claims would use."""
    FILTER_NODE_NAME_FIRST = auto()
    """NodeName runs before NodeUnschedulable."""


SINCE: Mapping[Behaviour, int] = {
    Behaviour.SCORE_BY_FIRST_AVAILABLE: 35,
    Behaviour.SKIP_INCOMPLETE_POOLS: 35,
    Behaviour.NOMINATE_BEFORE_BINDING: 35,
    Behaviour.FILTER_BY_DECLARED_FEATURES: 36,
    Behaviour.SCORE_CHANGE_IN_BALANCE: 36,
    Behaviour.DEVICES_AS_EXTENDED_RESOURCES: 36,
    Behaviour.SCORE_STORAGE_CAPACITY: 37,
    Behaviour.FILTER_NODE_NAME_FIRST: 37,
}
"""The minor version from which each applies."""

_VERSION = re.compile(r"v?1\.([0-9]{1,3})(?:[.+-].*)?")


@dataclass(frozen=True)
class Release:
    """A minor release of Kubernetes. Ask it `has(Behaviour.X)` rather than comparing numbers."""

    minor: int
    early: frozenset[Behaviour] = frozenset()
    """What a feature gate turns on ahead of its release."""

    @classmethod
    def parse(cls, version: str) -> Self:
        """From such as 1.36, 1.35+ or v1.36.3-gke.100. Raises ValueError."""
        if match := _VERSION.fullmatch(version.strip()):
            return cls(int(match[1]))
        raise ValueError(f"{quoted(version)} is not a Kubernetes version, such as 1.36 or v1.36.3")

    @classmethod
    def of_server(cls, info: Mapping[str, Any]) -> Self:
        """From the reply to `/version`. A server that emulates an older release has that one's gates.

        Raises ValueError. Some builds leave `major` and `minor` empty, and give only `gitVersion`.
        """
        for major, minor in (("emulationMajor", "emulationMinor"), ("major", "minor")):
            if _VERSION.fullmatch(version := f"{info.get(major)}.{info.get(minor)}"):
                return cls.parse(version)
        return cls.parse(str(info.get("gitVersion", "")))

    def has(self, behaviour: Behaviour) -> bool:
        return self.minor >= SINCE[behaviour] or behaviour in self.early

    @property
    def followed(self) -> "Release":
        """The release whose kube-scheduler muster decides as: the nearest one that it knows."""
        return Release(min(max(self.minor, BASELINE.minor), NEWEST.minor), self.early)

    @property
    def caveat(self) -> str | None:
        """What to tell the user of a release that is newer than muster."""
        if self.minor <= NEWEST.minor:
            return None
        return f"Kubernetes {self} is newer than muster knows. It decides as kube-scheduler {NEWEST} does."

    def __str__(self) -> str:
        return f"1.{self.minor}"


BASELINE = Release(34)
"""It has none of the behaviours, stands for every earlier release, and is assumed where none is given."""
NEWEST = Release(37)
