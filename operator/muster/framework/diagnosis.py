"""Why each node turned a pod down."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from muster.state.arrays import Mask

NO_NODES = "no nodes available to schedule pods"


class Finding(NamedTuple):
    plugin: str
    reason: str
    rows: Mask


@dataclass
class Diagnosis:
    """Masks cover the whole node table. A node is found wanting only by the first plugin that rejects it."""

    node_count: int
    feasible: Mask
    resolvable: Mask
    """The nodes turned down for a reason that evictions might remove."""
    findings: list[Finding] = field(default_factory=list)
    refusal: str | None = None
    """Set if PreFilter turned the pod down on every node."""

    @property
    def plugins(self) -> set[str]:
        return {finding.plugin for finding in self.findings}

    def reject(self, plugin: str, reason: str, rows: Mask, unresolvable: bool = True) -> None:
        """Turn down those of `rows` that are still feasible."""
        rows = rows & self.feasible
        if rows.any():
            self.findings.append(Finding(plugin, reason, rows))
            self.feasible &= ~rows
            if not unresolvable:
                self.resolvable |= rows

    def counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for finding in self.findings:
            counts[finding.reason] += int(np.count_nonzero(finding.rows))
        return counts

    def message(self) -> str:
        if not self.node_count:
            return NO_NODES
        if self.refusal:
            return f"0/{self.node_count} nodes are available: {self.refusal}."
        return availability(self.node_count, self.counts(), int(np.count_nonzero(self.feasible)))


def availability(nodes: int, counts: Mapping[str, int], available: int = 0) -> str:
    """kube-scheduler's sentence, in which the reasons are sorted as text, counts and all."""
    reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items() if count))
    return f"{available}/{nodes} nodes are available{': ' if reasons else ''}{reasons}."
