"""`muster sandbox`: a cluster to try things on."""

import asyncio
import re
import shlex
import sys
from contextlib import suppress
from typing import Annotated

import typer

from muster.api.quantity import SCHEMA_PATTERN
from muster.errors import UserError
from muster.sandbox.nodes import MAX_PARTITIONED_GPUS, GpuMode, NodePool
from muster.sandbox.session import Sandbox, run_sandbox


def command(
    nodes: Annotated[int, typer.Option(min=0, max=50_000, help="How many nodes.")] = NodePool.count,
    cpu: Annotated[str, typer.Option(help="CPUs of each node.")] = NodePool.cpu,
    memory: Annotated[str, typer.Option(help="Memory of each node.")] = NodePool.memory,
    gpus: Annotated[int, typer.Option(min=0, max=128, help="GPUs of each node.")] = NodePool.gpus,
    zones: Annotated[int, typer.Option(min=1, help="Zones to deal the nodes to.")] = NodePool.zones,
    racks: Annotated[int, typer.Option(min=1, help="Racks in each zone.")] = NodePool.racks,
    resource_slices: Annotated[
        bool, typer.Option("--resource-slices", help="Publish the GPUs as devices, not as nvidia.com/gpu.")
    ] = False,
    newer_features: Annotated[
        bool, typer.Option("--newer-features", help="Turn on what later releases have on by default.")
    ] = False,
    gpu_mode: Annotated[
        GpuMode, typer.Option(help="How GPUs are divided. All but whole imply the two options above.")
    ] = GpuMode.WHOLE,
    scheduler: Annotated[bool, typer.Option(help="Run muster on it.")] = True,
) -> None:
    """Run a real Kubernetes control plane with simulated nodes, until Ctrl-C."""
    for option, value, example in (("--cpu", cpu, "16 or 500m"), ("--memory", memory, "64Gi")):
        if not re.fullmatch(SCHEMA_PATTERN, value):
            raise UserError(f"{option} is {value!r}: give a quantity such as {example}")
    if gpu_mode is GpuMode.PARTITIONED and gpus > MAX_PARTITIONED_GPUS:
        raise UserError(f"--gpus is {gpus}: a node can have {MAX_PARTITIONED_GPUS} partitioned GPUs")
    is_divided = gpu_mode is not GpuMode.WHOLE
    pool = NodePool(nodes, cpu, memory, gpus, zones, racks, resource_slices or is_divided, gpu_mode)

    async def stay(sandbox: Sandbox) -> None:
        print(_directions(sandbox, pool), flush=True)
        await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        print("Starting etcd and the API server...", file=sys.stderr)
        run_sandbox(pool, stay, scheduler=scheduler, newer_features=newer_features or is_divided)
    print("The sandbox is gone.", file=sys.stderr)


def _directions(sandbox: Sandbox, pool: NodePool) -> str:
    plane = sandbox.plane
    if sandbox.scheduler:
        scheduling = "muster serves pods with `schedulerName: muster`. To follow its log:"
        command = shlex.join(["tail", "-f", str(sandbox.scheduler.log_path)])
    else:
        scheduling = "No scheduler is running. To start one:"
        command = "muster run --leader-elect=false --secure-port=0"
    return f"""\
The sandbox is up at {plane.url}. Nodes: {pool.count}, each with cpu={pool.cpu} memory={pool.memory} \
gpus={pool.gpus}.
In another terminal:

  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}
  export PATH="$PATH":{shlex.quote(str(plane.binaries.folder))}
  kubectl get nodes

{scheduling}

  {command}

Ctrl-C stops it and removes everything."""
