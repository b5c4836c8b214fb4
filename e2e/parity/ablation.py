"""Finds out which rules have decided a pod, by asking muster about the same cluster without each."""

from e2e.parity.candidate import Candidate


class Panel:
    """The Candidate that is compared with kube-scheduler, and one more for each ablation."""

    def __init__(self, registry, case):
        self._whole = Candidate(registry, case.profiles, case.seed)
        generators = dict.fromkeys(each for own in case.generators.values() for each in own)
        self._ablated = {
            rule: (ablate, Candidate(registry, case.profiles, case.seed))
            for generator in generators
            for rule, ablate in generator.ablations.items()
        }
        self._feasible = {}
        self.kinds = self._whole.kinds
        self.choices = self._whole.choices

    def update(self, manifest):
        self._whole.update(manifest)
        for ablate, candidate in self._ablated.values():
            if ablated := ablate(manifest):
                candidate.update(ablated)

    def delete_pod(self, uid):
        for candidate in (self._whole, *(each for _, each in self._ablated.values())):
            candidate.delete_pod(uid)

    def predict(self, pod):
        self._feasible = {rule: each.predict(pod).feasible for rule, (_, each) in self._ablated.items()}
        return self._whole.predict(pod)

    def deciding_rules(self, feasible, node_name):
        """Those without which the pod last predicted has other feasible nodes, or other devices."""

        def devices(candidate):
            return (
                list(candidate.choices(node_name).get("DynamicResources", {}).values()) if node_name else []
            )

        return {
            rule
            for rule, (_, candidate) in self._ablated.items()
            if self._feasible[rule] != feasible or devices(candidate) != devices(self._whole)
        }
