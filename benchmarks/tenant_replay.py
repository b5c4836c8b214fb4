"""`python -m benchmarks.tenant_replay`: tenants behind walls, in one pool and in queues, in virtual time."""

import heapq
import itertools
import math
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
import yaml
from msgspec.structs import replace

from benchmarks.replay import GPU, GPUS_PER_NODE, HOUR, PACKING, START
from benchmarks.tenant_traces import FILES, Job, Stretch, Trace
from muster.api import names
from muster.api.faults import InvalidSpec, parse
from muster.api.profile import ProfileSpec
from muster.engine import Bind, Evict, Scheduler
from muster.errors import UserError
from muster.framework.profile import Profile, assemble
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.objects.team_queue import QueueSpec
from muster.objects.wire import Owner
from muster.plugins.registry import built_in

TENANT_LABEL = "example.com/tenant"
LATE_SECONDS = 60


class Way(StrEnum):
    WALLS = "walls"
    """Each tenant's pods select its own nodes."""
    POOL = "pool"
    QUEUES = "queues"
    """One pool, with a TeamQueue for each tenant that guarantees it the GPUs of its nodes."""


@dataclass(eq=False, slots=True)
class Progress:
    """What has become of one job."""

    job: Job
    is_entitled: bool = False
    """Whether it and its tenant's unfinished jobs fitted the tenant's guarantee when it arrived."""
    first_start: float = math.inf
    end: float = math.inf
    running: list[Pod] = field(default_factory=list)
    """Its pods that are bound, and have not been evicted."""

    @property
    def is_late(self) -> bool:
        return self.is_entitled and self.first_start - self.job.arrival > LATE_SECONDS


class Outcome(NamedTuple):
    completion_hours: float
    """The mean, from a job's arrival to its end."""
    entitled: int
    late: int
    evictions: int
    """Of jobs, so that a gang counts once."""
    lost_gpu_hours: float
    cpu_seconds: float


class Replay:
    """One stretch in one way, from an empty cluster until the last job ends.

    Binding takes no time. A victim keeps its GPUs for its grace period, and its job then starts anew.
    """

    def __init__(self, stretch: Stretch, way: Way, profile: Profile | None = None) -> None:
        self.now: float = START + stretch.jobs[0].arrival
        self.jobs = [Progress(job) for job in stretch.jobs]
        self._way = way
        self._guarantees = {tenant: count * GPUS_PER_NODE for tenant, count in stretch.nodes.items()}
        self._unfinished = Counter[str]()
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._serials = itertools.count()
        self._by_pod: dict[str, Progress] = {}
        self._templates: dict[tuple[str, int], Pod] = {}
        self._evictions, self._lost = 0, 0.0
        self._scheduler = scheduler = Scheduler(built_in(), lambda: self.now, random.Random(0))
        scheduler.serve(scheduler.instantiate(profile or read_profile(None)))
        status = {"allocatable": {GPU: str(GPUS_PER_NODE), "pods": "110"}}
        for tenant, count in stretch.nodes.items():
            for name in (f"{tenant}-{index}" for index in range(count)):
                metadata = {"name": name, "uid": name, "labels": {TENANT_LABEL: tenant}}
                scheduler.update_node(Node.parse({"metadata": metadata, "status": status}))
        if way is Way.QUEUES:
            scheduler.set_queues({tenant: _queue(tenant, gpus) for tenant, gpus in self._guarantees.items()})
        scheduler.take_over()

    def run(self) -> Outcome:
        started, scheduler, agenda = time.process_time(), self._scheduler, self._agenda
        self._plan(self.now, partial(self._arrive, 0))
        while agenda:
            self.now = max(self.now, min(agenda[0][0], scheduler.next_due() or math.inf))
            while agenda and agenda[0][0] <= self.now:
                heapq.heappop(agenda)[2]()
            while scheduler.step():
                self._carry_out()
            self._carry_out()
        if self._by_pod:
            raise RuntimeError(f"{len(self._by_pod)} pods are left waiting on an empty cluster")
        return Outcome(
            statistics.fmean(each.end - each.job.arrival for each in self.jobs) / HOUR,
            sum(each.is_entitled for each in self.jobs),
            sum(each.is_late for each in self.jobs),
            self._evictions,
            self._lost / HOUR,
            time.process_time() - started,
        )

    def _plan(self, moment: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (moment, next(self._serials), action))

    def _arrive(self, index: int) -> None:
        progress = self.jobs[index]
        tenant = progress.job.tenant
        self._unfinished[tenant] += progress.job.gpus
        progress.is_entitled = self._unfinished[tenant] <= self._guarantees[tenant]
        self._create(progress)
        if index + 1 < len(self.jobs):
            self._plan(START + self.jobs[index + 1].job.arrival, partial(self._arrive, index + 1))

    def _create(self, progress: Progress) -> None:
        job, name = progress.job, f"job-{next(self._serials):09}"
        template = self._template(job)
        owner = Owner(api_version="batch/v1", kind="Job", name=name, uid=name, controller=True)
        for uid in (f"{name}-{index}" for index in range(job.pods)):
            self._by_pod[uid] = progress
            self._scheduler.update_pod(
                replace(template, name=uid, uid=uid, controller=owner, created=self.now)
            )

    def _template(self, job: Job) -> Pod:
        if (key := (job.tenant, job.gpus)) not in self._templates:
            annotations = {names.MIN_MEMBER_ANNOTATION: str(job.pods)} if job.pods > 1 else {}
            metadata = {"namespace": job.tenant, "name": "job", "uid": "job", "annotations": annotations}
            spec = {
                "schedulerName": names.DEFAULT_SCHEDULER_NAME,
                "restartPolicy": "Never",
                "nodeSelector": {TENANT_LABEL: job.tenant} if self._way is Way.WALLS else {},
                "containers": [{"name": "main", "resources": {"requests": {GPU: str(job.gpus // job.pods)}}}],
            }
            self._templates[key] = Pod.parse({"metadata": metadata, "spec": spec})
        return self._templates[key]

    def _carry_out(self) -> None:
        for decision in self._scheduler.take_decisions():
            if isinstance(decision, Bind):
                self._bind(decision)
            elif isinstance(decision, Evict):
                victims = (self._by_pod[victim.pod.uid] for victim in decision.victims)
                for progress in dict.fromkeys(each for each in victims if each.running):
                    self._evict(progress)

    def _bind(self, bind: Bind) -> None:
        for each in bind.assignments:
            self._scheduler.bound(each)
            annotations = {**each.pod.annotations, **(each.annotations or {})}
            pod = replace(
                each.pod, node_name=each.node_name, annotations=annotations, phase="Running", started=self.now
            )
            self._scheduler.update_pod(pod)
            progress = self._by_pod[pod.uid]
            progress.running.append(pod)
            if len(progress.running) == progress.job.pods:
                progress.first_start = min(progress.first_start, self.now - START)
                self._plan(self.now + progress.job.runtime, partial(self._end, progress, progress.running))

    def _end(self, progress: Progress, pods: list[Pod]) -> None:
        if pods is progress.running:
            progress.end, progress.running = self.now - START, []
            self._unfinished[progress.job.tenant] -= progress.job.gpus
            self._delete(pods)

    def _evict(self, progress: Progress) -> None:
        pods, progress.running = progress.running, []
        self._evictions += 1
        self._lost += progress.job.gpus * (self.now - (pods[0].started or self.now))
        deadline = self.now + pods[0].grace_period
        for pod in pods:
            self._scheduler.update_pod(
                replace(pod, deletion_deadline=deadline, preempted_by=pod.scheduler_name)
            )
        self._plan(deadline, partial(self._delete, pods))
        self._plan(deadline, partial(self._create, progress))

    def _delete(self, pods: list[Pod]) -> None:
        for pod in pods:
            del self._by_pod[pod.uid]
            self._scheduler.delete_pod(pod.uid)


def read_profile(path: Path | None) -> Profile:
    """The SchedulingProfile in a file, or else the default one with nodes scored by MostAllocated GPUs."""
    try:
        manifest = yaml.safe_load(path.read_bytes()) if path else {"spec": {"pluginConfig": [PACKING]}}
        if not (isinstance(manifest, dict) and "spec" in manifest):
            raise UserError(f"{path} is not a SchedulingProfile with a spec")
        return assemble(names.DEFAULT_SCHEDULER_NAME, parse(ProfileSpec, manifest["spec"]), built_in())
    except (OSError, yaml.YAMLError, InvalidSpec) as error:
        raise UserError(f"cannot use the profile {path}: {error}") from None


def _queue(tenant: str, gpus: int) -> QueueSpec:
    return QueueSpec.parse({"namespaces": [tenant], "resources": [{"name": GPU, "guaranteed": gpus}]})


def row(stretch: Stretch, way: Way, outcome: Outcome) -> str:
    jobs = len(stretch.jobs)
    cells = (
        stretch.name,
        f"{jobs:,}",
        f"{sum(stretch.nodes.values())}",
        f"{stretch.load:.0%}",
        way,
        f"{outcome.completion_hours:.1f} h",
        f"{outcome.late:,} of {outcome.entitled:,} ({outcome.late / outcome.entitled:.1%})",
        f"{outcome.evictions:,}",
        f"{outcome.lost_gpu_hours:,.0f}",
        f"{1000 * outcome.cpu_seconds / jobs:.1f} ms",
    )
    return f"| {' | '.join(cells)} |"


def main(
    folder: Annotated[
        Path, typer.Argument(help="Holds philly_jobs.csv, philly_tenants.csv and itp_jobs.csv.")
    ],
    traces: Annotated[
        list[str] | None, typer.Option("--trace", help=f"{' or '.join(FILES)}. Default: both.")
    ] = None,
    weeks: Annotated[
        list[int] | None,
        typer.Option("--week", min=1, help="Repeatable. Default: those at each quarter of the trace."),
    ] = None,
    whole: Annotated[bool, typer.Option("--whole", help="The whole trace, as well as any --week.")] = False,
    ways: Annotated[list[Way] | None, typer.Option("--way", help="Repeatable. Default: all.")] = None,
    profile_file: Annotated[
        Path | None,
        typer.Option("--profile", help="A file with a SchedulingProfile. Default: MostAllocated."),
    ] = None,
) -> None:
    """Report completion times, late entitled jobs, evictions and CPU, with one profile for every way."""
    if unknown := set(traces or ()) - set(FILES):
        raise typer.BadParameter(f"there is no trace {min(unknown)}; there is {', '.join(FILES)}")
    stretches: list[Stretch] = []
    try:
        profile = read_profile(profile_file)
        for trace in (Trace.read(folder, name) for name in traces or FILES):
            stretches += map(trace.week, weeks or ([] if whole else trace.sample_weeks()))
            stretches += [trace.whole()] if whole else []
    except UserError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
    print(
        "| Trace | Jobs | Nodes | Demand | Way | Completion | Entitled jobs late | Evictions "
        "| GPU-hours lost | CPU a job |\n|---|--:|--:|--:|---|--:|--:|--:|--:|--:|"
    )
    for stretch, way in itertools.product(stretches, ways or Way):
        print(row(stretch, way, Replay(stretch, way, profile).run()), flush=True)


if __name__ == "__main__":
    typer.run(main)
