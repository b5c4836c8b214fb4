"""Label selectors and node selectors, compiled into hashable values."""

import re
from collections.abc import Iterable, Mapping

from msgspec import Struct

from muster.objects.wire import Json

Labels = Mapping[str, str]


def _integer(text: str | None) -> int | None:
    """As Go's ParseInt reads it, which is stricter than `int`."""
    if text is None or not re.fullmatch(r"[-+]?0*[0-9]{1,19}", text):
        return None
    return int(text) if -(2**63) <= int(text) < 2**63 else None


class Requirement(Struct, frozen=True, cache_hash=True):
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, or a missing one, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        number, bound = _integer(value), self._bound()
        if number is None or bound is None:
            return False
        return number > bound if self.operator == "Gt" else number < bound

    @property
    def is_valid(self) -> bool:
        return self.operator in ("In", "NotIn", "Exists", "DoesNotExist") or self._bound() is not None

    def _bound(self) -> int | None:
        comparable = self.operator in ("Gt", "Lt") and len(self.values) == 1
        return _integer(next(iter(self.values))) if comparable else None


def _requirements(expressions: Iterable[Json] | None) -> tuple[Requirement, ...]:
    return tuple(
        Requirement(each.get("key", ""), each.get("operator", ""), frozenset(each.get("values") or ()))
        for each in expressions or ()
    )


class Selector(Struct, frozen=True, cache_hash=True):
    """Selects the labels that meet all of its requirements. With none, it selects everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Labels | None) -> "Selector":
        pairs = sorted((labels or {}).items())
        return cls(tuple(Requirement(key, "In", frozenset((value,))) for key, value in pairs))

    @classmethod
    def parse(cls, selector: Json | None) -> "Selector":
        """Compile a LabelSelector. An absent one selects nothing."""
        if selector is None:
            return NOTHING
        return cls.of(selector.get("matchLabels")) & cls(_requirements(selector.get("matchExpressions")))

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(tuple(dict.fromkeys(self.requirements + other.requirements)))

    def matches(self, labels: Labels) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 - twice as fast as all() with a generator
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    @property
    def anchor(self) -> Requirement | None:
        """A requirement that lists values, by which the selector's matches can be looked up."""
        return next((each for each in self.requirements if each.operator == "In"), None)


NOTHING = Selector((Requirement("", "In"),))


class NodeTerm(Struct, frozen=True, cache_hash=True):
    """Selects the nodes whose labels and name meet all of its requirements. With none, no node."""

    labels: tuple[Requirement, ...] = ()
    names: tuple[Requirement, ...] = ()

    @classmethod
    def parse(cls, term: Json | None) -> "NodeTerm":
        term = term or {}
        return cls(_requirements(term.get("matchExpressions")), _requirements(term.get("matchFields")))

    def matches(self, name: str, labels: Labels) -> bool:
        return (
            bool(self.labels or self.names)
            and all(each.accepts(labels.get(each.key)) for each in self.labels)
            and all(each.accepts(name) for each in self.names)
        )


def node_terms(selector: Json) -> tuple[NodeTerm, ...]:
    """Compile a NodeSelector, which selects the nodes that any of its terms selects."""
    return tuple(NodeTerm.parse(term) for term in selector.get("nodeSelectorTerms") or ())


class PodSelector(Struct, frozen=True, cache_hash=True):
    """Selects pods by their labels, in the namespaces that it names or selects."""

    labels: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None = None

    def matches(self, namespace: str, labels: Labels, namespace_labels: Mapping[str, Labels]) -> bool:
        if namespace not in self.namespaces and not (
            self.namespace_selector is not None
            and self.namespace_selector.matches(namespace_labels.get(namespace, {}))
        ):
            return False
        return self.labels.matches(labels)
