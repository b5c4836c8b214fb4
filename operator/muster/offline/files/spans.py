"""On which line a field is. Nothing is recorded while a file loads: its text is scanned again on demand."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml

from muster.api.faults import FieldPath

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Slices:
    """Feeds text to the parser a piece at a time, which spares a second copy of a large file."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0

    def read(self, size: int = 2**14) -> str:
        self._position += size
        return self._text[self._position - size : self._position]


def events(text: str) -> Callable[[], Any]:
    """A function that returns the next YAML event of `text` each time it is called."""
    return _Loader(_Slices(text)).get_event


@dataclass
class Span:
    """The part of a text that holds one value."""

    text: str
    start: int
    end: int
    line: int
    column: int = 0

    def line_of(self, path: FieldPath) -> int:
        """The line of the field at `path`, or of its nearest ancestor that is written out."""
        span, line = self, self.line
        for step in path:
            if step not in span._entries:
                break
            line, span = span._entries[step]
        return line

    @cached_property
    def _entries(self) -> dict[str | int, tuple[int, "Span"]]:
        """For each key or index, the line on which it stands and the span of its value."""
        entries: dict[str | int, tuple[int, Span]] = {}
        next_event = events(" " * self.column + self.text[self.start : self.end])
        offset = self.start - self.column
        # A little JSON is not YAML, such as an escaped surrogate pair. What comes before it is still found.
        with suppress(yaml.YAMLError):
            *_, opening = next_event(), next_event(), next_event()
            if not isinstance(opening, yaml.CollectionStartEvent):
                return entries
            while not isinstance(key := next_event(), yaml.CollectionEndEvent):
                in_mapping = isinstance(opening, yaml.MappingStartEvent)
                value = next_event() if in_mapping else key
                start, end = value.start_mark, _last_event(value, next_event).end_mark
                span = Span(
                    self.text, offset + start.index, offset + end.index, self.line + start.line, start.column
                )
                step = getattr(key, "value", "") if in_mapping else len(entries)
                entries[step] = self.line + key.start_mark.line, span
        return entries


def _last_event(event: Any, next_event: Callable[[], Any]) -> Any:
    """Skips the value that begins with `event`."""
    depth = int(isinstance(event, yaml.CollectionStartEvent))
    while depth:
        event = next_event()
        if type(event) is not yaml.ScalarEvent:
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
    return event
