"""Plays one random case after another, until enough decisions agree or one does not."""

import itertools
from dataclasses import replace

import yaml

from e2e.parity.arena import Arena
from e2e.parity.cases import PENDING_PODS, random_case
from e2e.parity.outcome import differences
from e2e.parity.shrinking import replay, shrink
from e2e.parity.tally import Tally
from muster.api.releases import Behaviour, Release
from muster.plugins.registry import built_in


class Disagreement(AssertionError):
    def __init__(self, decision, only):
        self.decision = decision
        case = decision.case
        flags = f"--seed {case.seed} --decisions 1" + (f" --only {only}" if only else "")
        flags += " --gates newer" if case.is_newer else " --gates default"
        smallest = {"profiles": case.profiles, "pod": decision.pod, "objects": case.objects}
        super().__init__(
            f"the schedulers disagree on {decision.pod['metadata']['name']} of seed {case.seed}\n"
            + "".join(f"  {fault}\n" for fault in decision.faults)
            + f"Again: make parity ARGS='{flags}'\nThe smallest case found:\n"
            + yaml.safe_dump(smallest, default_flow_style=None, width=120)
        )


def newer_registry():
    """1.34, which the binaries are, with the one behaviour of later releases that it has behind a gate."""
    return built_in(release=Release(34, frozenset({Behaviour.SCORE_STORAGE_CAPACITY})))


def compare(
    cluster,
    registry,
    decisions,
    seed=0,
    *,
    only=None,
    is_newer=False,
    pods=PENDING_PODS,
    replays=80,
    keep_going=False,
    report=print,
):
    """Plays the first `pods` of each case, from `seed` upwards. Returns the Tally, or raises Disagreement.

    With `keep_going`, disagreements are reported and counted instead. `is_newer` needs a cluster with the
    newer gates on.
    """
    arena, tally = Arena(cluster, registry), Tally(registry, is_newer)
    seeds = itertools.count(seed)
    while tally.decisions < decisions:
        case = random_case(next(seeds), only, is_newer)
        try:
            _play(arena, replace(case, pending=case.pending[:pods]), tally, only, replays)
        except Disagreement as disagreement:
            if not keep_going:
                raise
            tally.add(disagreement.decision)
            report(disagreement)
        report(f"{tally.decisions} decisions, {tally.disagreements} disagreements")
    return tally


def _play(arena, case, tally, only, replays):
    tally.clusters += 1
    with arena.play(case) as decisions:
        disputed = _first_disputed(decisions, tally)
    if disputed is None:
        return
    # kube-scheduler has a watch for each kind, so it may have decided on stale objects.
    again = replay(arena, disputed.case)
    if again.faults:
        raise Disagreement(shrink(arena, again, replays), only)
    if any(differences(again.theirs, disputed.ours)):
        raise Disagreement(disputed, only)
    tally.add(again)
    tally.second_opinions += 1


def _first_disputed(decisions, tally):
    for decision in decisions:
        if decision.faults:
            return decision
        tally.add(decision)
    return None
