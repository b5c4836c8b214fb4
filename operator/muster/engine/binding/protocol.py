"""The one binding protocol: dry run, PreBind, Bind, and the undoing of PreBind if anything fails.

A gang's first Binding is sent only when nothing else can go wrong. The protocol does no I/O itself: the
operator, the offline commands and the tests each give it an executor.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from muster.engine.decisions import Assignment, Bind
from muster.framework.handle import Api, RequestFailed
from muster.framework.plugin import PreBindPlugin
from muster.framework.runtime import Framework
from muster.framework.status import PluginError

Step = Coroutine[Any, Any, None]
_Preparation = Sequence[tuple[Assignment, Sequence[PreBindPlugin]]]


class BindOutcomes(Protocol):
    """Who is told how binding went: the Scheduler."""

    def bound(self, assignment: Assignment) -> None: ...

    def bind_failed(self, assignment: Assignment, message: str) -> None: ...

    def bind_aborted(self, bind: Bind, message: str, culprit: Assignment | None) -> None: ...


class BindExecutor(ABC):
    """How the steps of binding reach an API server, and when they run."""

    def refusal(self) -> str | None:
        """Why no gang may begin to bind just now."""
        return None

    def pre_binders(self, framework: Framework, each: Assignment) -> Sequence[PreBindPlugin]:
        """The PreBind plugins to run. Raises PluginError."""
        return framework.pre_binders(each.state, each.pod)

    @abstractmethod
    def api(self, abandoned: Callable[[], str | None]) -> Api:
        """For PreBind plugins. `abandoned` says why waiting has become pointless."""

    @abstractmethod
    async def dry_run(self, samples: Sequence[Assignment], size: int) -> dict[Assignment, str]:
        """Why admission would refuse each Binding that it would. They stand for a gang of `size`."""

    @abstractmethod
    async def bind(self, framework: Framework, each: Assignment) -> None:
        """Run the Bind extension point. It raises only if the pod is not bound."""

    @abstractmethod
    def start(self, bind: Bind, preparation: Step) -> None:
        """Run a step that may wait for long, as for a volume."""

    @abstractmethod
    def submit(self, framework: Framework, each: Assignment, binding: Callable[[], Step]) -> None:
        """Run one pod's binding when there is a turn for it."""

    @abstractmethod
    async def gather(self, steps: Iterable[Step]) -> None:
        """Run all of the steps, at the same time if possible."""

    @abstractmethod
    async def failure_of(self, step: Awaitable[object]) -> str | None:
        """Run a step, and say what went wrong, if anything."""

    @abstractmethod
    def tell(self, outcome: Callable[..., None], *arguments: Any) -> None:
        """Call one of the BindOutcomes."""


class Binder:
    """Carries out Bind decisions, and answers each in full."""

    def __init__(self, outcomes: BindOutcomes, executor: BindExecutor) -> None:
        self._outcomes = outcomes
        self._executor = executor

    def submit(self, bind: Bind) -> None:
        executor, framework, first = self._executor, bind.framework, bind.assignments[0]
        try:
            prepared = [(each, executor.pre_binders(framework, each)) for each in bind.assignments]
        except PluginError as error:
            executor.tell(self._outcomes.bind_aborted, bind, str(error), first)
            return
        if len(prepared) == 1 and not prepared[0][1]:
            executor.submit(framework, first, partial(self._bind_alone, bind))
        else:
            executor.start(bind, self._bind_together(bind, prepared))

    async def _bind_alone(self, bind: Bind) -> None:
        if reason := bind.obsolete or bind.assignments[0].obsolete:
            self._executor.tell(self._outcomes.bind_aborted, bind, reason, None)
        else:
            await self._bind(bind.framework, bind.assignments[0], ())

    async def _bind_together(self, bind: Bind, prepared: _Preparation) -> None:
        executor, framework = self._executor, bind.framework
        refusals: list[tuple[Assignment, str]] = []

        def refuse(each: Assignment, failure: str) -> None:
            if not self._obsolete(bind):
                refusals.append((each, f"for {each.pod.name}, {failure}" if len(prepared) > 1 else failure))

        def abandoned() -> str | None:
            return refusals[0][1] if refusals else self._obsolete(bind)

        async def pre_bind(each: Assignment, plugins: Sequence[PreBindPlugin]) -> None:
            """No step is cancelled, since its write might still land. They end their waits instead."""
            step = framework.run_pre_bind(plugins, each.state, each.pod, each.node_name, api)
            if failure := await executor.failure_of(step):
                refuse(each, failure)

        if len(prepared) > 1:
            samples = list({each.pod.shape: each for each in bind.assignments}.values())
            for each, failure in (await executor.dry_run(samples, len(prepared))).items():
                refuse(each, failure)
        api = executor.api(abandoned)
        begun = [] if abandoned() else [(each, plugins) for each, plugins in prepared if plugins]
        await executor.gather(pre_bind(each, plugins) for each, plugins in begun)
        if message := abandoned():
            await self._undo(framework, begun)
            executor.tell(self._outcomes.bind_aborted, bind, message, refusals[0][0] if refusals else None)
            return
        for each, plugins in prepared:
            executor.submit(framework, each, partial(self._bind, framework, each, plugins))

    async def _bind(self, framework: Framework, each: Assignment, prepared: Sequence[PreBindPlugin]) -> None:
        executor = self._executor
        if failure := each.obsolete or await executor.failure_of(executor.bind(framework, each)):
            await self._undo(framework, [(each, prepared)])
            executor.tell(self._outcomes.bind_failed, each, failure)
        else:
            executor.tell(self._outcomes.bound, each)

    async def _undo(self, framework: Framework, prepared: _Preparation) -> None:
        api = self._executor.api(lambda: None)

        async def undo(each: Assignment, plugins: Sequence[PreBindPlugin]) -> None:
            await self._executor.failure_of(
                framework.undo_pre_bind(plugins, each.state, each.pod, each.node_name, api)
            )

        await self._executor.gather(undo(each, plugins) for each, plugins in prepared)

    def _obsolete(self, bind: Bind) -> str | None:
        stopped = self._executor.refusal() or bind.obsolete
        return stopped or next((each.obsolete for each in bind.assignments if each.obsolete), None)


class InlineExecutor(BindExecutor, ABC):
    """An executor for a cluster in memory, where nothing waits: every step runs at once, in order."""

    def start(self, bind: Bind, preparation: Step) -> None:
        run_inline(preparation)

    def submit(self, framework: Framework, each: Assignment, binding: Callable[[], Step]) -> None:
        run_inline(binding())

    async def gather(self, steps: Iterable[Step]) -> None:
        for step in steps:
            await step

    async def failure_of(self, step: Awaitable[object]) -> str | None:
        try:
            await step
        except (PluginError, RequestFailed) as error:
            return str(error)
        return None

    def tell(self, outcome: Callable[..., None], *arguments: Any) -> None:
        outcome(*arguments)


def run_inline(step: Step) -> None:
    """Run a coroutine that never really waits."""
    with suppress(StopIteration):
        step.send(None)
        raise RuntimeError("a plugin waited for something other than its Api")
