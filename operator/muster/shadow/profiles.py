"""Chooses the profile to judge by, from the files and the cluster's SchedulingProfiles."""

from collections.abc import Sequence

from muster.api.names import DEFAULT_SCHEDULER_NAME
from muster.errors import UserError
from muster.framework.profile import Profile, Registry
from muster.objects.wire import Json
from muster.offline.cluster.scenario import compose
from muster.offline.cluster.virtual import VirtualCluster
from muster.offline.files.documents import Document


def choose(
    name: str | None, files: Sequence[Document], stored: Sequence[Json], registry: Registry
) -> Profile:
    """The one named, or else the files' only one, or else the default. Raises UserError."""
    scenario = compose(files, stored)
    given = [item.manifest["metadata"]["name"] for item in scenario.items if item.is_profile and item.origin]
    given += scenario.configured
    if files and not given:
        raise UserError(
            "the files hold no profile; -f takes a SchedulingProfile or a scheduler configuration"
        )
    if name is None and len(given) > 1:
        raise UserError(f"the files hold the profiles {', '.join(given)}; choose one with --profile")
    cluster = VirtualCluster(scenario, registry, seed=0)
    served = cluster.scheduler_name(name or next(iter(given), DEFAULT_SCHEDULER_NAME))
    return cluster.view.frameworks[served].profile


def own_names(stored: Sequence[Json]) -> set[str]:
    """The scheduler names under which it is muster that binds, in a cluster with these profiles."""
    active = (each for each in stored if "activeGeneration" in each.get("status", {}))
    names = (
        each["status"].get("active", {}).get("schedulerName") or each["metadata"]["name"] for each in active
    )
    return {DEFAULT_SCHEDULER_NAME, *names}
