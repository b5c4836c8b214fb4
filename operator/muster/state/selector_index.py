"""Finds the selectors that match a set of labels without trying them all."""

from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

from muster.objects.selectors import Labels, Selector

T = TypeVar("T", bound=Hashable)


class SelectorIndex(Generic[T]):
    """Items, each filed under a label that its selector demands."""

    def __init__(self) -> None:
        self._shelves: dict[tuple[str, str] | None, dict[T, None]] = {}

    def add(self, selector: Selector, item: T) -> None:
        for label in _shelves_of(selector):
            self._shelves.setdefault(label, {})[item] = None

    def remove(self, selector: Selector, item: T) -> None:
        for label in _shelves_of(selector):
            shelf = self._shelves[label]
            del shelf[item]
            if not shelf:
                del self._shelves[label]

    def __bool__(self) -> bool:
        return bool(self._shelves)

    def candidates(self, labels: Labels) -> Iterator[T]:
        """Each item whose selector matches, once, among a few whose selector does not."""
        for label in (None, *labels.items()):
            if shelf := self._shelves.get(label):
                yield from shelf


def _shelves_of(selector: Selector) -> list[tuple[str, str] | None]:
    anchor = selector.anchor
    return [(anchor.key, value) for value in anchor.values] if anchor else [None]
