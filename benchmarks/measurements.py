"""The ways to measure a heat. Each starts the contender and returns figures named in `results.FIGURES`."""

import asyncio
import itertools
import socket
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import TypeVar

import aiohttp

from benchmarks.heat import Heat
from benchmarks.scene import BACKGROUND, BACKLOG
from e2e.servers.proxy import Proxy
from muster.errors import UserError
from muster.kube.client import Client
from muster.kube.credentials import load_credentials
from muster.kube.errors import KubeError
from muster.kube.resources import EVENTS, LEASES, PODS
from muster.sandbox.control_plane import LOOPBACK
from muster.sandbox.install import create_all, for_each
from muster.sandbox.nodes import Manifest

T = TypeVar("T")
Figures = dict[str, float]
Measurement = Callable[[Heat], Awaitable[Figures]]

ARRIVALS_PER_SECOND = 100
UPDATES_PER_SECOND = 100
IDLE_SECONDS = 10
SETTLING_SECONDS = 15


async def drain(heat: Heat) -> Figures:
    """The pace from the first bind to the last."""
    await heat.start()
    await _all_bound(heat)
    return await _costs(heat) | _pace(heat)


async def drain_what_fits(heat: Heat) -> Figures:
    await heat.start()
    await heat.until(lambda: len(heat.observer.judged) == len(heat.scene.pods))
    return await _costs(heat) | _pace(heat)


async def drain_by_preempting(heat: Heat) -> Figures:
    """The pace from the start of the process, since much of the work may come before the first bind."""
    await heat.start()
    await _all_bound(heat)
    seconds = max(heat.observer.bound.values()) - heat.started
    evicted = heat.scene.running_count - await heat.count(PODS, BACKGROUND)
    return await _costs(heat) | {"pods_per_second": len(heat.observer.bound) / seconds, "evicted": evicted}


async def drain_in_churn(heat: Heat) -> Figures:
    """Running pods change status at a fixed rate, however fast the contender is."""
    names = [each.name(index) for each in heat.scene.running for index in range(len(each.nodes))]

    async def churn() -> None:
        try:
            async with asyncio.TaskGroup() as updates:
                async for serial, name in _paced(enumerate(itertools.cycle(names)), UPDATES_PER_SECOND):
                    patch = {"status": {"message": f"update {serial}"}}
                    updates.create_task(
                        heat.client.patch(PODS, name, patch, BACKGROUND, subresource="status")
                    )
        except* KubeError as failures:
            raise UserError(f"a status update failed: {failures.exceptions[0]}") from None

    heat.alongside(churn())
    return await drain(heat)


async def ceiling(heat: Heat) -> Figures:
    """Bindings posted with no decision, no Event and no watch but the observer's.

    They are posted as muster, since an administrator's requests skip RBAC and priority and fairness.
    """
    nodes = [each["metadata"]["name"] for each in heat.scene.objects if each["kind"] == "Node"]

    async def bind(pair: tuple[Manifest, str]) -> None:
        name = pair[0]["metadata"]["name"]
        binding = {"metadata": {"name": name}, "target": {"name": pair[1]}}
        await client.request("POST", PODS.path(BACKLOG, name, "binding"), binding)

    async with Client(load_credentials(await heat.kubeconfig())) as client:
        await for_each(zip(heat.scene.pods, itertools.cycle(nodes)), bind)
    await _all_bound(heat)
    return _pace(heat)


async def latency(heat: Heat) -> Figures:
    """From just before a pod is posted until its bind is seen. Arrivals never wait for one another."""
    await heat.start()
    await _all_bound(heat)
    created = {}
    async with asyncio.TaskGroup() as posts:
        async for pod in _paced(heat.scene.later, ARRIVALS_PER_SECOND):
            created[pod["metadata"]["name"]] = time.monotonic()
            posts.create_task(heat.client.create(PODS, pod))
    await heat.until(lambda: created.keys() <= heat.observer.bound.keys())
    waits = [heat.observer.bound[name] - at for name, at in created.items()]
    return _percentiles(waits) | {"bound": len(waits)}


async def response(heat: Heat) -> Figures:
    """From the creation of a few costly pods, beside a scheduler at rest, until the last is bound."""
    await heat.start()
    await _all_bound(heat)
    await _at_rest(heat)
    cpu, created = heat.cpu_seconds(), time.monotonic()
    await create_all(heat.client, heat.scene.later)
    await heat.until(lambda: len(heat.observer.bound) >= len(heat.scene.pods) + len(heat.scene.later))
    return {
        "response_cpu_seconds": heat.cpu_seconds() - cpu,
        "response_seconds": max(heat.observer.bound.values()) - created,
        "bound": len(heat.observer.bound) - len(heat.scene.pods),
    }


async def completions(heat: Heat, per_second: float, each_is_refilled: bool) -> Figures:
    """Running pods succeed at a fixed rate, each on another node, while a long queue waits.

    A wait is from just before a completion is posted until a bind to that node is seen. The CPU is that from
    the first completion until the scheduler is at rest again.
    """
    await heat.start()
    await heat.until(lambda: len(heat.observer.judged) == len(heat.scene.pods))
    await _at_rest(heat)
    cpu, began, freed = heat.cpu_seconds(), time.monotonic(), {}
    async with asyncio.TaskGroup() as patches:
        async for name, node in _paced(heat.scene.completing.items(), per_second):
            freed[node] = time.monotonic()
            patch = {"status": {"phase": "Succeeded"}}
            patches.create_task(heat.client.patch(PODS, name, patch, BACKGROUND, subresource="status"))
    if each_is_refilled:
        await heat.until(lambda: len(heat.observer.bound) >= len(freed))
    await _at_rest(heat)
    cpu, seconds = heat.cpu_seconds() - cpu, time.monotonic() - began
    bound = dict(heat.observer.bound)
    pods = await heat.client.list(PODS, BACKLOG, params={"fieldSelector": "spec.nodeName!="})
    nodes = {each["metadata"]["name"]: each["spec"]["nodeName"] for each in pods}
    return {
        "cpu_ms_per_completion": 1000 * cpu / len(freed),
        "busy_percent": 100 * cpu / seconds,
        **_percentiles([at - freed[nodes[name]] for name, at in bound.items() if nodes[name] in freed]),
        "peak_memory_mb": heat.peak_memory_mb(),
        "bound": len(bound),
    }


async def idle(heat: Heat) -> Figures:
    await _start_and_settle(heat)
    writes, cpu = await heat.writes(), heat.cpu_seconds()
    await asyncio.sleep(IDLE_SECONDS)
    return {
        "idle_cpu_percent": 100 * (heat.cpu_seconds() - cpu) / IDLE_SECONDS,
        "idle_writes": await heat.writes() - writes,
        "peak_memory_mb": heat.peak_memory_mb(),
        "bound": len(heat.observer.bound),
    }


async def plan(heat: Heat) -> Figures:
    """Planning is by muster's own metric. The first write to a member is a nomination or a bind."""
    await _start_and_settle(heat, port := _free_port())
    idle_seconds = await _planning_seconds(heat, port)
    earlier, created = len(heat.observer.writes), time.monotonic()
    await create_all(heat.client, heat.scene.later)
    await heat.until(lambda: len(heat.observer.writes) > earlier)
    plan_seconds = await _planning_seconds(heat, port) - idle_seconds
    await _all_bound(heat)
    times = heat.observer.bound.values()
    return {
        "plan_seconds": plan_seconds,
        "first_write_seconds": heat.observer.writes[earlier] - created,
        "bind_seconds": max(times) - min(times),
        "bound": len(times),
    }


async def stall(heat: Heat) -> Figures:
    """Probes and renewals through start-up, binding and a relist of the pods. Renewals are due every 2 s."""
    port = _free_port()
    waits: list[float] = []
    renewals: set[float] = set()

    async def probe() -> None:
        async with aiohttp.ClientSession() as session:
            while True:
                sent = time.monotonic()
                with suppress(aiohttp.ClientConnectorError):  # It is not listening yet.
                    async with session.get(f"https://{LOOPBACK}:{port}/livez", ssl=False) as reply:
                        await reply.read()
                    waits.append(time.monotonic() - sent)
                await asyncio.sleep(0.05)

    async def follow_lease() -> None:
        while True:
            for lease in await heat.client.list(LEASES, params={"fieldSelector": "metadata.name=muster"}):
                renewals.add(datetime.fromisoformat(lease["spec"]["renewTime"]).timestamp())
            await asyncio.sleep(0.5)

    with Proxy(await heat.kubeconfig()) as proxy:
        await heat.start(port, proxy.kubeconfig)
        heat.alongside(probe())
        heat.alongside(follow_lease())
        await _all_bound(heat)
        # A watch that is between two requests cannot be expired.
        await heat.until(lambda: proxy.expire_watches("/pods$"))
        pages = len(proxy.seen("GET", "/pods$"))
        await heat.until(lambda: len(proxy.seen("GET", "/pods$")) > pages + 1 and proxy.watching("/pods$"))
        relisted = time.time()
        await heat.until(lambda: waits and len(renewals) > 1 and max(renewals) > relisted)
    gaps = (later - earlier for earlier, later in itertools.pairwise(sorted(renewals)))
    return {
        "probe_wait_seconds": max(waits),
        "lease_gap_seconds": max(gaps),
        "bound": len(heat.observer.bound),
    }


async def _all_bound(heat: Heat) -> None:
    await heat.until(lambda: len(heat.observer.bound) >= len(heat.scene.pods))


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as free:
        return int(free.getsockname()[1])


async def _planning_seconds(heat: Heat, port: int) -> float:
    url, headers = f"https://{LOOPBACK}:{port}/metrics", {"Authorization": f"Bearer {heat.plane.admin_token}"}
    async with aiohttp.ClientSession() as session, session.get(url, headers=headers, ssl=False) as reply:
        text = await reply.text()
    return float(text.partition("\nscheduler_scheduling_algorithm_duration_seconds_sum ")[2].split()[0])


async def _start_and_settle(heat: Heat, port: int = 0) -> None:
    await heat.start(port)
    await heat.until(lambda: heat.observer.judged)
    await _steady(heat.writes, 2)


async def _at_rest(heat: Heat) -> None:
    """Until the scheduler uses under 5% of a core for a second. One that never does is given up on."""
    for _ in range(SETTLING_SECONDS):
        before = heat.cpu_seconds()
        await asyncio.sleep(1)
        if heat.cpu_seconds() - before < 0.05:
            return


async def _steady(read: Callable[[], Awaitable[int]], seconds: float) -> int:
    """The count, once it has stood still for that long. One that never does is taken after five minutes."""
    count = await read()
    for _ in range(round(300 / seconds)):
        await asyncio.sleep(seconds)
        previous, count = count, await read()
        if count == previous:
            break
    return count


async def _costs(heat: Heat) -> Figures:
    """Waits for the Events, whose cost counts. If some are missing, it waits longer before it believes so."""
    events = await _steady(lambda: heat.count(EVENTS), 0.5)
    if events < len(heat.scene.pods):
        events = await _steady(lambda: heat.count(EVENTS), 3)
    cpu, pods = heat.cpu_seconds(), len(heat.scene.pods)
    return {
        "cpu_ms_per_pod": 1000 * cpu / pods,
        "net_cpu_ms_per_pod": 1000 * (cpu - heat.cpu_at_first_bind) / pods,
        "peak_memory_mb": heat.peak_memory_mb(),
        "first_bind_seconds": min(heat.observer.bound.values(), default=heat.started) - heat.started,
        "bound": len(heat.observer.bound),
        "events": events,
    }


def _percentiles(seconds: list[float]) -> Figures:
    waits = sorted(1000 * each for each in seconds)
    return {"p50_ms": statistics.median(waits), "p99_ms": waits[len(waits) * 99 // 100]} if waits else {}


def _pace(heat: Heat) -> Figures:
    times = heat.observer.bound.values()
    return {"pods_per_second": (len(times) - 1) / (max(times) - min(times))} if len(times) > 1 else {}


async def _paced(items: Iterable[T], per_second: float) -> AsyncIterator[T]:
    start = time.monotonic()
    for index, item in enumerate(items):
        await asyncio.sleep(start + index / per_second - time.monotonic())
        yield item
