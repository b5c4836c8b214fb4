"""Random pods. Each feature is rare enough that most pods fit somewhere."""

from e2e.parity import vocabulary as words
from muster.objects.times import timestamp
from tests import builders
from tests.builders import GPU, given

EPOCH = 1_700_000_000
AMOUNTS = {
    "cpu": (0.7, ("0", "1m", "50m", "100m", "250m", "333m", "0.5", "1", "1500m", "3")),
    "memory": (0.7, ("0", "1500m", "64Mi", "100M", "129e6", "512Mi", "1Gi", "1.5Gi", "5Gi")),
    "ephemeral-storage": (0.1, ("0", "1Gi", "7G")),
    GPU: (0.06, ("0", "1", "2")),
    words.FPGA: (0.03, ("1", "3")),
}
# More than three containers and a sidecar would have, as the API server insists.
POD_LEVEL = {"cpu": ("1", "2500m"), "memory": ("2Gi", "3G")}
SMALL = {"cpu": (0.5, ("0", "100m", "200m")), "memory": (0.5, ("0", "64Mi", "300Mi"))}


def started(serial):
    """No two pods start in the same second, which leaves nothing arbitrary in the order of victims."""
    return {"phase": "Running", "startTime": timestamp(EPOCH + serial * 7919 % 10007)}


class Pods:
    def __init__(self, dice, node_names):
        self._dice = dice
        self._node_names = node_names

    def pending(self, name, scheduler):
        return self._pod(name, scheduler=scheduler)

    def placed(self, name, serial, may_terminate):
        dice = self._dice
        pod = self._pod(name, node=dice.choice(self._node_names) if dice.chance(0.97) else "absent")
        pod["status"] = started(serial)
        if dice.chance(0.05):
            pod["status"]["phase"] = dice.one("Succeeded", "Failed", "Pending")
        if dice.chance(0.2):
            pod["status"] |= self._resize(pod["spec"])
        if may_terminate and dice.chance(0.2):
            pod["metadata"]["deletionTimestamp"] = timestamp(EPOCH)
            pod["spec"]["terminationGracePeriodSeconds"] = 3600
        return pod

    def _pod(self, name, **basics):
        dice = self._dice
        pod = builders.pod(
            name,
            namespace=dice.one("default", *words.NAMESPACES),
            labels=words.labels(dice, words.POD_LABELS, 0.75),
            priority_class=dice.one(None, "patient", *words.PRIORITIES, *words.PRIORITIES),
            terminationGracePeriodSeconds=0,
            **basics,
        )
        affinity = {
            "nodeAffinity": self._node_affinity(),
            "podAffinity": self._pod_affinity(required=0.1),
            "podAntiAffinity": self._pod_affinity(required=0.07),
        }
        pod["spec"] |= self._workload() | given(
            {
                "nodeSelector": dice.maybe(0.12, lambda: words.labels(dice, words.NODE_LABELS, 0.3)),
                "affinity": {key: terms for key, terms in affinity.items() if terms} or None,
                "tolerations": dice.maybe(0.5, lambda: dice.several(self._toleration, 3)),
                "topologySpreadConstraints": dice.maybe(0.3, self._spread_constraints),
                "runtimeClassName": dice.maybe(0.1, lambda: words.SANDBOXED),
            }
        )
        if dice.chance(0.4):
            pod["metadata"]["ownerReferences"] = [self._owner()]
        return pod

    def _workload(self):
        dice = self._dice
        pod_level = dice.maybe(0.12, lambda: words.labels(dice, POD_LEVEL, 0.7))
        amounts = SMALL if pod_level else dice.one(AMOUNTS, AMOUNTS, AMOUNTS, SMALL, SMALL, {})
        main = [self._container(f"main-{index}", amounts) for index in range(dice.one(1, 1, 1, 2, 3))]
        init = [self._container(f"init-{index}", amounts) for index in range(dice.one(0, 0, 0, 0, 1, 2))]
        for container in init:
            container |= given({"restartPolicy": dice.one(None, "Always")})
        if dice.chance(0.2):
            dice.choice(main + init)["ports"] = [self._port(port) for port in dice.some((0, 80, 443), 2)]
        resources = {"requests": pod_level} if pod_level else None
        return given({"containers": main, "initContainers": init or None, "resources": resources})

    def _container(self, name, amounts):
        dice = self._dice
        requests = self._requests(amounts)
        if "memory" in requests and amounts is AMOUNTS and dice.chance(0.07):
            requests[words.HUGE_PAGES] = dice.one("2Mi", "512Mi")
        return builders.container(name, requests=requests, image=dice.choice(words.IMAGES))

    def _requests(self, amounts):
        dice = self._dice
        return {name: dice.choice(options) for name, (odds, options) in amounts.items() if dice.chance(odds)}

    def _port(self, port):
        dice = self._dice
        address = dice.one(None, "0.0.0.0", "10.0.0.1", "10.0.0.2")
        protocol = dice.one("TCP", "TCP", "UDP")
        return given(
            {"containerPort": port or 8080, "hostPort": port, "hostIP": address, "protocol": protocol}
        )

    def _resize(self, spec):
        dice = self._dice

        def status(container):
            amounts = dice.one(AMOUNTS, SMALL, {})
            actuated = dice.maybe(0.9, lambda: {"requests": self._requests(amounts)})
            basics = {"name": container["name"], "image": "", "imageID": "", "ready": True, "restartCount": 0}
            return basics | given({"resources": actuated, "allocatedResources": self._requests(amounts)})

        reason = dice.one("Infeasible", "Deferred")
        return {
            "containerStatuses": [status(each) for each in spec["containers"] if dice.chance(0.7)],
            "initContainerStatuses": [status(each) for each in spec.get("initContainers", ())],
            "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        }

    def _owner(self):
        dice = self._dice
        kind, api_version = dice.choice([*words.CONTROLLERS.items(), ("Job", "batch/v1")])
        owner = {"apiVersion": api_version, "kind": kind, "name": dice.one("first", "second"), "uid": "any"}
        return owner | {"controller": dice.chance(0.9)}

    def _toleration(self):
        dice = self._dice
        key = dice.one("", *words.TAINTS, *words.TAINTS)
        operator = dice.one("Exists", "Equal", None) if key else "Exists"
        value = None if operator == "Exists" else dice.choice(words.TAINTS[key])
        effect = dice.one(None, None, *words.EFFECTS)
        return given({"key": key, "operator": operator, "value": value, "effect": effect})

    def _node_affinity(self):
        dice, names = self._dice, self._node_names

        def required():
            return {"nodeSelectorTerms": dice.several(lambda: words.node_term(dice, names, ("15", "x")), 3)}

        return words.affinity(
            dice.maybe(0.2, required),
            dice.maybe(0.3, lambda: words.weighted(dice, "preference", lambda: words.node_term(dice, names))),
        )

    def _pod_affinity(self, required):
        dice = self._dice
        return words.affinity(
            dice.maybe(required, lambda: dice.several(self._pod_term, 2)),
            dice.maybe(0.15, lambda: words.weighted(dice, "podAffinityTerm", self._pod_term)),
        )

    def _pod_term(self):
        dice = self._dice
        term = {
            "topologyKey": dice.one(builders.HOSTNAME, *words.TOPOLOGY_KEYS),
            "namespaces": dice.maybe(0.25, lambda: dice.some(words.NAMESPACES, 2)),
            "namespaceSelector": dice.maybe(0.3, lambda: words.selector(dice, words.NAMESPACE_LABELS)),
        }
        return given(term) | self._selection(dice.one("matchLabelKeys", "mismatchLabelKeys"))

    def _spread_constraints(self):
        return [each | self._selection("matchLabelKeys") for each in words.spread_constraints(self._dice)]

    def _selection(self, keys_field):
        selector = words.selector(self._dice)
        has_keys = selector is not None and "revision" not in str(selector) and self._dice.chance(0.2)
        return given({"labelSelector": selector, keys_field: ["revision"] if has_keys else None})
