"""The GPU pods that have been seen lately, and the classes that are typical of them."""

from collections import OrderedDict, defaultdict

from muster.plugins.gpu_fragmentation.needs import PodClass

# By then a pod counts for a sixteenth of a new one.
_HALF_LIVES_KEPT = 4


class History:
    """A pod counts once, however often it is attempted, and for half as much every `half_life` pods."""

    def __init__(self, half_life: int) -> None:
        self.capacity = _HALF_LIVES_KEPT * half_life
        self._half_life = half_life
        self._classes: OrderedDict[str, PodClass] = OrderedDict()
        """By the pod's UID, the oldest first."""
        self._news = 0

    def __contains__(self, uid: str) -> bool:
        return uid in self._classes

    def add(self, uid: str, pod_class: PodClass) -> None:
        self._classes[uid] = pod_class
        self._news += 1
        if len(self._classes) > self.capacity:
            self._classes.popitem(last=False)

    @property
    def has_drifted(self) -> bool:
        """Whether enough pods have come since `typical` was called to make its answer worth renewing."""
        return 3 * self._news > min(len(self._classes), self._half_life)

    def typical(self, limit: int) -> dict[PodClass, float]:
        """The classes that ask for the most GPUs, each with its share of what they ask for together."""
        self._news = 0
        demand: defaultdict[PodClass, float] = defaultdict(float)
        weight, fading = 1.0, 0.5 ** (1 / self._half_life)
        for pod_class in reversed(self._classes.values()):
            demand[pod_class] += weight * pod_class.need.gpus
            weight *= fading
        largest = sorted(demand, key=demand.__getitem__, reverse=True)[:limit]
        total = sum(demand[each] for each in largest)
        return {each: demand[each] / total for each in largest}
