"""How extenders' replies are read. As in Go, keys match in any case and null means empty."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import TypeVar

import msgspec
from msgspec import Raw

T = TypeVar("T")

_NULL = Raw(b"null")
_TEXT_LIMIT = 256
_REASON_LIMIT = 16
"""Some extenders give each node a reason of its own, and all the reasons go into one message."""


class BadReply(Exception):
    """The text completes a sentence that starts with the extender's name."""


class _Object:
    """A JSON object whose fields are decoded only when asked for: a reply may echo thousands of Nodes."""

    def __init__(self, raw: Raw | bytes, name: str = "the body") -> None:
        self._fields = {key.lower(): value for key, value in _decode(raw, dict[str, Raw], name, {}).items()}

    def has(self, key: str) -> bool:
        return self._raw(key) != _NULL

    def get(self, key: str, expected: type[T], empty: T) -> T:
        return _decode(self._raw(key), expected, key, empty)

    def child(self, key: str) -> "_Object":
        return _Object(self._raw(key), key)

    def children(self, key: str) -> list["_Object"]:
        return [_Object(raw, key) for raw in self.get(key, list[Raw], [])]

    def _raw(self, key: str) -> Raw:
        return self._fields.get(key.lower(), _NULL)


def check_error(body: bytes) -> None:
    _unless_error(body)


def rejections(body: bytes, offered: list[str], node_cache_capable: bool) -> dict[str, str]:
    """The reason, which may be empty, for each node that a filter did not clearly accept."""
    reply = _unless_error(body)
    if node_cache_capable and reply.has("NodeNames"):
        accepted = reply.get("NodeNames", list[str], [])
    else:
        nodes = reply.child("Nodes").children("items")
        accepted = [node.child("metadata").get("name", str, "") for node in nodes]
    _check_offered(accepted, set(offered))
    reasons = reply.get("FailedNodes", dict[str, str], {})
    reasons |= reply.get("FailedAndUnresolvableNodes", dict[str, str], {})
    passed = set(accepted).difference(reasons)
    rejected = {name: reasons.get(name, "") for name in offered if name not in passed}
    shown = {text: _one_line(text) for text, _ in Counter(rejected.values()).most_common(_REASON_LIMIT)}
    return {name: shown.get(text, "") for name, text in rejected.items()}


def scores(body: bytes, offered: Collection[str]) -> dict[str, int]:
    entries = [_Object(raw, "a score") for raw in _decode(body, list[Raw], "the body", [])]
    by_node = {entry.get("Host", str, ""): entry.get("Score", int, 0) for entry in entries}
    return {name: by_node[name] for name in offered if name in by_node}


def victims(body: bytes, offered: Collection[str]) -> dict[str, frozenset[str]]:
    """The UIDs of the victims, for each node that remains a candidate."""
    by_node = _Object(body).get("NodeNameToMetaVictims", dict[str, Raw], {})
    _check_offered(by_node, offered)
    pods = {name: _Object(raw, "NodeNameToMetaVictims").children("Pods") for name, raw in by_node.items()}
    return {name: frozenset(pod.get("UID", str, "") for pod in each) for name, each in pods.items() if each}


def _unless_error(body: bytes) -> _Object:
    reply = _Object(body)
    if error := reply.get("Error", str, ""):
        raise BadReply(f"reported an error: {_one_line(error)}")
    return reply


def _check_offered(names: Iterable[str], offered: Collection[str]) -> None:
    for name in names:
        if name not in offered:
            raise BadReply(f'named the node "{_one_line(name)}", which it was not offered')


def _decode(raw: Raw | bytes, expected: type[T], name: str, empty: T) -> T:
    try:
        value: T | None = msgspec.json.decode(raw, type=expected | None)
    except (ValueError, RecursionError) as error:
        raise BadReply(f"sent a malformed reply: {name}: {_one_line(str(error))}") from None
    return empty if value is None else value


def _one_line(text: str) -> str:
    """An extender's words end up in pods' conditions and in the log."""
    printable = "".join(each if each.isprintable() else " " for each in text[:_TEXT_LIMIT])
    return " ".join(printable.split())
