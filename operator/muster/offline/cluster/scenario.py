"""What `explain` and `simulate` work on: a cluster as it is, and what files add to it."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import msgspec

from muster.api.configuration import CONFIGURATION_KIND, KubeSchedulerConfiguration
from muster.api.faults import Fault, FieldPath, InvalidSpec, parse
from muster.api.names import API_VERSION
from muster.api.profile import ProfileSpec
from muster.api.releases import BASELINE, Release
from muster.engine import Watched
from muster.errors import UserError
from muster.framework.gang import CONTROLLER_WATCHES
from muster.objects.dialects.table import DIALECTS, parse_group
from muster.objects.group import PodGroup
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.offline.cluster import timing
from muster.offline.cluster.applied import Applied, Identity, as_applied, identity
from muster.offline.cluster.notes import (
    about_exported_gangs,
    about_exports,
    about_new_objects,
    about_unread,
    about_unread_dialects,
)
from muster.offline.cluster.owners import Owners
from muster.offline.cluster.progress import check_controller
from muster.offline.cluster.queues import about_absent_queues, check_stored, missing_namespaces
from muster.offline.cluster.staged import endless_waits
from muster.offline.files.documents import Document, is_applied
from muster.offline.files.fields import Json, path_in
from muster.offline.queue_sets import is_team_queue
from muster.offline.validate import refuse_faults
from muster.offline.workloads.table import is_workload
from muster.plugins.registry import installed

EPOCH = 946_684_800.0
"""When time starts if nothing in the input has a date: the year 2000."""

# What is read besides pods, nodes, groups, workloads and what plugins watch.
_KINDS = {
    (API_VERSION, "SchedulingProfile"),
    (API_VERSION, "TeamQueue"),
    ("v1", "LimitRange"),
    ("scheduling.k8s.io/v1", "PriorityClass"),
    ("node.k8s.io/v1", "RuntimeClass"),
    ("resource.k8s.io/v1", "ResourceClaimTemplate"),
}
_CONTROLLERS = {(each.api_version, each.kind) for each in CONTROLLER_WATCHES}


@dataclass(slots=True)
class Item:
    """One object of the input, filled in."""

    manifest: Json
    origin: Document | None = None
    """The document that is the object or that brought it about. None if it was read from the cluster."""
    view: Pod | Node | PodGroup | None = None
    arrival: float = 0.0
    """In seconds from the start."""
    at: FieldPath = ()
    """Where in `origin` its template is."""

    @classmethod
    def of(cls, manifest: Json, origin: Document | None = None, at: FieldPath = ()) -> "Item":
        """Raises UserError."""
        item, kind = cls(manifest, origin, at=at), (manifest["apiVersion"], manifest["kind"])
        with item.blamed():
            if kind == ("v1", "Pod"):
                item.view = Pod.parse(manifest)
            elif kind == ("v1", "Node"):
                item.view = Node.parse(manifest)
            elif kind[1] == "PodGroup" and kind[0] in DIALECTS:
                item.view = parse_group(manifest)
            elif kind in _CONTROLLERS:
                check_controller(manifest)
            elif is_team_queue(manifest):
                check_stored(manifest)
        return item

    @property
    def is_new(self) -> bool:
        """Whether it has yet to be applied."""
        return self.origin is not None and not is_applied(self.origin.data)

    @property
    def is_profile(self) -> bool:
        return (self.manifest["apiVersion"], self.manifest["kind"]) == (API_VERSION, "SchedulingProfile")

    @property
    def is_queue(self) -> bool:
        return is_team_queue(self.manifest)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """The core trusts the API server to have checked an object's types, which nothing has for a file."""
        try:
            yield
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            name = f"{self.manifest['kind']} {self.manifest['metadata'].get('name')}"
            faults = error.faults if isinstance(error, InvalidSpec) else [_fault(error, name)]
            if self.origin is None:
                raise UserError(f"{name}: {InvalidSpec(faults)}") from None
            with self.origin.blamed():
                raise InvalidSpec(fault.under(*self.at) for fault in faults) from None


def _fault(error: Exception, name: str) -> Fault:
    if not isinstance(error, msgspec.ValidationError):
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        return Fault((), f"the {name} is malformed: {cause}")
    message, _, where = str(error).partition(" - at `$")
    return Fault(path_in(where), message[:1].lower() + message[1:])


@dataclass
class Scenario:
    items: list[Item]
    start: float
    """In seconds since the epoch."""
    configured: dict[str, ProfileSpec] = field(default_factory=dict)
    """The profiles of a configuration file, by scheduler name."""
    notes: list[str] = field(default_factory=list)
    release: Release = BASELINE
    unread_dialects: list[str] = field(default_factory=list)
    """The API versions of the PodGroups that the cluster does not list."""

    @property
    def pods(self) -> list[Pod]:
        return [item.view for item in self.items if isinstance(item.view, Pod)]

    @property
    def groups(self) -> list[PodGroup]:
        return [item.view for item in self.items if isinstance(item.view, PodGroup)]

    def with_queues(self, documents: Sequence[Document]) -> "Scenario":
        """The same, with the TeamQueues of `documents` in place of its own. Raises UserError."""
        queues = compose([each for each in documents if is_team_queue(each.data)]).items
        stored = [item.manifest for item in self.items if item.is_queue]
        other = replace(self, items=[item for item in self.items if not item.is_queue] + queues)
        outdated = about_absent_queues(self.pods)
        other.notes = [note for note in self.notes if note not in outdated]
        other.complete_queues(stored)
        return other

    def complete_queues(self, stored: Sequence[Json]) -> None:
        """Adds namespaces to select from. An edit of a `stored` queue keeps its status and past usage."""
        statuses = {each["metadata"].get("name"): each.get("status") for each in stored}
        for item in self.items:
            if item.is_queue and item.is_new:
                item.manifest["status"] = statuses.get(item.manifest["metadata"]["name"]) or {}
        manifests = [item.manifest for item in self.items]
        self.items += map(Item.of, missing_namespaces(manifests, self.pods, self.notes))

    def go_without(self, api_versions: Iterable[str]) -> None:
        """The cluster does not list these kinds of PodGroup. One that the files bring is still read."""
        brought = {group.api_version for group in self.groups}
        self.unread_dialects = [each for each in api_versions if each not in brought]
        self.notes += about_unread_dialects(self.unread_dialects, self.pods)


def compose(
    documents: Sequence[Document], live: Sequence[Json] | None = None, namespace: str = "default"
) -> Scenario:
    """The documents applied on top of the `live` cluster's objects. Raises UserError."""
    configured: dict[str, ProfileSpec] = {}
    for document in documents:
        with document.blamed():
            is_new = not is_applied(document.data)
        if is_new:
            refuse_faults(document)
        if document.kind == CONFIGURATION_KIND:
            configured |= parse(KubeSchedulerConfiguration, document.data).profile_specs()
    notes: list[str] = []
    applied = as_applied(documents, namespace, live or (), notes)
    items = {identity(manifest): Item.of(manifest) for manifest in live or ()}
    items |= _items(applied, notes)
    _refuse_copies(items.values())
    scenario = Scenario(list(items.values()), time.time(), configured, notes)
    if waits := {each.data["metadata"]["uid"]: each.wait for each in applied if each.wait}:
        endless = endless_waits(scenario.pods, scenario.groups, waits, notes)
        scenario.items = [
            item for item in scenario.items if waits.get(item.manifest["metadata"].get("uid")) not in endless
        ]
    if exported := [item.manifest for item in scenario.items if item.origin and not item.is_new]:
        notes += about_exports(exported, Owners(item.manifest for item in scenario.items), scenario.pods)
    if any(item.is_queue for item in scenario.items):
        dumped = (each.data for each in documents if is_team_queue(each.data) and is_applied(each.data))
        scenario.complete_queues([*filter(is_team_queue, live or ()), *dumped])
    else:
        notes += about_absent_queues(scenario.pods)
    if live is None:
        notes += (
            about_exported_gangs((item.manifest for item in scenario.items), scenario.pods)
            if exported
            else ()
        )
        moments = (moment for pod in scenario.pods for moment in (pod.created, pod.started, pod.ended))
        scenario.start = max(filter(None, moments), default=EPOCH)
    return scenario


def _items(applied: Sequence[Applied], notes: list[str]) -> dict[Identity, Item]:
    """Those of the objects that bear on scheduling."""
    read = _KINDS | {(watch.api_version, watch.kind) for watch in Watched(installed())}
    items, new, unread = {}, [], []
    for each in applied:
        item, key = Item.of(each.data, each.origin, each.at), identity(each.data)
        group, kind = key[:2]
        if (
            item.view
            or is_workload(each.data)
            or read & {(each.data["apiVersion"], kind), (f"{group}/*", kind)}
        ):
            items[key] = item
            if item.is_new:
                item.arrival = _arrival(item, each.origin)
                new += [each] if each.is_given else []
        elif each.is_given and (item.is_new or any(kind == known for _, known in read)):
            unread.append(each.data)
    notes += about_new_objects(new) + about_unread(unread)
    return items


def _refuse_copies(items: Iterable[Item]) -> None:
    """The core tells pods apart by UID, which one that was copied and renamed still shares."""
    first: dict[str, Pod] = {}
    for item in items:
        if isinstance(pod := item.view, Pod) and first.setdefault(pod.uid, pod) is not pod:
            with item.blamed():
                message = f"is that of the pod {first[pod.uid].key}; remove it to make this a new pod"
                raise InvalidSpec([Fault(("metadata", "uid"), message)])


def _arrival(item: Item, origin: Document) -> float:
    """Also checks the other annotations of time, while there is a line to blame."""
    with origin.blamed():
        arrival = timing.annotated_seconds(origin.data, timing.ARRIVAL_SECONDS)
    if isinstance(item.view, Pod) and item.view.annotations:
        with item.blamed():
            timing.annotated_seconds(item.manifest, timing.RUN_SECONDS)
            timing.annotated_seconds(item.manifest, timing.SHUTDOWN_SECONDS)
            arrival = arrival or timing.annotated_seconds(item.manifest, timing.ARRIVAL_SECONDS)
    return arrival or 0.0
