"""Runs one heat, and has the independent checker judge it."""

import itertools
from pathlib import Path

from benchmarks import measurements
from benchmarks.heat import Entrant, Heat, fresh_heat
from benchmarks.measurements import Figures
from benchmarks.scene import BACKGROUND, BACKLOG, Scene
from benchmarks.workloads import Workload
from e2e.checker.placements import KINDS, Checker
from muster.errors import UserError
from muster.kube.errors import ApiError, KubeError
from muster.kube.resources import PODS, for_kind
from muster.sandbox.nodes import Manifest

FAULTS_KEPT = 10


async def run_heat(
    workload: Workload, entrant: Entrant, scene: Scene, snapshot: Path
) -> tuple[Figures, list[str]]:
    """The figures and the faults. A heat that breaks off has a fault and no figures."""
    measure = measurements.ceiling if entrant.name == "ceiling" else workload.measure
    async with fresh_heat(entrant, scene, snapshot) as heat:
        try:
            figures = await measure(heat)
        except (UserError, KubeError) as error:
            return {}, [str(error)]
        heat.stop()
        checker = Checker(await _objects(heat))
    faults = itertools.chain(checker.violations(), checker.skewed_spreads(), checker.unfinished_work())
    return figures, list(itertools.islice(faults, FAULTS_KEPT))


async def _objects(heat: Heat) -> list[Manifest]:
    objects = []
    for resource in itertools.starmap(for_kind, KINDS):
        try:
            objects += await heat.client.list(resource, BACKLOG)
        except ApiError as error:
            if error.status != 404:
                raise
    if heat.scene.completing or await heat.count(PODS, BACKGROUND) != heat.scene.running_count:
        return objects + await heat.client.list(PODS, BACKGROUND)
    # None was evicted, and a bound pod cannot move, so there is no need to read 150,000 of them back.
    return objects + [each.manifest(*place) for each in heat.scene.running for place in enumerate(each.nodes)]
