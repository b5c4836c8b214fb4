"""Cuts what the API server sends into pieces that can be decoded."""

import re

MAX_DEPTH = 200

_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([\[{])|([\]}])')


class LineSplitter:
    """Joins chunks into lines of any length, in linear time."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        if lines and self._partial:
            lines[0] = b"".join((*self._partial, lines[0]))
            self._partial.clear()
        if rest:
            self._partial.append(rest)
        return lines


def prune(document: bytes) -> bytes:
    """Replace whatever is nested deeper than MAX_DEPTH with null.

    The API server accepts 10,000 levels in free-form fields, and a decoder cannot even skip over that many.
    """
    kept: list[bytes] = []
    depth = start = 0
    for token in _STRING_OR_BRACKET.finditer(document):
        if token.lastindex == 1:
            depth += 1
            if depth == MAX_DEPTH + 1:
                kept.append(document[start : token.start()])
        elif token.lastindex == 2:
            depth -= 1
            if depth == MAX_DEPTH:
                start = token.end()
    return b"null".join((*kept, document[start:]))
