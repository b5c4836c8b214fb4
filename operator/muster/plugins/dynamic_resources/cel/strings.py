"""CEL's string functions with their extensions, and Kubernetes' regular expressions."""

import re
import string
from functools import lru_cache
from typing import Any

import re2

from muster.plugins.dynamic_resources.cel.standard import as_text
from muster.plugins.dynamic_resources.cel.times import Duration, Timestamp
from muster.plugins.dynamic_resources.cel.values import NO_OVERLOAD, NUMBERS, Overload, Uint

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)
_QUOTED = str.maketrans(
    {each: f"\\{name}" for each, name in zip('\a\b\f\n\r\t\v\\"', 'abfnrtv\\"', strict=True)}
)
# Go's white space, which is Python's without the four separators below the space.
_SPACE = "".join(each for each in map(chr, range(0x3001)) if each.isspace() and not "\x1c" <= each <= "\x1f")
_CLAUSE = re.compile(r"%(?:\.([0-9]{1,2}))?(.?)", re.S)

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.max_mem = 1 << 20
_STEPS_OF_A_REFUSED_PATTERN = 200_000


def _position(text: str, index: int) -> int:
    if not 0 <= index <= len(text):
        raise ValueError(f"index out of range: {index}")
    return index


def _index_of(text: str, part: str, start: int = 0) -> int:
    if start < 0:
        raise ValueError(f"index out of range: {start}")
    return text.find(part, start) if part else min(start, len(text))


def _last_index_of(text: str, part: str, start: int) -> int:
    if start < 0:
        raise ValueError(f"index out of range: {start}")
    if not part:
        return min(start, len(text))
    return text.rfind(part, 0, start + len(part)) if start < len(text) else -1


def _steps_of_reverse_search(text: str, part: str, start: int = 0) -> int:
    return len(text) * len(part) // 64


def _substring(text: str, start: int, end: int) -> str:
    if start > end:
        raise ValueError(f"invalid substring range. start: {start}, end: {end}")
    return text[_position(text, start) : _position(text, end)]


def _split(text: str, separator: str, limit: int = -1) -> list[str]:
    if not limit:
        return []
    if separator:
        return text.split(separator, max(limit - 1, -1))
    return [*text[: limit - 1], text[limit - 1 :]] if 0 < limit < len(text) else list(text)


def _join(parts: list[Any], separator: str = "") -> str:
    if any(type(each) is not str for each in parts):
        raise ValueError(NO_OVERLOAD)
    return separator.join(parts)


def _format(template: str, arguments: list[Any]) -> str:
    remaining = arguments[::-1]

    def fill(clause: re.Match[str]) -> str:
        if clause[0] == "%%":
            return "%"
        if not remaining:
            raise ValueError("format() has too few arguments")
        value, verb = remaining.pop(), clause[2]
        kind = type(value)
        if verb == "s" and kind in (*NUMBERS, bool, str, bytes):
            return as_text(value)
        if verb == "s" and (kind in (Duration, Timestamp) or value is None):
            return "null" if value is None else str(value)
        if verb == "f" and kind is float:
            return f"{value:,.{clause[1] or 6}f}"
        if (verb in tuple("dboxX") and kind in (int, Uint)) or (verb == "b" and kind is bool):
            return format(value, verb)
        if verb in tuple("xX") and kind in (str, bytes):
            digits: str = (value.encode() if kind is str else value).hex()
            return digits.upper() if verb == "X" else digits
        raise ValueError(f"muster does not implement {clause[0]} in format() for this argument")

    return _CLAUSE.sub(fill, template)


@lru_cache(maxsize=64)
def _compiled(pattern: str) -> Any:
    """None if it is malformed, or too large."""
    try:
        return re2.compile(pattern, _OPTIONS)
    except re2.error:
        return None


def _pattern(pattern: str) -> Any:
    if (compiled := _compiled(pattern)) is None:
        raise ValueError(f"{pattern!r} is not a regular expression, or is too large")
    return compiled


def _steps_of_search(text: str, pattern: str) -> int:
    """With those of compiling, so that the count does not depend on what is cached."""
    if (compiled := _compiled(pattern)) is None:
        return _STEPS_OF_A_REFUSED_PATTERN
    return 100 + 20 * len(pattern) + int(compiled.programsize) * (8 + len(text) // 8)


def _steps_of_searches(text: str, pattern: str, limit: int = -1) -> int:
    return _steps_of_search(text, pattern) * (1 + len(text) // 16) + 50 * len(text)


def _matches(text: str, pattern: str) -> bool:
    return _pattern(pattern).search(text) is not None


def _find(text: str, pattern: str) -> str:
    return "".join(_find_all(text, pattern, 1))


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    """As in Go, an empty match that touches the one before it does not count."""
    found: list[str] = []
    end = -1
    for match in _pattern(pattern).finditer(text):
        if len(found) == limit:
            break
        if match.end() != end:
            found.append(match[0])
        end = match.end()
    return found


def _steps_of_replace(text: str, old: str, new: str, limit: int = -1) -> int:
    return text.count(old) * (1 + len(new) // 8)


OVERLOADS = [
    Overload("contains", (str, str), str.__contains__),
    Overload("startsWith", (str, str), str.startswith),
    Overload("endsWith", (str, str), str.endswith),
    Overload("charAt", (str, int), lambda text, index: text[_position(text, index) : index + 1]),
    Overload("indexOf", (str, str), _index_of),
    Overload("indexOf", (str, str, int), _index_of),
    Overload("lastIndexOf", (str, str), str.rfind, _steps_of_reverse_search),
    Overload("lastIndexOf", (str, str, int), _last_index_of, _steps_of_reverse_search),
    Overload("lowerAscii", (str,), lambda text: text.translate(_LOWER), len),
    Overload("upperAscii", (str,), lambda text: text.translate(_UPPER), len),
    Overload("replace", (str, str, str), str.replace, _steps_of_replace),
    Overload("replace", (str, str, str, int), str.replace, _steps_of_replace),
    Overload("split", (str, str), _split),
    Overload("split", (str, str, int), _split),
    Overload("substring", (str, int), lambda text, start: text[_position(text, start) :]),
    Overload("substring", (str, int, int), _substring),
    Overload("trim", (str,), lambda text: text.strip(_SPACE)),
    Overload("join", (list,), _join),
    Overload("join", (list, str), _join, lambda parts, separator: len(parts) * len(separator) // 8),
    Overload("format", (str, list), _format, lambda template, _: 40 * template.count("%")),
    Overload("strings.quote", (str,), lambda text: f'"{text.translate(_QUOTED)}"', len),
    Overload("matches", (str, str), _matches, _steps_of_search),
    Overload("find", (str, str), _find, _steps_of_search),
    Overload("findAll", (str, str), _find_all, _steps_of_searches),
    Overload("findAll", (str, str, int), _find_all, _steps_of_searches),
]
