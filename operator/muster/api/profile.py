"""SchedulingProfile: which plugins run for a scheduler name, and with what arguments."""

import base64
import binascii
import json
from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from muster.api.conditions import Conditions
from muster.api.faults import Fault, InvalidSpec, quoted, refuse, repeats
from muster.api.model import MAX_INT32, Duration, Model, rule
from muster.api.names import LabelKey

MAX_PLUGINS = 256
MAX_EXTENDERS = 32
MAX_ARGS_BYTES = 256 * 1024
MAX_ARGS_DEPTH = 32
DEFAULT_HTTP_TIMEOUT = 5.0

PluginName = Annotated[str, Field(min_length=1, max_length=253)]
Weight = Annotated[int, Field(ge=0, le=MAX_INT32)]
Percentage = Annotated[int, Field(ge=0, le=100)]


class PluginRef(Model):
    """A plugin, by the name under which it is installed."""

    name: PluginName
    """The plugin's name; `muster plugins` lists them. Under `disabled`, "*" means all the defaults."""
    weight: Weight = 0
    """What the plugin's score is multiplied by. Absent or 0 means 1."""


class PluginSet(Model):
    """Changes to the default plugins of an extension point."""

    enabled: list[PluginRef] = Field(default=[], max_length=MAX_PLUGINS)
    """Plugins to run besides the defaults, or defaults to run with another weight."""
    disabled: list[PluginRef] = Field(default=[], max_length=MAX_PLUGINS)
    """Default plugins not to run."""


class Plugins(Model):
    """Changes to the default plugins, merged as kube-scheduler merges them."""

    multi_point: PluginSet = PluginSet()
    """Plugins for every extension point that they implement. A specific point overrides this."""
    pre_enqueue: PluginSet = PluginSet()
    """Plugins that keep a pod out of the queue until it is ready to be scheduled."""
    queue_sort: PluginSet = PluginSet()
    """The one plugin that orders the queue."""
    pre_filter: PluginSet = PluginSet()
    """Plugins that examine a pod before any node is."""
    filter: PluginSet = PluginSet()
    """Plugins that rule out the nodes on which a pod cannot run."""
    post_filter: PluginSet = PluginSet()
    """Plugins that make room when no node is left, as by preemption."""
    pre_score: PluginSet = PluginSet()
    """Plugins that prepare for scoring."""
    score: PluginSet = PluginSet()
    """Plugins that rank the nodes that are left."""
    reserve: PluginSet = PluginSet()
    """Plugins that set resources aside on the chosen node."""
    permit: PluginSet = PluginSet()
    """Plugins that allow, delay or refuse a binding."""
    pre_bind: PluginSet = PluginSet()
    """Plugins that do what must precede a binding, such as binding volumes."""
    bind: PluginSet = PluginSet()
    """Plugins that bind the pod. The first that takes it decides."""
    post_bind: PluginSet = PluginSet()
    """Plugins that are told of a successful binding."""
    placement_generate: PluginSet = PluginSet()
    """A point of kube-scheduler's own gangs, which are off by default. Nothing can be enabled here."""
    placement_score: PluginSet = PluginSet()
    """As placementGenerate."""
    pod_group_post_filter: PluginSet = PluginSet()
    """As placementGenerate."""


def _deeper_than(limit: int, value: object) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return limit == 0 or any(_deeper_than(limit - 1, child) for child in children)


class PluginConfig(Model):
    """The arguments of one plugin."""

    name: PluginName
    """The plugin's name."""
    args: dict[str, Any] = {}
    """Its arguments; `muster plugins` lists them. muster checks them, and reports in the Ready condition."""

    @field_validator("args")
    @classmethod
    def _within_limits(cls, args: dict[str, Any]) -> dict[str, Any]:
        if _deeper_than(MAX_ARGS_DEPTH, args):
            raise ValueError(f"is nested more than {MAX_ARGS_DEPTH} levels deep")
        if len(json.dumps(args, separators=(",", ":"), default=str)) > MAX_ARGS_BYTES:
            raise ValueError(f"is larger than {MAX_ARGS_BYTES // 1024} KiB as JSON")
        return args


def _base64(text: str) -> str:
    try:
        base64.b64decode(text.replace("\n", "").replace("\r", ""), validate=True)
    except (binascii.Error, ValueError):
        raise ValueError("must be base64") from None
    return text


Base64 = Annotated[str, AfterValidator(_base64), Field(json_schema_extra={"format": "byte"})]


class TLSConfig(Model):
    """How to trust an extender, and how to prove who is calling it. Files are read where muster runs."""

    insecure: bool = False
    """Do not verify the extender's certificate."""
    server_name: str = ""
    """The name to expect in the extender's certificate, if not the URL's host."""
    cert_file: str = ""
    """A file with the client certificate, as PEM."""
    key_file: str = ""
    """A file with the client certificate's key, as PEM."""
    ca_file: str = ""
    """A file with the certificates to trust, as PEM."""
    cert_data: Base64 = ""
    """The client certificate, as base64 of PEM. Overrides certFile."""
    key_data: SkipJsonSchema[Base64] = Field(default="", repr=False)
    """The key, as base64 of PEM. Only a configuration file may hold it, so the CRD lacks this field."""
    ca_data: Base64 = ""
    """The certificates to trust, as base64 of PEM. Overrides caFile."""


class ManagedResource(Model):
    """An extended resource that an extender manages."""

    name: LabelKey
    """The resource's name."""
    ignored_by_scheduler: bool = False
    """Leave it to the extender to check that a node has enough."""


class ExtenderSpec(Model):
    """An HTTP service that takes part in scheduling. A verb that is absent is not called."""

    model_config = ConfigDict(
        json_schema_extra=rule(
            "!has(self.prioritizeVerb) || self.prioritizeVerb == '' || (has(self.weight) && self.weight > 0)",
            "an extender with a prioritizeVerb needs a positive weight",
        )
    )

    url_prefix: str = Field(max_length=2048, json_schema_extra={"pattern": "^https?://[^/]"})
    """The http:// or https:// URL to which each verb is appended."""
    filter_verb: str = ""
    """The path that rules out nodes."""
    prioritize_verb: str = ""
    """The path that scores nodes."""
    preempt_verb: str = ""
    """The path that reviews the victims of a preemption."""
    bind_verb: str = ""
    """The path that binds pods, in place of the bind plugins. Only one extender may have it."""
    weight: Weight = 0
    """What the extender's scores are multiplied by."""
    enable_https: bool = Field(default=False, alias="enableHTTPS")
    """Use TLS. As in kube-scheduler, the certificate is not verified unless tlsConfig gives a CA."""
    tls_config: TLSConfig | None = None
    """Certificates for an https:// URL."""
    http_timeout: Duration = DEFAULT_HTTP_TIMEOUT
    """How long a call may take, such as "30s". Absent or 0 means 5s."""
    node_cache_capable: bool = False
    """Send the names of nodes instead of whole Node objects."""
    managed_resources: list[ManagedResource] = Field(default=[], max_length=MAX_PLUGINS)
    """Call the extender only for pods that ask for one of these. Absent means for all pods."""
    ignorable: bool = False
    """Schedule without the extender when it fails."""

    @field_validator("url_prefix")
    @classmethod
    def _is_a_url(cls, url: str) -> str:
        scheme, _, rest = url.partition("://")
        if scheme not in ("http", "https") or rest[:1] in ("", "/"):
            raise ValueError("must start with http:// or https:// and a host")
        return url

    @field_validator("http_timeout")
    @classmethod
    def _zero_means_the_default(cls, seconds: float) -> float:
        if seconds < 0:
            raise ValueError("must not be negative")
        return seconds or DEFAULT_HTTP_TIMEOUT

    @model_validator(mode="after")
    def _scores_have_a_weight(self) -> Self:
        if self.prioritize_verb and not self.weight:
            raise InvalidSpec([Fault(("weight",), "must be positive, since there is a prioritizeVerb")])
        return self


def _do_not_overlap(extenders: list[ExtenderSpec]) -> list[ExtenderSpec]:
    binders = [index for index, extender in enumerate(extenders) if extender.bind_verb]
    faults = [Fault((index, "bindVerb"), "only one extender may bind") for index in binders[1:]]
    managed = [
        Fault((index, "managedResources", position, "name"), f"{quoted(resource.name)} is managed twice")
        for index, extender in enumerate(extenders)
        for position, resource in enumerate(extender.managed_resources)
    ]
    names = (resource.name for extender in extenders for resource in extender.managed_resources)
    refuse(faults + [managed[index] for index in repeats(names)])
    return extenders


Extenders = Annotated[list[ExtenderSpec], Field(max_length=MAX_EXTENDERS), AfterValidator(_do_not_overlap)]


class ProfileSpec(Model):
    """A profile of a KubeSchedulerConfiguration, with its extenders. Empty means the defaults."""

    scheduler_name: LabelKey | None = None
    """The `spec.schedulerName` of the pods that this profile schedules. Absent means the object's name."""
    percentage_of_nodes_to_score: Percentage | None = None
    """Score only this share of the nodes. Absent means all; 0 means kube-scheduler's adaptive share."""
    plugins: Plugins = Plugins()
    """Changes to the default plugins, which are kube-scheduler's and Coscheduling."""
    plugin_config: list[PluginConfig] = Field(default=[], max_length=MAX_PLUGINS)
    """Arguments for plugins, at most one entry for each."""
    extenders: Extenders = []
    """HTTP services to consult after the plugins, in order."""

    @field_validator("extenders")
    @classmethod
    def _hold_no_secret(cls, extenders: list[ExtenderSpec]) -> list[ExtenderSpec]:
        refuse(
            Fault((index, "tlsConfig", "keyData"), "a profile is no place for a private key; use keyFile")
            for index, extender in enumerate(extenders)
            if extender.tls_config and extender.tls_config.key_data
        )
        return extenders


class ProfileStatus(Model):
    """What muster has made of the profile."""

    observed_generation: int = -1
    """The last generation that muster has read, or -1 if it has read none."""
    active_generation: int | None = None
    """The generation in force. It lags behind while the latest is invalid."""
    active: dict[str, Any] | None = None
    """The spec in force, kept here so that it survives a restart."""
    plugins: dict[str, list[PluginRef]] = {}
    """The plugins that run at each extension point, in order, with their weights."""
    conditions: Conditions = []
    """Ready says whether the latest generation is in force. Stalled is True if it never will be."""
