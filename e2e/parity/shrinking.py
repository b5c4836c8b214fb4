"""Cuts a disagreement down, by leaving things out for as long as the schedulers still disagree."""

import copy
from dataclasses import replace

from muster.api.faults import InvalidSpec
from muster.errors import UserError
from muster.kube.errors import ApiError

OPTIONAL = (
    "affinity",
    "initContainers",
    "nodeSelector",
    "resources",
    "runtimeClassName",
    "tolerations",
    "topologySpreadConstraints",
    "taints",
)


def replay(arena, case):
    with arena.play(case) as decisions:
        return next(decisions)


def shrink(arena, decision, replays):
    """Each replay starts a kube-scheduler, so there is a limit to them."""
    subject = _subject(decision)
    for parts in (_objects, _fields):
        size = max(len(parts(decision.case)) // 2, 1)
        while size and replays:
            position = 0
            while replays and (left_out := parts(decision.case)[position : position + size]):
                replays -= 1
                try:
                    smaller = replay(arena, _without(decision.case, left_out))
                except (ApiError, InvalidSpec, UserError, AssertionError):  # What is left is no valid case.
                    smaller = None
                if smaller and smaller.faults and _subject(smaller) == subject:
                    decision = smaller
                else:
                    position += size
            size //= 2
    return decision


def _subject(decision):
    return [fault.partition(":")[0] for fault in decision.faults]


def _objects(case):
    """The paths to what may be left out, here and in `_fields`."""
    return [("objects", index) for index in reversed(range(len(case.objects)))]


def _fields(case):
    paths = []
    for name, profile in case.profiles.items():
        paths += [("profiles", name, "plugins", point) for point in profile["plugins"]]
        paths += [
            ("profiles", name, "pluginConfig", at) for at in reversed(range(len(profile["pluginConfig"])))
        ]
    for group in ("pending", "objects"):
        for index, manifest in enumerate(getattr(case, group)):
            if manifest["kind"] in ("Pod", "Node"):
                paths += [(group, index, "spec", field) for field in OPTIONAL if field in manifest["spec"]]
    return paths


def _without(case, paths):
    parts = copy.deepcopy({name: getattr(case, name) for name in ("profiles", "objects", "pending")})
    for *steps, last in paths:
        parent = parts
        for step in steps:
            parent = parent[step]
        del parent[last]
    return replace(case, **parts)
