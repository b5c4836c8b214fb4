"""A cluster that notebooks have fragmented, under a profile with Defragmentation."""

import itertools

from tests.builders import manifest, node, pod
from tests.engine.cast import declared
from tests.engine.oracle import name
from tests.engine.teams import Shared
from tests.world import owned_by


def defragmenting(**args):
    plugins = {"multiPoint": {"enabled": [{"name": "Defragmentation"}]}}
    return {
        "muster": {
            "plugins": plugins,
            "pluginConfig": [{"name": "Defragmentation", "args": {"mode": "Move"} | args}],
        }
    }


def notebook(key, at=None, kind="ReplicaSet", annotations=None, **fields):
    """The one pod of a controller of the same name."""
    fields = {
        "gpus": 1,
        "labels": {"app": "notebook"},
        "annotations": declared(movable="true") | (annotations or {}),
    } | fields
    return owned_by(key, pod(key, node=at, **fields), kind=kind)[0]


def budget(allowed):
    fields = {
        "spec": {"selector": {"matchLabels": {"app": "notebook"}}},
        "status": {"disruptionsAllowed": allowed},
    }
    return manifest("policy/v1", "PodDisruptionBudget", "notebooks", "default", **fields)


def scattered(count, **fields):
    """Nodes of 4 GPUs, with a notebook on each."""
    return [
        each
        for at in range(count)
        for each in (node(f"n{at}", gpus=4), notebook(f"nb{at}", f"n{at}", **fields))
    ]


class Fragmented(Shared):
    """Its controllers replace a pod as soon as it is terminating."""

    numbers = itertools.count()

    def __init__(self, *manifests, seed=0, **args):
        self.replaced = set()
        super().__init__(*manifests, profiles=defragmenting(**args), seed=seed)

    def replace(self, **changes):
        for key in set(self.terminating()) - self.replaced:
            self.replaced.add(key)
            old = self.get(key)
            metadata = {
                each: old["metadata"][each]
                for each in ("namespace", "labels", "annotations", "ownerReferences")
            }
            metadata["name"] = f"{name(old).partition('.')[0]}.{next(self.numbers)}"
            spec = {each: value for each, value in old["spec"].items() if each != "nodeName"} | changes
            self.add({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        return self

    def finish_moves(self):
        while self.terminating():
            while set(self.terminating()) - self.replaced:
                self.replace()
            self.let_victims_go()
        return self
