"""`python -m benchmarks.replay`: large gangs in a steady stream of small jobs, in virtual time."""

import heapq
import itertools
import random
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, NamedTuple

import typer
from msgspec.structs import replace

from muster.api import names
from muster.api.faults import parse
from muster.api.profile import ProfileSpec
from muster.engine import Bind, Evict, Scheduler
from muster.framework.profile import assemble
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.plugins.coscheduling import CoschedulingArgs
from muster.plugins.registry import built_in

GPU = "nvidia.com/gpu"
GPUS_PER_NODE = 8
HOUR = 3600
START = 1_800_000_000
PACKING = {
    "name": "NodeResourcesFit",
    "args": {"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": GPU, "weight": 1}]}},
}

SMALL_SIZES = (1, 1, 1, 2, 2, 4)
SMALL_RUNTIMES = (120, 300, 600, 1200, 2400, HOUR)
GANG_RUNTIME = 1800
GANG_INTERVAL = 3 * HOUR
RESERVE_AFTER = CoschedulingArgs().reserve_after_seconds
LONGEST_RUNTIME = max(SMALL_RUNTIMES)


class Mode(NamedTuple):
    name: str
    reserves: bool
    declares: bool
    """Whether pods say how long they run, which is all that backfill needs."""


MODES = (Mode("off", False, False), Mode("on", True, False), Mode("on, with backfill", True, True))


@dataclass(eq=False)
class Job:
    arrival: int
    pods: int
    gpus: int
    """Of each pod."""
    runtime: int
    start: float | None = None


def stream(nodes: int, hours: int, load: float, seed: int) -> Iterator[Job]:
    """Small jobs that ask for the share `load` of the GPUs, and gangs that need half of the nodes whole."""
    rng = random.Random(seed)
    work = statistics.mean(SMALL_SIZES) * statistics.mean(SMALL_RUNTIMES)
    moment = 0.0
    while (moment := moment + rng.expovariate(load * nodes * GPUS_PER_NODE / work)) < hours * HOUR:
        yield Job(int(moment), 1, rng.choice(SMALL_SIZES), rng.choice(SMALL_RUNTIMES))
    for arrival in range(2 * HOUR, (hours - 2) * HOUR, GANG_INTERVAL):
        yield Job(arrival, nodes // 2, GPUS_PER_NODE, GANG_RUNTIME)


def latest_start(gang: Job, starts: dict[Job, float]) -> float:
    """The bound of docs/gangs.md. Kept room is open to older jobs, and to all at first."""
    older = (start for job, start in starts.items() if job is not gang and job.arrival <= gang.arrival)
    return max(gang.arrival + RESERVE_AFTER, *older) + LONGEST_RUNTIME


class Outcome(NamedTuple):
    gang_waits: list[float]
    """A gang that has not started counts with its wait until the end."""
    gangs_started: int
    gangs_past_bound: int
    small_wait: float
    """The mean, counted likewise."""
    utilization: float


@dataclass
class Replay:
    """Binding takes no time, and every pod runs for exactly its job's runtime."""

    mode: Mode
    nodes: int
    seed: int
    now: float = START
    _agenda: list[tuple[float, int, Callable[[], None]]] = field(default_factory=list)
    _jobs: dict[str, Job] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._serials = itertools.count()
        registry = built_in()
        self._scheduler = Scheduler(registry, lambda: self.now, random.Random(self.seed))
        config = [
            PACKING,
            {"name": "Coscheduling", "args": {} if self.mode.reserves else {"maxReservationSeconds": 0}},
        ]
        profile = assemble(
            names.DEFAULT_SCHEDULER_NAME, parse(ProfileSpec, {"pluginConfig": config}), registry
        )
        self._scheduler.serve(self._scheduler.instantiate(profile))
        status = {"allocatable": {GPU: str(GPUS_PER_NODE), "pods": "110"}}
        for name in (f"node-{index}" for index in range(self.nodes)):
            self._scheduler.update_node(
                Node.parse({"metadata": {"name": name, "uid": name}, "status": status})
            )

    def run(self, jobs: list[Job], hours: int) -> Outcome:
        end = hours * HOUR
        for job in jobs:
            self._plan(START + job.arrival, partial(self._submit, job))
        while (
            self._agenda
            and (now := min(self._agenda[0][0], self._scheduler.next_due() or 1e18)) < START + end
        ):
            self.now = now
            while self._agenda and self._agenda[0][0] <= now:
                heapq.heappop(self._agenda)[2]()
            while self._scheduler.step():
                self._carry_out()
        starts = {job: end if job.start is None else job.start for job in jobs}
        busy = sum(job.pods * job.gpus * min(job.runtime, end - start) for job, start in starts.items())
        return Outcome(
            [start - job.arrival for job, start in starts.items() if job.pods > 1],
            sum(job.pods > 1 and job.start is not None for job in jobs),
            sum(job.pods > 1 and starts[job] > latest_start(job, starts) for job in jobs),
            statistics.fmean(start - job.arrival for job, start in starts.items() if job.pods == 1),
            busy / (self.nodes * GPUS_PER_NODE * end),
        )

    def _plan(self, moment: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (moment, next(self._serials), action))

    def _submit(self, job: Job) -> None:
        name = f"job-{next(self._serials)}"
        annotations = {names.MIN_MEMBER_ANNOTATION: str(job.pods)} if job.pods > 1 else {}
        if self.mode.declares:
            annotations[names.EXPECTED_RUNTIME_ANNOTATION] = str(job.runtime)
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": True}
        metadata = {"namespace": "default", "annotations": annotations, "ownerReferences": [owner]}
        spec = {
            "schedulerName": names.DEFAULT_SCHEDULER_NAME,
            "restartPolicy": "Never",
            "containers": [{"name": "main", "resources": {"requests": {GPU: str(job.gpus)}}}],
        }
        for uid in (f"{name}-{index}" for index in range(job.pods)):
            self._jobs[uid] = job
            pod = Pod.parse({"metadata": metadata | {"name": uid, "uid": uid}, "spec": spec})
            self._scheduler.update_pod(replace(pod, created=self.now))

    def _carry_out(self) -> None:
        for decision in self._scheduler.take_decisions():
            assert not isinstance(decision, Evict), "all pods are equals, and none overruns"
            for each in decision.assignments if isinstance(decision, Bind) else ():
                job = self._jobs.pop(each.pod.uid)
                job.start = self.now - START
                self._scheduler.bound(each)
                running = replace(each.pod, node_name=each.node_name, phase="Running", started=self.now)
                self._scheduler.update_pod(running)
                self._plan(self.now + job.runtime, partial(self._scheduler.delete_pod, each.pod.uid))


def compare(nodes: int, hours: int, load: float, seed: int) -> dict[Mode, Outcome]:
    """The same jobs under each mode."""
    return {
        mode: Replay(mode, nodes, seed).run(list(stream(nodes, hours, load, seed)), hours) for mode in MODES
    }


def main(
    nodes: Annotated[int, typer.Option(min=4, help=f"Each has {GPUS_PER_NODE} GPUs.")] = 16,
    hours: Annotated[int, typer.Option(min=5, help="Of virtual time.")] = 48,
    load: Annotated[float, typer.Option(min=0.05, max=1, help="The small jobs' share of the GPUs.")] = 0.8,
    seed: int = 0,
) -> None:
    """Report the gangs' wait and the GPU utilization. Fails if a gang that reserves waits past the bound."""
    outcomes = compare(nodes, hours, load, seed)
    print(
        "| Reservation | Gangs started | Past bound | Median wait | Longest | Small jobs' wait | GPUs busy |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for mode, (waits, started, late, small_wait, utilization) in outcomes.items():
        minutes = " | ".join(
            f"{each / 60:.1f} min" for each in (statistics.median(waits), max(waits), small_wait)
        )
        past = late if mode.reserves else "no bound"
        print(f"| {mode.name} | {started} of {len(waits)} | {past} | {minutes} | {utilization:.1%} |")
    raise typer.Exit(int(any(mode.reserves and each.gangs_past_bound for mode, each in outcomes.items())))


if __name__ == "__main__":
    typer.run(main)
