"""What the members of one unit mean to each other: who needs whom, and whose choices are in whose way."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from muster.framework.attempt import Attempt
from muster.framework.planning import Revision
from muster.framework.runtime import Framework, call
from muster.framework.status import PluginError
from muster.objects.pod import Pod
from muster.state.arrays import Mask
from muster.state.cluster import Transaction
from muster.state.placement import Placement


class Rings:
    """Which classes of member need each other, so that one must be placed ahead of its partner.

    A class is known by its position among the attempts, of which there is one for each.
    """

    def __init__(self, attempts: Sequence[Attempt]) -> None:
        needy = {index: each for index, each in enumerate(attempts) if each.partner_filter}
        self._attempts = attempts
        self._partners = {
            index: [other for other, theirs in needy.items() if attempt.needs(theirs.pod)]
            for index, attempt in needy.items()
        }
        self._needed_by: dict[int, list[int]] = {index: [] for index in needy}
        for index, partners in self._partners.items():
            for partner in partners:
                self._needed_by[partner].append(index)
        self._rings: dict[int, list[int]] = {}

    def of(self, index: int) -> list[int]:
        """The other classes that this one needs and that need it, directly or not, the farthest first.

        It is empty for a class that is its own partner: the first of those can go anywhere as it is.
        """
        if index not in self._rings:
            ring = []
            if index in self._partners and index not in self._partners[index]:
                dependants = set(_reachable(index, self._needed_by))
                ring = [each for each in _reachable(index, self._partners) if each in dependants]
            self._rings[index] = ring[::-1]
        return self._rings[index]

    def are_partners(self, index: int, other: int) -> bool:
        """Whether the first needs the second."""
        return other in self._partners[index]

    def room(self, index: int, room_of: Callable[[int], Mask]) -> Mask:
        """The nodes on which a member might have its ring close, given where each class has room."""
        rooms = {each: room_of(each) for each in (*self.of(index), index)}
        for each, room in rooms.items():
            theirs = np.logical_or.reduce([rooms[other] for other in self._partners[each] if other in rooms])
            rooms[each] = room & self._attempts[each].beside(theirs)
        return rooms[index]


def _reachable(start: int, edges: dict[int, list[int]]) -> list[int]:
    """Without the start, the nearest first."""
    found, seen = [start], {start}
    for index in found:
        new = [each for each in edges[index] if each not in seen]
        found += new
        seen.update(new)
    return found[1:]


class Revisions:
    """Finds other choices, such as devices, for a plan's members, so that one more of a class has room."""

    def __init__(self) -> None:
        self._in_vain: dict[int, int] = {}
        """The version of each row at which none was found for it."""

    def find(self, attempt: Attempt, within: Mask, fellows: Sequence[Placement]) -> Iterator[Revision]:
        """Each try, with all of a placement's choices. The cluster must be the same whenever it resumes."""
        infos = attempt.framework.cluster.nodes.infos
        for plugin in attempt.revisable:
            is_local = len(attempt.revisable) == 1 and plugin not in attempt.distant
            untried = within.copy()
            untried[[row for row, version in self._in_vain.items() if infos[row].version == version]] = False
            rows = attempt.feasible(untried, without=plugin)
            tries = plugin.revisions(attempt.state, attempt.pod, rows, dict.fromkeys(fellows))
            while each := call("Filter", plugin, next, tries, None):
                if each.choices:
                    self._in_vain.pop(each.row, None)
                elif is_local:
                    self._in_vain[each.row] = infos[each.row].version
                whole = {old: {**old.choices, plugin.name: new} for old, new in each.choices.items()}
                yield each._replace(choices=whole)


def still_fit(
    framework: Framework,
    planned: Sequence[tuple[Pod, Placement]],
    peers: Sequence[Pod],
    transaction: Transaction,
) -> bool:
    """Whether a plan passes the filters with the same choices. It must not be in place, and is tried there.

    Each placement comes with the latest version of its pod. A member's partner may come after it.
    """
    attempts = []
    try:
        for pod, placement in planned:
            attempt, row = Attempt(framework, pod, peers), placement.row
            with attempt.ahead_of_partner():
                if not attempt.fits(row) or _differ(
                    attempt.choices(row, placement.choices), placement.choices
                ):
                    return False
            transaction.place(Placement(pod, row, placement.placed_at, placement.choices))
            attempts.append((attempt, row))
        return all(attempt.has_partner(row) for attempt, row in attempts)
    except PluginError:
        return False


def _differ(these: Mapping[str, object], those: Mapping[str, object]) -> bool:
    """A plugin's choices may be of a type that cannot be compared, such as an array. Then they stand."""
    try:
        return bool(these != those)
    except Exception:
        return False
