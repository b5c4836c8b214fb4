"""The installed plugins as their code describes them. `muster plugins` and docs/plugins.md come from here."""

import inspect
import json
import sys
from collections.abc import Iterator
from typing import Any

from muster.api import selectors
from muster.api.model import duration_text
from muster.api.releases import NEWEST
from muster.framework.plugin import EXTENSION_POINTS
from muster.framework.profile import Registry
from muster.offline.files.fields import Json
from muster.offline.result import Result
from muster.plugins.registry import built_in

_PREAMBLE = f"""\
# Plugin reference

These are the built-in plugins, in the order in which they run. A profile starts with all of them enabled
but GpuFragmentation and Defragmentation, which are for [packing](packing.md). It sets their arguments under
`pluginConfig`. The defaults here are those of Kubernetes {NEWEST}; [earlier releases](releases.md) differ a
little. `muster plugins` lists the plugins for any `--kubernetes-version`, with those that
[packages add](writing-plugins.md).

```sh
muster plugins
muster plugins NodeResourcesFit -o json
```

`make docs` generates this page from the plugins' code.
"""


class Argument(Result, kw_only=True):
    name: str
    """A path, such as `scoringStrategy.resources[].name`."""
    type: str
    required: bool
    default: Any
    description: str

    def default_text(self) -> str:
        is_plain = self.default is not None and not (self.default and isinstance(self.default, dict))
        return "required" if self.required else json.dumps(self.default) if is_plain else ""


class Entry(Result, kw_only=True):
    name: str
    description: str
    module: str
    enabled_by_default: bool
    weight: int | None
    """Its default weight, if it scores."""
    extension_points: list[str]
    arguments: list[Argument]


class Catalog(Result, kw_only=True):
    plugins: list[Entry]
    broken: dict[str, str]
    """Why each plugin that is installed but unusable is so."""


def catalog(registry: Registry) -> Catalog:
    weights = {ref.name: ref.weight for ref in registry.defaults}
    entries = [_entry(name, registry, weights) for name in {**weights, **registry.plugins}]
    return Catalog(plugins=entries, broken=dict(registry.broken))


def _entry(name: str, registry: Registry, weights: dict[str, int]) -> Entry:
    plugin = registry.plugins[name]
    points = [
        point
        for point, kind in EXTENSION_POINTS.items()
        if issubclass(plugin, kind) and not registry.is_idle(point, name)
    ]
    schema = plugin.Args.model_json_schema()
    # Kubernetes' own types, such as a node affinity, need no spelling out.
    definitions = {
        name: each for name, each in schema.get("$defs", {}).items() if name not in vars(selectors)
    }
    return Entry(
        name=plugin.name,
        description=_one_line(inspect.cleandoc(plugin.__doc__ or "").partition("\n\n")[0]),
        module=plugin.__module__,
        enabled_by_default=plugin.name in weights,
        weight=(weights.get(plugin.name) or 1) if "score" in points else None,
        extension_points=points,
        arguments=list(_arguments(schema, definitions, "", {})),
    )


def _arguments(schema: Json, definitions: Json, prefix: str, defaults: Json) -> Iterator[Argument]:
    for name, field in schema.get("properties", {}).items():
        resolved = _resolved(field, definitions)
        default = defaults.get(name, field.get("default"))
        if resolved.get("type") == "string" and isinstance(default, int | float):
            default = duration_text(default)  # A Duration is held as seconds.
        yield Argument(
            name=prefix + name,
            type=_type(resolved, definitions),
            required=name in schema.get("required", ()) and default is None,
            default=default,
            description=_one_line(field.get("description", "")),
        )
        inner = _resolved(resolved.get("items", resolved), definitions)
        # A model that contains itself is spelt out once.
        others = {key: value for key, value in definitions.items() if value is not inner}
        step = "[]." if "items" in resolved else "."
        yield from _arguments(
            inner, others, prefix + name + step, default if isinstance(default, dict) else {}
        )


def _resolved(schema: Json, definitions: Json) -> Json:
    """Without references, and without the null that any field may be."""
    options = [each for each in schema.get("anyOf", ()) if each.get("type") != "null"]
    schema = options[0] if len(options) == 1 else schema
    return (
        definitions.get(schema["$ref"].rpartition("/")[2], {"type": "object"}) if "$ref" in schema else schema
    )


def _type(schema: Json, definitions: Json) -> str:
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else ()):
        return " or ".join(map(json.dumps, choices))
    if "anyOf" in schema:
        return " or ".join(_type(_resolved(each, definitions), definitions) for each in schema["anyOf"])
    if "items" in schema:
        return f"list of {_type(_resolved(schema['items'], definitions), definitions)}"
    return str(schema.get("type", "any"))


def _one_line(text: str) -> str:
    return " ".join(text.split())


def reference() -> str:
    """docs/plugins.md."""
    parts = [_PREAMBLE]
    for entry in catalog(built_in(release=NEWEST)).plugins:
        weight = f" Score weight: {entry.weight}." if entry.weight else ""
        points = ", ".join(f"`{point}`" for point in entry.extension_points)
        parts.append(f"## {entry.name}\n\n{entry.description}\n\nExtension points: {points}.{weight}\n")
        rows = [
            f"| `{each.name}` | {each.type} | {_code(each.default_text())} | {each.description} |\n"
            for each in entry.arguments
        ]
        if rows:
            parts.append("| Argument | Type | Default | Meaning |\n|---|---|---|---|\n" + "".join(rows))
    return "\n".join(parts)


def _code(default: str) -> str:
    return default if default in ("", "required") else f"`{default}`"


if __name__ == "__main__":
    sys.stdout.write(reference())
