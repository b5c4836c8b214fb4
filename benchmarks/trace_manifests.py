"""Prints the Alibaba GPU trace as input for `muster simulate`."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.scene import node, pod
from muster.offline.cluster.timing import ARRIVAL_SECONDS, RUN_SECONDS
from muster.sandbox.nodes import Manifest

Row = dict[str, str]


def manifests(folder: Path, fill: bool) -> Iterator[Manifest]:
    """A share of a GPU counts as a whole one."""
    for index, row in enumerate(rows(folder / "nodes.csv")):
        yield node(index, f"{row['cpu_milli']}m", f"{row['memory_mib']}Mi", int(row["gpu"]))
    for index, row in enumerate(rows(folder / "pods.csv")):
        requests = (f"{row['cpu_milli']}m", f"{row['memory_mib']}Mi", int(row["num_gpu"]))
        task = pod(index, *requests, restartPolicy="Never")
        created = int(row["creation_time"])
        lasted = int(row["deletion_time"]) - int(row["scheduled_time"] or created)
        times = {ARRIVAL_SECONDS: index} if fill else {ARRIVAL_SECONDS: created, RUN_SECONDS: lasted}
        task["metadata"]["annotations"] = {key: str(seconds) for key, seconds in times.items()}
        yield task


def rows(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def main(
    folder: Annotated[Path, typer.Argument(help="Holds nodes.csv and pods.csv, as for `make bench`.")],
    fill: Annotated[
        bool, typer.Option("--fill", help="One pod arrives each second and none ends, so the cluster fills.")
    ] = False,
) -> None:
    try:
        items = list(manifests(folder, fill))
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise typer.BadParameter(f"cannot read the trace in {folder}: {error!r}") from None
    print(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))


if __name__ == "__main__":
    typer.run(main)
