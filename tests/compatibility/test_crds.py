"""The CRDs accept and keep all that the released ones did."""

import json

import pytest
import yaml

from tests.compatibility.surface import RELEASED, ROOT, breaks

LIMITS = ("minimum", "maximum", "minLength", "maxLength", "maxItems", "maxProperties", "pattern", "format")
TRAITS = ("type", "default", "x-kubernetes-int-or-string", "x-kubernetes-preserve-unknown-fields")


def field_facts(path, schema):
    yield path
    yield from (f"{path} has {key} {json.dumps(schema[key])}" for key in TRAITS if key in schema)
    yield from (f"{path} needs {key} {schema[key]}" for key in LIMITS if key in schema)
    yield from (f"{path} needs the field {name}" for name in schema.get("required", ()))
    yield from (f"{path} may be {value}" for value in schema.get("enum", ()))
    if "enum" in schema:
        yield f"{path} needs one of its listed values"
    for name, each in schema.get("properties", {}).items():
        yield from field_facts(f"{path}.{name}", each)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from field_facts(f"{path}[]", schema[key])


def crd_facts(path):
    spec = yaml.safe_load(path.read_text())["spec"]
    yield f"is {spec['scope']} in {spec['group']}"
    for key, names in spec["names"].items():
        yield from (f"{key} {name}" for name in (names if isinstance(names, list) else [names]))
    for version in (each for each in spec["versions"] if each["served"]):
        name = version["name"]
        yield from (f"{name} has /{each}" for each in version.get("subresources", ()))
        for column in version.get("additionalPrinterColumns", ()):
            yield f"{name} prints {column['jsonPath']} as {column['name']}"
        yield from field_facts(name, version["schema"]["openAPIV3Schema"])


@pytest.mark.parametrize("plural", ["podgroups", "schedulingprofiles"])
def test_fields(plural):
    name = f"{plural}.scheduling.muster.dev.yaml"
    assert breaks(crd_facts(RELEASED / name), crd_facts(ROOT / "crds" / name)) == []
