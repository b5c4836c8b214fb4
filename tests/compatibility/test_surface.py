"""The comparison itself: additions pass, and removals, changes and new demands do not."""

import pytest

from tests.compatibility.surface import breaks

RELEASED = {"f", "f takes a at 0", "f needs a"}


@pytest.mark.parametrize(
    ("added", "removed", "expected"),
    [
        ({"f takes b at 1", "g", "g needs c"}, set(), []),
        (set(), {"f needs a"}, []),
        ({"f takes a at 1"}, {"f takes a at 0"}, ["lost: f takes a at 0"]),
        ({"f needs b"}, set(), ["new: f needs b"]),
    ],
)
def test_what_counts_as_a_break(added, removed, expected):
    assert breaks(RELEASED, RELEASED - removed | added) == expected
