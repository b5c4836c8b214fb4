"""`shadow` without its watches: a test plays the cluster and the other scheduler, and sets the clock."""

from msgspec.structs import replace

from muster.objects.dialects.table import parse_group
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.plugins.registry import built_in
from muster.shadow.gangs import GangWatch
from muster.shadow.judge import RACE_SECONDS, Judge
from muster.shadow.mirror import Mirror
from muster.shadow.profiles import choose
from tests.builders import pod, profile
from tests.offline.scenes import documents


def theirs(name, *requests, scheduler="default-scheduler", **fields):
    return pod(name, *requests, scheduler=scheduler, **fields)


class Onlooker:
    def __init__(self, *manifests, spec=None):
        self.now, self.pods = 1000.0, {}
        self.gangs = GangWatch(lambda: self.now, {"muster"})
        self.mirror = Mirror(built_in(), lambda: self.now, self.gangs)
        chosen = choose(None, documents(profile("tried", **spec or {})), [], built_in())
        self.judge = Judge(self.mirror, self.mirror.instantiate(chosen), {"muster"})
        self.judge.is_open = True
        self.add(*manifests)
        self.wait(60)

    def add(self, *manifests):
        for manifest in manifests:
            name = manifest["metadata"]["name"]
            manifest["metadata"]["uid"] = name
            if manifest["kind"] == "Pod":
                self.pods[name] = Pod.parse(manifest)
                self.update(name)
            elif manifest["kind"] == "Node":
                self.mirror.update_node(Node.parse(manifest))
            elif manifest["kind"] == "PodGroup":
                self.mirror.update_group(parse_group(manifest))
            else:
                self.mirror.update_object(manifest["kind"], manifest)

    def update(self, name, **changes):
        self.pods[name] = replace(self.pods[name], **changes)
        self.mirror.update_pod(self.pods[name])

    def bind(self, **nodes):
        for name, node_name in nodes.items():
            self.update(name, node_name=node_name)

    def delete(self, name):
        self.mirror.delete_pod(self.pods.pop(name).uid)

    def wait(self, seconds=RACE_SECONDS):
        """Returns the verdicts that have become final, by the pod's name."""
        self.gangs.recount()
        self.now += seconds
        self.mirror.drain()
        return {each.pod.removeprefix("default/"): each for each in self.judge.take_verdicts()}

    def outcomes(self):
        return {name: each.outcome for name, each in self.wait().items()}
