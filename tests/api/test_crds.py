from pathlib import Path

import pytest

from muster.api.crds import community_definition, definitions, files

CRDS = Path(__file__).parents[2] / "crds"


def fields(schema, path=""):
    """Every schema in `schema`, with its path and whether it is a named field."""
    for name, field in schema.get("properties", {}).items():
        yield f"{path}.{name}", field, True
        yield from fields(field, f"{path}.{name}")
    for key in schema.keys() & {"items", "additionalProperties"}:
        yield f"{path}[]", schema[key], False
        yield from fields(schema[key], f"{path}[]")


def fields_of(crd):
    return fields(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"])


def test_the_files_are_up_to_date():
    written = {path.relative_to(CRDS).as_posix(): path.read_text("utf-8") for path in CRDS.rglob("*.yaml")}
    assert written == files(), "run `make crds`"


@pytest.mark.parametrize(
    "crd", [*definitions(), community_definition()], ids=lambda crd: crd["metadata"]["name"]
)
def test_every_field_is_described_and_no_spec_is_defaulted(crd):
    for path, schema, named in fields_of(crd):
        if named and path.startswith((".spec", ".status")):
            assert schema.get("description"), path
        assert "default" not in schema or path == ".status", path


def test_only_arguments_and_the_active_spec_keep_unknown_fields():
    everything = (field for crd in definitions() for field in fields_of(crd))
    kept = [path for path, schema, _ in everything if "x-kubernetes-preserve-unknown-fields" in schema]
    assert kept == [".spec.pluginConfig[].args", ".status.active", ".status.active"]
