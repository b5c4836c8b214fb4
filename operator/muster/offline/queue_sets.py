"""The TeamQueues of some documents as a tree, and the pods that name them, judged by the scheduler's code."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from muster.api.faults import Fault, FieldPath, InvalidSpec, suggestion
from muster.api.names import API_VERSION, QUEUE_LABEL
from muster.engine import Condition, Scheduler, Tree
from muster.objects.team_queue import QueueSpec
from muster.offline.files.documents import Document
from muster.offline.files.fields import Fields, Json, path_in
from muster.offline.workloads.table import pod_templates
from muster.plugins.registry import built_in
from muster.reconcile.team_queues import TeamQueues

NAME_LABEL = "kubernetes.io/metadata.name"


def is_team_queue(manifest: Json) -> bool:
    return (manifest.get("apiVersion"), manifest.get("kind")) == (API_VERSION, "TeamQueue")


def judge(specs: Mapping[str, Json]) -> tuple[dict[str, QueueSpec], dict[str, Fault]]:
    """By name: the queues that a scheduler would put in force, and why it would refuse each of the rest."""
    queues = TeamQueues(Scheduler(built_in(), lambda: 0.0, random.Random(0)))
    for name, spec in specs.items():
        queues.update({"metadata": {"name": name, "uid": name}, "spec": spec})
    queues.apply()
    sound, faults = {}, {}
    for name, each in queues.declared.items():
        if each.fault:
            where, _, message = each.fault.partition(": ")
            faults[name] = Fault(path_in(where), message)
        elif each.good:
            sound[name] = each.good.spec
    return sound, faults


class _Choice(NamedTuple):
    """A pod template's label."""

    document: Document
    at: FieldPath
    namespace: str
    queue: str


class QueueSets:
    """Finds what no single TeamQueue shows, such as a cycle, and the labels that no queue answers to.

    Queues of one name, as two overlays have, are judged apart: the first with the first, and so on. One that
    is given fewer times stands in the later trees too.
    """

    def __init__(self) -> None:
        self._copies: defaultdict[str, list[Document]] = defaultdict(list)
        self._broken: set[str] = set()
        """The queues with faults of their own. What follows from those is not reported."""
        self._namespaces: dict[str, dict[str, str]] = {}
        self._choices: list[_Choice] = []

    def __contains__(self, name: str) -> bool:
        return name in self._copies or name in self._broken

    def add(self, document: Document, is_sound: bool) -> None:
        """Takes any object. One that is malformed is another check's business."""
        with suppress(InvalidSpec):
            metadata = Fields(document.data).child("metadata")
            name, namespace = metadata.get("name", ""), metadata.get("namespace", "")
            if is_team_queue(document.data) and is_sound:
                self._copies[name].append(document)
            elif is_team_queue(document.data):
                self._broken.add(name)
            elif (document.api_version, document.kind) == ("v1", "Namespace"):
                self._namespaces[name] = metadata.string_map("labels") | {NAME_LABEL: name}
            for *_, template in pod_templates(document.data):
                if (labels := template.child("metadata", "labels")).has(QUEUE_LABEL):
                    at = (*labels.path, QUEUE_LABEL)
                    self._choices.append(_Choice(document, at, namespace, labels.get(QUEUE_LABEL, "")))

    def faults(self) -> Iterator[str]:
        """With no queue at all there are none, since the queues may be kept elsewhere."""
        found: dict[str, None] = {}
        trees, refused = [], set(self._broken)
        for copy in range(max(map(len, self._copies.values()), default=0)):
            given = {name: each[: copy + 1][-1] for name, each in self._copies.items()}
            specs = {name: each.data.get("spec") or {} for name, each in given.items()}
            sound, faults = judge({name: {} for name in self._broken} | specs)
            refused.update(faults)
            for name, fault in faults.items():
                if specs[name].get("parent") not in self._broken:
                    found[given[name].describe(fault)] = None
            trees.append(Tree(sound, self._namespaces))
        yield from found
        for each in self._choices if trees else ():
            messages = [self._refusal(each, tree) for tree in trees]
            if each.queue not in refused and all(messages):
                yield each.document.describe(Fault(each.at, messages[-1]))

    def _refusal(self, choice: _Choice, tree: Tree) -> str:
        """Access is judged only if the files show it: the namespace, and its labels if they matter."""
        answer = tree.resolve(choice.namespace, choice.queue)
        if not isinstance(answer, Condition):
            return ""
        if (queue := tree.queues.get(choice.queue)) is None:
            return answer.message + suggestion(choice.queue, tree.queues)
        selects = queue.spec.namespace_selector != QueueSpec().namespace_selector
        is_known = choice.namespace and (choice.namespace in self._namespaces or not selects)
        return answer.message if queue.children or is_known else ""
