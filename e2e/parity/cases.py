"""A random cluster, with profiles and the pods to decide on it. The seed determines all of it."""

from dataclasses import dataclass, field

from e2e.parity import vocabulary as words
from e2e.parity.devices import Devices
from e2e.parity.dice import Dice
from e2e.parity.newer_devices import Conditions, Extended, Partitions, Shares, Taints
from e2e.parity.pods import Pods
from e2e.parity.profiles import random_profile
from e2e.parity.volumes import Capacities, Volumes
from tests import builders
from tests.builders import GPU, HOSTNAME, given, manifest

FEATURES = {"volumes": Volumes, "devices": Devices}
NEWER_FEATURES = {
    "taints": Taints,
    "partitions": Partitions,
    "shares": Shares,
    "conditions": Conditions,
    "extended": Extended,
    "capacities": Capacities,
}
"""They need the newer gates. A cluster has one of them, each in turn."""
PROFILES = 12
PENDING_PODS = 60


@dataclass
class Case:
    seed: int
    profiles: dict
    """Specs, by scheduler name."""
    objects: list
    pending: list
    """In the order in which they are decided."""
    generators: dict = field(default_factory=dict)
    """Those that decorated each pending pod, by its name."""
    is_newer: bool = False
    gates: tuple = ()


def random_case(seed, only=None, is_newer=False):
    """With `only`, the cluster has that one of the features, whatever their shares."""
    dice = Dice(seed)
    names = [f"n{index}" for index in range(dice.randint(3, 14))]
    nodes = [_node(dice, name) for name in names]
    pods, may_terminate = Pods(dice, names), dice.chance(0.3)
    placed = [
        pods.placed(f"placed-{index}", index, may_terminate)
        for index in range(dice.randint(0, 3 * len(names)))
    ]
    profiles = {f"profile-{index}": random_profile(dice, names) for index in range(PROFILES)}
    pending = [pods.pending(f"pending-{index}", dice.choice(list(profiles))) for index in range(PENDING_PODS)]
    case = Case(seed, profiles, [*nodes, *placed, *_workloads(dice), *_budgets(dice, placed)], pending)
    if is_newer:
        name = only or list(NEWER_FEATURES)[seed % len(NEWER_FEATURES)]
        case.is_newer, case.gates = True, ("StorageCapacityScoring=true", *NEWER_FEATURES[name].gates)
        # With DRAExtendedResource, 1.34 lets a pod onto any node that does not list a resource at all.
        for node in nodes:
            for resource in (GPU, words.FPGA, words.HUGE_PAGES):
                node["status"]["allocatable"].setdefault(resource, "0")
        _extend(case, NEWER_FEATURES[name](Dice(f"{seed} {name}")), nodes, placed)
        return case
    for name, feature in FEATURES.items():
        own_dice = Dice(f"{seed} {name}")
        if own_dice.chance(feature.share) if only is None else only == name:
            _extend(case, feature(own_dice), nodes, placed)
    return case


def _extend(case, generator, nodes, placed):
    for profile in case.profiles.values():
        generator.configure(profile)
    case.objects += generator.populate(nodes, placed)
    for pod in case.pending:
        if (needed := generator.decorate(pod)) is not None:
            case.objects += needed
            case.generators.setdefault(pod["metadata"]["name"], []).append(generator)


def _node(dice, name):
    def taint(key):
        effect = dice.one("PreferNoSchedule", *words.EFFECTS)
        return {"key": key, "value": dice.choice(words.TAINTS[key]), "effect": effect}

    resources = {
        "ephemeral-storage": dice.one(None, "10Gi", "100G"),
        GPU: dice.one(None, "0", "2", "8"),
        words.FPGA: dice.one(None, "4"),
        words.HUGE_PAGES: dice.one(None, "1Gi"),
    }
    node = builders.node(
        name,
        cpu=dice.one("2", "3900m", "4", "8", "16") if dice.chance(0.97) else None,
        memory=dice.one("4Gi", "7654321Ki", "16G", "32Gi") if dice.chance(0.97) else None,
        pods=dice.one(4, 8, 110, 110, 110),
        labels=words.labels(dice, words.NODE_LABELS, 0.88),
        taints=dice.maybe(0.3, lambda: [taint(key) for key in dice.some(words.TAINTS, 2)]),
        resources=given(resources),
        images={
            image: words.IMAGE_MEBIBYTES[image] * 2**20 + 1
            for image in dice.some(words.IMAGE_MEBIBYTES, 4, 0)
        },
        unschedulable=dice.chance(0.07),
    )
    if dice.chance(0.08):
        del node["metadata"]["labels"][HOSTNAME]
    elif dice.chance(0.08):
        node["metadata"]["labels"][HOSTNAME] = "n0"
    return node


def _workloads(dice):
    for index in range(dice.randint(0, 5)):
        spec = {"clusterIP": "None", "selector": words.labels(dice, words.POD_LABELS, 0.4)}
        yield manifest("v1", "Service", f"service-{index}", dice.choice(words.NAMESPACES), spec=spec)
    places = [(kind, namespace) for kind in words.CONTROLLERS for namespace in words.NAMESPACES]
    for kind, namespace in dice.some(places, 7, 2):
        labels = {key: dice.choice(words.POD_LABELS[key]) for key in dice.some(words.POD_LABELS, 2)}
        selector = labels
        if kind != "ReplicationController":
            expressions = [{"key": key, "operator": "Exists"} for key in labels]
            selector = dice.one({"matchLabels": labels}, {"matchExpressions": expressions})
        spec = {"selector": selector, "template": builders.template(builders.pod("any"), labels)}
        yield manifest(words.CONTROLLERS[kind], kind, "first", namespace, spec=spec)


def _budgets(dice, placed):
    for index in range(dice.one(0, 2, 4, 6)):
        disrupted = [each["metadata"]["name"] for each in dice.some(placed, 4, 0)]
        status = {
            "disruptionsAllowed": dice.one(0, 0, 1, 2),
            "disruptedPods": dict.fromkeys(disrupted, "2024-01-01T00:00:00Z"),
        }
        spec = given({"minAvailable": 1, "selector": words.selector(dice)})
        namespace = dice.choice(words.NAMESPACES)
        yield manifest(
            "policy/v1", "PodDisruptionBudget", f"budget-{index}", namespace, spec=spec, status=status
        )
