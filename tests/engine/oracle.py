"""The gang rules, written a second time over plain manifests, to judge the engine's decisions by."""

from collections import Counter

from muster.api.names import EXPECTED_RUNTIME_ANNOTATION, MIN_MEMBER_ANNOTATION
from muster.objects.times import seconds
from tests.builders import GROUP, ZONE

SIZE = "example.com/gpus"


def name(manifest):
    return manifest["metadata"]["name"]


def node_of(pod):
    return pod["spec"].get("nodeName")


def priority(pod):
    return pod["spec"].get("priority", 0)


def phase(pod):
    return pod.get("status", {}).get("phase")


def is_live(pod):
    return phase(pod) not in ("Succeeded", "Failed") and "deletionTimestamp" not in pod["metadata"]


def gpus(manifest):
    """What a node has or a pod takes, whether as a counted resource or as devices."""
    return int(manifest["metadata"]["annotations"][SIZE])


def gang_of(pod):
    metadata = pod["metadata"]
    if MIN_MEMBER_ANNOTATION in metadata.get("annotations", {}):
        return metadata["ownerReferences"][0]["name"]
    return metadata.get("labels", {}).get(GROUP)


def has_overrun(pod, now):
    declared = pod["metadata"].get("annotations", {}).get(EXPECTED_RUNTIME_ANNOTATION)
    started = seconds(pod.get("status", {}).get("startTime"))
    return bool(declared) and (started is None or started + int(declared) <= now)


class Snapshot:
    """A cluster, with `promised` pods on the nodes that they are being bound to. A gang has one run."""

    def __init__(self, manifests, promised=None):
        manifests = list(manifests)
        self.nodes = {name(each): each for each in manifests if each["kind"] == "Node"}
        self.groups = {name(each): each["spec"] for each in manifests if each["kind"] == "PodGroup"}
        self.pods = {name(each): each for each in manifests if each["kind"] == "Pod"}
        # The API server refuses to bind a pod that is being deleted.
        promised = {
            key: at for key, at in (promised or {}).items() if key in self.pods and is_live(self.pods[key])
        }
        self.where = {key: node_of(pod) or promised.get(key) for key, pod in self.pods.items()}

    def free(self, without=()):
        free = Counter({key: gpus(node) for key, node in self.nodes.items()})
        for key, pod in self.pods.items():
            if self.where[key] in free and phase(pod) not in ("Succeeded", "Failed") and key not in without:
                free[self.where[key]] -= gpus(pod)
        return free

    def members(self, gang):
        return [pod for pod in self.pods.values() if gang_of(pod) == gang]

    def spec(self, gang):
        for pod in self.members(gang):
            if minimum := pod["metadata"].get("annotations", {}).get(MIN_MEMBER_ANNOTATION):
                return {"minMember": int(minimum)}
        return self.groups.get(gang)

    def placed(self, gang, without=()):
        return [
            pod
            for pod in self.members(gang)
            if is_live(pod) and self.where[name(pod)] and name(pod) not in without
        ]

    def pending(self, gang):
        return [pod for pod in self.members(gang) if is_live(pod) and not self.where[name(pod)]]

    def has_quorum(self, gang, more=(), without=()):
        spec = self.spec(gang)
        succeeded = [
            pod
            for pod in self.members(gang)
            if phase(pod) == "Succeeded" and "deletionTimestamp" not in pod["metadata"]
        ]
        counted = [*self.placed(gang, without), *succeeded, *more]
        roles = Counter(pod["metadata"]["labels"]["role"] for pod in counted)
        return (
            spec is not None
            and len(counted) >= spec["minMember"]
            and all(roles[role["name"]] >= role["minMember"] for role in spec.get("roles", ()))
        )

    def may_reserve(self, pod):
        gang = gang_of(pod)
        return bool(gang and self.spec(gang)) and not self.has_quorum(gang)

    def gang_priority(self, gang, without=()):
        """The highest at which the members that have it, or more, could be a quorum."""
        live = [each for each in self.members(gang) if is_live(each) and name(each) not in without]
        for level in sorted(set(map(priority, live)), reverse=True):
            lower = {name(each) for each in live if priority(each) < level}
            pending = [each for each in self.pending(gang) if name(each) not in {*lower, *without}]
            if self.has_quorum(gang, pending, {*lower, *without}):
                return level
        return min(map(priority, live))

    def evictable(self, preemptor):
        """The pods that it may surely evict: no member of either gang stands in the way."""

        def fellows(pod):
            return list(filter(is_live, self.members(gang_of(pod)))) if gang_of(pod) else [pod]

        if any(each["spec"]["preemptionPolicy"] == "Never" for each in fellows(preemptor)):
            return set()
        rank = min(map(priority, fellows(preemptor)))
        return {
            key
            for key, pod in self.pods.items()
            if all(priority(each) < rank for each in (pod, *fellows(pod)))
        }

    def is_stalled(self, gang):
        return bool(gang and self.spec(gang) and self.pending(gang)) and not self.has_quorum(gang)

    def transient(self, member, may_preempt=False):
        """What a gang might outlast: batch pods that can end, and perhaps those that it may evict."""
        return {
            key
            for key, pod in self.pods.items()
            if gang_of(pod) != gang_of(member)
            and (
                (pod["spec"]["restartPolicy"] == "Never" and not self.is_stalled(gang_of(pod)))
                or (may_preempt and priority(pod) <= self.gang_priority(gang_of(member)))
            )
        }

    def zone(self, node_name):
        return self.nodes[node_name]["metadata"]["labels"][ZONE]

    def scopes(self, gang, without=()):
        """The sets of nodes that the gang may choose among. None if edits have left it in several zones."""
        if not (gang and self.spec(gang).get("topology")):
            return [list(self.nodes)]
        homes = (self.where[name(pod)] for pod in self.placed(gang, without))
        zones = {self.zone(each) for each in homes if each in self.nodes}
        if len(zones) > 1:
            return None
        return [
            [key for key in self.nodes if self.zone(key) == zone]
            for zone in zones or map(self.zone, self.nodes)
        ]

    def could_start(self, pod, free, without=()):
        """Whether the pod has room, or the quorum if its gang lacks one. None if there is no telling."""
        gang = gang_of(pod)
        if gang and self.spec(gang) is None:
            return False
        scopes = self.scopes(gang, without)
        if scopes is None:
            return None
        if not gang or self.has_quorum(gang, without=without):
            return any(free[key] >= gpus(pod) for scope in scopes for key in scope)
        pending = [each for each in self.pending(gang) if name(each) not in without]

        def fits(rest, room, seated):
            if self.has_quorum(gang, seated, without):
                return True
            if not self.has_quorum(gang, [*seated, *rest], without):
                return False
            wanted = gpus(rest[0])
            return fits(rest[1:], room, seated) or any(
                fits(rest[1:], [*room[:at], room[at] - wanted, *room[at + 1 :]], [*seated, rest[0]])
                for at in map(room.index, set(room))
                if room[at] >= wanted
            )

        return any(fits(pending, [free[key] for key in scope], []) for scope in scopes)
