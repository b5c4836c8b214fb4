"""Makes a sound tree of TeamQueues out of other projects' queues."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction

from muster.api.faults import Fault, quoted
from muster.api.model import MAX_INT32
from muster.api.names import API_VERSION, QUEUE_LABEL
from muster.api.teamqueue import DEFAULT_QUEUE
from muster.errors import UserError
from muster.objects.quantity import MEMORY, describe
from muster.objects.team_queue import Measure
from muster.offline.convert.queues import kueue, schedulers
from muster.offline.convert.queues.drafts import Draft, Key, Source
from muster.offline.files.documents import Document
from muster.offline.files.fields import Json
from muster.offline.queue_sets import judge
from muster.offline.validate import name_faults

_KUEUE_GROUP = "kueue.x-k8s.io"
_READERS: dict[tuple[str, str], Callable[[Source], Draft | None]] = {
    ("scheduling.volcano.sh", "Queue"): schedulers.volcano_queue,
    ("scheduling.run.ai", "Queue"): schedulers.kai_queue,
    ("scheduling.x-k8s.io", "ElasticQuota"): schedulers.elastic_quota,
    ("scheduling.sigs.k8s.io", "ElasticQuota"): schedulers.elastic_quota,
}
_OPEN = "each is open to every namespace; list the `namespaces` of each, or a pod that names no queue waits"
_REMARKS = {
    "Volcano": f"as in Volcano, {_OPEN}",
    "KAI": f"as in KAI, {_OPEN}. Pods name theirs with {QUEUE_LABEL}, and any of them may be preempted",
    "ClusterQueue": (
        f"pods name their ClusterQueue with {QUEUE_LABEL} if their namespace has several. Guarantees are "
        "taken back by eviction, a flavor adds no node selector to a pod, and an omitted one is not barred"
    ),
    "ElasticQuota": "each is named after its namespace, and the sum of their min is no longer a limit",
}
# What a weight of 1 becomes beside a weight of 0, which becomes 1.
_BESIDE_ZERO = 1000


def is_foreign_queue(document: Document) -> bool:
    return _kind(document) in _READERS or _kind(document) in ((_KUEUE_GROUP, each) for each in kueue.KINDS)


def team_queues(documents: Sequence[Document], notices: list[str]) -> list[Json]:
    """Parents come before their children. Raises UserError."""
    sources = [Source(each, notices) for each in documents if is_foreign_queue(each)]
    others = {each.kind: each for each in reversed(documents) if not is_foreign_queue(each)}
    for kind, first in reversed(others.items()):
        notices.append(f"{first.where()}: {quoted(kind)} is no kind of queue, and is passed over")
    drafts = kueue.drafts([each for each in sources if _kind(each.document) not in _READERS])
    for source in sources:
        with source.document.blamed():
            if (read := _READERS.get(_kind(source.document))) and (draft := read(source)):
                drafts.append(draft)
    firsts = {each.key[0]: each for each in reversed(drafts)}
    manifests = _Tree(drafts).manifests()
    for family, remark in _REMARKS.items():
        if family in firsts:
            notices.append(f"{firsts[family].source.document.source}: {remark}")
    return manifests


def _kind(document: Document) -> tuple[str, str]:
    return document.api_version.partition("/")[0], document.kind


class _Tree:
    def __init__(self, drafts: list[Draft]) -> None:
        self._drafts: dict[Key, Draft] = {}
        for draft in drafts:
            if earlier := self._drafts.get(draft.key):
                draft.note(f"takes the place of the one at {earlier.source.document.where()}")
            self._drafts[draft.key] = draft
        self._children: defaultdict[Key | None, list[Draft]] = defaultdict(list)
        for draft in list(self._drafts.values()):
            self._children[draft.parent].append(draft)
            if draft.parent and draft.parent not in self._drafts:
                message = f"{quoted(draft.parent[1])} is not in the input, so it is made with no limits"
                draft.source.note(draft.parent_at, message)
                self._drafts[draft.parent] = Draft(draft.source, draft.parent)
                self._children[None].append(self._drafts[draft.parent])
        self._from_the_top = list(self._children[None])
        for draft in self._from_the_top:
            self._from_the_top += self._children[draft.key]

    def manifests(self) -> list[Json]:
        for draft in reversed(self._from_the_top):
            _cover(draft, self._children[draft.key])
        for draft in self._from_the_top:
            _divide(draft, self._children[draft.key])
        for siblings in self._children.values():
            _make_weights_whole(siblings)
        names = self._names()
        specs = {names[key]: self._spec(draft, names) for key, draft in self._drafts.items()}
        self._refuse_faults(names, specs)
        return [
            {"apiVersion": API_VERSION, "kind": "TeamQueue", "metadata": {"name": name}, "spec": specs[name]}
            for name in (names[each.key] for each in self._from_the_top)
        ]

    def _names(self) -> dict[Key, str]:
        """A leaf keeps its name before a parent does, since pods carry it."""
        names: dict[Key, str] = {}
        given, taken = {each.name for each in self._drafts.values()}, set()
        for draft in sorted(self._drafts.values(), key=lambda each: bool(self._children[each.key])):
            name, is_parent = draft.name, bool(self._children[draft.key])
            if name in taken or (is_parent and name == DEFAULT_QUEUE):
                stem = f"{name}-parent" if is_parent else name
                options = itertools.chain([stem], (f"{stem}-{count}" for count in itertools.count(2)))
                name = next(each for each in options if each not in given and each not in taken)
                why = "its name is taken" if draft.name in taken else f"{DEFAULT_QUEUE} can have no children"
                draft.note(f"is named {quoted(name)}, since {why}")
            elif name == DEFAULT_QUEUE and draft.access != {"namespaceSelector": {}}:
                draft.note("replaces muster's own queue of that name, so a namespace with no queue has none")
            names[draft.key] = name
            taken.add(name)
        return names

    def _spec(self, draft: Draft, names: dict[Key, str]) -> Json:
        spec: Json = {"parent": names[draft.parent]} if draft.parent else {}
        spec |= {} if self._children[draft.key] else draft.access
        spec |= {"weight": int(draft.weight)} if draft.weight != 1 else {}
        spec |= {"minRuntimeSeconds": draft.min_runtime} if draft.min_runtime else {}
        measures = dict.fromkeys((*draft.guaranteed, *draft.limits, *draft.shared))
        entries = [_entry(draft, measure) for measure in measures]
        return spec | ({"resources": entries} if entries else {})

    def _refuse_faults(self, names: dict[Key, str], specs: dict[str, Json]) -> None:
        """Such as a cycle, which was as wrong in the source."""
        faults, lines = judge(specs)[1], list[str]()
        for key, draft in self._drafts.items():
            document, fault = draft.source.document, faults.get(names[key])
            lines += map(document.describe, name_faults(names[key]))
            if fault and fault.path == ("spec", "parent"):
                lines.append(document.describe(Fault(draft.parent_at, fault.message)))
            elif fault:
                lines.append(f"{document.where()}: as the TeamQueue {names[key]}: {fault}")
        if lines:
            raise UserError("\n".join(lines))


def _promised(children: list[Draft]) -> Counter[Measure]:
    return sum((Counter(each.guaranteed) for each in children), Counter[Measure]())


def _cover(draft: Draft, children: list[Draft]) -> None:
    """A queue is guaranteed at least what its children are, and at most its limit."""
    promised = _promised(children)
    for measure in {**draft.guaranteed, **promised}:
        own = draft.guaranteed.get(measure, 0)
        fitting = int(min(max(own, promised[measure]), draft.limits.get(measure, math.inf)))
        if fitting != own:
            _change(
                draft, measure, fitting, "to cover its children" if fitting > own else "which is its limit"
            )


def _divide(draft: Draft, children: list[Draft]) -> None:
    """Children that are promised more than their parent may ever use are cut in proportion."""
    for measure, promised in _promised(children).items():
        own = draft.guaranteed.get(measure, 0)
        for child in (each for each in children if promised > own and each.guaranteed.get(measure)):
            cut = child.guaranteed[measure] * own // promised
            _change(child, measure, cut, f"so that the children of {quoted(draft.name)} fit it")


def _change(draft: Draft, measure: Measure, guaranteed: int, why: str) -> None:
    old, new = (_text(measure, each) for each in (draft.guaranteed.get(measure, 0), guaranteed))
    draft.note(f"is guaranteed {new} {measure} in place of {old}, {why}")
    draft.guaranteed[measure] = guaranteed


def _make_weights_whole(siblings: list[Draft]) -> None:
    """In the same proportions."""
    scale = Fraction(math.lcm(*(each.weight.denominator for each in siblings)))
    if any(each.weight == 0 for each in siblings):
        scale *= _BESIDE_ZERO
    if greatest := max((each.weight for each in siblings), default=Fraction(0)):
        scale = min(scale, MAX_INT32 / greatest)
    for draft in siblings:
        weight = max(round(draft.weight * scale), 1)
        if not draft.weight:
            draft.note(
                "has a weight of 0, which becomes 1, so it may still get a little beyond its guarantee"
            )
        elif weight != draft.weight:
            draft.note(f"has its weight scaled to {weight}, as are its siblings'")
        draft.weight = Fraction(weight)


def _entry(draft: Draft, measure: Measure) -> Json:
    entry: Json = {"name": measure.resource}
    entry |= {"nodeSelector": dict(measure.labels)} if measure.labels else {}
    for key, amounts in (("guaranteed", draft.guaranteed), ("limit", draft.limits)):
        if measure in amounts:
            text = _text(measure, amounts[measure])
            entry[key] = int(text) if text.isdigit() else text
    return entry


def _text(measure: Measure, units: int) -> str:
    """Memory that was given in megabytes stays so."""
    text = describe(measure.resource, units)
    is_decimal = measure.resource == MEMORY and units and not units % 10**6
    return min(text, f"{units // 10**6}M", key=len) if is_decimal else text
