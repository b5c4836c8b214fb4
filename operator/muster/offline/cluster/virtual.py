"""The real scheduler, with a cluster in memory in place of an API server, and a clock that is set by hand."""

import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from muster.api.faults import quoted, suggestion
from muster.api.names import KUBE_SCHEDULER_NAME
from muster.engine import (
    Answer,
    Assignment,
    Bind,
    Binder,
    Consult,
    Evict,
    InlineExecutor,
    Observer,
    Question,
    Scheduler,
    Trace,
    Victim,
)
from muster.errors import UserError
from muster.framework import PreBindPlugin
from muster.framework.profile import Registry
from muster.framework.runtime import Framework
from muster.framework.status import PluginError
from muster.objects.dialects.table import gang_key, gang_spec, group_in_force
from muster.objects.group import GangKey, PodGroup
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.offline.cluster.claims import Claims
from muster.offline.cluster.objects import Objects
from muster.offline.cluster.scenario import Item, Scenario
from muster.offline.files.fields import Fields
from muster.reconcile.profiles import Policy
from muster.reconcile.team_queues import TeamQueues


class BrokenGang(NamedTuple):
    """A gang that is below its quorum, with some members placed and others pending."""

    key: GangKey
    placed: list[Pod]
    restart_after: int | None
    """Its own restartBrokenAfterSeconds, or else its profile's."""


class VirtualCluster(Observer):
    """Binding always succeeds and takes no time. Whatever could reach the outside is left out, with a note.

    Nothing happens by itself: subclasses decide what follows from a binding or an eviction.
    """

    def __init__(self, scenario: Scenario, registry: Registry, seed: int) -> None:
        """It starts with the scenario's profiles and nothing else. Raises UserError."""
        self.now = scenario.start
        self.pods: dict[str, Pod] = {}
        """By UID."""
        self.notes = dict.fromkeys(scenario.notes)
        self.scheduler = Scheduler(registry, lambda: self.now, random.Random(seed), observer=self)
        self.view = self.scheduler.view()
        for api_version in scenario.unread_dialects:
            self.scheduler.set_readable(api_version, False)
        self._groups: defaultdict[GangKey, list[PodGroup]] = defaultdict(list)
        self.tracer: Callable[[Trace], None] | None = None
        self._binder = Binder(self.scheduler, _Executor(self))
        self._queues = TeamQueues(self.scheduler)
        self._generations = itertools.count(1)
        self.objects = Objects(self.scheduler)
        self.claims = Claims(self.objects, self.view.cluster.nodes, self.notes)
        profiles = [item for item in scenario.items if item.is_profile]
        try:
            replaces_default = not any(map(_was_refused_the_default_name, profiles))
            self.policy = Policy(
                self.scheduler, registry, scenario.configured, replaces_default=replaces_default
            )
        except PluginError as error:
            raise UserError(str(error)) from None
        for item in profiles:
            with item.blamed():
                self.policy.update(item.manifest)
        for claim in self.policy.claims.values():
            if not self.policy.is_ready(claim):
                self.notes[f"The profile {claim.name} is not Ready here: {self.policy.verdict(claim)[1]}"] = (
                    None
                )

    def scheduler_name(self, profile: str) -> str:
        """Takes a scheduler name or the name of a SchedulingProfile. Raises UserError if it is not served."""
        names = self.policy.scheduler_names
        for claim in self.policy.claims.values():
            if claim.name == profile and profile not in names:
                # After a bad edit it is not Ready, but its last good generation is still in force.
                if claim.good and claim.good.framework in self.view.frameworks.values():
                    return claim.good.framework.name
                raise UserError(f"the profile {profile} is not Ready: {self.policy.verdict(claim)[1]}")
        if profile not in names:
            hint = suggestion(profile, names) or f"; there is {', '.join(sorted(names))}"
            raise UserError(f"there is no profile {quoted(profile)}{hint}")
        return profile

    def broken_gangs(self) -> list[BrokenGang]:
        placed = {key: pods for pods in self.view.partly_bound() if pods and (key := gang_key(pods[0]))}
        members: defaultdict[GangKey | None, list[Pod]] = defaultdict(list)
        for pod in self.pods.values() if placed else ():
            members[gang_key(pod)].append(pod)
        found = []
        for key, pods in placed.items():
            spec = gang_spec(key, group_in_force(self._groups[key]), members[key])
            framework = self.view.frameworks.get(pods[0].scheduler_name)
            if spec and framework and (rules := framework.gang_rules):
                own = spec.restart_broken_after
                found.append(
                    BrokenGang(key, pods, rules.restart_broken_after_seconds if own is None else own)
                )
        return found

    # Changing the cluster

    def add(self, items: Iterable[Item]) -> None:
        """Raises UserError."""
        claims, has_queues = [], False
        for item in items:
            if isinstance(item.view, Pod):
                self.created(item.view if item.view.created else replace(item.view, created=self.now), item)
            elif isinstance(item.view, Node):
                self.scheduler.update_node(item.view)
            elif isinstance(item.view, PodGroup):
                with item.blamed():
                    self.scheduler.update_group(item.view)
                self._groups[item.view.key].append(item.view)
            elif item.is_queue:
                metadata = item.manifest["metadata"] | {"generation": next(self._generations)}
                with item.blamed():
                    self._queues.update(item.manifest | {"metadata": metadata})
                has_queues = True
            elif not item.is_profile:
                with item.blamed():
                    self.objects.put(item.manifest)
                claims += [item] if item.is_new and item.manifest["kind"] == "PersistentVolumeClaim" else []
        for item in claims:
            with item.blamed():
                self.claims.admit(item.manifest)
        if has_queues:
            self._apply_queues()

    def _apply_queues(self) -> None:
        self._queues.apply()
        for name, each in self._queues.declared.items():
            if each.fault:
                effect = "keeps its last good spec" if each.is_in_force else "is not in force"
                self.notes[f"The TeamQueue {name} {effect}: {each.fault}"] = None

    def update(self, pod: Pod, **changes: Any) -> Pod:
        pod = self.pods[pod.uid] = replace(pod, **changes)
        self.scheduler.update_pod(pod)
        return pod

    def delete(self, pod: Pod) -> None:
        del self.pods[pod.uid]
        self.scheduler.delete_pod(pod.uid)
        self.claims.release(pod)

    def run_until_idle(self) -> None:
        """Run the scheduler until it has nothing to do at this moment."""
        scheduler = self.scheduler
        while True:
            has_attempted = scheduler.step(self.tracer)
            decisions = scheduler.take_decisions()
            for decision in decisions:
                if isinstance(decision, Bind):
                    self._binder.submit(decision)
                elif isinstance(decision, Evict):
                    for victim in decision.victims:
                        (self.moved if decision.is_move else self.evicted)(victim)
                elif isinstance(decision, Consult):
                    scheduler.answered(decision, [self._agree(question) for question in decision.questions])
            if not (has_attempted or decisions):
                return

    # What subclasses extend

    def created(self, pod: Pod, item: Item) -> None:
        self.pods[pod.uid] = pod
        self.scheduler.update_pod(pod)

    def bound(self, pod: Pod, node_name: str) -> None:
        now = self.now
        self.update(pod, node_name=node_name, phase="Running", bound_at=now, started=now, nominated_node="")

    def evicted(self, victim: Victim) -> None:
        pod = self.pods[victim.pod.uid]
        self.update(pod, deletion_deadline=self.now + pod.grace_period)

    def moved(self, victim: Victim) -> None:
        self.evicted(victim)

    # Standing in for the outside

    def _agree(self, question: Question) -> Answer:
        for extender in question.extenders:
            self.notes[f"The extender {extender.url_prefix} is not asked, and taken to agree."] = None
        options = question.candidates.items()
        return Answer(victims={name: frozenset(pod.uid for pod in each.victims) for name, each in options})


class _Executor(InlineExecutor):
    """Binds in memory. Only built-in plugins' PreBind is run, since any other might reach the outside."""

    def __init__(self, cluster: VirtualCluster) -> None:
        self._cluster = cluster

    def pre_binders(self, framework: Framework, each: Assignment) -> Sequence[PreBindPlugin]:
        for plugin in (*framework.pre_bind, *framework.bind):
            if not plugin.is_built_in:
                self._cluster.notes[
                    f"The PreBind or Bind of {plugin.name} is not run, and taken to succeed."
                ] = None
        return [plugin for plugin in super().pre_binders(framework, each) if plugin.is_built_in]

    def api(self, abandoned: Callable[[], str | None]) -> Objects:
        return self._cluster.objects

    async def dry_run(self, samples: Sequence[Assignment], size: int) -> dict[Assignment, str]:
        return {}

    async def bind(self, framework: Framework, each: Assignment) -> None:
        pod = self._cluster.pods[each.pod.uid]
        if each.annotations:
            pod = replace(pod, annotations={**pod.annotations, **each.annotations})
        self._cluster.bound(pod, each.node_name)


def _was_refused_the_default_name(profile: Item) -> bool:
    """It shows that the cluster's muster runs without --replace-default-scheduler."""
    with profile.blamed():
        root = Fields(profile.manifest)
        name = root.child("spec").get("schedulerName", "") or root.child("metadata").get("name", "")
        status = root.child("status")
        return name == KUBE_SCHEDULER_NAME and status.has("conditions") and not status.has("activeGeneration")
