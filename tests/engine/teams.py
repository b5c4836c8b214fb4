"""Builders for scenarios of TeamQueues. Each queue is open to the namespace of its own name."""

import itertools
from collections import Counter

from muster.api.names import QUEUE_ANNOTATION, STRENGTH_ANNOTATION
from tests.builders import GPU, pod, pod_group
from tests.engine.oracle import is_live, name, node_of
from tests.world import World


def singles(team, count, prefix=None, **fields):
    return [
        pod(f"{prefix or team}-{index}", namespace=team, **{"gpus": 1} | fields) for index in range(count)
    ]


def team_gang(team, gang, size, minimum=None, **fields):
    return [
        pod_group(gang, minimum or size, namespace=team),
        *singles(team, size, gang, group=gang, **fields),
    ]


def gpus_of(manifest):
    return int(manifest["spec"]["containers"][0]["resources"].get("requests", {}).get(GPU, 0))


class Shared(World):
    """A cluster whose controllers make every victim anew."""

    serials = itertools.count()

    def rest(self, seconds=1000):
        """Until nobody has been evicted for so long."""
        for _ in range(50):
            if not any(self.terminating() or self.advance(50).terminating() for _ in range(seconds // 50)):
                return self
            self.remake(*self.terminating())
        raise AssertionError(f"the evictions do not stop: {self.evicted[-20:]}")

    def remake(self, *names):
        copies = []
        for old in map(self.get, names):
            metadata = {
                key: old["metadata"][key] for key in ("namespace", "labels") if key in old["metadata"]
            }
            metadata["name"] = f"{name(old).partition('.')[0]}.{next(self.serials)}"
            metadata["annotations"] = {
                key: value
                for key, value in old["metadata"].get("annotations", {}).items()
                if key not in (QUEUE_ANNOTATION, STRENGTH_ANNOTATION)
            }
            spec = {key: value for key, value in old["spec"].items() if key != "nodeName"}
            copies.append({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        return self.delete(*names).add(*copies)

    def use(self):
        """The GPUs of each namespace's running pods."""
        used = Counter()
        for each in self.all():
            if node_of(each) and is_live(each):
                used[each["metadata"]["namespace"]] += gpus_of(each)
        return dict(+used)

    def charged(self):
        """The first counted resource, as each leaf is charged for it."""
        leaves = {key: each for key, each in self.scheduler.view().queues().items() if each.is_leaf}
        return dict(+Counter({key: next(iter(each.resources.values())).used for key, each in leaves.items()}))

    def reason(self, pod_name):
        return self.condition(pod_name).get("reason")
