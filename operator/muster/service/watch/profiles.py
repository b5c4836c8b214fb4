"""Reconciles SchedulingProfiles into the policy, and the policy into their status."""

import logging
import time

from muster.api.names import API_VERSION, DEFAULT_SCHEDULER_NAME
from muster.kube.events import ObjectRef
from muster.kube.resources import SCHEDULING_PROFILES
from muster.objects.wire import Json
from muster.reconcile.profiles import Claim, Policy
from muster.service.execute.statuses import StatusWriter
from muster.service.metrics.recorded import Metrics

log = logging.getLogger(__name__)


class Profiles:
    def __init__(self, policy: Policy, statuses: StatusWriter, metrics: Metrics) -> None:
        self._policy = policy
        self._statuses = statuses
        self._metrics = metrics
        self._is_leading = False
        self._announced: dict[str, tuple[int, str]] = {}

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
        self._publish()

    def lead(self) -> None:
        self._is_leading = True
        self._publish()

    def _publish(self) -> None:
        readiness = {each.name: self._policy.is_ready(each) for each in self._policy.claims.values()}
        self._metrics.profiles_changed(readiness, self._policy.scheduler_names)
        for claim, status in self._policy.statuses(time.time()) if self._is_leading else ():
            if status != claim.manifest.get("status"):
                self._statuses.replace(
                    SCHEDULING_PROFILES, None, claim.name, claim.manifest["metadata"]["uid"], status
                )
                self._announce(claim)

    def _announce(self, claim: Claim) -> None:
        uid = claim.manifest["metadata"]["uid"]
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
