"""Tells room that is lacking from room that is free, but held for another unit."""

from collections.abc import Iterable

import numpy as np

from muster.framework.attempt import Attempt
from muster.framework.diagnosis import Diagnosis, Finding
from muster.framework.planning import insufficient
from muster.state.arrays import Mask, Vector
from muster.state.cluster import Cluster
from muster.state.occupants import Occupants

KEPT = "node(s) had room that is kept for others"


def free_or_held(cluster: Cluster, resource: str) -> Vector:
    free: Vector = cluster.nodes.resource(resource).free + cluster.index(Occupants).held(resource)
    return free


def with_unheld_room(cluster: Cluster, amounts: Iterable[tuple[str, int]]) -> Mask:
    """The nodes that would have these amounts free if every hold gave way."""
    mask = cluster.nodes.present.copy()
    for resource, amount in amounts:
        mask &= free_or_held(cluster, resource) >= amount
    return mask


def name_kept_room(diagnosis: Diagnosis, attempt: Attempt, cluster: Cluster) -> Mask | None:
    """Strikes the findings that only holds account for. Returns the nodes that are left with no other."""
    if not cluster.index(Occupants).any_held:
        return None
    enough = {insufficient(name): free_or_held(cluster, name) >= amount for name, amount in attempt.counted()}
    kept, others, plugin = np.zeros_like(diagnosis.feasible), [], ""
    for finding in diagnosis.findings:
        if finding.reason in enough:
            kept |= finding.rows & enough[finding.reason]
            finding, plugin = finding._replace(rows=finding.rows & ~enough[finding.reason]), finding.plugin
        if finding.rows.any():
            others.append(finding)
    for finding in others:
        kept &= ~finding.rows
    diagnosis.findings = [*others, Finding(plugin, KEPT, kept)] if kept.any() else others
    return kept
