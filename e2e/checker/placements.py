"""An independent judge of placements. It reads only API objects, and shares no code with muster.

It sees one moment. A node that was tainted, relabelled or shrunk after its pods arrived looks like a fault.
Pods that were created with a nodeName take up room, but no scheduler is blamed for them.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator

from e2e.checker import semantics
from e2e.checker.gangs import Segment, gang_of, group_key, segment_of, spec_of
from e2e.checker.semantics import Object, labels

# What the checker reads, as (apiVersion, kind). Of two groups with one name, the later kind counts.
KINDS = [
    ("v1", "Node"),
    ("v1", "Namespace"),
    ("v1", "Pod"),
    ("resource.k8s.io/v1", "ResourceClaim"),
    ("scheduling.volcano.sh/v1beta1", "PodGroup"),
    ("scheduling.x-k8s.io/v1alpha1", "PodGroup"),
    ("scheduling.muster.dev/v1alpha1", "PodGroup"),
]


def name_of(obj: Object) -> str:
    return f"{obj['metadata']['namespace']}/{obj['metadata']['name']}"


def phase_of(pod: Object) -> str:
    return str(pod.get("status", {}).get("phase", "Pending"))


def was_scheduled(pod: Object) -> bool:
    conditions = pod.get("status", {}).get("conditions", ())
    return any(c["type"] == "PodScheduled" and c["status"] == "True" for c in conditions)


def was_evicted(pod: Object) -> bool:
    conditions = pod.get("status", {}).get("conditions", ())
    return "deletionTimestamp" in pod["metadata"] and any(
        c["type"] == "DisruptionTarget" and c.get("reason") == "PreemptionByScheduler" for c in conditions
    )


def is_plain(pod: Object) -> bool:
    """Whether the rules that the checker knows are all that could keep this pod off a node."""
    spec = pod["spec"]
    return not (
        spec.get("schedulingGates")
        or spec.get("resourceClaims")
        or semantics.required(pod, "podAffinity")
        or any(c["whenUnsatisfiable"] == "DoNotSchedule" for c in spec.get("topologySpreadConstraints", ()))
        or any(
            volume.keys()
            - {"name", "emptyDir", "configMap", "secret", "projected", "downwardAPI", "hostPath"}
            for volume in spec.get("volumes", ())
        )
    )


class Checker:
    """Each check yields one sentence for each fault. `objects` are of the `KINDS`, with `kind` set."""

    def __init__(self, objects: Iterable[Object], schedulers: Collection[str] = ("muster",)) -> None:
        kinds: dict[str, list[Object]] = defaultdict(list)
        for obj in objects:
            kinds[obj["kind"]].append(obj)
        self.nodes = {node["metadata"]["name"]: node for node in kinds["Node"]}
        self.namespaces = {space["metadata"]["name"]: labels(space) for space in kinds["Namespace"]}
        self.groups = {group_key(group): group for group in kinds["PodGroup"]}
        self.claims = kinds["ResourceClaim"]
        self.pods = kinds["Pod"]
        self.allocatable = {
            name: semantics.amounts(node.get("status", {}).get("allocatable"))
            for name, node in self.nodes.items()
        }
        self.residents: dict[str, list[Object]] = defaultdict(list)
        self.used: dict[str, Counter[str]] = defaultdict(Counter)
        self.repellers: dict[tuple[str, str], list[tuple[Object, Object]]] = defaultdict(list)
        self._domains: dict[str, dict[str | None, list[str]]] = {}

        self.scheduled: list[Object] = []
        self.pending: list[Object] = []
        for pod in self.pods:
            node = pod["spec"].get("nodeName")
            if phase_of(pod) in ("Succeeded", "Failed"):
                continue
            if node in self.nodes:
                self._place(pod, node)
                if was_scheduled(pod):
                    self.scheduled.append(pod)
            elif not node and "deletionTimestamp" not in pod["metadata"]:
                self.pending.append(pod)
        self.nominated = [p for p in self.pending if p.get("status", {}).get("nominatedNodeName")]
        self.waiting = [p for p in self.pending if p["spec"].get("schedulerName") in schedulers]

    def violations(self) -> list[str]:
        """What must never be seen, at any moment."""
        return [
            *self.overcommitted_nodes(),
            *self.misplaced_pods(),
            *self.devices_allocated_twice(),
            *self.split_segments(),
        ]

    def unfinished_work(self) -> list[str]:
        """What must not be seen once the scheduler has caught up."""
        return [*self.partly_bound_gangs(), *self.partly_bound_segments(), *self.schedulable_pods()]

    def overcommitted_nodes(self) -> Iterator[str]:
        blamed = {
            (p["spec"]["nodeName"], resource) for p in self.scheduled for resource in semantics.requests(p)
        }
        for node, resource in sorted(blamed):
            used, allocatable = self.used[node][resource], self.allocatable[node][resource]
            if used > allocatable:
                yield f"node {node} is overcommitted: {used}m of {allocatable}m {resource}"

    def misplaced_pods(self) -> Iterator[str]:
        for pod in self.scheduled:
            node = pod["spec"]["nodeName"]
            for objection in self._objections(pod, node):
                yield f"pod {name_of(pod)} on node {node} {objection}"

    def devices_allocated_twice(self) -> Iterator[str]:
        holders = defaultdict(list)
        for claim in self.claims:
            for result in claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ()):
                if not result.get("adminAccess"):
                    share = f" (share {result['shareID']})" if "shareID" in result else ""
                    holders["{driver}/{pool}/{device}".format_map(result) + share].append(name_of(claim))
        for device, claims in holders.items():
            if len(claims) > 1:
                yield f"device {device} is allocated twice: to {' and '.join(claims)}"

    def skewed_spreads(self) -> Iterator[str]:
        """Hard spread constraints. Sound only if no pod was removed and every pod may use every node."""
        constraints = {
            (pod["metadata"]["namespace"], repr(constraint)): constraint
            for pod in self.scheduled
            for constraint in pod["spec"].get("topologySpreadConstraints", ())
            if constraint["whenUnsatisfiable"] == "DoNotSchedule"
        }
        for (namespace, _), constraint in constraints.items():
            key, selector = constraint["topologyKey"], constraint.get("labelSelector")
            counts = [
                sum(
                    pod["metadata"]["namespace"] == namespace and semantics.selects(selector, labels(pod))
                    for node in nodes
                    for pod in self.residents[node]
                )
                for value, nodes in self._domains_of(key).items()
                if value is not None
            ]
            if counts and max(counts) - min(counts) > constraint["maxSkew"]:
                yield f"pods of {selector} are skewed over {key}: from {min(counts)} to {max(counts)}"

    def schedulable_pods(self) -> Iterator[str]:
        # The API does not say which room is kept for a gang, so then no pod is plainly schedulable.
        if any(group.get("status", {}).get("reservation") for group in self.groups.values()):
            return
        for pod in self.waiting:
            if gang_of(pod) is None and (node := self._first_fit(pod, self.nodes)):
                yield f"pod {name_of(pod)} is Pending but fits on node {node}"

    def partly_bound_gangs(self) -> Iterator[str]:
        started = defaultdict(list)
        for pod in self._staying():
            if gang := gang_of(pod):
                started[gang].append(pod)
        for gang, bound in started.items():
            spec = spec_of(bound[0], self.groups)
            missing = spec["minMember"] - len(bound)
            if missing <= 0 or self._segments(bound):
                continue
            nodes = self._near(bound[0], spec["topology"].get("required"))
            members = [pod for pod in self.waiting if gang_of(pod) == gang]
            # With roles not every choice of members makes a quorum, so all of them must fit.
            needed = max(missing, len(members) if "roles" in spec else 0)
            if self._count_fitting((pod, nodes) for pod in members) >= needed:
                yield f"gang {gang} has {len(bound)} of {spec['minMember']} members bound, and the rest fit"

    def partly_bound_segments(self) -> Iterator[str]:
        waiting = self._segments(self.waiting)
        for segment, bound in self._segments(self._staying()).items():
            zone = spec_of(bound[0], self.groups)["topology"].get("required")
            nodes = self._near(bound[0], zone, segment.topology)
            fitting = self._count_fitting((pod, nodes) for pod in waiting[segment])
            if 0 < segment.size - len(bound) <= fitting:
                yield f"{segment} has {len(bound)} of {segment.size} members bound, and the rest fit"

    def split_segments(self) -> Iterator[str]:
        staying = [pod for pod in self.scheduled if "deletionTimestamp" not in pod["metadata"]]
        for segment, bound in self._segments(staying).items():
            near = self._near(bound[0], segment.topology)
            if any(pod["spec"]["nodeName"] not in near for pod in bound):
                yield f"{segment} is split over {segment.topology}"

    def needless_evictions(self, victims: Iterable[Object]) -> Iterator[str]:
        """`victims` are evicted pods as they were last seen. Sound once they are gone and their preemptors
        are bound, if nothing else has left. A gang may go whole for the sake of one member's room."""
        units = defaultdict(list)
        for pod in victims:
            units[f"gang {gang}" if (gang := gang_of(pod)) else f"pod {name_of(pod)}"].append(pod)
        for unit, pods in units.items():
            homes = [(pod, self.nodes.keys() & {pod["spec"]["nodeName"]}) for pod in pods]
            if self._count_fitting(homes) == len(pods):
                yield f"{unit} was evicted, but still fits where it was"

    def _segments(self, pods: Iterable[Object]) -> dict[Segment, list[Object]]:
        found = defaultdict(list)
        for pod in pods:
            if segment := segment_of(pod, self.groups):
                found[segment].append(pod)
        return found

    def _staying(self) -> list[Object]:
        """The pods that were bound, and have neither failed nor been deleted."""
        return [
            pod
            for pod in self.pods
            if pod["spec"].get("nodeName")
            and phase_of(pod) != "Failed"
            and "deletionTimestamp" not in pod["metadata"]
        ]

    def _near(self, pod: Object, *keys: str | None) -> list[str]:
        """The nodes that share a bound pod's domain for each of these labels."""
        nodes, home = list(self.nodes), self.nodes.get(pod["spec"]["nodeName"])
        for key in filter(None, keys):
            nodes = [
                each for each in nodes if home and labels(self.nodes[each]).get(key) == labels(home).get(key)
            ]
        return nodes

    def _count_fitting(self, candidates: Iterable[tuple[Object, Iterable[str]]]) -> int:
        placed = []
        for pod, nodes in candidates:
            if node := self._first_fit(pod, nodes):
                self._place(pod, node)
                placed.append((pod, node))
        for pod, node in reversed(placed):
            self._unplace_latest(pod, node)
        return len(placed)

    def _first_fit(self, pod: Object, nodes: Iterable[str]) -> str | None:
        """A node with room for the pod. Nodes that await a nominated pod are left out."""
        if not is_plain(pod):
            return None
        wanted = semantics.requests(pod).items()
        promised = {other["status"]["nominatedNodeName"] for other in self.nominated if other is not pod}
        for node in nodes:
            used, allocatable = self.used[node], self.allocatable[node]
            has_room = all(used[resource] + amount <= allocatable[resource] for resource, amount in wanted)
            if has_room and node not in promised and not any(self._objections(pod, node)):
                return node
        return None

    def _objections(self, pod: Object, name: str) -> Iterator[str]:
        node = self.nodes[name]
        for key in semantics.untolerated_taints(pod, node):
            yield f"does not tolerate the taint {key}"
        if not semantics.accepts_node(pod, node):
            yield "breaks its node affinity"
        if semantics.host_ports(pod):
            for other in self.residents[name]:
                if other is not pod and semantics.ports_clash(pod, other):
                    yield f"shares a host port with {name_of(other)}"
        for term, domain in self._repelled_domains(pod, name):
            for neighbour in self._domains_of(domain[0])[domain[1]]:
                for other in self.residents[neighbour]:
                    if other is not pod and semantics.term_selects(term, pod, other, self.namespaces):
                        yield f"breaks its anti-affinity to {name_of(other)}"
        for domain in labels(node).items():
            for other, term in self.repellers.get(domain, ()):
                if other is not pod and semantics.term_selects(term, other, pod, self.namespaces):
                    yield f"breaks the anti-affinity of {name_of(other)}"

    def _repelled_domains(self, pod: Object, node: str) -> Iterator[tuple[Object, tuple[str, str]]]:
        for term in semantics.required(pod, "podAntiAffinity"):
            if (value := labels(self.nodes[node]).get(term["topologyKey"])) is not None:
                yield term, (term["topologyKey"], value)

    def _domains_of(self, key: str) -> dict[str | None, list[str]]:
        if key not in self._domains:
            self._domains[key] = defaultdict(list)
            for name, node in self.nodes.items():
                self._domains[key][labels(node).get(key)].append(name)
        return self._domains[key]

    def _place(self, pod: Object, node: str) -> None:
        self.residents[node].append(pod)
        self.used[node].update(self._counted(pod))
        for term, domain in self._repelled_domains(pod, node):
            self.repellers[domain].append((pod, term))

    def _counted(self, pod: Object) -> dict[str, int]:
        """The pod's requests, less those that a claim gives it as devices."""
        mappings = pod.get("status", {}).get("extendedResourceClaimStatus", {}).get("requestMappings", ())
        as_devices = {each["resourceName"] for each in mappings}
        return {name: amount for name, amount in semantics.requests(pod).items() if name not in as_devices}

    def _unplace_latest(self, pod: Object, node: str) -> None:
        self.residents[node].pop()
        self.used[node].subtract(self._counted(pod))
        for _, domain in self._repelled_domains(pod, node):
            self.repellers[domain].pop()
