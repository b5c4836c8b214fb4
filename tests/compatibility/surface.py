"""Compares what muster offers now with what the last release did, which `released/` records.

A surface is a set of facts, one a line. Every released fact must still hold, and new ones may join them.
A fact of the form `THING needs X` is a demand on users, so the reverse applies: it may go, and a thing that
was released may not gain one.

With MUSTER_RECORD_SURFACE=1 the tests write the files instead. Do that only on a release.
"""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
RELEASED = Path(__file__).with_name("released")
RECORDING = bool(os.environ.get("MUSTER_RECORD_SURFACE"))
_NEEDS = " needs "


def breaks(released, current):
    released, current = set(released), set(current)
    lost = [f"lost: {fact}" for fact in released - current if _NEEDS not in fact]
    demands = (fact for fact in current - released if _NEEDS in fact)
    return sorted(lost + [f"new: {fact}" for fact in demands if fact.partition(_NEEDS)[0] in released])


def assert_kept(name, facts):
    __tracebackhide__ = True
    path = RELEASED / f"{name}.txt"
    if RECORDING:
        path.write_text("".join(f"{fact}\n" for fact in sorted(set(facts))))
    found = breaks(path.read_text().splitlines(), facts)
    assert not found, "\n".join([f"this breaks what {path.name} records:", *found])


def key_paths(value, path):
    """The path and type of all that is in a JSON value. A null counts as a key only."""
    yield path
    if isinstance(value, dict):
        for key, each in value.items():
            yield from key_paths(each, f"{path}.{key}")
    elif isinstance(value, list):
        for each in value:
            yield from key_paths(each, f"{path}[]")
    elif value is not None:
        yield f"{path} is a {({bool: 'boolean', str: 'string'}).get(type(value), 'number')}"
