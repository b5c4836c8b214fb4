"""Microsoft's two traces of GPU jobs from several tenants, and a cluster to fit any stretch of them.

Philly is from Jeon et al., "Analysis of Large-Scale Multi-Tenant GPU Clusters for DNN Training Workloads",
ATC 2019 (CC BY 4.0), and ITP from Gu et al., "ElasticFlow", ASPLOS 2023 (MIT).
"""

import csv
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.replay import GPUS_PER_NODE, HOUR
from muster.errors import UserError

WEEK = 7 * 24 * HOUR
LONGEST_RUNTIME = 48 * HOUR
LOAD = 0.95
FILES = {"philly": ("philly_jobs.csv", "philly_tenants.csv"), "itp": ("itp_jobs.csv", None)}
"""Each trace's jobs, and its tenants' sizes if they are published."""


class Job(NamedTuple):
    arrival: int
    tenant: str
    gpus: int
    """Over one node's worth, a whole number of nodes."""
    runtime: int

    @property
    def pods(self) -> int:
        return math.ceil(self.gpus / GPUS_PER_NODE)


class Stretch(NamedTuple):
    """Some of a trace's jobs, and the nodes of each tenant."""

    name: str
    jobs: Sequence[Job]
    nodes: Mapping[str, int]
    load: float
    """The GPU time that the jobs ask for, over what the nodes have while the jobs arrive."""


class Trace(NamedTuple):
    name: str
    jobs: Sequence[Job]
    """In the order of arrival."""
    sizes: Mapping[str, int]
    """The tenants' relative sizes."""

    @classmethod
    def read(cls, folder: Path, name: str) -> "Trace":
        """A tenant with no published size is as large as its GPU time over the whole trace."""
        jobs_file, sizes_file = FILES[name]
        jobs, work = [], Counter[str]()
        columns = {"submit_s": 0, "gpus": 1, "duration_s": 1}
        for tenant, (arrival, gpus, runtime) in _rows(folder / jobs_file, columns):
            gpus += -gpus % GPUS_PER_NODE if gpus > GPUS_PER_NODE else 0
            jobs.append(job := Job(arrival, tenant, gpus, min(runtime, LONGEST_RUNTIME)))
            work[tenant] += job.gpus * job.runtime
        jobs.sort(key=lambda job: job.arrival)
        if sizes_file is None:
            return cls(name, jobs, work)
        sizes = {tenant: nodes for tenant, (nodes,) in _rows(folder / sizes_file, {"nodes": 1})}
        if unknown := work.keys() - sizes.keys():
            raise UserError(f"{folder / sizes_file} lacks the tenant {min(unknown)} of {jobs_file}")
        return cls(name, jobs, sizes)

    def sample_weeks(self) -> list[int]:
        """The weeks, from 1, that are a quarter, half and three quarters of the way to the last arrival."""
        return sorted({self.jobs[-1].arrival * part // 4 // WEEK + 1 for part in (1, 2, 3)})

    def week(self, number: int) -> Stretch:
        jobs = [job for job in self.jobs if job.arrival // WEEK + 1 == number]
        if not jobs:
            last = self.jobs[-1].arrival // WEEK + 1
            raise UserError(f"{self.name} has no job in week {number}; its last week is {last}")
        return self._stretch(f"{self.name}, week {number}", jobs, WEEK)

    def whole(self) -> Stretch:
        return self._stretch(f"{self.name}, whole", self.jobs, self.jobs[-1].arrival + 1)

    def _stretch(self, name: str, jobs: Sequence[Job], seconds: int) -> Stretch:
        """Each tenant starts with the nodes of its largest job, which walls could otherwise never run.

        Further nodes are shared out in proportion to size, by Sainte-Laguë's method.
        """
        busy_nodes = sum(job.gpus * job.runtime for job in jobs) / seconds / GPUS_PER_NODE
        nodes = dict.fromkeys(sorted(self.sizes), 1)
        for job in jobs:
            nodes[job.tenant] = max(nodes[job.tenant], job.pods)
        for _ in range(round(busy_nodes / LOAD) - sum(nodes.values())):
            nodes[max(nodes, key=lambda tenant: self.sizes[tenant] / (nodes[tenant] + 0.5))] += 1
        return Stretch(name, jobs, nodes, busy_nodes / sum(nodes.values()))


def _rows(path: Path, least: Mapping[str, int]) -> Iterator[tuple[str, list[int]]]:
    """Each row's tenant, and its numbers in the columns for which `least` has the least value."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            reader = csv.DictReader(file, restval="")
            rows = [(reader.line_num, row) for row in reader]
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (UnicodeError, csv.Error) as error:
        raise UserError(f"{path} is not a CSV file: {error}") from None
    if not rows:
        raise UserError(f"{path} has no rows")
    if missing := [column for column in ("tenant", *least) if column not in rows[0][1]]:
        raise UserError(f"{path} has no column {missing[0]}")
    for line, row in rows:
        if not row["tenant"]:
            raise UserError(f"{path}:{line}: the tenant is empty")
        for column, bound in least.items():
            if not (row[column].isdecimal() and int(row[column]) >= bound):
                raise UserError(
                    f"{path}:{line}: {column} must be a whole number from {bound}, not {row[column]!r}"
                )
        yield row["tenant"], [int(row[column]) for column in least]
