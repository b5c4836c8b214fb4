"""Finds the selectors that match a set of labels without trying them all."""

from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

from muster.objects.selectors import Labels, Selector

T = TypeVar("T", bound=Hashable)

_Shelf = tuple[str, str] | str | None
"""A label with its value, a key with any value, or nothing at all."""


class SelectorIndex(Generic[T]):
    """Items, each filed under a label that its selector demands: the one under which the fewest are."""

    def __init__(self) -> None:
        self._shelves: dict[_Shelf, dict[T, int]] = {}
        """Each item with how many of its selectors have put it there."""
        self._filed: dict[tuple[Selector, T], list[_Shelf]] = {}

    def add(self, selector: Selector, item: T) -> None:
        if (selector, item) in self._filed:
            return
        self._filed[selector, item] = chosen = min(_choices(selector), key=self._crowding)
        for label in chosen:
            shelf = self._shelves.setdefault(label, {})
            shelf[item] = shelf.get(item, 0) + 1

    def remove(self, selector: Selector, item: T) -> None:
        for label in self._filed.pop((selector, item), ()):
            shelf = self._shelves[label]
            shelf[item] -= 1
            if not shelf[item]:
                del shelf[item]
            if not shelf:
                del self._shelves[label]

    def __bool__(self) -> bool:
        return bool(self._shelves)

    def candidates(self, labels: Labels) -> Iterator[T]:
        """Each item whose selector matches, among a few whose selector does not.

        An item comes at most once for each selector with which it was added.
        """
        for label in (None, *labels.items(), *labels):
            if shelf := self._shelves.get(label):
                yield from shelf

    def _crowding(self, labels: list[_Shelf]) -> int:
        return sum(len(self._shelves.get(label, ())) for label in labels)


def _choices(selector: Selector) -> list[list[_Shelf]]:
    """The sets of shelves on one of which any matching labels would look, the narrower first."""
    requirements = selector.requirements
    choices: list[list[_Shelf]] = [
        [(each.key, value) for value in each.values] for each in requirements if each.operator == "In"
    ]
    choices += ([each.key] for each in requirements if each.operator == "Exists")
    return choices or [[None]]
