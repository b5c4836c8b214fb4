"""`python -m benchmarks`: the command line."""

import compileall
import gc
import sys
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
import uvloop

import muster
from benchmarks import results
from benchmarks.baseline import prepare
from benchmarks.heat import Entrant, find_py_spy
from benchmarks.race import run_heat
from benchmarks.snapshots import snapshot_of
from benchmarks.workloads import WORKLOADS, Inputs
from muster.errors import UserError
from muster.kube.errors import KubeError
from muster.sandbox.workspace import Workspace

TRACE_HELP = (
    "A folder with nodes.csv and pods.csv: openb_node_list_all_node.csv and openb_pod_list_default.csv of "
    "cluster-trace-gpu-v2023, published by Alibaba at github.com/alibaba/clusterdata with Weng et al., "
    '"Beware of Fragmentation", USENIX ATC 2023. Pods ask for whole GPUs; gpu_milli is ignored.'
)
CATALOGUE = "\b\nWorkloads:\n" + "\n".join(f"  {name:19}{each.summary}" for name, each in WORKLOADS.items())


class Contender(StrEnum):
    MUSTER = "muster"
    KUBE_SCHEDULER = "kube-scheduler"
    CEILING = "ceiling"
    BASELINE = "baseline"


app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.command(epilog=CATALOGUE)
def race(
    workloads: Annotated[
        list[str] | None, typer.Argument(help="Which to run. All, if none is named.")
    ] = None,
    runs: Annotated[int, typer.Option(min=1, help="Runs of each contender, which take turns.")] = 3,
    scale: Annotated[float, typer.Option(min=0.01, max=10, help="Multiplies the nodes and the pods.")] = 1,
    trace: Annotated[Path | None, typer.Option(exists=True, file_okay=False, help=TRACE_HELP)] = None,
    only: Annotated[list[Contender] | None, typer.Option(help="Run just this contender. Repeatable.")] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            metavar="FILE",
            help="Also race this `muster` executable, of another checkout or installation.",
        ),
    ] = None,
    json: Annotated[
        Path | None, typer.Option(help="Add each run to this file, for benchmarks.report.")
    ] = None,
    snapshots: Annotated[
        Path | None,
        typer.Option(
            exists=True, file_okay=False, writable=True, help="Keep loaded workloads here, for next time."
        ),
    ] = None,
    profile: Annotated[
        bool, typer.Option("--profile", help="Write py-spy's stacks of muster to build/WORKLOAD.stacks.")
    ] = False,
) -> None:
    """Race muster against the real kube-scheduler, each run on a fresh API server.

    A workload has 5,000 nodes and a backlog of 5,000 pods unless it says otherwise. The exit code is 1 if
    any run breaks off or fails the independent check of its placements.
    """
    if not Path("/proc/self/stat").exists():
        raise UserError("CPU and memory are read from /proc, so this needs Linux")
    if baseline:
        prepare(baseline := baseline.absolute())
    elif Contender.BASELINE in (only or ()):
        raise UserError("--only baseline needs --baseline FILE")
    entered = only or [each for each in Contender if baseline or each is not Contender.BASELINE]
    names = _choose(workloads, trace, entered)
    if profile:
        if json:
            raise UserError("the profiler slows muster down: use --profile or --json, not both")
        find_py_spy()
        Path("build").mkdir(exist_ok=True)
    if json:
        results.append(json)  # Fails now, if it is going to.

    # As pip does on install. With PYTHONDONTWRITEBYTECODE, every run would pay to compile the source.
    compileall.compile_dir(Path(muster.__file__).parent, quiet=2)
    finished = []
    with closing(Workspace()) as scratch:
        for name in names:
            workload = WORKLOADS[name]
            _say(f"{name}: loading")
            scene = workload.scene(Inputs(scale, trace))
            gc.freeze()  # The observer must not pause while a collection walks the scene.
            snapshot = uvloop.run(snapshot_of(scene, snapshots or scratch.directory))
            stacks = Path("build", f"{name}.stacks") if profile else None
            for contender in [each for each in workload.contenders if each in entered] * runs:
                entrant = Entrant(contender, baseline, stacks)
                figures, faults = uvloop.run(run_heat(workload, entrant, scene, snapshot))
                finished.append(results.Run(name, scale, contender, results.this_machine(), figures, faults))
                if json:
                    results.append(json, finished[-1])
                facts = [f"{figure}={results.number(value)}" for figure, value in figures.items()]
                _say("\n  FAULT: ".join([f"{name}: {contender} {' '.join(facts)}", *faults]))
    print(results.markdown(finished), end="")
    raise typer.Exit(any(run.faults for run in finished))


def _choose(named: list[str] | None, trace: Path | None, entered: list[Contender]) -> list[str]:
    for name in named or ():
        if name not in WORKLOADS:
            raise UserError(f"there is no workload {name!r}: choose from {', '.join(WORKLOADS)}")
        if name.startswith("trace") and not trace:
            raise UserError(f"the workload {name} needs --trace DIR")
    names = named or [name for name in WORKLOADS if trace or not name.startswith("trace")]
    if chosen := [name for name in names if set(entered) & set(WORKLOADS[name].contenders)]:
        return chosen
    raise UserError(f"{' or '.join(entered)} takes no part in {', '.join(names)}")


def _say(text: str) -> None:
    print(text, file=sys.stderr)


if __name__ == "__main__":
    try:
        app(prog_name="python -m benchmarks")
    except (UserError, KubeError) as error:
        raise SystemExit(f"benchmarks: {error}") from None
