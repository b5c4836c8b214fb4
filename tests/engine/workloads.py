"""Models of the Job, Deployment and StatefulSet controllers, each of which runs one gang in a World."""

import itertools

from muster.objects.ranks import JOB_INDEX_LABEL
from muster.objects.times import timestamp
from tests.builders import RACK, pod, pod_group
from tests.engine.cast import controller, declared
from tests.engine.oracle import is_live, name, node_of, phase
from tests.world import owned_by

POD_INDEX = "apps.kubernetes.io/pod-index"
REVISION = "pod-template-hash"


class Workload:
    """`size` pods, of which `minimum` are the quorum, in segments of `segment` ranks if that is given."""

    kind = index_label = None

    def __init__(self, world, gang, size, minimum, segment, rng, **fields):
        self.world, self.gang, self.size, self.minimum, self.segment = world, gang, size, minimum, segment
        self.fields, self.serials = fields, itertools.count()
        self.completed = set()
        self.in_racks = bool(segment) and rng.random() < 0.7
        restart = rng.choice((None, 100))
        if rng.random() < 0.5:
            values = {
                "min_member": minimum,
                "segment_size": segment,
                "segment_topology": RACK if self.in_racks else None,
                "restart_broken_after_seconds": restart,
            }
            fields["annotations"] |= declared(**{key: each for key, each in values.items() if each})
            return
        fields["group"] = gang
        spec = {"restartBrokenAfterSeconds": restart} if restart else {}
        if segment:
            spec["segments"] = {"size": segment} | ({"requiredTopology": RACK} if self.in_racks else {})
        world.add(pod_group(gang, minimum, **spec), settle=False)

    def pods(self):
        return [each for each in self.world.all() if name(each).startswith(f"{self.gang}-")]

    def live(self):
        return list(filter(is_live, self.pods()))

    def rank(self, manifest):
        return int(manifest["metadata"]["labels"][self.index_label])

    def create(self, labels, owner=None):
        made = pod(f"{self.gang}-{next(self.serials)}", labels=labels, **self.fields)
        self.world.add(*owned_by(owner or self.gang, made, kind=self.kind), settle=False)

    def delete(self, manifest):
        manifest["metadata"]["deletionTimestamp"] = timestamp(self.world.now + 30)
        self.world.store(manifest)
        if not node_of(manifest):
            self.world.delete(name(manifest), settle=False)

    def is_done_changing(self):
        return True

    def resume(self):
        pass


class Job(Workload):
    """An Indexed Job. It counts every clean exit but those of pods that it deleted itself."""

    kind, index_label = "Job", JOB_INDEX_LABEL

    def __init__(self, *arguments, **fields):
        super().__init__(*arguments, restartPolicy="Never", **fields)
        self.is_suspended, self.untracked, self.stored = False, set(), None

    def change(self, rng):
        self.is_suspended = not self.is_suspended

    def resume(self):
        self.is_suspended = False

    def reconcile(self):
        self.completed |= {
            self.rank(each)
            for each in self.pods()
            if phase(each) == "Succeeded" and name(each) not in self.untracked
        }
        status = {
            "succeeded": len(self.completed),
            "completedIndexes": ",".join(map(str, sorted(self.completed))),
        }
        if self.stored != (self.is_suspended, status):
            self.stored = (self.is_suspended, status)
            spec = {"completions": self.size, "parallelism": self.size, "suspend": self.is_suspended}
            self.world.add(controller(self.gang, status=status, **spec), settle=False)
        if self.is_suspended:
            for each in self.live():
                self.untracked.add(name(each))
                self.delete(each)
            return
        busy = {self.rank(each) for each in self.pods() if phase(each) not in ("Succeeded", "Failed")}
        for rank in sorted(set(range(self.size)) - self.completed - busy):
            self.create({self.index_label: str(rank)})


class StatefulSet(Workload):
    kind, index_label = "StatefulSet", POD_INDEX

    def change(self, rng):
        self.size = self.minimum + rng.randrange(3) * (self.segment or 1)

    def reconcile(self):
        for rank in sorted(set(range(self.size)) - set(map(self.rank, self.pods()))):
            self.create({self.index_label: str(rank)})
        for each in self.live():
            if self.rank(each) >= self.size:
                self.delete(each)


class Deployment(Workload):
    """It rolls out with a surge of one, and at most one pod unavailable."""

    kind, revision = "ReplicaSet", 0

    def change(self, rng):
        self.revision += 1

    def old(self):
        return [each for each in self.live() if each["metadata"]["labels"][REVISION] != str(self.revision)]

    def is_done_changing(self):
        return not self.old()

    def reconcile(self):
        live, old = self.live(), self.old()
        new = [each for each in live if each not in old]
        for _ in range(min(self.size - len(new), self.size + 1 - len(live))):
            self.create({REVISION: str(self.revision)}, f"{self.gang}-{self.revision}")
            return
        may_go = len(live) - (self.size - 1) - sum(not node_of(each) for each in new)
        for each in sorted(old, key=lambda each: bool(node_of(each)))[: max(may_go, 0)]:
            self.delete(each)
