"""The one reader of the files that commands are given: Kubernetes objects, as people save them."""

import gc
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from muster.api.faults import Fault, FieldPath, InvalidSpec, quoted
from muster.errors import UserError
from muster.offline.files.fields import Fields, Json
from muster.offline.files.spans import Span
from muster.offline.files.syntax import Malformed, values

MAX_FILE_BYTES = 2**30
STANDARD_INPUT = "-"

_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Document:
    """One object, and the way back to where it was written."""

    data: dict[str, Any]
    source: str
    span: Span = field(repr=False)
    at: FieldPath = ()
    """Where the object is within `span`, if that holds a list of them."""

    @property
    def kind(self) -> str:
        return str(self.data.get("kind") or "")

    @property
    def api_version(self) -> str:
        return str(self.data.get("apiVersion") or "")

    def line(self, path: FieldPath = ()) -> int:
        return self.span.line_of((*self.at, *path))

    def where(self, path: FieldPath = ()) -> str:
        return f"{self.source}:{self.line(path)}"

    def describe(self, fault: Fault) -> str:
        """Such as `gang.yaml:7: spec.minMember: must be at least 1, not 0`."""
        return f"{self.where(fault.path)}: {fault}"

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns an InvalidSpec, whose paths start at this object, into a UserError with a line a fault."""
        try:
            yield
        except InvalidSpec as error:
            faults = sorted(error.faults, key=lambda fault: self.line(fault.path))
            raise UserError("\n".join(map(self.describe, faults))) from None


def is_applied(manifest: Json) -> bool:
    """Whether the object came out of an API server, which has already filled it in."""
    metadata = Fields(manifest).child("metadata")
    return metadata.has("uid") and (metadata.has("creationTimestamp") or metadata.has("resourceVersion"))


def read_documents(paths: Iterable[str | Path]) -> list[Document]:
    """The objects of files, folders and `-`, in order, with Lists unpacked. Raises UserError."""
    return [document for path in files_in(paths) for document in read_file(path)]


def files_in(paths: Iterable[str | Path]) -> list[str]:
    """`paths` with each folder replaced by the YAML and JSON files below it. No file comes twice."""
    found: dict[str, str] = {}
    for path in map(str, paths):
        for name in _walk(path) if path != STANDARD_INPUT and Path(path).is_dir() else [path]:
            found.setdefault(os.path.realpath(name), name)
    return list(found.values())


def _walk(folder: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise UserError(f"{error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        wanted = (name for name in names if name.lower().endswith(_SUFFIXES) and not name.startswith("."))
        yield from (str(Path(parent, name)) for name in sorted(wanted))


def read_file(path: str | Path) -> list[Document]:
    """The objects of one file, or of standard input for `-`. Raises UserError."""
    if path == STANDARD_INPUT:
        return parse_documents(_text(sys.stdin.buffer, "<stdin>"), "<stdin>")
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise _too_large(str(path))
        with Path(path).open("rb") as stream:
            return parse_documents(_text(stream, str(path)), str(path))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def _too_large(source: str) -> UserError:
    return UserError(f"{source}: larger than {MAX_FILE_BYTES // 2**20:,} MiB; split it into several files")


def _text(stream: BinaryIO, source: str) -> str:
    content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise _too_large(source)
    try:
        # These are the encodings of JSON and of YAML 1.2. libyaml lacks UTF-32, and UTF-16 without a mark.
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{source}:{line}: not UTF-8 or UTF-16 text; save the file as UTF-8") from None
    # Files that were joined with `cat` each bring their own byte order mark.
    return text.replace("\n\ufeff", "\n")


def parse_documents(text: str, source: str) -> list[Document]:
    """The objects of YAML or JSON `text`. `source` names it in messages. Raises UserError."""
    try:
        with collector_paused():
            found = values(text)
            return [document for value, span in found for document in _objects(value, source, span, ())]
    except Malformed as error:
        raise UserError(f"{source}:{error.line}: {error.message}") from None


@contextmanager
def collector_paused() -> Iterator[None]:
    """Loading makes millions of containers and no cycles, so looking for cycles only takes time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _objects(value: object, source: str, span: Span, at: FieldPath) -> Iterator[Document]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _objects(item, source, span, (*at, index))
    elif isinstance(value, dict):
        kind = value.get("kind")
        if isinstance(kind, str) and kind.endswith("List") and "items" in value:
            for document in _objects(value["items"], source, span, (*at, "items")):
                if kind != "List":  # The items of a PodList, say, do not repeat their kind.
                    document.data.setdefault("kind", kind.removesuffix("List"))
                    document.data.setdefault("apiVersion", value.get("apiVersion"))
                yield document
        else:
            yield Document(value, source, span, at)
    elif value is not None:
        raise Malformed(span.line_of(at), f"expected an object with apiVersion and kind, not {quoted(value)}")
