"""Reconciles SchedulingProfiles into the policy, and the policy into their status."""

import logging
from collections.abc import Callable, Iterable

from muster.api.names import API_VERSION, DEFAULT_SCHEDULER_NAME
from muster.kube.events import ObjectRef
from muster.kube.resources import SCHEDULING_PROFILES
from muster.objects.wire import Json
from muster.reconcile.profiles import Claim, Policy
from muster.service.execute.statuses import StatusWriter
from muster.service.metrics.recorded import Metrics

log = logging.getLogger(__name__)


class Profiles:
    def __init__(
        self, policy: Policy, statuses: StatusWriter, metrics: Metrics, now: Callable[[], float]
    ) -> None:
        self._now = now
        self._policy = policy
        self._statuses = statuses
        self._metrics = metrics
        self._is_leading = False
        self._announced: dict[str, tuple[int, str]] = {}
        self._uids: dict[str, str] = {}
        """By name. The deletion of a profile may be told after the creation of its namesake."""

    def update(self, manifest: Json) -> None:
        if claim := self._policy.update(manifest):
            self._metrics.profile_reloaded(claim.fault is None)
            level = logging.INFO if self._policy.is_ready(claim) else logging.WARNING
            log.log(
                level,
                "Profile %s, generation %d: %s",
                claim.name,
                claim.generation,
                self._policy.verdict(claim)[1],
            )
        self._publish()

    def delete(self, manifest: Json) -> None:
        log.info("Profile %s was deleted", manifest["metadata"]["name"])
        self._policy.delete(manifest["metadata"]["uid"])
        self._announced.pop(manifest["metadata"]["uid"], None)
        name = manifest["metadata"]["name"]
        if self._uids.get(name) == manifest["metadata"]["uid"]:
            del self._uids[name]
            self._metrics.profile_deleted(name)
        self._publish()

    def lead(self) -> None:
        self._is_leading = True
        self._publish()
        self._write_statuses(self._policy.claims.values())

    def _publish(self) -> None:
        changes = self._policy.take_changes()
        for name, is_served in changes.served.items():
            self._metrics.serving_changed(name, is_served)
        for claim in changes.claims.values():
            self._uids[claim.name] = claim.uid
            self._metrics.profile_changed(claim.name, self._policy.is_ready(claim))
        if self._is_leading:
            self._write_statuses(changes.claims.values())

    def _write_statuses(self, claims: Iterable[Claim]) -> None:
        for claim in claims:
            status = self._policy.status(claim, self._now())
            if status != claim.manifest.get("status"):
                self._statuses.replace(SCHEDULING_PROFILES, None, claim.name, claim.uid, status)
                self._announce(claim)

    def _announce(self, claim: Claim) -> None:
        uid = claim.uid
        reason, message = self._policy.verdict(claim)
        if self._announced.get(uid) != (claim.generation, reason):
            self._announced[uid] = (claim.generation, reason)
            self._statuses.recorder.record(
                ObjectRef(API_VERSION, "SchedulingProfile", None, claim.name, uid),
                "Normal" if self._policy.is_ready(claim) else "Warning",
                reason,
                "Reconciling",
                message,
                DEFAULT_SCHEDULER_NAME,
            )
