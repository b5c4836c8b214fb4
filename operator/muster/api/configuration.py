"""kube-scheduler's configuration file, which `muster run --config` reads as it is."""

from typing import Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from muster.api.faults import Fault, InvalidSpec, quoted, refuse, repeats
from muster.api.model import MAX_INT32, Duration, Model
from muster.api.names import DEFAULT_SCHEDULER_NAME, KUBE_SCHEDULER_NAME
from muster.api.profile import Extenders, Percentage, ProfileSpec

CONFIGURATION_GROUP = "kubescheduler.config.k8s.io"
CONFIGURATION_KIND = "KubeSchedulerConfiguration"


class LeaderElection(Model):
    leader_elect: bool = True
    lease_duration: Duration = 15.0
    renew_deadline: Duration = 10.0
    retry_period: Duration = 2.0
    resource_lock: Literal["leases", ""] = "leases"
    resource_name: str = DEFAULT_SCHEDULER_NAME
    resource_namespace: str = ""
    """Empty leaves the choice to the command that runs the scheduler."""

    @field_validator("lease_duration", "renew_deadline", "retry_period", "resource_name")
    @classmethod
    def _zero_means_the_default(cls, value: float | str, info: ValidationInfo) -> object:
        if isinstance(value, float) and value < 0:
            raise ValueError("must not be negative")
        return value or cls.model_fields[str(info.field_name)].default

    @model_validator(mode="after")
    def _renews_in_time(self) -> Self:
        if self.leader_elect and self.lease_duration <= self.renew_deadline:
            raise InvalidSpec([Fault(("leaseDuration",), "must be longer than renewDeadline")])
        if self.leader_elect and self.renew_deadline <= self.retry_period:
            raise InvalidSpec([Fault(("renewDeadline",), "must be longer than retryPeriod")])
        return self


class ClientConnection(Model):
    kubeconfig: str = ""
    accept_content_types: str = ""
    content_type: str = ""
    qps: float = 0
    burst: int = Field(default=0, ge=0)


_WITHOUT_EFFECT = {
    "parallelism": "muster examines all nodes at once",
    "enableProfiling": "muster serves no Go profiles",
    "enableContentionProfiling": "muster serves no Go profiles",
    "delayCacheUntilActive": "a standby always keeps its state warm",
    "clientConnection.acceptContentTypes": "muster speaks JSON",
    "clientConnection.contentType": "muster speaks JSON",
    "clientConnection.qps": "muster bounds its writes in flight, and slows down when the API server asks",
    "clientConnection.burst": "muster bounds its writes in flight, and slows down when the API server asks",
}


class KubeSchedulerConfiguration(Model):
    api_version: Literal["kubescheduler.config.k8s.io/v1"]
    kind: Literal["KubeSchedulerConfiguration"]
    profiles: list[ProfileSpec] = []
    extenders: Extenders = []
    percentage_of_nodes_to_score: Percentage | None = None
    pod_initial_backoff_seconds: int = Field(default=1, gt=0, le=MAX_INT32)
    pod_max_backoff_seconds: int = Field(default=10, gt=0, le=MAX_INT32)
    leader_election: LeaderElection = LeaderElection()
    client_connection: ClientConnection = ClientConnection()
    parallelism: int | None = Field(default=None, gt=0)
    enable_profiling: bool = False
    enable_contention_profiling: bool = False
    delay_cache_until_active: bool = False

    @field_validator("profiles")
    @classmethod
    def _names_differ(cls, profiles: list[ProfileSpec]) -> list[ProfileSpec]:
        names = [profile.scheduler_name for profile in profiles]
        if len(names) > 1:
            refuse(
                Fault((index, "schedulerName"), "is required when there are several profiles")
                for index, name in enumerate(names)
                if name is None
            )
        refuse(
            Fault((index, "schedulerName"), f"{quoted(names[index])} is the name of an earlier profile")
            for index in repeats(names)
        )
        return profiles

    @model_validator(mode="after")
    def _backoff_grows(self) -> Self:
        if self.pod_max_backoff_seconds < self.pod_initial_backoff_seconds:
            raise InvalidSpec([Fault(("podMaxBackoffSeconds",), "must be at least podInitialBackoffSeconds")])
        return self

    def profile_specs(self) -> dict[str, ProfileSpec]:
        """Each profile by its scheduler name, in the file's order, with what the top level says for all."""
        specs = {}
        for profile in self.profiles or [ProfileSpec()]:
            name = profile.scheduler_name or KUBE_SCHEDULER_NAME
            share = profile.percentage_of_nodes_to_score
            if share is None:
                share = self.percentage_of_nodes_to_score
            specs[name] = profile.model_copy(
                update={
                    "scheduler_name": name,
                    "percentage_of_nodes_to_score": share,
                    "extenders": profile.extenders + self.extenders,
                }
            )
        return specs

    def notices(self) -> list[str]:
        """One line for each field that is set and means nothing here."""
        values = self.model_dump(exclude={"profiles", "extenders"})
        values |= {f"clientConnection.{name}": value for name, value in values["clientConnection"].items()}
        return [f"{name} has no effect: {why}" for name, why in _WITHOUT_EFFECT.items() if values[name]]
