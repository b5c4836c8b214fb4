"""`python -m benchmarks.packing`: the share of GPUs that each profile allocates on Alibaba's traces.

It is the experiment of Weng et al., "Beware of Fragmentation", USENIX ATC 2023, with whole GPUs.
"""

import itertools
import json
import random
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.scene import node, pod
from benchmarks.trace_manifests import Row, rows
from muster.errors import UserError
from muster.offline.cluster.scenario import compose
from muster.offline.cluster.timing import ARRIVAL_SECONDS
from muster.offline.files.documents import collector_paused, parse_documents, read_documents
from muster.offline.simulate.simulation import simulate
from muster.sandbox.nodes import GPU, Manifest

TRACES = {
    "default": "pods.csv",
    "gpuspec33": "pods-gpuspec33.csv",
    "multigpu50": "pods-multigpu50.csv",
    "cpu250": "pods-cpu250.csv",
}
PROFILES = Path(__file__).parents[1] / "examples/profiles"
MODEL = "example.com/gpu-model"
FIRST_SEED = 42


def arrivals(pods: Sequence[Row], gpus: int, seed: int) -> Iterator[Row]:
    """The pods shuffled, and then random copies of them, until they have asked for `gpus`."""
    if not any(int(row["num_gpu"]) for row in pods):
        raise ValueError("no pod asks for a GPU")
    rng = random.Random(seed)
    for row in itertools.chain(rng.sample(pods, len(pods)), iter(lambda: rng.choice(pods), None)):
        if gpus <= 0:
            return
        gpus -= int(row["num_gpu"])
        yield row


def manifests(folder: Path, trace: str, seed: int) -> Iterator[Manifest]:
    """Only the nodes with GPUs. One pod arrives each second, and none ends."""
    nodes = [row for row in rows(folder / "nodes.csv") if int(row["gpu"])]
    for index, row in enumerate(nodes):
        yield node(
            index, f"{row['cpu_milli']}m", f"{row['memory_mib']}Mi", int(row["gpu"]), **{MODEL: row["model"]}
        )
    gpus = sum(int(row["gpu"]) for row in nodes)
    for index, row in enumerate(arrivals(rows(folder / TRACES[trace]), gpus, seed)):
        task = pod(index, f"{row['cpu_milli']}m", f"{row['memory_mib']}Mi", int(row["num_gpu"]))
        task["metadata"]["annotations"] = {ARRIVAL_SECONDS: str(index)}
        if models := row.get("gpu_spec"):
            terms = [{"matchExpressions": [{"key": MODEL, "operator": "In", "values": models.split("|")}]}]
            required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
            task["spec"]["affinity"] = {"nodeAffinity": required}
        yield task


def allocated(
    folder: Path, trace: str, seed: int, profiles: Sequence[str], files: Sequence[Path]
) -> list[float]:
    """For each profile, the percentage of the GPUs that pods have in the end."""
    with collector_paused():
        documents = parse_documents(json.dumps(list(manifests(folder, trace, seed))), trace)
        scenario = compose([*read_documents(files), *documents])
    return [
        100 * run.summary.peak_utilization[GPU]
        for run in simulate(scenario, profiles, seed, len(documents)).runs
    ]


def main(
    folder: Annotated[Path, typer.Argument(help=f"Holds nodes.csv, {', '.join(TRACES.values())}.")],
    traces: Annotated[list[str] | None, typer.Option("--trace", help="Repeatable. Default: all.")] = None,
    profiles: Annotated[
        list[str] | None, typer.Option("--profile", help="Repeatable. Default: muster and gpu.")
    ] = None,
    files: Annotated[
        list[Path] | None, typer.Option("--filename", "-f", help="Profiles. Default: the examples.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="How many shuffles to take the mean of.")] = 5,
) -> None:
    traces, profiles = traces or list(TRACES), profiles or ["muster", "gpu"]
    if unknown := set(traces) - set(TRACES):
        raise typer.BadParameter(f"there is no trace {min(unknown)}; there is {', '.join(TRACES)}")
    print(f"| Trace | {' | '.join(f'`{name}`' for name in profiles)} |\n|---|{'--:|' * len(profiles)}")
    for trace in traces:
        try:
            runs = [
                allocated(folder, trace, FIRST_SEED + each, profiles, files or [PROFILES])
                for each in range(seeds)
            ]
        except UserError as error:
            raise typer.BadParameter(str(error)) from None
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise typer.BadParameter(f"cannot read the trace {trace} in {folder}: {error!r}") from None
        cells = (f"{statistics.mean(c):.1f} ({min(c):.1f} to {max(c):.1f})" for c in zip(*runs, strict=True))
        print(f"| {trace} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
