"""What the fields of pods and nodes mean, written plainly and apart from muster, for the checker."""

import math
import re
from collections import Counter
from fractions import Fraction
from functools import cache
from typing import Any

Object = dict[str, Any]

SUFFIXES = {
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
    **{
        suffix: Fraction(1000) ** power
        for power, suffix in enumerate(["n", "u", "m", "", "k", "M", "G", "T", "P", "E"], -3)
    },
}
QUANTITY = re.compile(r"([+-]?[\d.]+)(?:[eE]([+-]?\d+)|([a-zA-Z]*))")
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


@cache
def milli(quantity: str) -> int:
    """Thousandths, rounded up. Exponents are capped far beyond any machine's size."""
    match = QUANTITY.fullmatch(str(quantity))
    if not match:
        raise ValueError(f"not a quantity: {quantity!r}")
    number, exponent, suffix = match.groups()
    scale = Fraction(10) ** max(-99, min(int(exponent), 99)) if exponent else SUFFIXES[suffix]
    return math.ceil(Fraction(number) * scale * 1000)


def amounts(quantities: dict[str, str] | None) -> Counter[str]:
    return Counter({resource: milli(quantity) for resource, quantity in (quantities or {}).items()})


def requests(pod: Object) -> Counter[str]:
    """The most that the pod needs at any moment of its life, with one of the node's pod slots."""

    def of(owner: Object) -> Counter[str]:
        return amounts(owner.get("resources", {}).get("requests"))

    spec = pod["spec"]
    running: Counter[str] = Counter()
    starting: Counter[str] = Counter()
    for container in spec.get("initContainers", ()):
        starting |= running + of(container)
        if container.get("restartPolicy") == "Always":
            running += of(container)
    for container in spec["containers"]:
        running += of(container)
    total = Counter({**(running | starting), **of(spec), "pods": milli("1")})
    return total + amounts(spec.get("overhead"))


def host_ports(pod: Object) -> list[tuple[str, str, int]]:
    sidecars = [c for c in pod["spec"].get("initContainers", ()) if c.get("restartPolicy") == "Always"]
    return [
        (port.get("hostIP") or "0.0.0.0", port.get("protocol", "TCP"), port["hostPort"])
        for container in [*pod["spec"]["containers"], *sidecars]
        for port in container.get("ports", ())
        if port.get("hostPort")
    ]


def ports_clash(one: Object, other: Object) -> bool:
    return any(
        mine[1:] == theirs[1:] and (mine[0] == theirs[0] or "0.0.0.0" in (mine[0], theirs[0]))
        for mine in host_ports(one)
        for theirs in host_ports(other)
    )


def labels(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def meets(requirement: Object, values: dict[str, str]) -> bool:
    value, wanted = values.get(requirement["key"]), requirement.get("values", [])
    match requirement["operator"]:
        case "In":
            return value in wanted
        case "NotIn":
            return value not in wanted
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case operator:
            if value is None or not all(re.fullmatch(r"[+-]?\d{1,18}", text) for text in (value, wanted[0])):
                return False
            return int(value) > int(wanted[0]) if operator == "Gt" else int(value) < int(wanted[0])


def selects(selector: Object | None, values: dict[str, str]) -> bool:
    return (
        selector is not None
        and selector.get("matchLabels", {}).items() <= values.items()
        and all(meets(requirement, values) for requirement in selector.get("matchExpressions", ()))
    )


def required(pod: Object, affinity: str) -> Any:
    terms = pod["spec"].get("affinity", {}).get(affinity, {})
    return terms.get("requiredDuringSchedulingIgnoredDuringExecution") or []


def accepts_node(pod: Object, node: Object) -> bool:
    """By its nodeSelector and its required node affinity."""
    if not pod["spec"].get("nodeSelector", {}).items() <= labels(node).items():
        return False
    affinity = required(pod, "nodeAffinity")
    fields = {"metadata.name": node["metadata"]["name"]}
    return not affinity or any(
        any(term.values())
        and all(meets(requirement, labels(node)) for requirement in term.get("matchExpressions", ()))
        and all(meets(requirement, fields) for requirement in term.get("matchFields", ()))
        for term in affinity["nodeSelectorTerms"]
    )


def tolerates(pod: Object, taint: Object) -> bool:
    return taint["effect"] == "PreferNoSchedule" or any(
        toleration.get("effect", "") in ("", taint["effect"])
        and toleration.get("key", "") in ("", taint["key"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
        for toleration in pod["spec"].get("tolerations", ())
    )


def untolerated_taints(pod: Object, node: Object) -> list[str]:
    spec = node.get("spec", {})
    taints = [*spec.get("taints", ()), *([CORDON] if spec.get("unschedulable") else [])]
    return [taint["key"] for taint in taints if not tolerates(pod, taint)]


def term_selects(term: Object, owner: Object, pod: Object, namespaces: dict[str, dict[str, str]]) -> bool:
    """Whether a pod affinity term of `owner` is about `pod`. `namespaces` has each one's labels."""
    namespace = pod["metadata"]["namespace"]
    if term.get("namespaces") or "namespaceSelector" in term:
        in_scope = namespace in term.get("namespaces", ()) or selects(
            term.get("namespaceSelector"), namespaces.get(namespace, {})
        )
    else:
        in_scope = namespace == owner["metadata"]["namespace"]
    return in_scope and selects(term.get("labelSelector"), labels(pod))
