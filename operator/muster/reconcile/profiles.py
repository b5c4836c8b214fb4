"""Which SchedulingProfile is in force for which scheduler name, and what each one's status says."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from muster.api.faults import Fault, InvalidSpec, parse
from muster.api.names import DEFAULT_SCHEDULER_NAME, KUBE_SCHEDULER_NAME
from muster.api.profile import ProfileSpec
from muster.engine import Scheduler
from muster.framework.profile import Registry, assemble
from muster.framework.runtime import Framework
from muster.objects.wire import Json
from muster.reconcile.conditions import condition

_MAX_MESSAGE = 4096


class Generation(NamedTuple):
    """A spec that is fit to run."""

    number: int
    spec: Json
    framework: Framework


@dataclass
class Claim:
    """A SchedulingProfile."""

    manifest: Json
    serial: int
    """Its place in the order in which profiles were first seen."""
    good: Generation | None = None
    """The latest good generation."""
    fault: str | None = None
    """What is wrong with the latest generation."""

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def uid(self) -> str:
        return str(self.manifest["metadata"]["uid"])

    @property
    def scheduler_name(self) -> str | None:
        """The name that it claims. One that has never been good claims none."""
        return self.good.framework.name if self.good else None

    @property
    def generation(self) -> int:
        return int(self.manifest["metadata"].get("generation", 1))

    @property
    def seniority(self) -> tuple[str, bool, int]:
        """Creation times are in whole seconds, so a tie goes to the one in force, then the first seen."""
        is_in_force = "activeGeneration" in self.manifest.get("status", {})
        return (self.manifest["metadata"].get("creationTimestamp") or "9999", not is_in_force, self.serial)


@dataclass
class Changes:
    claims: dict[str, Claim] = field(default_factory=dict)
    """Those whose status may be out of date, by UID."""
    served: dict[str, bool] = field(default_factory=dict)
    """The scheduler names that may have come or gone, each with whether it is served now."""


class Policy:
    """Keeps a scheduler's profiles in step with the SchedulingProfiles.

    Updates and deletions are idempotent, and touch only the profiles that claim the same scheduler name.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        registry: Registry,
        configured: Mapping[str, ProfileSpec] | None = None,
        *,
        replaces_default: bool = False,
    ) -> None:
        """`configured` holds a configuration file's profiles, by scheduler name. Raises PluginError."""
        self.claims: dict[str, Claim] = {}
        """By UID."""
        self._scheduler = scheduler
        self._registry = registry
        self._replaces_default = replaces_default
        self._configured = set(configured or ())
        specs = {DEFAULT_SCHEDULER_NAME: ProfileSpec(), **(configured or {})}
        self._fallbacks = {
            name: scheduler.instantiate(assemble(name, spec, registry)) for name, spec in specs.items()
        }
        # By scheduler name: the claims to it, by UID, and the one in force.
        self._rivals: dict[str, dict[str, Claim]] = {}
        self._winners: dict[str, Claim] = {}
        self._serials = count()
        self._changes = Changes()
        for name in self._fallbacks:
            self._award(name)

    def update(self, manifest: Json) -> Claim | None:
        """Returns the claim if this is a generation that had not been seen."""
        uid = manifest["metadata"]["uid"]
        claim = self.claims.get(uid)
        is_seen = claim is not None and claim.generation == manifest["metadata"].get("generation", 1)
        claim = self.claims[uid] = self._changes.claims[uid] = claim or Claim(manifest, next(self._serials))
        claim.manifest = manifest
        if is_seen:
            return None
        former_name, claim.fault = claim.scheduler_name, None
        try:
            claim.good = self._load(claim, claim.generation, manifest.get("spec") or {})
        except Exception as error:  # A third party's validator may raise anything.
            claim.fault = (str(error) or type(error).__name__)[:_MAX_MESSAGE]
            claim.good = claim.good or self._restore(claim)
        if former_name and former_name != claim.scheduler_name:
            self._give_up(former_name, claim)
        if name := claim.scheduler_name:
            self._rivals.setdefault(name, {})[uid] = claim
            self._award(name)
        return claim

    def delete(self, uid: str) -> None:
        self._changes.claims.pop(uid, None)
        if (claim := self.claims.pop(uid, None)) and claim.scheduler_name:
            self._give_up(claim.scheduler_name, claim)

    def take_changes(self) -> Changes:
        """What has changed since the last call."""
        changes, self._changes = self._changes, Changes()
        return changes

    @property
    def scheduler_names(self) -> set[str]:
        return {*self._fallbacks, *self._winners}

    def is_ready(self, claim: Claim) -> bool:
        return claim.fault is None and self._is_in_force(claim)

    def status(self, claim: Claim, now: float) -> Json:
        status: Json = {"observedGeneration": claim.generation}
        if claim.good and self._is_in_force(claim):
            status["activeGeneration"] = claim.good.number
            status["plugins"] = _plugins(claim.good.framework)
        if claim.good:
            status["active"] = claim.good.spec
        reason, message = self.verdict(claim)
        wanted = {"Ready": True} if self.is_ready(claim) else {"Ready": False, "Stalled": True}
        status["conditions"] = [
            condition(claim.manifest, kind, holds, reason, message, now) for kind, holds in wanted.items()
        ]
        return status

    def verdict(self, claim: Claim) -> tuple[str, str]:
        """The reason and the message of the Ready condition."""
        if claim.fault or claim.good is None:
            in_force = claim.good and self._is_in_force(claim)
            still = f" Generation {claim.good.number} stays in force." if claim.good and in_force else ""
            return "InvalidSpec", f"{claim.fault}{'.' if still else ''}{still}"
        name = claim.good.framework.name
        if not self._is_in_force(claim):
            older = self._winners[name].name
            return "NameConflict", f"the scheduler name {name} is claimed by the older profile {older}"
        replaces = ", in place of the configuration file's profile" if name in self._configured else ""
        return "Active", f"serving the scheduler name {name}{replaces}"

    def _is_in_force(self, claim: Claim) -> bool:
        return claim.good is not None and self._winners.get(claim.good.framework.name) is claim

    def _load(self, claim: Claim, number: int, data: Json) -> Generation:
        spec = parse(ProfileSpec, data, ("spec",))
        name = spec.scheduler_name or claim.name
        if name == KUBE_SCHEDULER_NAME and not self._replaces_default:
            message = (
                f"{name} is kube-scheduler's, and two schedulers on one name overcommit nodes; "
                "stop kube-scheduler and run muster with --replace-default-scheduler"
            )
            raise InvalidSpec([Fault(("spec", "schedulerName"), message)])
        try:
            profile = assemble(name, spec, self._registry)
        except InvalidSpec as error:
            raise InvalidSpec(fault.under("spec") for fault in error.faults) from None
        return Generation(number, data, self._scheduler.instantiate(profile))

    def _restore(self, claim: Claim) -> Generation | None:
        status = claim.manifest.get("status", {})
        if "activeGeneration" not in status:
            return None
        try:
            return self._load(claim, status["activeGeneration"], status.get("active") or {})
        except Exception:
            return None

    def _give_up(self, name: str, claim: Claim) -> None:
        del self._rivals[name][claim.uid]
        if not self._rivals[name]:
            del self._rivals[name]
        self._award(name)

    def _award(self, name: str) -> None:
        """Serve a scheduler name with its senior claim, else its fallback, else not at all."""
        rivals = self._rivals.get(name, {})
        winner = min(rivals.values(), key=lambda each: each.seniority, default=None)
        if winner is not self._winners.pop(name, None):
            self._changes.claims |= rivals  # The status of each names the winner.
        if winner:
            self._winners[name] = winner
        framework = winner.good.framework if winner and winner.good else self._fallbacks.get(name)
        if framework:
            self._scheduler.serve(framework)
        else:
            self._scheduler.stop_serving(name)
        self._changes.served[name] = framework is not None


def _plugins(framework: Framework) -> Json:
    return {
        point: [
            {"name": each.plugin.name} | ({"weight": each.weight} if point == "score" else {})
            for each in enabled
        ]
        for point, enabled in framework.profile.points.items()
        if enabled
    }
