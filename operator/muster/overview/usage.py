"""What each queue and each namespace uses and waits for."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct

from muster.engine import View
from muster.objects.pod import Pod
from muster.overview.resources import plain
from muster.state.placement import PlacementState


class QueueAmounts(Struct):
    """One counted resource of a TeamQueue, in cores, bytes or units."""

    used: float
    guaranteed: float
    share: float
    limit: float | None
    pending: float


class QueueUsage(Struct):
    name: str
    parent: str | None
    depth: int
    waiting: int
    """Lone pods and gangs."""
    resources: dict[str, QueueAmounts]


class NamespaceAmounts(Struct):
    used: float
    pending: float


class NamespaceUsage(Struct):
    """The pods that one namespace has in one queue, or outside all queues."""

    name: str
    queue: str | None
    resources: dict[str, NamespaceAmounts]


def by_queue(view: View) -> list[QueueUsage]:
    """Each parent is followed by its children, whose amounts it includes."""
    reports = view.queues()
    children: defaultdict[str | None, list[str]] = defaultdict(list)
    for name in sorted(reports):
        children[reports[name].parent].append(name)

    def beneath(parent: str | None, depth: int) -> Iterator[QueueUsage]:
        for name in children[parent]:
            resources = {
                str(measure): QueueAmounts(
                    plain(measure.resource, each.used),
                    plain(measure.resource, each.guaranteed),
                    plain(measure.resource, each.share),
                    None if each.limit is None else plain(measure.resource, each.limit),
                    plain(measure.resource, each.pending),
                )
                for measure, each in reports[name].resources.items()
            }
            yield QueueUsage(name, parent, depth, reports[name].waiting, resources)
            yield from beneath(name, depth + 1)

    return list(beneath(None, 0))


def running_pods(view: View) -> list[Pod]:
    """The unfinished pods that have a node, whoever bound them."""
    assumed = PlacementState.ASSUMED
    return [each.pod for each in view.cluster.placements.values() if each.state >= assumed]


def by_namespace(
    view: View, resources: Sequence[str], queue_of: Callable[[str], str | None] = lambda uid: None
) -> list[NamespaceUsage]:
    """The largest users of the first resource come first. With `queue_of`, a namespace is split by queue."""

    def totals(pods: Iterable[Pod]) -> defaultdict[tuple[str, str | None], Counter[str]]:
        alike = Counter([(pod.namespace, queue_of(pod.uid), pod.requests) for pod in pods])
        found: defaultdict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
        for (namespace, queue, requests), count in alike.items():
            amounts = found[namespace, queue]
            for resource, amount in requests.amounts:
                amounts[resource] += count * amount
        return found

    used, pending = totals(running_pods(view)), totals(view.pending_pods())
    keys = sorted({*used, *pending}, key=lambda key: ([-used[key][each] for each in resources], str(key)))
    return [
        NamespaceUsage(
            *key,
            {
                each: NamespaceAmounts(plain(each, used[key][each]), plain(each, pending[key][each]))
                for each in resources
                if used[key][each] or pending[key][each]
            },
        )
        for key in keys
    ]
