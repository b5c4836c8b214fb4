"""What one storage class can offer on each node, as columns: existing volumes, and room for new ones."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from muster.objects.quantity import LIMIT, amount
from muster.objects.selectors import Selector
from muster.objects.wire import Json
from muster.plugins.volumes.affinity import Affinity, Atlas
from muster.plugins.volumes.objects import Claim, Needs, Volume
from muster.state.arrays import Mask, Vector

_REMEMBERED_NEEDS = 64


class Shelf:
    """The volumes of a class that were available when it was built, smallest first.

    Volumes with the same affinity share a site, so a thousand that any node can reach cost no more
    than one.
    """

    def __init__(self, volumes: Iterable[Volume], atlas: Atlas, row_count: int) -> None:
        self.volumes = sorted(volumes, key=lambda volume: (volume.size, volume.name))
        self.none = len(self.volumes)
        """The position that stands for no volume."""
        self._positions = {volume.name: position for position, volume in enumerate(self.volumes)}
        self._sizes = np.array([volume.size for volume in self.volumes], np.int64)
        self._free = np.ones(len(self.volumes), np.bool_)
        sites: dict[Affinity, int] = {}
        self._sites = np.array(
            [sites.setdefault(each.affinity, len(sites)) for each in self.volumes], np.intp
        )
        self._site_count = len(sites)
        self._links = atlas.links(list(sites))
        self._row_count = row_count
        self._meeting: dict[Needs, Mask] = {}

    def has(self, volume: Volume) -> bool:
        """Whether the volume is here, and unchanged in all that matching reads."""
        position = self._positions.get(volume.name)
        return position is not None and _traits(self.volumes[position]) == _traits(volume)

    def set_free(self, name: str, is_free: bool) -> None:
        if name in self._positions:
            self._free[self._positions[name]] = is_free

    def count_free(self, within: Mask) -> int:
        reached = np.zeros(self._site_count, np.bool_)
        reached[self._links.sites[within[self._links.rows]]] = True
        return int(np.count_nonzero(self._free & reached[self._sites]))

    def smallest(self, claim: Claim, taken: Sequence[NDArray[np.intp]]) -> NDArray[np.intp]:
        """For each row, the position of the smallest volume for the claim that none of `taken` has there."""
        candidates = self._free & self._meets(claim.needs) & (self._sizes >= claim.size)
        best = np.full(self._row_count, self.none)
        # Each round, every site offers its next volume. Earlier claims can have taken all but one of them.
        for _ in range(len(taken) + 1):
            positions = candidates.nonzero()[0]
            by_site = np.full(self._site_count, self.none)
            np.minimum.at(by_site, self._sites[positions], positions)
            candidates[by_site[by_site != self.none]] = False
            offers = by_site[self._links.sites]
            for other in taken:
                offers[offers == other[self._links.rows]] = self.none
            np.minimum.at(best, self._links.rows, offers)
        return best

    def sizes(self, positions: NDArray[np.intp]) -> Vector:
        """-1 for no volume."""
        return np.append(self._sizes, -1)[positions]

    def _meets(self, needs: Needs) -> Mask:
        if needs not in self._meeting:
            if len(self._meeting) >= _REMEMBERED_NEEDS:
                self._meeting.clear()
            self._meeting[needs] = np.array([volume.meets(needs) for volume in self.volumes], np.bool_)
        return self._meeting[needs]


def _traits(volume: Volume) -> object:
    return (volume.uid, volume.size, volume.mode, volume.access_modes, volume.labels, volume.affinity)


class Pools:
    """The CSIStorageCapacity objects of a class."""

    def __init__(self, capacities: Sequence[Json], atlas: Atlas, row_count: int) -> None:
        capacities = sorted(capacities, key=lambda each: each["metadata"]["uid"])
        self.uids: list[str] = [each["metadata"]["uid"] for each in capacities]
        self.none = len(capacities)
        """The position that stands for no pool."""
        self._positions = {uid: position for position, uid in enumerate(self.uids)}
        self._totals = np.array([_total(each) for each in capacities], np.int64)
        self._sizes = np.array([_largest_volume(each) for each in capacities], np.int64)
        self._capacities = np.array([_capacity(each) for each in capacities], np.int64)
        self._links = atlas.links([(Selector.parse(each.get("nodeTopology")),) for each in capacities])
        self._row_count = row_count

    def resize(self, capacity: Json) -> None:
        position = self._positions[capacity["metadata"]["uid"]]
        self._sizes[position], self._capacities[position] = _largest_volume(capacity), _capacity(capacity)
        self._totals[position] = _total(capacity)

    def capacity_for(self, size: int) -> Vector:
        """For each row, that of the largest pool that has room. kube-scheduler takes any of them."""
        largest = np.zeros(self._row_count, np.int64)
        np.maximum.at(
            largest, self._links.rows, (self._capacities * (self._sizes >= size))[self._links.sites]
        )
        return largest

    def with_room_for(self, size: int) -> Mask:
        mask = np.zeros(self._row_count, np.bool_)
        mask[self._links.rows[self._sizes[self._links.sites] >= size]] = True
        return mask

    def left(self, drawn: Mapping[str, int]) -> Vector:
        """The room in each pool once these amounts, by the pool's UID, have been taken."""
        left = self._totals.copy()
        known = [uid for uid in drawn if uid in self._positions]
        left[[self._positions[uid] for uid in known]] -= np.array([drawn[uid] for uid in known], np.int64)
        return np.maximum(left, 0)

    def tightest(
        self, size: int, left: Vector, taken: Iterable[tuple[NDArray[np.intp], int]]
    ) -> NDArray[np.intp]:
        """For each row, the position of the fullest pool that has room for a volume.

        `taken` has the positions and the size of each other volume that the same pod would get.
        """
        sites, rows = self._links
        room = left[sites]
        for positions, other_size in taken:
            room = room - other_size * (positions[rows] == sites)
        fits = (room >= size) & (self._sizes[sites] >= size)
        sites, rows, room = sites[fits], rows[fits], room[fits]
        least, best = np.full(self._row_count, LIMIT + 1), np.full(self._row_count, self.none)
        np.minimum.at(least, rows, room)
        is_least = room == least[rows]
        np.minimum.at(best, rows[is_least], sites[is_least])
        return best

    def serving(self, size: int, within: Mask) -> Mask:
        """The pools that some of these rows reach, and that can make a volume of this size."""
        reached = np.zeros(self.none, np.bool_)
        reached[self._links.sites[within[self._links.rows]]] = True
        return reached & (self._sizes >= size)


def _total(capacity: Json) -> int:
    """A pool that gives only the size of its largest volume sets no limit on their sum."""
    return max(_capacity(capacity), _largest_volume(capacity)) if "capacity" in capacity else LIMIT


def _capacity(capacity: Json) -> int:
    return amount("storage", capacity.get("capacity"))


def _largest_volume(capacity: Json) -> int:
    limit = capacity.get("maximumVolumeSize", capacity.get("capacity"))
    return -1 if limit is None else amount("storage", limit)
