"""Reads Kueue's ClusterQueues and Cohorts, with the LocalQueues and ResourceFlavors that they refer to."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from muster.api.faults import quoted
from muster.objects.quantity import amount
from muster.objects.team_queue import Measure
from muster.offline.convert.queues.drafts import Draft, Key, Source, number, quantity
from muster.offline.files.fields import Fields

KINDS = ("ResourceFlavor", "LocalQueue", "Cohort", "ClusterQueue")
"""In the order in which they are read."""

_DEFAULTS = {"stopPolicy": "None", "queueingStrategy": "BestEffortFIFO"}
_COHORT_FIELDS = {"ClusterQueue": ("cohortName", "cohort"), "Cohort": ("parentName", "parent")}


def drafts(sources: Sequence[Source]) -> list[Draft]:
    """Raises UserError."""
    reader = _Reader()
    for source in sorted(sources, key=lambda each: KINDS.index(each.document.kind)):
        with source.document.blamed():
            reader.read(source)
    return reader.finish()


class _Reader:
    def __init__(self) -> None:
        self._flavors: dict[str, tuple[tuple[str, str], ...]] = {}
        self._local_queues: defaultdict[str, list[Source]] = defaultdict(list)
        """By their ClusterQueue."""
        self._drafts: dict[Key, Draft] = {}
        """Until `finish`, their limits are what they may borrow."""

    def read(self, source: Source) -> None:
        kind, spec = source.document.kind, source.spec
        if kind == "ResourceFlavor":
            self._flavors[source.name] = tuple(sorted(spec.string_map("nodeLabels").items()))
            source.leave_out(spec, ("nodeLabels",))
        elif kind == "LocalQueue":
            self._local_queues[spec.get("clusterQueue", "")].append(source)
            source.leave_out(spec, ("clusterQueue",), _DEFAULTS)
        else:
            draft = self._drafts[kind, source.name] = Draft(source, (kind, source.name))
            if key := next((each for each in _COHORT_FIELDS[kind] if spec.get(each, "")), None):
                draft.parent, draft.parent_at = ("Cohort", spec.get(key, "")), ("spec", key)
            draft.weight = number(spec.child("fairSharing"), "weight", 1)
            self._quotas(draft)
            if kind == "ClusterQueue":
                self._access(draft)
            read = (*_COHORT_FIELDS[kind], "resourceGroups", "fairSharing", "namespaceSelector")
            source.leave_out(spec, read, _DEFAULTS)

    def finish(self) -> list[Draft]:
        for name, sources in self._local_queues.items():
            for source in sources if ("ClusterQueue", name) not in self._drafts else ():
                source.note(("spec", "clusterQueue"), f"{quoted(name)} is not in the input")
        children: defaultdict[Key | None, list[Draft]] = defaultdict(list)
        for draft in list(self._drafts.values()):
            children[draft.parent].append(draft)
            if draft.parent and draft.parent not in self._drafts:  # A cohort needs no object.
                self._drafts[draft.parent] = Draft(draft.source, draft.parent)
                children[None].append(self._drafts[draft.parent])
        from_the_top = list(children[None])
        for draft in from_the_top:
            from_the_top += children[draft.key]
        for draft in reversed(from_the_top):
            _total(draft, children[draft.key])
        for draft in from_the_top:
            _widen(draft)
        return list(self._drafts.values())

    def _quotas(self, draft: Draft) -> None:
        unbounded = set()
        for measure, quota in self._resources(draft.source):
            nominal = amount(measure.resource, quantity(quota, "nominalQuota"))
            draft.guaranteed[measure] = draft.guaranteed.get(measure, 0) + nominal
            if quota.has("borrowingLimit"):
                borrowed = amount(measure.resource, quantity(quota, "borrowingLimit"))
                draft.limits[measure] = draft.limits.get(measure, 0) + borrowed
            else:
                unbounded.add(measure)
            draft.source.leave_out(quota, ("name", "nominalQuota", "borrowingLimit"))
        draft.limits = {key: each for key, each in draft.limits.items() if key not in unbounded}

    def _resources(self, source: Source) -> Iterator[tuple[Measure, Fields]]:
        for group in source.spec.children("resourceGroups"):
            for flavor in group.children("flavors"):
                if (name := flavor.get("name", "")) not in self._flavors:
                    message = (
                        f"the ResourceFlavor {quoted(name)} is not in the input, so it counts on all nodes"
                    )
                    source.note((*flavor.path, "name"), message)
                for quota in flavor.children("resources"):
                    yield Measure(quota.get("name", ""), self._flavors.get(name, ())), quota

    def _access(self, draft: Draft) -> None:
        """Kueue asks for both a LocalQueue and a matching selector, and a TeamQueue for either."""
        source = draft.source
        selector = source.spec.child("namespaceSelector")
        if not source.spec.has("namespaceSelector"):
            draft.note("has no namespaceSelector, so no namespace may use it")
        elif local := self._local_queues.get(source.name):
            draft.access = {"namespaces": sorted({each.namespace for each in local})}
            if selector.data:
                source.note(selector.path, "gives way to the namespaces that have a LocalQueue for it")
        else:
            draft.access = {"namespaceSelector": selector.data}


def _total(draft: Draft, children: list[Draft]) -> None:
    """A cohort's quota comes on top of its members', and the top of a tree has nobody to borrow from."""
    guaranteed = Counter(draft.guaranteed)
    for child in children:
        guaranteed.update(child.guaranteed)
    draft.guaranteed = dict(guaranteed)
    borrowed = draft.limits if draft.parent else dict.fromkeys(guaranteed, 0)
    draft.limits = {measure: guaranteed[measure] + each for measure, each in borrowed.items()}


def _widen(draft: Draft) -> None:
    """A flavor with no labels is beside the others, while an entry with no nodeSelector covers them."""
    for whole in [each for each in draft.guaranteed if not each.labels]:
        parts = [each for each in draft.guaranteed if each.resource == whole.resource]
        if len(parts) > 1:
            draft.note(f"has {whole} in a flavor with no node labels, which now counts the other flavors too")
            draft.guaranteed[whole] = sum(draft.guaranteed[each] for each in parts)
            if all(each in draft.limits for each in parts):
                draft.limits[whole] = sum(draft.limits[each] for each in parts)
            else:
                draft.limits.pop(whole, None)
