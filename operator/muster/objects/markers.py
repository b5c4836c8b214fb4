"""Labels and annotations that were meant to tell a scheduler something, and tell muster nothing."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Literal, NamedTuple

from muster.api import names, volcano
from muster.api.faults import Fault, quoted
from muster.objects.dialects.annotations import READERS

Section = Literal["labels", "annotations"]
Marks = Mapping[str, str]

MARKERS: Mapping[str, Section] = {
    names.POD_GROUP_LABEL: "labels",
    names.QUEUE_LABEL: "labels",
    **dict.fromkeys((names.QUEUE_ANNOTATION, names.STRENGTH_ANNOTATION), "annotations"),
    **dict.fromkeys((*READERS, names.EXPECTED_RUNTIME_ANNOTATION, names.MOVABLE_ANNOTATION), "annotations"),
}
"""What muster reads on a pod, and where."""

_RETIRED = {"pod-group.scheduling.sigs.k8s.io": names.POD_GROUP_LABEL}
_OTHER_GANGS = {
    "pod-group-name": "KAI's PodGroup",
    "yunikorn.apache.org/task-group-name": "YuniKorn's task groups",
    "gang.scheduling.koordinator.sh/name": "Koordinator's gangs",
    "kueue.x-k8s.io/pod-group-name": "Kueue's pod groups",
}
_ONE: Mapping[Section, str] = {"labels": "a label", "annotations": "an annotation"}
# How alike two spellings must be. "min-members" is near "min-member"; "preferred-" is not near "required-".
_NEAR = 0.85


class Ignored(NamedTuple):
    """A label or annotation that has no effect."""

    section: Section
    key: str
    message: str
    is_mistake: bool
    """False if it is well formed, and another scheduler would obey it."""

    @property
    def fault(self) -> Fault:
        return Fault(("metadata", self.section, self.key), self.message)


def ignored_on_pod(labels: Marks, annotations: Marks) -> list[Ignored]:
    """The near misses of muster's markers on a pod or its template, and the markers that it does not read."""
    return list(_ignored_keys(tuple(labels), tuple(annotations)))


@lru_cache(maxsize=1024)
def _ignored_keys(labels: tuple[str, ...], annotations: tuple[str, ...]) -> list[Ignored]:
    sections: Mapping[Section, tuple[str, ...]] = {"labels": labels, "annotations": annotations}
    in_force = {key for key, section in MARKERS.items() if key in sections[section]}
    is_annotated = names.MIN_MEMBER_ANNOTATION in in_force
    is_member = is_annotated or names.POD_GROUP_LABEL in in_force or volcano.GROUP_ANNOTATION in annotations
    found = []
    for section, key in _keys(labels, annotations):
        meant = _meant(key)
        if meant and meant not in in_force:
            if key == meant:
                message = (
                    f"is read only as {_ONE[MARKERS[meant]]} (did you mean to put it under {MARKERS[meant]}?)"
                )
            else:
                message = f"is not read by muster (did you mean the {MARKERS[meant][:-1]} {quoted(meant)}?)"
            found.append(Ignored(section, key, message, True))
        elif key.startswith(f"{names.GROUP}/") and key not in MARKERS:
            found.append(Ignored(section, key, "is not read by muster, and has no effect", True))
        elif key == volcano.GROUP_ANNOTATION and not is_member:
            message = "is read only as an annotation (did you mean to put it under annotations?)"
            found.append(Ignored(section, key, message, True))
        elif key in _OTHER_GANGS and not is_member:
            message = f"muster does not read {_OTHER_GANGS[key]}, and binds these pods one by one"
            found.append(Ignored(section, key, message, False))
    for key in sorted(in_force & READERS.keys()):
        if not (is_annotated if key == names.GROUP_BY_ANNOTATION else is_member):
            message = f"has no effect unless {names.MIN_MEMBER_ANNOTATION} declares the gang"
            found.append(Ignored("annotations", key, message, False))
    return found


def ignored_on_workload(labels: Marks, annotations: Marks, on_its_pods: set[str]) -> list[Ignored]:
    """The markers that are on a workload itself, and not among the keys that its pods carry."""
    found = []
    for section, key in _keys(labels, annotations):
        if (meant := _meant(key)) and meant not in on_its_pods:
            place = f"the pod template's {MARKERS[meant]}"
            what = "it" if key == meant else quoted(meant)
            message = f"is not passed on to the pods (did you mean to put {what} under {place}?)"
            found.append(Ignored(section, key, message, True))
    return found


def _keys(labels: Iterable[str], annotations: Iterable[str]) -> Iterator[tuple[Section, str]]:
    yield from (("labels", key) for key in labels)
    yield from (("annotations", key) for key in annotations)


@lru_cache(maxsize=1024)
def _meant(key: str) -> str | None:
    """The marker that `key` is, or is a slip for. A like name under another project's prefix is no slip."""
    prefix, _, name = key.lower().rpartition("/")
    likeness = {}
    for marker in MARKERS:
        its_prefix, _, its_name = marker.partition("/")
        if "muster" in prefix or _likeness(prefix, its_prefix) >= _NEAR:
            likeness[marker] = _likeness(name, its_name)
        else:
            likeness[marker] = key == its_name and its_prefix == names.GROUP
    nearest = max(likeness, key=likeness.__getitem__)
    return nearest if likeness[nearest] >= _NEAR else _RETIRED.get(key)


def _likeness(text: str, wanted: str) -> float:
    """A key has at most 317 characters, unless it is in a file."""
    return SequenceMatcher(None, text, wanted).ratio() if len(text) < 2 * len(wanted) else 0.0
