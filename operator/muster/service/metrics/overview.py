"""The figures of `muster top` as gauges, of which there are only so many however large the cluster."""

from collections.abc import Iterator, Sequence

from prometheus_client.core import GaugeMetricFamily, Metric

from muster.engine import View
from muster.overview.capacity import Capacity, NodeGroup, rack_label
from muster.overview.resources import is_gpu
from muster.overview.usage import by_namespace

MAX_NAMESPACES = 100
MAX_RACKS = 100
MAX_RESOURCES = 6

_STATES = ("used", "kept", "unavailable", "free")


def overview_gauges(view: View) -> Iterator[Metric]:
    capacity = Capacity(view)
    resources = capacity.resources[:MAX_RESOURCES]
    yield from _of_nodes("cluster", [capacity.whole()], resources)

    label = rack_label(view.cluster.nodes)
    gpus = list(filter(is_gpu, resources))
    groups = capacity.by_label(label) if label else [capacity.whole()]
    racks = [each for each in groups if not each.resources.keys().isdisjoint(gpus)]
    yield from _of_nodes("rack", racks[:MAX_RACKS], gpus, "rack")
    yield GaugeMetricFamily("muster_racks_omitted", "Racks that have no series.", len(racks[MAX_RACKS:]))

    namespaces = by_namespace(view, resources)
    for field, pods in (("used", "bound"), ("pending", "waiting")):
        family = GaugeMetricFamily(
            f"muster_namespace_{field}",
            f"What a namespace's {pods} pods request, in cores, bytes or units.",
            labels=("tenant", "resource"),
        )
        for namespace in namespaces[:MAX_NAMESPACES]:
            for resource, amounts in namespace.resources.items():
                family.add_metric((namespace.name, resource), getattr(amounts, field))
        yield family
    yield GaugeMetricFamily(
        "muster_namespaces_omitted", "Namespaces that have no series.", len(namespaces[MAX_NAMESPACES:])
    )


def _of_nodes(scope: str, groups: Sequence[NodeGroup], resources: Sequence[str], *key: str) -> list[Metric]:
    """`key` is the label that names a group, if there may be several."""
    amounts = GaugeMetricFamily(
        f"muster_{scope}_resources",
        f"What the {scope}'s nodes offer, by its state, in cores, bytes or units.",
        labels=(*key, "resource", "state"),
    )
    stranded = GaugeMetricFamily(
        f"muster_{scope}_stranded_gpus",
        "Free GPUs that the waiting work cannot use.",
        labels=(*key, "resource"),
    )
    gangs = GaugeMetricFamily(
        f"muster_{scope}_gang_capacity",
        "The members of the largest gang that the free GPUs would take.",
        labels=(*key, "resource", "gpus_per_member"),
    )
    for group in groups:
        for resource in (each for each in resources if each in group.resources):
            found, labels = group.resources[resource], (*(group.name for _ in key), resource)
            for state in _STATES:
                amounts.add_metric((*labels, state), getattr(found, state))
            if found.stranded is not None:
                stranded.add_metric(labels, found.stranded)
            for size, members in (found.largest_gang or {}).items():
                gangs.add_metric((*labels, str(size)), members)
    return [amounts, stranded, gangs]
