"""Stores a case in a real cluster, and has both schedulers decide its pods."""

import json
import re
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace

from e2e.harness.cluster import Cluster
from e2e.harness.janitor import Janitor
from e2e.harness.stage import SYSTEM_NAMESPACES
from e2e.parity.ablation import Panel
from e2e.parity.cases import Case
from e2e.parity.generator import UID_PREFIX, uid_of
from e2e.parity.outcome import Outcome, Prediction, differences, reword
from e2e.parity.pods import started
from e2e.parity.reference import Reference, key_of
from e2e.parity.vocabulary import FIXTURES
from muster.kube.resources import for_kind
from muster.sandbox.control_plane import NEWER_API
from muster.sandbox.install import for_each

GATED = {"schedulingGates": [{"name": "parity.muster.dev/turn"}]}
FIRST_BOUND_SERIAL = 1000


@dataclass
class Decision:
    cluster: Cluster
    case: Case
    """The cluster as it was just then, and this pod alone."""
    theirs: Outcome
    ours: Prediction
    choices: dict = field(default_factory=dict)
    written: dict = field(default_factory=dict)
    deciding_rules: set = field(default_factory=set)
    faults: list = field(default_factory=list)

    @property
    def pod(self):
        return self.case.pending[0]

    @property
    def generators(self):
        return self.case.generators.get(self.pod["metadata"]["name"], ())

    def get(self, kind, namespace, name):
        return self.written.get((kind, namespace, name))


class Arena:
    """`registry` holds the plugins that muster decides with."""

    def __init__(self, cluster, registry):
        self._cluster = cluster
        self._registry = registry
        cluster.create(*FIXTURES)
        self._janitor = Janitor(cluster.client, SYSTEM_NAMESPACES)
        cluster.run(self._janitor.remember())

    @contextmanager
    def play(self, case):
        """Gives an iterator of Decisions."""
        cluster = self._cluster
        try:
            uids = cluster.run(self._store(case))
            with closing(Reference(cluster, case.profiles, case.gates)) as reference:
                candidate = Panel(self._registry, case)
                for kind in candidate.kinds:
                    for manifest in _listed(cluster, kind):
                        candidate.update(manifest)
                yield map(Match(cluster, case, uids, reference, candidate).decide, case.pending)
        finally:
            cluster.run(self._janitor.sweep())

    async def _store(self, case):
        """Returns the UID of each pod, by its placeholder."""
        client, uids = self._cluster.client, {}

        async def store(manifest):
            resource, metadata = self._cluster.resource(manifest), manifest["metadata"]
            where = (metadata["name"], metadata.get("namespace"))
            stored = await client.create(resource, manifest)
            if manifest.get("status") and manifest["kind"] != "Node":
                status = {"status": manifest["status"]}
                await client.patch(resource, where[0], status, where[1], subresource="status")
            if "deletionTimestamp" in metadata:
                await client.delete(resource, *where)
            if manifest["kind"] == "Pod":
                uids[uid_of(manifest)] = stored["metadata"]["uid"]

        gated = [pod | {"spec": pod["spec"] | GATED} for pod in case.pending]
        await for_each([*gated, *(each for each in case.objects if each["kind"] == "Pod")], store)
        others = json.dumps([each for each in case.objects if each["kind"] != "Pod"])
        others = re.sub(rf"{UID_PREFIX}[-.\w]+", lambda match: uids.get(match[0], "gone"), others)
        await for_each(json.loads(others), store)
        return uids


class Match:
    """One case being played. A pod that fits stays, one that does not is deleted, and so are victims."""

    def __init__(self, cluster, case, uids, reference, candidate):
        self._cluster = cluster
        self._case = case
        self._uids = uids
        self._reference = reference
        self._candidate = candidate
        self._objects = {_identity(each): each for each in case.objects}
        self._serial = FIRST_BOUND_SERIAL

    def decide(self, pod):
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        scheduler = pod["spec"]["schedulerName"]
        profiles = {scheduler: self._case.profiles[scheduler]}
        case = replace(self._case, profiles=profiles, objects=list(self._objects.values()), pending=[pod])
        self._reference.forget()
        released = self._cluster.patch("Pod", name, {"spec": {"schedulingGates": None}}, namespace)
        ours = self._candidate.predict(released)
        generators = case.generators.get(name, ())
        theirs = self._reference.outcome(
            released, lambda: [each.attend(self._cluster) for each in generators]
        )
        decision = Decision(self._cluster, case, theirs, ours)
        for generator in decision.generators if ours.message else ():
            ours.message = reword(ours.message, generator.verdict)
        decision.faults += differences(theirs, ours)
        if theirs.node in ours.feasible:
            decision.choices = self._candidate.choices(theirs.node)
        if not decision.faults:
            decision.deciding_rules = self._candidate.deciding_rules(ours.feasible, theirs.node)
        for kind in {kind for generator in decision.generators for kind in generator.written}:
            self._reread(kind, decision)
        if theirs.node:
            self._start(pod, theirs.node)
        else:
            self._withdraw(pod, theirs.victims)
        if not decision.faults:
            decision.faults += (fault for each in decision.generators for fault in each.check(decision))
        return decision

    def _start(self, pod, node_name):
        self._serial += 1
        metadata, status = pod["metadata"], pod.get("status", {}) | started(self._serial)
        patch = {"status": status}
        stored = self._cluster.patch(
            "Pod", metadata["name"], patch, metadata["namespace"], subresource="status"
        )
        self._candidate.update(stored)
        self._objects[_identity(pod)] = pod | patch | {"spec": pod["spec"] | {"nodeName": node_name}}
        self._reference.wait_for(["Update event for scheduled pod"], key_of(pod))

    def _withdraw(self, pod, victims):
        self._cluster.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])
        self._candidate.delete_pod(self._uids[uid_of(pod)])
        for key in victims:
            victim = self._objects.pop(("Pod", *key.split("/")))
            if victim["spec"].get("terminationGracePeriodSeconds") != 0:
                self._cluster.delete("Pod", victim["metadata"]["name"], victim["metadata"]["namespace"])
            self._candidate.delete_pod(self._uids[uid_of(victim)])
            self._reference.wait_for(["Delete event for scheduled pod"], key)
        self._reference.wait_for(["Delete event for unscheduled pod"], key_of(pod))

    def _reread(self, kind, decision):
        placeholders = {uid: placeholder for placeholder, uid in self._uids.items()}
        stored = self._cluster.list(kind)
        portable = re.sub(
            r"[-0-9a-f]{36}", lambda match: placeholders.get(match[0], match[0]), json.dumps(stored)
        )
        for manifest, copy in zip(stored, json.loads(portable), strict=True):
            self._candidate.update(manifest)
            decision.written[_identity(manifest)] = manifest
            for assigned in ("uid", "resourceVersion", "creationTimestamp", "managedFields"):
                copy["metadata"].pop(assigned, None)
            self._objects[_identity(copy)] = copy


def _listed(cluster, kind):
    if kind != "DeviceTaintRule":
        return cluster.list(kind)
    return cluster.list(for_kind(NEWER_API, kind)) if cluster.serves(NEWER_API) else []


def _identity(manifest):
    return (manifest["kind"], manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"])
