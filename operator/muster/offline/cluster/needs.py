"""How much of a live cluster a command cannot do without."""

from enum import IntEnum, auto

from muster.errors import UserError


class Needs(IntEnum):
    NODES = auto()
    """Whatever else is forbidden is left out, with a note."""
    STATE = auto()
    """Every kind that the scheduler reads, in every namespace."""
    DEFAULTS = auto()
    """Also what fills in new objects, at least in the namespace that is meant."""


class PartialView(UserError):
    """The user may not list a kind that is needed."""

    def __init__(self, kind: object, is_namespaced: bool) -> None:
        super().__init__(f"you may not list {kind}{' in all namespaces' * is_namespaced}")
