"""Documents as a cluster would hold them a moment after `kubectl apply`."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from muster.api.faults import Fault, FieldPath, InvalidSpec
from muster.offline.cluster.defaults import Defaults
from muster.offline.cluster.owners import controller_of
from muster.offline.files.documents import Document, is_applied
from muster.offline.files.fields import Fields, Json
from muster.offline.workloads.claims import claims_for
from muster.offline.workloads.expansion import Expansion, Made, Wait, required, title, uid_for
from muster.offline.workloads.table import expand, is_workload

MAX_CREATED = 500_000

Identity = tuple[str, str, str, str]
# A controller that finds one of these under the name that it wants goes on with it.
_REUSED = ("PersistentVolumeClaim", "PodGroup")


@dataclass(frozen=True)
class Applied:
    data: Json
    origin: Document
    """The document that is this object, or the workload that brought it about."""
    at: FieldPath = ()
    """Where its template is in `origin`."""
    wait: Wait | None = None
    is_given: bool = False
    """Whether `origin` is this very object."""


def as_applied(
    documents: Sequence[Document],
    namespace: str = "default",
    cluster: Sequence[Json] = (),
    notes: list[str] | None = None,
) -> list[Applied]:
    """Each object filled in, and followed by what controllers would create for it. Raises UserError.

    What came out of a cluster is taken as it is, since what it owns exists already. Of two objects with one
    name the later counts. `cluster` holds objects that exist but are not wanted in the result, such as
    PriorityClasses. Documents that are no API objects, such as a Kustomization, are passed over. `notes` is
    told where a cluster would do otherwise.
    """
    objects = [document for document in documents if document.kind or document.api_version]
    defaults = Defaults(cluster, namespace)
    for document in objects:
        with document.blamed():
            defaults.learn(document.data)

    existing = {identity(data): data for data in cluster}
    given: dict[Identity, Applied] = {}
    for document in objects:
        with document.blamed():
            if not (document.kind and document.api_version):
                raise InvalidSpec([Fault(("apiVersion" if document.kind else "kind",), "is required")])
            if document.kind not in ("Kustomization", "Component", "KubeSchedulerConfiguration"):
                data = defaults.apply(document.data)
                required(Fields(data).child("metadata"), "name")
                given[identity(data)] = Applied(data, document, is_given=True)
                if is_applied(document.data):
                    existing[identity(data)] = data

    expansions = _expand(given, existing)
    everything = existing | {key: each.data for key, each in given.items()}
    _settle_names(list(expansions.values()), dict(everything))
    templates = {key[2:]: data for key, data in everything.items() if key[1] == "ResourceClaimTemplate"}
    result: dict[Identity, Applied] = {}
    for key, each in given.items():
        result.setdefault(key, each)
        if expansion := expansions.get(key):
            with each.origin.blamed():
                for made in _filled_in(expansion, defaults):
                    result[identity(made.data)] = Applied(made.data, each.origin, made.at, made.wait)
                for made in _claims(expansion, templates, defaults):
                    if identity(made.data) not in everything:
                        result[identity(made.data)] = Applied(made.data, each.origin, made.at, made.wait)
            if notes is not None:
                notes += expansion.notes
    return list(result.values())


def _expand(given: dict[Identity, Applied], existing: dict[Identity, Json]) -> dict[Identity, Expansion]:
    expansions, total = {}, 0
    for key, each in given.items():
        if not is_applied(each.origin.data):
            with each.origin.blamed():
                expansion = expansions[key] = expand(each.data)
                if (total := total + len(expansion.made)) > MAX_CREATED:
                    raise InvalidSpec([Fault((), f"the workloads make more than {MAX_CREATED:,} objects")])
            if key in existing and is_workload(each.data):
                expansion.note(
                    "exists already. The file's pods come on top of its own, or replace their namesakes"
                )
    return expansions


def _settle_names(expansions: list[Expansion], taken: dict[Identity, Json]) -> None:
    """No two objects may have one name.

    A generated name gives way. Any other object replaces what its controller made before, as in a rollout,
    and otherwise is not made.
    """
    for expansion in expansions:
        kept, refused, lost = [], [], set()
        for made in expansion.made:
            metadata, key = made.data["metadata"], identity(made.data)
            if any(owner["uid"] in lost for owner in metadata.get("ownerReferences", ())):
                lost.add(metadata["uid"])
            elif "generateName" in metadata:
                kept.append(made)
            elif key not in taken or _is_successor(made.data, taken[key]):
                taken[key] = made.data
                kept.append(made)
            elif key[1] not in _REUSED:
                lost.add(metadata["uid"])
                refused.append(made.data)
        expansion.made = kept
        if refused:
            others = f" and {len(refused) - 1} more" * (len(refused) > 1)
            expansion.note(f"cannot create the {title(refused[0])}{others}: the name is taken")
    for made in (made for expansion in expansions for made in expansion.made):
        if "generateName" in (metadata := made.data["metadata"]):
            name, suffixes = metadata["name"], itertools.count(2)
            while identity(made.data) in taken:
                metadata["name"] = f"{name}-{next(suffixes)}"
                metadata["uid"] = uid_for("v1", "Pod", metadata["namespace"], metadata["name"])
            taken[identity(made.data)] = made.data


def _is_successor(new: Json, old: Json) -> bool:
    controller = controller_of(new)
    return is_applied(old) and controller is not None and controller == controller_of(old)


def _filled_in(expansion: Expansion, defaults: Defaults) -> Iterator[Made]:
    for made in expansion.made:
        with _under(made.at):
            made.data = defaults.apply(made.data)
        yield made


def _claims(
    expansion: Expansion, templates: dict[tuple[str, str], Json], defaults: Defaults
) -> Iterator[Made]:
    """Those of a workload's pods, or of a bare pod."""
    for pod in (Made(expansion.workload), *expansion.made):
        if (pod.data["apiVersion"], pod.data["kind"]) == ("v1", "Pod"):
            with _under(pod.at):
                for claim in claims_for(pod.data, templates):
                    yield Made(defaults.apply(claim), pod.at, pod.wait)


@contextmanager
def _under(path: FieldPath) -> Iterator[None]:
    try:
        yield
    except InvalidSpec as error:
        raise InvalidSpec(fault.under(*path) for fault in error.faults) from None


def identity(data: Json) -> Identity:
    root = Fields(data)
    metadata = root.child("metadata")
    group = root.get("apiVersion", "").rpartition("/")[0]
    return group, root.get("kind", ""), metadata.get("namespace", ""), metadata.get("name", "")
