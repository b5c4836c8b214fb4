"""The gangs that some documents declare by annotations, judged whole as the scheduler would judge them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from muster.api.faults import Fault, FieldPath, InvalidSpec
from muster.objects.dialects.annotations import READERS
from muster.objects.dialects.table import DIALECTS, gang_key, gang_spec, group_in_force, parse_group
from muster.objects.group import GangKey, PodGroup
from muster.objects.pod import Pod
from muster.offline.files.documents import Document, is_applied
from muster.offline.files.fields import Fields, Json
from muster.offline.workloads.expansion import Made, uid_for
from muster.offline.workloads.table import expand


class _Member(NamedTuple):
    pod: Pod
    document: Document
    at: FieldPath


class Declarations:
    """Finds what no single annotation shows, such as a minimum that no whole segments give.

    Objects of one name, as two overlays have, are judged apart: the first with the first, and so on.
    """

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()
        """By UID, which here stands for a kind and a name."""
        self._members: defaultdict[tuple[GangKey, int], list[_Member]] = defaultdict(list)
        self._groups: defaultdict[tuple[GangKey, int], list[PodGroup]] = defaultdict(list)

    def add(self, document: Document) -> None:
        """Takes a PodGroup, a pod or a workload. Raises InvalidSpec if a workload cannot be expanded."""
        if is_applied(document.data):
            return
        data = _named(document.data)
        uid = data["metadata"]["uid"]
        copy = self._seen[uid] = self._seen[uid] + 1
        for made in (Made(data), *expand(data).made):
            kind = made.data["apiVersion"], made.data["kind"]
            if kind[1] == "PodGroup" and kind[0] in DIALECTS:
                group = parse_group(made.data)
                self._groups[group.key, copy].append(group)
            elif kind == ("v1", "Pod") and (key := gang_key(pod := _bare(made.data))):
                self._members[key, copy].append(_Member(pod, document, made.at))

    def faults(self) -> Iterator[str]:
        """Each is put down to the last template that has the annotation which it names first."""
        found: dict[tuple[int, FieldPath], str] = {}
        for (key, copy), members in self._members.items():
            group = group_in_force(self._groups[key, copy])
            spec = gang_spec(key, group, [each.pod for each in members])
            if spec and (message := spec.fault) and not (group and group.spec.fault):
                annotation = min(READERS, key=lambda each: (each not in message, message.find(each)))
                last = next(
                    (each for each in members[::-1] if annotation in each.pod.annotations), members[-1]
                )
                path = (*last.at, "metadata", "annotations", annotation)
                found.setdefault((id(last.document), path), last.document.describe(Fault(path, message)))
        yield from found.values()


def _named(manifest: Json) -> Json:
    """With the name, namespace and UID that a controller needs of it."""
    metadata = Fields(manifest).child("metadata")
    name = metadata.get("name", "") or metadata.get("generateName", "")
    namespace = metadata.get("namespace", "") or "default"
    api_version, kind = (Fields(manifest).get(key, "") for key in ("apiVersion", "kind"))
    filled = {"name": name, "namespace": namespace, "uid": uid_for(api_version, kind, namespace, name)}
    return manifest | {"metadata": metadata.data | filled}


def _bare(manifest: Json) -> Pod:
    """Only the metadata bears on a declaration, so the spec need not be filled in."""
    metadata = Fields(manifest).child("metadata")
    kept = {key: metadata.data[key] for key in ("name", "namespace", "uid")}
    kept |= {key: metadata.string_map(key) for key in ("labels", "annotations")}
    kept["ownerReferences"] = metadata.get("ownerReferences", [])
    try:
        return Pod.parse({"metadata": kept, "spec": {"containers": []}, "status": {}})
    except ValueError as error:
        raise InvalidSpec([Fault(("metadata",), str(error))]) from None
