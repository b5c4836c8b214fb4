"""What a scheduler decided for one pod, and where two such decisions differ."""

import re
from dataclasses import dataclass, field


@dataclass
class Outcome:
    feasible: set = field(default_factory=set)
    scores: dict = field(default_factory=dict)
    """Weighted, by plugin and then node. A lone feasible node is not scored."""
    node: str | None = None
    message: str | None = None
    nominated: str | None = None
    victims: set = field(default_factory=set)


@dataclass
class Prediction(Outcome):
    """muster's outcome, and what it knows besides."""

    rejectors: set = field(default_factory=set)
    is_refused: bool = False
    """PreFilter turned the pod down. muster's message ends there, and kube-scheduler's goes on with noise."""
    samples_candidates: bool = False
    """Preemption looks at only some of the nodes, from a random start."""
    awaits_leavers: bool = False
    """A terminating pod or a detach might make room, which muster counts on and kube-scheduler does not."""


def differences(theirs, ours):
    """Yields a sentence for each."""

    def differ(what, kube_scheduler, muster):
        if kube_scheduler != muster:
            yield f"{what}:\n    kube-scheduler: {kube_scheduler}\n    muster:         {muster}"

    yield from differ("feasible nodes", sorted(theirs.feasible), sorted(ours.feasible))
    if theirs.feasible != ours.feasible:
        return
    for plugin in sorted({*theirs.scores, *ours.scores}):
        if (
            plugin == "VolumeBinding"
            and plugin not in ours.scores
            and not any(theirs.scores[plugin].values())
        ):
            continue  # muster skips it for a pod without unbound claims, to which it gives 0 everywhere.
        yield from differ(f"scores of {plugin}", theirs.scores.get(plugin), ours.scores.get(plugin))
    if theirs.feasible:
        totals = [sum(each.get(one.node, 0) for each in theirs.scores.values()) for one in (theirs, ours)]
        yield from differ("total score of the chosen node", *totals)
    elif ours.awaits_leavers:
        yield from differ("message", *(_verdict(one.message) for one in (theirs, ours)))
    else:
        expected = _verdict(theirs.message) if ours.is_refused else _without_claims_remark(theirs.message)
        yield from differ("message", expected, ours.message)
        yield from differ("preempts", bool(theirs.nominated), bool(ours.nominated))
        if compares_victims(theirs, ours):
            yield from differ("victims", *((one.nominated, sorted(one.victims)) for one in (theirs, ours)))


def compares_victims(theirs, ours):
    is_arbitrary = ours.samples_candidates and theirs.nominated != ours.nominated
    return bool(theirs.nominated) and not (is_arbitrary or ours.awaits_leavers)


def reword(message, change):
    """Applies `change` to each sentence that counts nodes."""
    return re.sub(r"0/\d+ nodes are available: .*?(?=\.( |$))", lambda match: change(match[0]), message)


def _without_claims_remark(message):
    """kube-scheduler makes this remark only to a pod that has no claims, and muster never does."""
    return re.sub(r" no new claims to deallocate(,|$)|, no new claims to deallocate", "", message)


def _verdict(message):
    """The first sentence, which is about the filters."""
    return re.split(r"(?<=\.) ", message)[0]
