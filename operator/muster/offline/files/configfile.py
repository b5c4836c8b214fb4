"""Loads the KubeSchedulerConfiguration of `muster run --config`."""

from pathlib import Path

from muster.api.configuration import CONFIGURATION_GROUP, CONFIGURATION_KIND, KubeSchedulerConfiguration
from muster.api.faults import Fault, InvalidSpec, parse, refuse
from muster.api.profile import ProfileSpec
from muster.errors import UserError
from muster.framework.profile import assemble
from muster.offline.files.documents import Document, read_file
from muster.plugins.registry import installed


def load_configuration(path: str | Path) -> KubeSchedulerConfiguration:
    """The file's configuration, whose profiles all assemble. Raises UserError, with a line a fault."""
    documents = read_file(path)
    if len(documents) != 1:
        raise UserError(f"{path}: expected one {CONFIGURATION_KIND}, but found {len(documents)} objects")
    with documents[0].blamed():
        check_version(documents[0])
        configuration = parse(KubeSchedulerConfiguration, documents[0].data)
        check_profiles(configuration)
    return configuration


def check_version(document: Document) -> None:
    """Raises InvalidSpec for the formats that only `muster convert` reads."""
    cure = "`muster convert` turns it into SchedulingProfiles"
    if document.kind in ("Policy", "ConfigMap"):
        raise InvalidSpec([Fault(("kind",), f"a {document.kind} is not a {CONFIGURATION_KIND}; {cure}")])
    if document.api_version.startswith((f"{CONFIGURATION_GROUP}/v1alpha", f"{CONFIGURATION_GROUP}/v1beta")):
        raise InvalidSpec([Fault(("apiVersion",), f"this version is retired; {cure}")])


def check_profiles(configuration: KubeSchedulerConfiguration) -> None:
    """Checks plugins and their arguments. Raises InvalidSpec, with paths that start at the file's top."""
    refuse(
        fault if fault.path[:1] == ("extenders",) else fault.under("profiles", index)
        for index, (name, spec) in enumerate(configuration.profile_specs().items())
        for fault in plugin_faults(name, spec)
    )


def plugin_faults(scheduler_name: str, spec: ProfileSpec) -> list[Fault]:
    """What the operator would object to in `spec`, with the plugins that are installed here."""
    try:
        assemble(scheduler_name, spec, installed())
    except InvalidSpec as error:
        return error.faults
    return []
