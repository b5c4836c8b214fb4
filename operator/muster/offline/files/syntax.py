"""YAML and JSON text to JSON values, within limits, and back.

Values are built straight from libyaml's events. That is several times as fast as PyYAML's own loader,
holds each distinct string once, and leaves the meaning of scalars, aliases and repeated keys to us.
"""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from muster.api.faults import quoted
from muster.offline.files import scalars
from muster.offline.files.spans import Span, events

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000

_CHARACTERS_PER_VALUE = 64
_TAG = "tag:yaml.org,2002:"
_RESOLVED_TAGS = {_TAG + name for name in ("int", "float", "bool", "null")}
_TEMPLATE = "this is an unrendered template; render it first, as with `helm template`"
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_DUPLICATE_HINTS = dict.fromkeys(("apiVersion", "kind"), ' (is a "---" missing between two objects?)')
_JSON_START = re.compile(r"\s*[{\[]")
_JSON_SPACE = re.compile(r"[ \t\r\n]*")


class Malformed(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(line, message)
        self.line = line
        self.message = message


def values(text: str) -> list[tuple[Any, Span]]:
    """The value of each document in `text`, and where it is. Raises Malformed."""
    not_json = None
    if _JSON_START.match(text):
        try:
            return list(_json_values(text))
        except json.JSONDecodeError as error:
            not_json = error  # It may still be YAML in flow style.
        except (ValueError, RecursionError):
            pass  # The YAML reader has the same objection, and knows its line.
    try:
        return list(_Builder(text).documents())
    except yaml.YAMLError as error:
        line, problem = _problem(text, error)
        if not_json and (not_json.lineno >= line or _likely_cause(text, not_json.lineno)):
            line, problem = not_json.lineno, f"not valid JSON: {not_json.msg.removesuffix(' at')}"
        # A line that lacks its ": " runs on into the next, where the parser stumbles.
        for suspect in (line, line - 1) if "mapping values" in problem else (line,):
            if cause := _likely_cause(text, suspect):
                raise Malformed(suspect, cause) from None
        raise Malformed(line, problem) from None


def _json_values(text: str) -> Iterator[tuple[Any, Span]]:
    decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_float=scalars.number, parse_constant=int)
    end, line, counted = 0, 1, 0
    while (start := _JSON_SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        value, end = decoder.raw_decode(text, start)
        _check_depth(value)
        line, counted = line + text.count("\n", counted, start), start
        yield value, Span(text, start, end, line)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("a key is repeated")
    return mapping


def _check_depth(value: Any, depth: int = 0) -> None:
    if depth == MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    for child in value.values() if type(value) is dict else value if type(value) is list else ():
        if type(child) is dict or type(child) is list:
            _check_depth(child, depth + 1)


def _problem(text: str, error: yaml.YAMLError) -> tuple[int, str]:
    if isinstance(error, yaml.reader.ReaderError):
        line = text.encode().count(b"\n", 0, error.position) + 1
        return line, f"the control character U+{error.character:04X} is not allowed"
    assert isinstance(error, yaml.MarkedYAMLError) and error.problem_mark
    if "nesting depth" in str(error.problem):  # libyaml looks ahead, and may reach its own limit first.
        return error.problem_mark.line + 1, _TOO_DEEP
    # What was left open is at fault, not the later place where that came to light.
    unclosed = error.context in ("while scanning a simple key", "while scanning a quoted scalar")
    mark = error.context_mark if unclosed and error.context_mark else error.problem_mark
    began = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    return mark.line + 1, f"not valid YAML: {error.problem}{began}"


_CAUSES = (
    (r"\{\{|\{%", _TEMPLATE),
    (r"^[ -]*\t", "a tab cannot indent YAML; use spaces"),
    (r"(^ *|:|-)\xa0", "there is a no-break space here; use an ordinary one"),
    (r"^```", "this is a Markdown fence; delete the line"),
    (r"^(<{7}|={7}|>{7})", "this is an unresolved merge conflict"),
    (r"^\s*/[/*]", "neither YAML nor JSON has comments of this kind"),
)


def _likely_cause(text: str, line: int) -> str | None:
    start = 0
    for _ in range(line - 1):
        start = text.find("\n", start) + 1
    content = text[start : start + 1000].partition("\n")[0]
    return next((cause for pattern, cause in _CAUSES if re.search(pattern, content)), None)


class _Memo(dict[str, Any]):
    def __init__(self, compute: Callable[[str], Any]) -> None:
        self._compute = compute

    def __missing__(self, text: str) -> Any:
        value = self[text] = self._compute(text)
        return value


class _Builder:
    def __init__(self, text: str) -> None:
        self._text = text
        self._next = events(text)
        self._plain = _Memo(scalars.plain)
        self._strings = _Memo(str)
        self._anchors: dict[str, Any] = {}
        self._aliased = 0

    def documents(self) -> Iterator[tuple[Any, Span]]:
        self._next()
        while type(self._next()) is yaml.DocumentStartEvent:
            first = self._next()
            value = self._value(first, 0)
            start, end = first.start_mark, self._next().start_mark
            yield value, Span(self._text, start.index, end.index, start.line + 1, start.column)

    def _value(self, event: Any, depth: int) -> Any:
        value: Any
        kind = type(event)
        if kind is ScalarEvent:
            if event.tag is not None:
                value = self._tagged(event)
            else:
                value = self._strings[event.value] if event.style else self._plain[event.value]
        elif kind is AliasEvent:
            if event.anchor not in self._anchors:
                raise _at(event, f"the alias {quoted('*' + event.anchor)} has no finished anchor before it")
            return self._copy(self._anchors[event.anchor], event, depth)
        elif depth == MAX_DEPTH:
            raise _at(event, _TOO_DEEP)
        elif kind is MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(item := self._next()) is not SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        if event.anchor is not None:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        inherited: set[str] = set()
        next_event, value_of = self._next, self._value
        while type(event := next_event()) is not MappingEndEvent:
            key = value_of(event, depth)
            if type(key) is not str:
                key = self._key_text(key, event)
            elif key == "<<" and type(event) is ScalarEvent and not event.style:
                # Like kubectl, let a merge override the keys above it, and yield to those below.
                merged = _merged(value_of(next_event(), depth), event)
                inherited |= merged.keys() - mapping.keys()
                mapping |= merged
                continue
            if key in mapping:
                if key not in inherited:
                    raise _at(event, f"duplicate key {quoted(key)}{_DUPLICATE_HINTS.get(key, '')}")
                inherited.remove(key)
            mapping[key] = value_of(next_event(), depth)
        return mapping

    def _key_text(self, key: object, event: Any) -> str:
        if key is None or isinstance(key, dict | list):
            cause = _likely_cause(self._text, event.start_mark.line + 1)
            raise _at(event, cause or f"a key must be a string, not {quoted(key)}")
        return json.dumps(key)

    def _tagged(self, event: Any) -> scalars.Scalar:
        if event.tag == _TAG + "binary":
            try:
                return base64.b64decode(event.value).decode()
            except UnicodeDecodeError:
                raise _at(event, "a !!binary value must hold UTF-8 text") from None
            except ValueError:
                raise _at(event, "a !!binary value must be base64") from None
        return scalars.plain(event.value) if event.tag in _RESOLVED_TAGS else str(event.value)

    def _copy(self, value: Any, alias: Any, depth: int) -> Any:
        """Aliases become copies, so that no two places share a value and their cost can be counted."""
        self._aliased += 1 + (len(value) // _CHARACTERS_PER_VALUE if type(value) is str else 0)
        if self._aliased > MAX_ALIASED_VALUES:
            raise _at(alias, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")
        if not isinstance(value, dict | list):
            return value
        if depth == MAX_DEPTH:
            raise _at(alias, _TOO_DEEP)
        if isinstance(value, list):
            return [self._copy(item, alias, depth + 1) for item in value]
        return {self._copy(key, alias, depth): self._copy(value[key], alias, depth + 1) for key in value}


def _merged(value: object, event: Any) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for mapping in value if isinstance(value, list) else [value]:
        if not isinstance(mapping, dict):
            raise _at(event, '"<<" must be followed by a mapping, or a list of mappings')
        merged = mapping | merged
    return merged


def _at(event: Any, message: str) -> Malformed:
    return Malformed(event.start_mark.line + 1, message)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """PyYAML alone would leave `y` and `1e3` unquoted, which kubectl does not read as strings."""
        return self.represent_scalar(_TAG + "str", text, style=None if scalars.plain(text) is text else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(documents: Iterable[Any]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False)
