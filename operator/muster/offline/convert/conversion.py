"""Turns kube-scheduler's configuration, of any age, into SchedulingProfiles that behave alike.

An input that has none is read for other schedulers' queues.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from muster.api.configuration import CONFIGURATION_GROUP, CONFIGURATION_KIND, KubeSchedulerConfiguration
from muster.api.faults import Fault, FieldPath, InvalidSpec, parse, quoted
from muster.api.names import API_VERSION, DEFAULT_SCHEDULER_NAME, KUBE_SCHEDULER_NAME
from muster.api.profile import ProfileSpec
from muster.errors import UserError
from muster.offline.convert import alpha
from muster.offline.convert.policy import Origin, Policy, Translation
from muster.offline.convert.queues.tree import is_foreign_queue, team_queues
from muster.offline.convert.retired import modernized
from muster.offline.convert.trimming import trimmed
from muster.offline.files.documents import Document
from muster.offline.files.embedded import embedded
from muster.offline.files.fields import Fields, Json, without

_VERSIONS = ("v1alpha1", "v1alpha2", "v1beta1", "v1beta2", "v1beta3", "v1")
_RETIRED_FIELDS = ("healthzBindAddress", "metricsBindAddress", "bindTimeoutSeconds")
_PROFILE_FIELDS = ("apiVersion", "kind", "profiles", "extenders", "percentageOfNodesToScore")
_PROCESS_FIELDS = ("leaderElection", "clientConnection", "podInitialBackoffSeconds", "podMaxBackoffSeconds")
_OLD_WEIGHTS = "default weights were 1; now TaintToleration has 3, and both affinities 2"
_MENTIONS_A_SOURCE = re.compile(rf"\b({CONFIGURATION_KIND}|Policy|predicates|priorities|extenders)\b")


@dataclass
class Conversion:
    profiles: list[Json] = field(default_factory=list)
    queues: list[Json] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    """Whatever was renamed, approximated or left out, each as `file:line: message`."""


@dataclass(frozen=True)
class _Source:
    """One profile to be, which may still name retired plugins."""

    spec: ProfileSpec
    document: Document
    at: FieldPath
    origins: dict[str, Origin]


def convert(documents: Sequence[Document], source: str) -> Conversion:
    """Converts each configuration and Policy in `documents`, or in their ConfigMaps, or else each queue.

    Raises UserError.
    """
    conversion = Conversion()
    sources = _sources(list(_unwrapped(documents)), conversion.notices)
    if queue := next(filter(is_foreign_queue, documents), None):
        if sources:
            conversion.notices.append(f"{queue.where()}: queues are converted only in an input of their own")
        else:
            conversion.queues = team_queues(documents, conversion.notices)
    if not (sources or conversion.queues):
        kinds = list(dict.fromkeys(quoted(document.kind) for document in documents if document.kind))
        raise UserError(
            f"{source}: found no {CONFIGURATION_KIND}, no Policy, no ConfigMap that holds one, and no queue"
            + (f"; only {', '.join(kinds[:5])}" if kinds else "")
        )

    taken = {source.spec.scheduler_name or "" for source in sources}
    for each in sources:
        with each.document.blamed():
            name = _scheduler_name(each, taken, conversion.notices)
            spec = _spec(each, name, conversion.notices)
            others = {profile["metadata"]["name"] for profile in conversion.profiles}
            if any(profile["spec"]["schedulerName"] == name for profile in conversion.profiles):
                raise InvalidSpec([Fault(each.at, f"{quoted(name)} is the name of an earlier profile")])
        metadata = {"name": _unused(re.sub("[^a-z0-9]+", "-", name.lower()), others)}
        conversion.profiles.append(
            {"apiVersion": API_VERSION, "kind": "SchedulingProfile", "metadata": metadata, "spec": spec}
        )
    return conversion


def _unwrapped(documents: Sequence[Document]) -> Iterator[Document]:
    for document in documents:
        yield from embedded(document, _MENTIONS_A_SOURCE) if document.kind == "ConfigMap" else [document]


def _sources(documents: Sequence[Document], notices: list[str]) -> list[_Source]:
    """A v1alpha1 configuration and the Policy that it names are one source."""
    policies = list(filter(_is_policy, documents))
    named: dict[int, Document] = {}
    for document in documents:
        with document.blamed():
            if _is_v1alpha1(document) and alpha.names_a_policy(Fields(document.data)):
                named[id(document)] = _policy_of(document, policies)
    sources: list[_Source] = []
    for document in documents:
        with document.blamed():
            if _is_v1alpha1(document):
                sources.append(_from_v1alpha1(document, named.get(id(document)), notices))
            elif document.kind == CONFIGURATION_KIND:
                sources += _from_configuration(document, notices)
            elif _is_policy(document) and all(document is not each for each in named.values()):
                sources.append(_from_policy(document, notices))
    return sources


def _is_v1alpha1(document: Document) -> bool:
    versions = (f"{CONFIGURATION_GROUP}/v1alpha1", "componentconfig/v1alpha1")
    return document.kind == CONFIGURATION_KIND and document.api_version in versions


def _policy_of(configuration: Document, policies: list[Document]) -> Document:
    """The only one, or else the one in the ConfigMap entry that has the name of the file."""
    source = Fields(configuration.data).child("algorithmSource")
    entry = source.child("policy", "file").get("path", "policy.cfg").rpartition("/")[2]
    fitting = (
        policies if len(policies) == 1 else [each for each in policies if each.source.endswith(f"[{entry}]")]
    )
    if len(fitting) != 1:
        raise source.fault("policy", "names a Policy; put that one, and no other, in the same input")
    return fitting[0]


def _is_policy(document: Document) -> bool:
    # Other projects have a kind of this name too.
    if document.api_version not in ("", "v1", f"{CONFIGURATION_GROUP}/v1"):
        return False
    has_lists = bool(document.data.keys() & {"predicates", "priorities", "extenders"})
    return document.kind == "Policy" or (not document.kind and has_lists)


def _from_policy(document: Document, notices: list[str]) -> _Source:
    translation = Translation()
    data = translation.profile(parse(Policy, document.data))
    notices += map(document.describe, translation.notices)
    data["extenders"] = _without_keys(data["extenders"], document, notices)
    return _Source(parse(ProfileSpec, data), document, (), translation.origins)


def _from_v1alpha1(document: Document, policy: Document | None, notices: list[str]) -> _Source:
    _note_left_out(document, alpha.READ_IN_V1ALPHA1, notices)
    if policy is None:
        notices.append(document.describe(Fault(("apiVersion",), _OLD_WEIGHTS)))
        spec = parse(ProfileSpec, alpha.only_profile(Fields(document.data), {}))
        return _Source(spec, document, (), _origins(spec, ()))
    with policy.blamed():
        base = _from_policy(policy, notices)
    profile = alpha.only_profile(Fields(document.data), base.spec.model_dump(exclude_defaults=True))
    return replace(base, spec=parse(ProfileSpec, profile))


def _note_left_out(document: Document, read: Sequence[str], notices: list[str]) -> None:
    for key in document.data:
        if key in _PROCESS_FIELDS:
            message = "is left out, being no part of a profile; `muster run --config` reads it"
            notices.append(document.describe(Fault((key,), message)))
        elif key not in read:
            notices.append(document.describe(Fault((key,), "has no equivalent, and is left out")))


def _from_configuration(document: Document, notices: list[str]) -> Iterator[_Source]:
    group, _, version = document.api_version.partition("/")
    if group != CONFIGURATION_GROUP or version not in _VERSIONS:
        wanted = f"{CONFIGURATION_GROUP}/ and one of {', '.join(_VERSIONS)}"
        raise Fields({}).fault("apiVersion", f"must be {wanted}, not {quoted(document.api_version)}")
    if version in ("v1alpha2", "v1beta1", "v1beta2"):
        notices.append(document.describe(Fault(("apiVersion",), _OLD_WEIGHTS)))

    # The process's settings are not converted, so their retired forms need not parse.
    settings = ("disablePreemption",) if version == "v1alpha2" else ()
    current = without(document.data, [(key,) for key in _RETIRED_FIELDS + _PROCESS_FIELDS + settings])
    configuration = parse(KubeSchedulerConfiguration, current | {"apiVersion": f"{group}/v1"})
    _note_left_out(document, _PROFILE_FIELDS + settings, notices)

    shared = [extender.model_dump(exclude_defaults=True) for extender in configuration.extenders]
    keyless = parse(ProfileSpec, {"extenders": _without_keys(shared, document, notices)}).extenders
    specs = configuration.model_copy(update={"extenders": keyless}).profile_specs()
    for index, written in enumerate(specs.values()):
        profile = alpha.with_preemption_setting(
            Fields(document.data), written.model_dump(exclude_defaults=True)
        )
        spec = parse(ProfileSpec, profile)
        yield _Source(spec, document, ("profiles", index), _origins(spec, ("profiles", index)))


def _origins(spec: ProfileSpec, at: FieldPath) -> dict[str, Origin]:
    """The first mention of each plugin."""
    mentions = [
        Origin(ref["name"], (*at, "plugins", point, side, index))
        for point, sides in spec.plugins.model_dump().items()
        for side, refs in sides.items()
        for index, ref in enumerate(refs)
    ]
    mentions += (
        Origin(each.name, (*at, "pluginConfig", index)) for index, each in enumerate(spec.plugin_config)
    )
    return {origin.name: origin for origin in reversed(mentions)}


def _without_keys(extenders: list[Json], document: Document, notices: list[str]) -> list[Json]:
    for index, extender in enumerate(extenders):
        if extender.get("tlsConfig", {}).pop("keyData", None):
            message = "is left out, as a profile is no place for a private key; mount it and set keyFile"
            notices.append(document.describe(Fault(("extenders", index, "tlsConfig", "keyData"), message)))
    return extenders


def _unused(name: str, taken: set[str]) -> str:
    candidates = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def _scheduler_name(source: _Source, taken: set[str], notices: list[str]) -> str:
    name = source.spec.scheduler_name
    if name and name != KUBE_SCHEDULER_NAME:
        return name
    name = _unused(DEFAULT_SCHEDULER_NAME, taken)
    taken.add(name)
    notices.append(
        f"{source.document.where(source.at)}: the profile is named {quoted(name)}, not "
        f"{quoted(KUBE_SCHEDULER_NAME)}; pods choose it with `schedulerName: {name}`"
    )
    return name


def _spec(source: _Source, name: str, notices: list[str]) -> Json:
    def note(plugin: str, message: str) -> None:
        origin = source.origins.get(plugin, Origin(plugin, source.at))
        notices.append(f"{source.document.where(origin.path)}: {quoted(origin.name)} {message}")

    try:
        spec = trimmed(name, modernized(source.spec, note), note)
    except InvalidSpec as error:
        raise InvalidSpec(fault.under(*source.at) for fault in error.faults) from None
    return {"schedulerName": name} | {key: value for key, value in spec.items() if key != "schedulerName"}
