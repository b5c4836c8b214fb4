"""Runs the engine's binding protocol against the API server."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from functools import partial
from typing import Any

from muster.api.profile import ExtenderSpec
from muster.engine import Assignment, Bind, BindExecutor
from muster.framework.runtime import Framework
from muster.kube.client import Client
from muster.kube.writer import Precedence, Writer
from muster.service.core import Core, failure_of
from muster.service.extenders.client import Extenders
from muster.service.requests import PluginApi, post_binding
from muster.service.turns import Turns

_Step = Coroutine[Any, Any, None]
_CONCURRENT_REQUESTS = 32


class ApiExecutor(BindExecutor):
    """Bindings go through the writer, in their namespace's line.

    What may wait, for a volume or an extender, gets a task instead.
    """

    def __init__(self, core: Core, client: Client, writer: Writer, extenders: Extenders) -> None:
        self.stopping = False
        """Once set, no gang begins to bind."""
        self._in_dry_run: Counter[str] = Counter()
        """By namespace, how many pods wait for their gang's dry run."""
        self._core = core
        self._client = client
        self._writer = writer
        self._extenders = extenders
        self._turns = Turns(_CONCURRENT_REQUESTS)
        self._api = PluginApi(core, client)

    @property
    def backlog(self) -> int:
        """How far the decisions are ahead of the writes. A namespace whose writes are slow is left out."""
        writer, waiting = self._writer, self._in_dry_run.items()
        in_dry_run = sum(
            count for namespace, count in waiting if not writer.is_slow(Precedence.BIND, namespace)
        )
        return max(writer.prompt_backlog(Precedence.BIND), in_dry_run)

    def refusal(self) -> str | None:
        return "the scheduler is stopping" if self.stopping else None

    def api(self, abandoned: Callable[[], str | None]) -> PluginApi:
        return PluginApi(self._core, self._client, abandoned, self._turns)

    async def dry_run(self, samples: Sequence[Assignment], size: int) -> dict[Assignment, str]:
        """A dry run gets the same answer from admission as the real thing, and writes nothing."""
        namespace = samples[0].pod.namespace
        self._in_dry_run[namespace] += size
        posts = (
            partial(post_binding, self._client, each.pod, each.node_name, True, each.annotations)
            for each in samples
        )
        failures = await asyncio.gather(
            *(failure_of(self._writer.perform(Precedence.BIND, post, line=namespace)) for post in posts)
        )
        self._in_dry_run -= Counter({namespace: size})
        return {each: failure for each, failure in zip(samples, failures, strict=True) if failure}

    def bind(self, framework: Framework, each: Assignment) -> _Step:
        if extender := _binding_extender(framework, each):
            return self._extenders.bind(extender, each.pod, each.node_name)
        api = self._api
        if each.annotations:
            api = PluginApi(self._core, self._client, annotations=each.annotations)
        return framework.run_bind(each.state, each.pod, each.node_name, api)

    def start(self, bind: Bind, preparation: _Step) -> None:
        self._core.spawn(preparation, f"bind {bind.assignments[0].pod.key}")

    def submit(self, framework: Framework, each: Assignment, binding: Callable[[], _Step]) -> None:
        if _binding_extender(framework, each):
            self._core.spawn(binding(), f"bind {each.pod.key}")
        else:
            self._writer.submit(Precedence.BIND, binding, line=each.pod.namespace)

    async def gather(self, steps: Iterable[_Step]) -> None:
        await asyncio.gather(*steps)

    def failure_of(self, step: Awaitable[object]) -> Coroutine[Any, Any, str | None]:
        return failure_of(step)

    def tell(self, outcome: Callable[..., None], *arguments: Any) -> None:
        self._core.tell(outcome, *arguments)


def _binding_extender(framework: Framework, each: Assignment) -> ExtenderSpec | None:
    if not framework.profile.spec.extenders:
        return None
    return next((extender for extender in framework.extenders_for(each.pod) if extender.bind_verb), None)
