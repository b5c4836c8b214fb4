import io
import json
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from muster.errors import UserError
from muster.offline.files import documents
from muster.offline.files.documents import parse_documents, read_documents, read_file
from muster.offline.files.syntax import as_yaml

TEXT = """\
# Für die Übung 😀
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
    - name: a
    - name: b
      args: [one,
        two]
"""
POD = yaml.safe_load(TEXT)


def data(text):
    return [document.data for document in parse_documents(text, "f")]


def refusal(text):
    with pytest.raises(UserError) as raised:
        parse_documents(text, "f")
    return str(raised.value)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings_and_line_endings_change_neither_values_nor_lines(tmp_path, encoding, newline):
    path = tmp_path / "pod.yaml"
    path.write_text(TEXT, encoding=encoding, newline=newline)
    (document,) = read_file(path)
    assert document.data == POD
    assert document.where(("spec", "containers", 1, "args", 1)) == f"{path}:11"


@pytest.mark.parametrize(
    "text",
    [
        f"---\n# nothing\n---\n{TEXT}---\n---\n{TEXT}...\n",
        yaml.dump({"kind": "List", "items": [POD, {"kind": "List", "items": [POD]}]}),
        json.dumps({"kind": "List", "items": [POD, POD]}, indent="\t"),
        json.dumps([POD, POD]),
        f"{json.dumps(POD)}\n{json.dumps(POD)}\n",
        f"{json.dumps(POD)}\n---\n{json.dumps(POD)}\n",
        json.dumps(
            {
                "kind": "PodList",
                "apiVersion": "v1",
                "items": [{"metadata": POD["metadata"], "spec": POD["spec"]}] * 2,
            }
        ),
    ],
    ids=["documents", "lists", "json-list", "json-array", "json-stream", "json-documents", "typed-list"],
)
def test_several_objects(text):
    assert data(text) == [POD, POD]


def test_files_joined_with_their_byte_order_marks(tmp_path):
    (tmp_path / "f").write_text(f"\ufeff{TEXT}---\n\ufeff{TEXT}", encoding="utf-8")
    assert [document.data for document in read_file(tmp_path / "f")] == [POD, POD]


@pytest.mark.parametrize("text", ["", "# nothing\n", "---\n---\n", "kind: List\nitems:\n"])
def test_no_objects(text):
    assert data(text) == []


def test_aliases_are_copies_and_keys_below_a_merge_win():
    (read,) = data("a: &a {x: [1], z: 1}\nb: {<<: *a, z: 2}\nc: *a")
    assert read["b"] == {"x": [1], "z": 2}
    assert read["c"] == read["a"]
    assert read["c"]["x"] is not read["a"]["x"]


@pytest.mark.parametrize(
    ("path", "line"),
    [((), 2), (("metadata", "name"), 5), (("spec", "containers", 1), 9), (("spec", "absent", "below"), 6)],
)
def test_the_line_of_a_field_or_of_its_nearest_ancestor(path, line):
    first, second = parse_documents(f"{TEXT}---\n{TEXT}", "f")
    assert (first.line(path), second.line(path)) == (line, line + 12)


@pytest.mark.parametrize("dump", [yaml.dump, lambda value: json.dumps(value, indent=2)], ids=["yaml", "json"])
def test_lines_inside_a_list(dump):
    text = dump({"kind": "List", "items": [{"metadata": {"name": name}} for name in ("first", "second")]})
    line = parse_documents(text, "f")[1].line(("metadata", "name"))
    assert "second" in text.splitlines()[line - 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", 'f:3: duplicate key "a"'),
        ("kind: A\nkind: B", 'f:2: duplicate key "kind" (is a "---" missing between two objects?)'),
        ('{\n"a": 1,\n"a": 2}', 'f:3: duplicate key "a"'),
        ("a:\n\tb: 1", "f:2: a tab cannot indent YAML"),
        ("a:\n  b: 1\n\tc: 1", "f:3: a tab cannot indent YAML"),
        ("a: 1\nb: {{ .Values.b }}", "f:2: this is an unrendered template"),
        ("a: 1\n{{- if .Values.b }}\nb: 1\n{{- end }}", "f:2: this is an unrendered template"),
        ("{{- if .Values.b }}\nb: 1", "f:1: this is an unrendered template"),
        ("a: 1\n<<<<<<< HEAD\nb: 1\n", "f:2: this is an unresolved merge conflict"),
        ('a: 1\nb: "open\nc: 2\n', "f:2: not valid YAML"),
        ('{\n"a": 1\n"b": 2}', "f:3: not valid JSON"),
        ('{\n// why\n"a": 1}', "f:2: neither YAML nor JSON has comments of this kind"),
        ("a:\xa01\nb: 2", "f:1: there is a no-break space here"),
        ("```yaml\na: 1\n```", "f:1: this is a Markdown fence"),
        ("a: 1\nb: \x1b", "f:2: the control character U+001B is not allowed"),
        ("a: &a [*a]", 'f:1: the alias "*a" has no finished anchor'),
        ("a: {<<: 1}", 'f:1: "<<" must be followed by a mapping'),
        ("\nNAME READY", 'f:2: expected an object with apiVersion and kind, not "NAME READY"'),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(text, message):
    assert refusal(text).startswith(message)


@pytest.mark.parametrize("depth", [101, 100_000])
@pytest.mark.parametrize("prefix", ["", "a: "], ids=["json", "yaml"])
def test_nesting_is_bounded(prefix, depth):
    assert refusal(prefix + "[" * depth + "]" * depth) == "f:1: nested more than 100 levels deep"


def test_alias_expansion_is_bounded():
    levels = "".join(f"a{level + 1}: &a{level + 1} [{f'*a{level},' * 10}]\n" for level in range(12))
    assert refusal(f"a0: &a0 x\n{levels}").endswith("aliases expand to more than 1,000,000 values")


def test_size_is_bounded(tmp_path, monkeypatch):
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(documents.MAX_FILE_BYTES + 1)
    with pytest.raises(UserError, match="larger than 1,024 MiB"):
        read_file(tmp_path / "huge")

    monkeypatch.setattr(documents, "MAX_FILE_BYTES", 10)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    with pytest.raises(UserError, match="<stdin>: larger than"):
        read_file("-")


def test_another_encoding_is_named_as_the_cause(tmp_path):
    (tmp_path / "f").write_text("a: 1\n# Übung\n", encoding="cp1252")
    with pytest.raises(UserError, match="f:2: not UTF-8 or UTF-16"):
        read_file(tmp_path / "f")


def test_a_folder_is_read_in_order_without_hidden_or_other_files_and_no_file_twice(tmp_path):
    for name in ("b.yml", "a.JSON", "sub/c.yaml", ".git/d.yaml", "README.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps({"kind": name}))
    read = read_documents([tmp_path, tmp_path / "b.yml"])
    assert [document.kind for document in read] == ["a.JSON", "b.yml", "sub/c.yaml"]


TRICKY = st.text("yYnN01e.x_+-~<: #\né") | st.sampled_from(["on", "null", "1e3", "0o7", "<<", "2020-01-01"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | TRICKY,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TRICKY, inner, max_size=3),
    max_leaves=8,
)


@given(JSON)
def test_what_is_written_is_read_back(value):
    assert data(as_yaml([{"value": value}])) == data(json.dumps({"value": value})) == [{"value": value}]


def test_a_binary_value_must_hold_text():
    assert parse_documents("a: !!binary w6k=", "f.yaml")[0].data == {"a": "é"}
    with pytest.raises(UserError, match=r"f\.yaml:2: a !!binary value must hold UTF-8 text"):
        parse_documents("kind: Pod\na: !!binary /w==", "f.yaml")
