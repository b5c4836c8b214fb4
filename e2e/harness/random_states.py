"""Random nodes and pods, for comparing what `explain` and `simulate` foresee with what then happens."""

from tests.builders import HOSTNAME, ZONE, node, pod, priority_class

ZONES = ("x", "y", "z")
TAINT = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}
CLASSES = [priority_class("middle", 10), priority_class("high", 20)]


def random_nodes(rng, count=6):
    """No two are alike, so that ties are rare."""
    return [
        node(
            f"node-{index}",
            f"{rng.randrange(3000, 9000)}m",
            f"{rng.randrange(6000, 20000)}Mi",
            gpus=rng.choice((0, 2, 4)),
            zone=ZONES[index % len(ZONES)],
            taints=[TAINT] if rng.random() < 0.2 else None,
        )
        for index in range(count)
    ]


def random_residents(rng, nodes):
    names = [each["metadata"]["name"] for each in nodes for _ in range(rng.randrange(3))]
    return [
        pod(
            f"resident-{index}",
            f"{rng.randrange(500, 1500)}m",
            f"{rng.randrange(500, 3000)}Mi",
            node=name,
            labels={"app": rng.choice("ab")},
        )
        for index, name in enumerate(names)
    ]


def random_pod(rng, name, **fields):
    app = rng.choice("ab")
    selector = {"labelSelector": {"matchLabels": {"app": app}}}
    apart = {"requiredDuringSchedulingIgnoredDuringExecution": [selector | {"topologyKey": HOSTNAME}]}
    even = selector | {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    options = {
        "gpus": rng.choice((1, 2)),
        "nodeSelector": {ZONE: rng.choice(ZONES)},
        "tolerations": [TAINT],
        "host_ports": [8080],
        "affinity": {"podAntiAffinity": apart},
        "topologySpreadConstraints": [even],
    }
    chosen = {key: value for key, value in options.items() if rng.random() < 0.25}
    cpu, memory = f"{rng.randrange(500, 4500)}m", f"{rng.randrange(500, 6000)}Mi"
    return pod(name, cpu, memory, labels={"app": app}, **chosen, **fields)
