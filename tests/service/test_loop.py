"""How far the scheduling loop runs ahead of the API server."""

import asyncio
import random
import time
from types import SimpleNamespace

from muster.engine import Scheduler
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.plugins.registry import built_in
from muster.reconcile.profiles import Policy
from muster.service.core import Core
from muster.service.loop import Loop
from muster.service.metrics.recorded import Metrics
from tests.builders import node, pod


async def turns(loop, count=2):
    for _ in range(count):
        before = loop.heartbeat
        while loop.heartbeat == before:  # noqa: ASYNC110
            await asyncio.sleep(0.001)


def test_attempts_pause_at_256_writes_and_resume_at_160():
    async def scenario():
        registry, submitted = built_in(), []
        core = Core(lambda notify: Scheduler(registry, time.time, random.Random(0), notify=notify))
        Policy(core.scheduler, registry)
        executor = SimpleNamespace(
            backlog=256,
            pre_binders=lambda *_: (),
            submit=lambda framework, each, binding: submitted.append(each.pod.name),
        )
        loop = Loop(core, executor, None, None, None, None, Metrics(), must_wait=lambda: False)
        loop.is_leading = True
        running = asyncio.create_task(loop.run())
        await turns(loop)
        core.tell(core.scheduler.update_node, Node.parse(node("a")))
        core.tell(core.scheduler.update_pod, Pod.parse(pod("web")))
        for executor.backlog, expected in ((256, []), (161, []), (160, ["web"])):
            await turns(loop, 1 if expected else 2)
            assert submitted == expected
        running.cancel()

    asyncio.run(asyncio.wait_for(scenario(), 30))
