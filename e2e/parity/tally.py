"""What a run has exercised."""

from collections import Counter

from e2e.parity.cases import NEWER_FEATURES
from e2e.parity.outcome import compares_victims
from muster.framework import FilterPlugin, ScorePlugin

# These counts are 0 in kube-scheduler too, whatever the cluster.
NEVER = {
    ("NodeName", "rejected"): "a pod that names its node is not pending, so no scheduler is asked about it",
    ("DynamicResources", "scored"): "it scores only from 1.35",
}
NEVER_BY_DEFAULT = {("VolumeBinding", "scored"): "it scores only behind a feature gate"}


class Tally:
    def __init__(self, registry, is_newer=False):
        def counter(point):
            names = (each.name for each in registry.defaults)
            return Counter({name: 0 for name in names if issubclass(registry.plugins[name], point)})

        self.rejected = counter(FilterPlugin)
        """In how many decisions each plugin turned a node down."""
        self.scored = counter(ScorePlugin)
        """In how many decisions each plugin's scores told nodes apart."""
        features = NEWER_FEATURES.values() if is_newer else ()
        self.decided = Counter({rule: 0 for feature in features for rule in feature.ablations})
        """How many decisions would have been different without each rule."""
        self._never = NEVER if is_newer else NEVER | NEVER_BY_DEFAULT
        self.features = Counter()
        self.outcomes = Counter()
        self.decisions = 0
        self.clusters = 0
        self.disagreements = 0
        self.second_opinions = 0

    def add(self, decision):
        theirs, ours = decision.theirs, decision.ours
        self.decisions += 1
        if decision.faults:
            self.disagreements += 1
            return
        self.rejected.update(ours.rejectors)
        self.scored.update(name for name, scores in theirs.scores.items() if len(set(scores.values())) > 1)
        self.features.update(type(each).__name__.lower() for each in decision.generators)
        self.decided.update(decision.deciding_rules)
        if theirs.node:
            self.outcomes["scored" if theirs.scores else "one feasible node"] += 1
        elif compares_victims(theirs, ours):
            self.outcomes["preempted, with the same victims"] += 1
        elif ours.awaits_leavers or theirs.nominated:
            self.outcomes["no fit, victims not comparable"] += 1
        else:
            self.outcomes["no fit, no preemption"] += 1

    def gaps(self):
        """What was never put to the test."""
        return [
            f"{name} never {verb} a node"
            for verb, counts in (("rejected", self.rejected), ("scored", self.scored))
            for name, count in counts.items()
            if not count and (name, verb) not in self._never
        ] + [f"{rule} decided nothing" for rule, count in self.decided.items() if not count]

    def __str__(self):
        lines = [
            f"{self.decisions} decisions on {self.clusters} clusters, {self.disagreements} disagreements"
        ]
        lines += [f"{count:7}  {outcome}" for outcome, count in self.outcomes.most_common()]
        lines += [f"{count:7}  with {feature}" for feature, count in sorted(self.features.items())]
        lines.append(f"{self.second_opinions:7}  agreed only with a freshly started kube-scheduler")
        lines += ["", f"{'Decisions in which':32}{'rejected':>10}{'scored':>10}"]
        for name in dict.fromkeys([*self.rejected, *self.scored]):
            rejected, scored = (dict(counts).get(name, "-") for counts in (self.rejected, self.scored))
            lines.append(f"{name:32}{rejected:>10}{scored:>10}")
        if +self.decided:
            lines += ["", "Decisions that would differ without"]
            lines += [f"{count:7}  {rule}" for rule, count in (+self.decided).items()]
        lines += [
            "",
            *(f"{name} cannot have {verb} a node: {why}." for (name, verb), why in self._never.items()),
        ]
        return "\n".join(lines)
