"""The PodGroup that an operator creates for a workload's pods."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from muster.api.names import COMMUNITY_API_VERSION, MIN_MEMBER_ANNOTATION, POD_GROUP_LABEL
from muster.api.volcano import API_VERSION, GROUP_ANNOTATION
from muster.objects.quantity import amount, describe
from muster.offline.files.fields import Fields, Json
from muster.offline.workloads.expansion import Expansion, Made, owned


def add_community_group(expansion: Expansion, pods: Iterable[Made], spec: Json) -> None:
    _add(expansion, COMMUNITY_API_VERSION, expansion.name, spec)
    for pod in pods:
        pod.data["metadata"]["labels"][POD_GROUP_LABEL] = expansion.name


def add_volcano_group(expansion: Expansion, name: str, pods: list[Made], spec: Json) -> None:
    _add(expansion, API_VERSION, name, spec)
    for pod in pods:
        pod.data["metadata"]["annotations"][GROUP_ANNOTATION] = name


def declares_a_gang(pod: Made) -> bool:
    """Whether it does so in a way that goes before any group of an operator's."""
    metadata = pod.data["metadata"]
    return POD_GROUP_LABEL in metadata["labels"] or MIN_MEMBER_ANNOTATION in metadata["annotations"]


def _add(expansion: Expansion, api_version: str, name: str, spec: Json) -> None:
    expansion.add(owned(api_version, "PodGroup", name, Fields({"spec": spec}), expansion.workload))


def total_requests(pods: Iterable[Made]) -> dict[str, str]:
    """What the pods' containers ask for, as `minResources`. A limit stands for a missing request."""
    total: Counter[str] = Counter()
    for pod in pods:
        for container in Fields(pod.data, pod.at).child("spec").children("containers"):
            resources = container.child("resources")
            for name, quantity in (resources.child("limits").data | resources.child("requests").data).items():
                with suppress(ValueError, TypeError):  # Filling in the pod refuses it, with its place.
                    total[name] += amount(name, quantity)
    return {name: describe(name, units) for name, units in total.items()}
