"""What each comprehension makes of its rounds."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from muster.plugins.dynamic_resources.cel.lists import comparable
from muster.plugins.dynamic_resources.cel.values import NO_OVERLOAD

Rounds = Iterator[tuple[Any, Any]]
"""Gives each index or key with its value, once the comprehension's variables have been set to them."""
Body = Callable[[], Any]


class Comprehension(NamedTuple):
    variables: int
    bodies: int
    """How many expressions follow the variables."""
    run: Callable[..., Any]
    """Takes the Rounds, and a Body for each expression."""


def truth(value: Any) -> bool:
    if type(value) is not bool:
        raise ValueError(NO_OVERLOAD)
    return value


def settle(decisive: bool, operands: Iterable[Callable[..., Any]], *arguments: Any) -> bool:
    """`||` if True is decisive, and else `&&`. An error counts only if no other operand decides."""
    failure = None
    for operand in operands:
        try:
            if truth(operand(*arguments)) is decisive:
                return decisive
        except ValueError as error:
            failure = failure or error
    if failure:
        raise failure
    return not decisive


def _all(rounds: Rounds, test: Body) -> bool:
    return settle(False, (test for _ in rounds))


def _exists(rounds: Rounds, test: Body) -> bool:
    return settle(True, (test for _ in rounds))


def _exists_one(rounds: Rounds, test: Body) -> bool:
    return sum(truth(test()) for _ in rounds) == 1


def _filter(rounds: Rounds, test: Body) -> list[Any]:
    return [value for _, value in rounds if truth(test())]


def _transformed(rounds: Rounds, *bodies: Body) -> Iterator[tuple[Any, Any]]:
    """The last body gives the new value. One before it says whether to keep the round."""
    return ((key, bodies[-1]()) for key, _ in rounds if len(bodies) == 1 or truth(bodies[0]()))


def _list(rounds: Rounds, *bodies: Body) -> list[Any]:
    return [value for _, value in _transformed(rounds, *bodies)]


def _map(rounds: Rounds, *bodies: Body) -> dict[Any, Any]:
    return dict(_transformed(rounds, *bodies))


def _entries(rounds: Rounds, *bodies: Body) -> dict[Any, Any]:
    merged: dict[Any, Any] = {}
    for _, entries in _transformed(rounds, *bodies):
        if not isinstance(entries, Mapping):
            raise ValueError(NO_OVERLOAD)
        if any(key in merged for key in entries):
            raise ValueError("insert failed: the key already exists")
        merged.update(entries)
    return merged


def _sort_by(rounds: Rounds, key: Body) -> list[Any]:
    keyed = [(key(), value) for _, value in rounds]
    comparable([key for key, _ in keyed])
    return [value for _, value in sorted(keyed, key=lambda pair: pair[0])]


COMPREHENSIONS: dict[str, list[Comprehension]] = {
    "all": [Comprehension(1, 1, _all), Comprehension(2, 1, _all)],
    "exists": [Comprehension(1, 1, _exists), Comprehension(2, 1, _exists)],
    "exists_one": [Comprehension(1, 1, _exists_one), Comprehension(2, 1, _exists_one)],
    "existsOne": [Comprehension(1, 1, _exists_one), Comprehension(2, 1, _exists_one)],
    "filter": [Comprehension(1, 1, _filter)],
    "map": [Comprehension(1, 1, _list), Comprehension(1, 2, _list)],
    "sortBy": [Comprehension(1, 1, _sort_by)],
    "transformList": [Comprehension(2, 1, _list), Comprehension(2, 2, _list)],
    "transformMap": [Comprehension(2, 1, _map), Comprehension(2, 2, _map)],
    "transformMapEntry": [Comprehension(2, 1, _entries), Comprehension(2, 2, _entries)],
}
