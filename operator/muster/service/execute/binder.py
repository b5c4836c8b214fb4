"""Carries out Bind decisions. A gang's first Binding is sent only when nothing else can go wrong."""

import asyncio
from collections.abc import Awaitable, Sequence
from functools import partial

from muster.engine.decisions import Assignment, Bind
from muster.engine.extenders import interested
from muster.framework.plugin import PreBindPlugin
from muster.framework.runtime import Framework
from muster.framework.status import PluginError
from muster.kube.client import Client
from muster.kube.writer import Precedence, Writer
from muster.service.core import Core, failure_of
from muster.service.execute.requests import PluginApi, post_binding
from muster.service.extenders.client import Extenders

_Preparation = Sequence[tuple[Assignment, Sequence[PreBindPlugin]]]
_CONCURRENT_REQUESTS = 32


class Binder:
    def __init__(self, core: Core, client: Client, writer: Writer, extenders: Extenders) -> None:
        self.stopping = False
        """Once set, no gang begins to bind."""
        self.preparing = 0
        """How many pods wait for their gang's dry run."""
        self._core = core
        self._scheduler = core.scheduler
        self._client = client
        self._writer = writer
        self._extenders = extenders
        self._turns = asyncio.Semaphore(_CONCURRENT_REQUESTS)
        self._api = PluginApi(core, client)

    def submit(self, bind: Bind) -> None:
        framework = bind.framework
        try:
            prepared = [(each, framework.pre_binders(each.state, each.pod)) for each in bind.assignments]
        except PluginError as error:
            self._core.tell(self._scheduler.bind_aborted, bind, str(error), bind.assignments[0])
            return
        if len(prepared) == 1 and not prepared[0][1] and not framework.profile.spec.extenders:
            self._writer.submit(Precedence.BIND, partial(self._bind, framework, bind.assignments[0]))
        else:
            self._core.spawn(self._bind_together(bind, prepared), f"bind {bind.assignments[0].pod.key}")

    async def _bind_together(self, bind: Bind, prepared: _Preparation) -> None:
        """Waiting for a volume or an extender must not take up one of the writer's workers."""
        framework = bind.framework
        refusals: list[tuple[Assignment, str]] = []

        async def attempt(each: Assignment, step: Awaitable[None]) -> None:
            """No step is cancelled, since its write might still land. They end their waits instead."""
            if (failure := await failure_of(step)) and not self._obsolete(bind):
                refusals.append((each, f"for {each.pod.name}, {failure}" if len(prepared) > 1 else failure))

        def abandoned() -> str | None:
            return refusals[0][1] if refusals else self._obsolete(bind)

        if len(prepared) > 1:
            samples = {each.pod.shape: each for each in bind.assignments}.values()
            self.preparing += len(prepared)
            await asyncio.gather(*(attempt(each, self._dry_run(each)) for each in samples))
            self.preparing -= len(prepared)
        begun = [] if abandoned() else [(each, plugins) for each, plugins in prepared if plugins]
        api, pre_bind = PluginApi(self._core, self._client, abandoned, self._turns), framework.run_pre_bind
        await asyncio.gather(
            *(
                attempt(each, pre_bind(plugins, each.state, each.pod, each.node_name, api))
                for each, plugins in begun
            )
        )
        if message := abandoned():
            await self._undo(framework, begun)
            self._core.tell(self._scheduler.bind_aborted, bind, message, refusals[0][0] if refusals else None)
            return
        for each, plugins in prepared:
            work = partial(self._bind, framework, each, plugins)
            if any(extender.bind_verb for extender in interested(framework, each.pod)):
                self._core.spawn(work(), f"bind {each.pod.key}")
            else:
                self._writer.submit(Precedence.BIND, work)

    def _obsolete(self, bind: Bind) -> str | None:
        if self.stopping:
            return "the scheduler is stopping"
        return bind.obsolete or next((each.obsolete for each in bind.assignments if each.obsolete), None)

    async def _dry_run(self, each: Assignment) -> None:
        """It gets the same answer from admission as the real thing, and writes nothing."""
        await self._writer.perform(
            Precedence.BIND, partial(post_binding, self._client, each.pod, each.node_name, True)
        )

    async def _bind(
        self, framework: Framework, each: Assignment, prepared: Sequence[PreBindPlugin] = ()
    ) -> None:
        extenders = interested(framework, each.pod) if framework.profile.spec.extenders else ()
        if each.obsolete:
            failure: str | None = each.obsolete
        elif binder := next((extender for extender in extenders if extender.bind_verb), None):
            failure = await failure_of(self._extenders.bind(binder, each.pod, each.node_name))
        else:
            failure = await failure_of(framework.run_bind(each.state, each.pod, each.node_name, self._api))
        if failure:
            await self._undo(framework, [(each, prepared)])
            self._core.tell(self._scheduler.bind_failed, each, failure)
        else:
            self._core.tell(self._scheduler.bound, each)

    async def _undo(self, framework: Framework, prepared: _Preparation) -> None:
        api = PluginApi(self._core, self._client, turns=self._turns)
        undo = framework.undo_pre_bind
        await asyncio.gather(
            *(
                failure_of(undo(plugins, each.state, each.pod, each.node_name, api))
                for each, plugins in prepared
            )
        )
