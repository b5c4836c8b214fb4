"""The base of everything that a command prints with `-o json`."""

from msgspec import Struct


class Result(Struct, rename="camel", kw_only=True):
    pass
