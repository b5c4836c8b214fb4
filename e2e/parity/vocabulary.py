"""The few names that random objects draw on, so that they often concern each other."""

from tests.builders import GPU, HOSTNAME, RACK, ZONE, given, manifest, priority_class

REGION = "topology.kubernetes.io/region"
CORES = "example.com/cores"
FPGA = "example.com/fpga"
HUGE_PAGES = "hugepages-2Mi"
RESOURCES = ("cpu", "memory", "ephemeral-storage", GPU, FPGA, HUGE_PAGES)

NODE_LABELS = {
    ZONE: ("a", "b", "c"),
    REGION: ("north", "south"),
    RACK: ("r1", "r2", "r3", "r4", ""),
    CORES: ("4", "16", "064", "many"),
}
TOPOLOGY_KEYS = (HOSTNAME, ZONE, RACK, REGION)
POD_LABELS = {"app": ("web", "db", "cache"), "tier": ("front", "back", ""), "revision": ("1", "2")}
NAMESPACE_LABELS = {"team": ("red", "blue"), "live": ("true",)}
ADMIN_ACCESS = "resource.kubernetes.io/admin-access"
NAMESPACES = ("default", "red", "blue")
TAINTS = {"dedicated": ("batch", "ml", ""), "spot": ("true",), "node.kubernetes.io/unschedulable": ("",)}
EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")

# What nodes report. A name always has one size: kube-scheduler takes that of whichever node it hears first.
IMAGE_MEBIBYTES = {
    "web:latest": 180,
    "web:2": 950,
    "registry.example.com:5000/db:latest": 2400,
    "tiny:1": 20,
    "cache@sha256:" + "ab" * 32: 610,
}
IMAGES = (*IMAGE_MEBIBYTES, "web", "registry.example.com:5000/db", "absent:1")

CONTROLLERS = {"ReplicationController": "v1", "ReplicaSet": "apps/v1", "StatefulSet": "apps/v1"}
PRIORITIES = {"lowest": -50, "low": 10, "middle": 100, "high": 1000}
SANDBOXED = "sandboxed"

FIXTURES = [
    manifest("v1", "Namespace", "red", labels={"team": "red", "live": "true", ADMIN_ACCESS: "true"}),
    manifest("v1", "Namespace", "blue", labels={"team": "blue"}),
    *(priority_class(name, value) for name, value in PRIORITIES.items()),
    priority_class("patient", 500, preemptionPolicy="Never"),
    manifest(
        "node.k8s.io/v1",
        "RuntimeClass",
        SANDBOXED,
        handler=SANDBOXED,
        overhead={"podFixed": {"cpu": "130m", "memory": "90Mi"}},
    ),
]
"""What every cluster has."""


def labels(dice, known, probability):
    return {key: dice.choice(values) for key, values in known.items() if dice.chance(probability)}


def requirement(dice, known):
    key = dice.choice(list(known))
    operator = dice.one("In", "In", "NotIn", "Exists", "DoesNotExist")
    values = dice.some(known[key], 2) if operator.endswith("In") else None
    return given({"key": key, "operator": operator, "values": values})


def selector(dice, known=POD_LABELS):
    """A label selector, which now and then is absent or empty."""
    if dice.chance(0.1):
        return dice.one(None, {})
    if dice.chance(0.5):
        return {"matchLabels": {key: dice.choice(known[key]) for key in dice.some(known, dice.one(1, 1, 2))}}
    return {"matchExpressions": dice.several(lambda: requirement(dice, known), dice.one(1, 2))}


def node_term(dice, node_names, bounds=("4", "15", "64")):
    def expression():
        if dice.chance(0.2):
            return {"key": CORES, "operator": dice.one("Gt", "Lt"), "values": [dice.choice(bounds)]}
        return requirement(dice, NODE_LABELS)

    def field():
        name = dice.choice([*node_names, "absent"])
        return {"key": "metadata.name", "operator": dice.one("In", "In", "NotIn"), "values": [name]}

    return given(
        {
            "matchExpressions": dice.maybe(0.85, lambda: dice.several(expression, dice.one(1, 2))),
            "matchFields": dice.maybe(0.2, lambda: dice.several(field, 2)),
        }
    )


def weighted(dice, field, make):
    return dice.several(lambda: {"weight": dice.randint(1, 100), field: make()}, 3)


def affinity(required, preferred):
    return given(
        {
            "requiredDuringSchedulingIgnoredDuringExecution": required,
            "preferredDuringSchedulingIgnoredDuringExecution": preferred,
        }
    )


def spread_constraints(dice):
    """Without their selectors."""
    pairs = [(key, when) for key in TOPOLOGY_KEYS for when in ("DoNotSchedule", "ScheduleAnyway")]
    return [
        given(
            {
                "topologyKey": key,
                "whenUnsatisfiable": when,
                "maxSkew": dice.one(1, 1, 2, 5),
                "minDomains": dice.maybe(0.3 * (when == "DoNotSchedule"), lambda: dice.randint(1, 5)),
                "nodeAffinityPolicy": dice.one(None, "Honor", "Ignore"),
                "nodeTaintsPolicy": dice.one(None, "Honor", "Ignore"),
            }
        )
        for key, when in dice.some(pairs, 3)
    ]
