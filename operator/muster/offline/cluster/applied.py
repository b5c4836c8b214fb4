"""Documents as a cluster would hold them a moment after `kubectl apply`."""

from collections.abc import Sequence
from dataclasses import dataclass

from muster.api.faults import Fault, InvalidSpec
from muster.offline.cluster.defaults import Defaults, is_applied
from muster.offline.cluster.workloads import claims_for, expand, template_path
from muster.offline.files.documents import Document
from muster.offline.files.fields import Fields, Json

MAX_CREATED = 500_000

_Identity = tuple[str, str, str, str]


@dataclass(frozen=True)
class Applied:
    data: Json
    origin: Document
    """The document that is this object, or the workload that brought it about."""


def as_applied(
    documents: Sequence[Document], namespace: str = "default", cluster: Sequence[Json] = ()
) -> list[Applied]:
    """Each object filled in, and followed by what controllers would create for it. Raises UserError.

    What came out of a cluster is taken as it is, since what it owns exists already. Of two objects with one
    name the later counts. `cluster` holds objects that exist but are not wanted in the result, such as
    PriorityClasses. Documents that are no API objects, such as a Kustomization, are passed over.
    """
    objects = [document for document in documents if document.kind or document.api_version]
    defaults = Defaults(cluster, namespace)
    for document in objects:
        with document.blamed():
            defaults.learn(document.data)

    given: dict[_Identity, Applied] = {}
    for document in objects:
        with document.blamed():
            if not (document.kind and document.api_version):
                raise InvalidSpec([Fault(("apiVersion" if document.kind else "kind",), "is required")])
            if document.kind not in ("Kustomization", "Component", "KubeSchedulerConfiguration"):
                data = defaults.apply(document.data)
                given[identity(data)] = Applied(data, document)

    existing = {identity(data): data for data in cluster} | {key: each.data for key, each in given.items()}
    templates = {key[2:]: data for key, data in existing.items() if key[1] == "ResourceClaimTemplate"}
    result = []
    for each in given.values():
        result.append(each)
        if not is_applied(each.origin.data):
            with each.origin.blamed():
                for data in _created_for(each.data, templates, defaults):
                    # A StatefulSet reuses the claims that it finds.
                    taken = existing if data["kind"] == "PersistentVolumeClaim" else given
                    if identity(data) not in taken:
                        result.append(Applied(data, each.origin))
                if len(result) > len(given) + MAX_CREATED:
                    raise InvalidSpec([Fault((), f"the workloads make more than {MAX_CREATED:,} objects")])
    return result


def _created_for(data: Json, templates: dict[tuple[str, str], Json], defaults: Defaults) -> list[Json]:
    created = expand(data, defaults)
    pods = [pod for pod in (data, *created) if pod["kind"] == "Pod"]
    try:
        return created + [claim for pod in pods for claim in claims_for(pod, templates, defaults)]
    except InvalidSpec as error:
        raise InvalidSpec(fault.under(*template_path(data) or ()) for fault in error.faults) from None


def identity(data: Json) -> _Identity:
    root = Fields(data)
    metadata = root.child("metadata")
    group = root.get("apiVersion", "").rpartition("/")[0]
    return group, root.get("kind", ""), metadata.get("namespace", ""), metadata.get("name", "")
