"""Carries out Evict decisions, in an order from which a successor can always tell what was meant."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TypeVar

from muster.engine import Event, Evict, Nominee, ReportPod, Victim
from muster.kube.client import Client
from muster.kube.errors import ApiError
from muster.kube.writer import Precedence, Writer
from muster.objects.dialects.table import gang_key
from muster.objects.pod import PREEMPTION_REASON, Pod
from muster.objects.times import timestamp
from muster.service.core import Core, failure_of
from muster.service.execute.admission import (
    DryRuns,
    EvictionForbidden,
    EvictionRefused,
    delete_pod,
    evict_pod,
    is_refusal,
)
from muster.service.execute.statuses import StatusWriter, patch_pod_status
from muster.service.requests import persistently, reread

log = logging.getLogger(__name__)

T = TypeVar("T", Nominee, ReportPod, Victim)


class Evictor:
    def __init__(self, core: Core, client: Client, writer: Writer, statuses: StatusWriter) -> None:
        self._core = core
        self._client = client
        self._writer = writer
        self._statuses = statuses
        self._dry_runs = DryRuns(client)

    def submit(self, evict: Evict) -> None:
        if evict.is_move:
            log.info("Evicting %s %s", evict.victims[0].pod.key, evict.purpose)
            self._core.spawn(self._move(evict), f"move {evict.victims[0].pod.key}")
            return
        victims = ", ".join(victim.pod.key for victim in evict.victims[:10])
        log.info("Preempting %d for %s: %s", len(evict.victims), evict.victims[0].preemptor.key, victims)
        self._core.spawn(self._evict(evict), f"preempt for {evict.victims[0].preemptor.key}")

    async def _prepare(self, evict: Evict) -> list[tuple[object, str]]:
        """Store the nominations, and try the Bindings as dry runs. Returns the failures."""
        failures: list[tuple[object, str]] = []
        failures += await self._each(partial(self._nominate, evict), evict.nominations)
        if not (failures or evict.obsolete):
            failures += await self._dry_run(
                evict, "bind", lambda each: self._dry_runs.bind(*each), evict.bindings
            )
        return failures

    async def _move(self, evict: Evict) -> None:
        """The victim is not marked: a successor would delete a marked pod, whatever its budget said."""
        (victim,), refused = evict.victims, list[Pod]()

        async def post(dry_run: bool, each: Victim) -> None:
            try:
                await evict_pod(self._client, each.pod, dry_run)
            except EvictionForbidden as error:
                self._core.tell(self._core.scheduler.suspend_moves, str(error))
                raise
            except EvictionRefused:
                refused.append(each.pod)
                raise

        failures = await self._prepare(evict)
        if not (failures or evict.obsolete):
            everyone = [victim, *(Victim(pod, pod.node_name, victim.preemptor) for pod in evict.later)]
            failures += await self._each(partial(post, True), everyone)
        if not (failures or evict.obsolete):
            failures += await self._each(partial(post, False), [victim])
            if not failures:
                note, related = f"Evicted from node {victim.node_name} {evict.purpose}", victim.preemptor
                self._statuses.record(
                    Event(victim.pod, "Normal", "Moved", "Moving", note, related.scheduler_name, related)
                )
                return
        message = f"moving pods failed: {failures[0][1]}" if failures else None
        if failures:
            self._dry_runs.forget()
            log.warning("The move of %s failed: %s", victim.pod.key, failures[0][1])
        self._core.tell(self._core.scheduler.eviction_failed, [victim.pod], message, refused)

    async def _evict(self, evict: Evict) -> None:
        survivors, refused = evict.victims, list[Pod]()
        failures = await self._prepare(evict)
        if not (failures or evict.obsolete):
            failures += await self._dry_run(
                evict, "delete", partial(self._try_deleting, refused), evict.victims
            )
        if not (failures or evict.obsolete):
            failures += await self._each(partial(self._mark, evict), evict.victims)
            if not failures:
                undeleted = await self._each(partial(self._delete, evict), evict.victims)
                survivors = [victim for victim, _ in undeleted]
                failures += undeleted
        if failures:
            self._dry_runs.forget()
            log.warning("Preemption for %s failed: %s", evict.victims[0].preemptor.key, failures[0][1])
        for event in () if survivors else evict.events:
            self._statuses.record(event)
        if survivors:
            message = f"preemption failed: {failures[0][1]}" if failures else None
            self._core.tell(
                self._core.scheduler.eviction_failed, [each.pod for each in survivors], message, refused
            )

    async def _dry_run(
        self, evict: Evict, verb: str, ask: Callable[[T], Awaitable[None]], items: list[T]
    ) -> list[tuple[T, str]]:
        """Ask about each, unless the same has been admitted for a like pod by the time that its turn comes.

        A gang's plan evicts so many that it takes nothing on trust. Nor are several victims of one gang
        trusted, since a refusal of one would leave that gang half evicted.
        """
        members = Counter(filter(None, (gang_key(each.pod) for each in items)))
        gangs = {gang for gang, count in members.items() if count > 1}

        def is_needed(each: T) -> bool:
            is_distrusted = evict.is_for_gang or gang_key(each.pod) in gangs
            return is_distrusted or not self._dry_runs.has_admitted(verb, each.pod)

        async def ask_if_needed(each: T) -> None:
            if is_needed(each):
                await ask(each)

        return await self._each(ask_if_needed, filter(is_needed, items))

    async def _try_deleting(self, refused: list[Pod], victim: Victim) -> None:
        """A dry run. Any failure stops the preemption, but only a refusal says something of the victim."""
        try:
            await self._dry_runs.delete(victim.pod)
        except ApiError as error:
            if is_refusal(error):
                refused.append(victim.pod)
            raise

    async def _each(self, write: Callable[[T], Awaitable[None]], items: Iterable[T]) -> list[tuple[T, str]]:
        """Each write goes in a line for its pod's namespace, apart from that namespace's Bindings."""
        perform = partial(self._writer.perform, Precedence.BIND)
        writes = [
            (item, perform(partial(write, item), line=("preemption", item.pod.namespace))) for item in items
        ]
        return [(item, failure) for item, outcome in writes if (failure := await failure_of(outcome))]

    async def _nominate(self, evict: Evict, report: ReportPod) -> None:
        """The patch must not land on a pod that has been bound meanwhile, so it names a version."""
        version = report.pod.resource_version
        while not evict.obsolete:
            try:
                await persistently(partial(self._statuses.write_condition, report, version))
                return
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
            current = await reread(self._client, report.pod)
            if current is None or current.spec.node_name:
                evict.obsolete = True
            else:
                version = current.metadata.resource_version

    async def _mark(self, evict: Evict, victim: Victim) -> None:
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": PREEMPTION_REASON,
            "message": f"{victim.preemptor.scheduler_name}: preempting {evict.purpose}",
            "observedGeneration": victim.pod.generation,
            "lastTransitionTime": timestamp(self._core.scheduler.now()),
        }
        patch = {"metadata": {"uid": victim.pod.uid}, "status": {"conditions": [condition]}}
        try:
            await persistently(partial(patch_pod_status, self._client, victim.pod, patch))
        except ApiError as error:
            if error.status != 404 and await reread(self._client, victim.pod):
                raise

    async def _delete(self, evict: Evict, victim: Victim) -> None:
        pod, preemptor = victim.pod, victim.preemptor
        await delete_pod(self._client, pod)
        related = None if preemptor is pod else preemptor
        by = f"by pod {related.uid} " if related else ""
        note = f"Preempted {by}on node {victim.node_name}, {evict.purpose}"
        self._statuses.record(
            Event(pod, "Normal", "Preempted", "Preempting", note, preemptor.scheduler_name, related)
        )
