"""What a pod says about where it may run: affinities, tolerations and spread constraints."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from muster.objects.selectors import NodeTerm, PodSelector, Selector, node_terms
from muster.objects.wire import Json, Taint

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Struct, frozen=True, cache_hash=True):
    """A pod's nodeSelector and node affinity together."""

    selector: Selector = Selector()
    required: tuple[NodeTerm, ...] | None = None
    preferred: tuple[tuple[int, NodeTerm], ...] = ()

    @classmethod
    def parse(cls, node_selector: dict[str, str] | None, affinity: Json | None) -> "NodeAffinity":
        affinity = affinity or {}
        required = affinity.get(_REQUIRED)
        preferred = (
            (each.get("weight", 0), NodeTerm.parse(each.get("preference")))
            for each in affinity.get(_PREFERRED) or ()
        )
        return cls(
            Selector.of(node_selector), None if required is None else node_terms(required), tuple(preferred)
        )

    @property
    def restricts(self) -> bool:
        return bool(self.selector.requirements) or self.required is not None


class Toleration(Struct, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    @classmethod
    def parse(cls, toleration: Json) -> "Toleration":
        return cls(*(toleration.get(field) or "" for field in cls.__struct_fields__))

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or self.value == taint.value)
        )


class Tolerations(Struct, frozen=True, cache_hash=True):
    each: tuple[Toleration, ...] = ()

    def untolerated(self, taints: Iterable[Taint], *effects: str) -> int:
        """How many of the taints with one of these effects no toleration matches."""
        return sum(
            taint.effect in effects and not any(toleration.tolerates(taint) for toleration in self.each)
            for taint in taints
        )


class AffinityTerm(Struct, frozen=True, cache_hash=True):
    """A pod affinity or anti-affinity term."""

    pods: PodSelector
    sought: PodSelector
    """What `pods` means while the term's own pod is the one being scheduled.

    kube-scheduler then lets a namespaceSelector that accepts a namespace without labels select them all.
    """
    topology_key: str
    repels: bool
    weight: int | None
    """None if the term is required."""

    @classmethod
    def parse_all(cls, affinity: Json, namespace: str) -> Iterator["AffinityTerm"]:
        for field, repels in (("podAffinity", False), ("podAntiAffinity", True)):
            terms = affinity.get(field) or {}
            for term in terms.get(_REQUIRED) or ():
                yield cls._parse(term, namespace, repels, None)
            for each in terms.get(_PREFERRED) or ():
                yield cls._parse(each.get("podAffinityTerm") or {}, namespace, repels, each.get("weight", 0))

    @classmethod
    def _parse(cls, term: Json, namespace: str, repels: bool, weight: int | None) -> "AffinityTerm":
        selector = term.get("namespaceSelector")
        namespaces = term.get("namespaces") or ([namespace] if selector is None else [])
        pods = PodSelector(
            Selector.parse(term.get("labelSelector")),
            frozenset(namespaces),
            None if selector is None else Selector.parse(selector),
        )
        sought = pods
        if pods.namespace_selector is not None and pods.namespace_selector.matches({}):
            sought = PodSelector(pods.labels, frozenset(), Selector())
        return cls(pods, sought, term.get("topologyKey", ""), repels, weight)


class SpreadConstraint(Struct, frozen=True, cache_hash=True):
    topology_key: str
    max_skew: int
    hard: bool
    selector: Selector = Selector()
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False

    @classmethod
    def parse(cls, constraint: Json) -> "SpreadConstraint":
        return cls(
            topology_key=constraint.get("topologyKey", ""),
            max_skew=constraint.get("maxSkew", 1),
            hard=constraint.get("whenUnsatisfiable") == "DoNotSchedule",
            selector=Selector.parse(constraint.get("labelSelector")),
            match_label_keys=tuple(constraint.get("matchLabelKeys") or ()),
            min_domains=constraint.get("minDomains") or 1,
            honors_affinity=constraint.get("nodeAffinityPolicy") != "Ignore",
            honors_taints=constraint.get("nodeTaintsPolicy") == "Honor",
        )
