"""The core on a fake clock, with just enough of an API server and a kubelet around it.

    world = World(node("a", gpus=8), pod_group("train", 2), *members("train", 2, gpus=4))
    assert world.bound() == {"train-0": "a", "train-1": "a"}

Every method that changes something then runs the scheduler until it is idle, unless told `settle=False`.
"""

import contextlib
import itertools
import logging
import pickle
import random
from collections import Counter, deque

from muster import engine
from muster.api.faults import parse
from muster.api.profile import ProfileSpec
from muster.api.releases import BASELINE
from muster.engine import Binder, InlineExecutor, Scheduler, run_inline
from muster.framework import RequestFailed
from muster.framework.profile import assemble
from muster.objects.dialects.table import parse_group
from muster.objects.node import Node
from muster.objects.pod import PREEMPTION_REASON, Pod
from muster.objects.times import timestamp
from muster.plugins.registry import built_in
from muster.reconcile.team_queues import TeamQueues
from tests.builders import pod

START = 1_800_000_000.0
MAX_ATTEMPTS = 50_000


def members(group, count, start=0, prefix=None, **fields):
    return [pod(f"{prefix or group}-{index}", group=group, **fields) for index in range(start, start + count)]


def owned_by(controller, *pods, kind="Job"):
    owner = {
        "apiVersion": "batch/v1",
        "kind": kind,
        "name": controller,
        "uid": controller,
        "controller": True,
    }
    for each in pods:
        each["metadata"]["ownerReferences"] = [owner]
    return list(pods)


class World:
    def __init__(self, *manifests, profiles=None, plugins=(), seed=0, settle=True, release=BASELINE):
        """`profiles` maps scheduler names to specs. A pod's priority is given as `priority=`."""
        self.now = START
        self.objects = {}
        self.watch = deque()
        """Changes that the scheduler has yet to hear of."""
        self.profiles = {"muster": {}} | (profiles or {})
        self.refuses = lambda verb, name: False
        """Whether the API server refuses a pod its "dry-run", "bind", "dry-run eviction" or "evict"."""
        self.controllers = []
        """Functions of the world that run while PreBind waits."""
        self.extender = None
        """A function from a Question to its Answer."""
        self.writes = Counter()
        self.events = []
        self.evicted = []
        self.attempts = 0
        self._registry = built_in(*plugins, release=release)
        self._rng = random.Random(seed)
        self._versions = itertools.count(1)
        self.restart(settle=False)
        self.add(*manifests, settle=settle)

    # Changing the cluster

    def add(self, *manifests, settle=True):
        """Create or replace."""
        for manifest in map(_copy, manifests):
            metadata = manifest["metadata"]
            old = self.objects.get(_key(manifest), {}).get("metadata", {})
            metadata.setdefault("uid", old.get("uid") or f"{metadata['name']}#{next(self._versions)}")
            metadata.setdefault("creationTimestamp", old.get("creationTimestamp") or timestamp(self.now))
            metadata["generation"] = old.get("generation", 0) + 1
            if manifest["kind"] in ("PodGroup", "TeamQueue") and old:
                manifest.setdefault("status", self.objects[_key(manifest)].get("status", {}))
            if manifest["kind"] == "Pod" and manifest["spec"].get("nodeName"):
                manifest.setdefault("status", {"phase": "Running", "startTime": timestamp(self.now)})
            self.store(manifest)
        return self.settle() if settle else self

    def delete(self, *names, kind="Pod", settle=True):
        for name in names:
            manifest = self.objects.pop(_key(self.get(name, kind)))
            self.watch.append((False, manifest))
        return self.settle() if settle else self

    def end(self, *names, phase="Succeeded", settle=True):
        for name in names:
            manifest = self.get(name)
            ended = [{"name": "main", "state": {"terminated": {"finishedAt": timestamp(self.now)}}}]
            manifest.setdefault("status", {}).update(phase=phase, containerStatuses=ended)
            self.store(manifest)
        return self.settle() if settle else self

    def let_victims_go(self):
        return self.delete(*self.terminating())

    def set_profile(self, name, spec):
        """A spec of None deletes the profile."""
        if spec is None:
            del self.profiles[name]
            self.scheduler.stop_serving(name)
        else:
            self.profiles[name] = spec
            self._serve(name)
        return self.settle()

    def restart(self, settle=True):
        """A new scheduler, which knows only what is stored."""
        self.scheduler = Scheduler(self._registry, lambda: self.now, self._rng)
        self.queues = TeamQueues(self.scheduler)
        self._binder = Binder(self.scheduler, Executor(self))
        self._tasks = []
        for name in self.profiles:
            self._serve(name)
        self.watch = deque((True, _copy(manifest)) for manifest in self.objects.values())
        self.deliver()
        self.scheduler.take_over()
        return self.settle() if settle else self

    def advance(self, seconds):
        until = self.now + seconds
        self.settle()
        while (due := self.scheduler.next_due()) is not None and due <= until:
            self.now = max(self.now, due)
            self.settle()
        self.now = until
        return self.settle()

    def store(self, manifest):
        manifest["metadata"]["resourceVersion"] = str(next(self._versions))
        self.objects[_key(manifest)] = manifest
        self.watch.append((True, _copy(manifest)))

    # Looking

    def all(self, kind="Pod"):
        return [manifest for manifest in self.objects.values() if manifest["kind"] == kind]

    def get(self, name, kind="Pod"):
        if manifest := self.objects.get(("v1", kind, "default", name)):
            return manifest
        for (_, of_kind, _, named), manifest in self.objects.items():
            if (of_kind, named) == (kind, name):
                return manifest
        raise KeyError(f"there is no {kind} {name}")

    def bound(self, prefix=""):
        """Where each pod is that is bound and has not finished."""
        return {
            each["metadata"]["name"]: each["spec"]["nodeName"]
            for each in self.all()
            if each["spec"].get("nodeName")
            and each["metadata"]["name"].startswith(prefix)
            and each.get("status", {}).get("phase") not in ("Succeeded", "Failed")
        }

    def terminating(self):
        return [each["metadata"]["name"] for each in self.all() if "deletionTimestamp" in each["metadata"]]

    def condition(self, name):
        conditions = self.get(name).get("status", {}).get("conditions", [])
        return next((each for each in conditions if each["type"] == "PodScheduled"), {})

    def message(self, name):
        return self.condition(name).get("message")

    def status(self, group):
        return self.get(group, "PodGroup").get("status", {})

    def queue_status(self, name):
        """It first writes every queue's status, as the operator does from time to time."""
        for declared, status in self.queues.statuses(self.now):
            if status != declared.manifest.get("status"):
                self.store(self.get(declared.name, "TeamQueue") | {"status": status})
        return self.settle().get(name, "TeamQueue")["status"]

    def gang_message(self, group):
        return self.status(group)["conditions"][0]["message"]

    # Running the scheduler

    def step(self):
        """While it only decides, the engine logs a fault of its own and goes on. Here it fails the test."""
        log, handler = logging.getLogger("muster.engine"), _RaiseErrors(logging.ERROR)
        log.addHandler(handler)
        try:
            stepped = self.scheduler.step()
        finally:
            log.removeHandler(handler)
        self.attempts += stepped
        return stepped

    def run_tasks(self):
        """One that fails may spawn itself again, for the next call."""
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            with contextlib.suppress(RequestFailed):
                run_inline(task(Api(self)))
        for decision in self.scheduler.take_decisions():
            self.carry_out(decision)

    def settle(self):
        limit = self.attempts + MAX_ATTEMPTS
        while True:
            self.deliver()
            stepped = self.step()
            assert self.attempts < limit, "the scheduler does not come to rest"
            if not stepped:
                self.scheduler.report()
            made = self.scheduler.take_decisions()
            for decision in made:
                self.carry_out(decision)
            if not (stepped or made or self.watch):
                self.run_tasks()
            if not (stepped or made or self.watch):
                return self

    def deliver(self, count=None):
        for _ in range(len(self.watch) if count is None else min(count, len(self.watch))):
            self._tell(*self.watch.popleft())
        self.queues.apply()

    def carry_out(self, decision):
        if isinstance(decision, engine.RunTask):
            self._tasks.append(decision.task)
            return
        self.writes[type(decision).__name__] += 1
        match decision:
            case engine.Bind():
                self._binder.submit(decision)
            case engine.Evict():
                self._evict(decision)
            case engine.ReportPod():
                self._report(decision)
            case engine.Nominate(pod=pod, node_name=node_name):
                stored = self.stored(pod)
                if stored and stored["metadata"]["resourceVersion"] == pod.resource_version:
                    stored.setdefault("status", {})["nominatedNodeName"] = node_name
                    self.store(stored)
            case engine.ReportGroup(group=group, status=status):
                stored = self.objects.get((group.api_version, "PodGroup", *group.key[:2]))
                if stored and stored["metadata"]["uid"] == group.uid:
                    self.store(stored | {"status": status})
            case engine.Consult(questions=questions):
                self.scheduler.answered(decision, [self.extender(question) for question in questions])
            case engine.Event():
                self.events.append(decision)

    def _serve(self, name):
        profile = assemble(name, parse(ProfileSpec, self.profiles[name]), self._registry)
        self.scheduler.serve(self.scheduler.instantiate(profile))

    def _tell(self, exists, manifest):
        scheduler, kind, metadata = self.scheduler, manifest["kind"], manifest["metadata"]
        if kind == "Pod":
            scheduler.update_pod(Pod.parse(manifest)) if exists else scheduler.delete_pod(metadata["uid"])
        elif kind == "Node":
            scheduler.update_node(Node.parse(manifest)) if exists else scheduler.delete_node(metadata["name"])
        elif kind == "PodGroup":
            (scheduler.update_group if exists else scheduler.delete_group)(parse_group(manifest))
        elif kind == "TeamQueue":
            self.queues.update(manifest) if exists else self.queues.delete(metadata["uid"])
        elif kind in scheduler.watched:
            (scheduler.update_object if exists else scheduler.delete_object)(kind, manifest)

    def stored(self, pod):
        manifest = self.objects.get(("v1", "Pod", pod.namespace, pod.name))
        return manifest if manifest and manifest["metadata"]["uid"] == pod.uid else None

    def _evict(self, evict):
        victims = [victim.pod for victim in evict.victims]
        if evict.obsolete:
            return self.scheduler.eviction_failed(victims, None)
        for report in evict.nominations:
            self._report(report, regardless=True)
        if any(self.refuses("dry-run", pod.name) for pod, _ in evict.bindings):
            return self.scheduler.eviction_failed(victims, "the binding would be refused")
        if refused := [
            victim for victim in victims + evict.later if self.refuses("dry-run eviction", victim.name)
        ]:
            return self.scheduler.eviction_failed(victims, "the eviction would be refused", refused)
        if any(self.refuses("evict", victim.name) for victim in victims):
            return self.scheduler.eviction_failed(victims, "the eviction was refused")
        for victim in evict.victims:
            if manifest := self.stored(victim.pod):
                self.evicted.append(victim.pod.name)
                message = f"{victim.preemptor.scheduler_name}: preempting {evict.purpose}"
                reason = "EvictionByEvictionAPI" if evict.is_move else PREEMPTION_REASON
                _set_condition(manifest, "DisruptionTarget", "True", reason=reason, message=message)
                manifest["metadata"]["deletionTimestamp"] = timestamp(self.now + victim.pod.grace_period)
                self.store(manifest)
                if not manifest["spec"].get("nodeName"):
                    self.delete(victim.pod.name, settle=False)
        self.events += evict.events
        return None

    def _report(self, report, regardless=False):
        manifest, (reason, message, nominated) = self.stored(report.pod), report.condition
        if manifest is None or manifest["spec"].get("nodeName"):
            return
        if regardless or manifest["metadata"]["resourceVersion"] == report.pod.resource_version:
            _set_condition(manifest, "PodScheduled", "False", reason=reason, message=message)
            manifest["status"]["nominatedNodeName"] = nominated
            self.store(manifest)


class Executor(InlineExecutor):
    def __init__(self, world):
        self._world = world

    def api(self, abandoned):
        return Api(self._world)

    async def dry_run(self, samples, size):
        return {each: "refused" for each in samples if self._world.refuses("dry-run", each.pod.name)}

    async def bind(self, framework, each):
        await framework.run_bind(each.state, each.pod, each.node_name, Api(self._world, each.annotations))


class Api:
    def __init__(self, world, annotations=None):
        self._world, self._annotations = world, annotations

    async def bind(self, pod, node_name):
        world = self._world
        manifest = world.stored(pod)
        if manifest is None or manifest["spec"].get("nodeName") or world.refuses("bind", pod.name):
            raise RequestFailed(409, "refused")
        if "deletionTimestamp" in manifest["metadata"]:
            raise RequestFailed(409, "the pod is being deleted")
        manifest["spec"]["nodeName"] = node_name
        if self._annotations:
            manifest["metadata"]["annotations"] = (
                manifest["metadata"].get("annotations", {}) | self._annotations
            )
        _set_condition(manifest, "PodScheduled", "True", lastTransitionTime=timestamp(world.now))
        manifest["status"].update(phase="Running", startTime=timestamp(world.now))
        world.store(manifest)

    async def get(self, api_version, kind, namespace, name):
        if (api_version, kind, namespace, name) not in self._world.objects:
            raise RequestFailed(404, f"{kind} {name} not found")
        return _copy(self._world.objects[api_version, kind, namespace, name])

    async def replace(self, manifest, subresource=None):
        stored = await self.get(*_key(manifest))
        if stored["metadata"]["resourceVersion"] != manifest["metadata"]["resourceVersion"]:
            raise RequestFailed(409, "the object has been modified")
        if self._world.refuses("replace", manifest["metadata"]["name"]):
            raise RequestFailed(500, "refused")
        self._world.store(_copy(manifest))
        reply = await self.get(*_key(manifest))
        if "deletionTimestamp" in stored["metadata"] and not manifest["metadata"].get("finalizers"):
            self._world.watch.append((False, self._world.objects.pop(_key(manifest))))
        return reply

    async def create(self, manifest):
        self._admit("create", manifest)
        if _key(manifest) in self._world.objects:
            raise RequestFailed(409, "the object already exists")
        self._world.add(manifest, settle=False)
        return await self.get(*_key(manifest))

    async def patch(self, change, subresource=None):
        """Only of fields of the status."""
        stored = await self._same(change)
        self._admit("patch", change)
        status = stored.get("status", {}) | change["status"]
        self._world.store(
            stored | {"status": {key: each for key, each in status.items() if each is not None}}
        )
        return await self.get(*_key(change))

    async def delete(self, manifest):
        stored = await self._same(manifest)
        self._admit("delete", manifest)
        if stored["metadata"].get("finalizers"):
            stored["metadata"].setdefault("deletionTimestamp", timestamp(self._world.now))
            self._world.store(stored)
        else:
            self._world.watch.append((False, self._world.objects.pop(_key(manifest))))

    async def _same(self, manifest):
        stored = await self.get(*_key(manifest))
        if stored["metadata"]["uid"] != manifest["metadata"]["uid"]:
            raise RequestFailed(409, "the object has another UID")
        return stored

    def _admit(self, verb, manifest):
        if self._world.refuses(verb, manifest["metadata"]["name"]):
            raise RequestFailed(403, "refused")

    async def until(self, condition, timeout):
        for controller in self._world.controllers:
            controller(self._world)
        self._world.deliver()
        if not condition():
            raise TimeoutError


class _RaiseErrors(logging.Handler):
    def emit(self, record):
        raise record.exc_info[1]


def _copy(manifest):
    return pickle.loads(pickle.dumps(manifest))


def _key(manifest):
    metadata = manifest["metadata"]
    return (manifest["apiVersion"], manifest["kind"], metadata.get("namespace", ""), metadata["name"])


def _set_condition(manifest, type, status, **fields):
    conditions = manifest.setdefault("status", {}).setdefault("conditions", [])
    conditions[:] = [each for each in conditions if each["type"] != type]
    conditions.append({"type": type, "status": status, **fields})
