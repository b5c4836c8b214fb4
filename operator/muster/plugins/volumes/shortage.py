"""What some nodes together lack for the unbound claims of a gang, as far as counting can tell."""

from collections import Counter
from collections.abc import Sequence

from muster.framework import Mask, Pod
from muster.objects.quantity import EPHEMERAL_STORAGE, describe
from muster.plugins.volumes.objects import Claim, claims_of
from muster.plugins.volumes.storage import Storage
from muster.plugins.volumes.supply import Pools


def shortage(storage: Storage, pods: Sequence[Pod], count: int, within: Mask) -> str | None:
    """For any `count` of the pods. Only the claims that a member has to itself are counted."""
    wants = [_waiting_claims(storage, pod) for pod in pods]
    users = Counter(claim.key for claims in wants for claim in claims)
    for name in sorted({claim.class_name for claims in wants for claim in claims}):
        sizes = [
            [each.size for each in claims if each.class_name == name and users[each.key] == 1]
            for claims in wants
        ]
        needed, free = sum(sorted(map(len, sizes))[:count]), storage.shelf(name).count_free(within)
        if needed <= free:
            continue
        if not storage.provisioner(name):
            return f"short of {needed - free} volume(s) of class {name} ({needed} needed, {free} free)"
        if not free and (pools := storage.pools(name)) and (lack := _lack(pools, name, sizes, count, within)):
            return lack
    return None


def _waiting_claims(storage: Storage, pod: Pod) -> list[Claim]:
    claims = filter(None, map(storage.claims.get, claims_of(pod)))
    return [
        each
        for each in claims
        if storage.is_delayed(each) and not (storage.set_aside_for(each) or storage.promise(each))
    ]


def _lack(pools: Pools, name: str, sizes: list[list[int]], count: int, within: Mask) -> str | None:
    """What the pools of a class lack. `sizes` has those of each member's claims."""
    smallest = max(min(size for each in sizes for size in each), 1)
    left: list[int] = pools.left({})[pools.serving(smallest, within)].tolist()
    if (needed := sum(sorted(map(sum, sizes))[:count])) > (free := sum(left)):
        lacks, needs, has = (describe(EPHEMERAL_STORAGE, each) for each in (needed - free, needed, free))
        return f"short of {lacks} of storage of class {name} ({needs} needed, {has} free)"
    if (needed := sum(sorted(map(len, sizes))[:count])) > (free := sum(each // smallest for each in left)):
        return f"short of {needed - free} volume(s) of class {name} ({needed} needed, room for {free})"
    return None
