"""Takes out of a converted profile what this installation lacks, such as another project's plugins."""

from muster.api.faults import Fault, FieldPath, InvalidSpec, parse, path_text
from muster.api.profile import ProfileSpec
from muster.framework.profile import Profile, assemble
from muster.offline.convert.retired import Note
from muster.offline.files.fields import Json, without
from muster.plugins.registry import installed

_INDISPENSABLE = {"queueSort": "PrioritySort", "bind": "DefaultBinder"}
_IF_EMPTY = {
    "filter": "takes any node for any pod",
    "postFilter": "never preempts",
    "score": "prefers no node",
}


def trimmed(name: str, spec: Json, note: Note) -> Json:
    """A spec that assembles. Raises InvalidSpec for what was already wrong in the source."""
    configs = spec.get("pluginConfig", [])
    for config in configs:
        if config["name"] not in installed().plugins:
            note(config["name"], "is not installed, so its arguments are left out")
    spec = spec | {"pluginConfig": [config for config in configs if config["name"] in installed().plugins]}

    while True:
        configured = [config for config in spec.get("pluginConfig", []) if config["args"]]
        parsed = parse(ProfileSpec, spec | {"pluginConfig": configured})
        spec = parsed.model_dump(exclude_defaults=True)
        try:
            profile = assemble(name, parsed, installed())
        except InvalidSpec as error:
            shorter = without(spec, [_cut(spec, fault, note) for fault in error.faults])
            if shorter == spec:
                raise InvalidSpec(_by_name(spec, fault) for fault in error.faults) from None
            spec = shorter
        else:
            _note_what_is_lacking(profile, note)
            return spec


def _note_what_is_lacking(profile: Profile, note: Note) -> None:
    """What a source disables for the sake of a plugin stays disabled when that plugin is left out."""
    running = {point: {each.plugin.name for each in enabled} for point, enabled in profile.points.items()}
    if "Coscheduling" not in running["permit"]:
        note("Coscheduling", "does not run at permit, so this profile ignores gangs")
    running["postFilter"].discard("DynamicResources")  # It frees claims, and evicts no pod.
    for point, outcome in _IF_EMPTY.items():
        if not running[point]:
            note(point, f"is left without its plugins, so this profile {outcome} unless you enable some")


def _cut(spec: Json, fault: Fault, note: Note) -> FieldPath:
    """What to leave out to be rid of `fault`, if anything."""
    match fault.path:
        case ("plugins", point, side, int(index), *_):
            note(spec["plugins"][point][side][index]["name"], f"is left out at {point}: {fault.message}")
            return fault.path[:4]
        case ("plugins", str(point)) if "disabled" in spec["plugins"].get(point, {}):
            note(_INDISPENSABLE[point], f"is enabled again, since {point} {fault.message}")
            return (*fault.path, "disabled")
        case ("pluginConfig", int(index), "args", *argument) if fault.message.startswith("unknown field"):
            plugin = spec["pluginConfig"][index]["name"]
            note(plugin, f"loses the argument {path_text(tuple(argument))}: {fault.message}")
            return fault.path
    return ()


def _by_name(spec: Json, fault: Fault) -> Fault:
    """Conversion moves a plugin's arguments, so their index would mislead."""
    match fault.path:
        case ("pluginConfig", int(index), *rest):
            return Fault((), f"{spec['pluginConfig'][index]['name']}: {Fault(tuple(rest), fault.message)}")
    return fault
