"""Whatever is kept up to date equals a recount from scratch, after any sequence of changes."""

import copy
from collections import Counter
from operator import attrgetter

import msgspec
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from e2e.parity import vocabulary as words
from e2e.parity.cases import random_case
from muster.api.faults import parse
from muster.api.profile import ProfileSpec
from muster.framework import Handle
from muster.framework.attempt import Attempt
from muster.framework.profile import assemble
from muster.framework.runtime import Framework
from muster.objects.node import Node
from muster.objects.pod import Pod
from muster.objects.selectors import Selector
from muster.plugins.image_locality import Images
from muster.plugins.node_ports import PortsInUse
from muster.plugins.registry import built_in
from muster.plugins.topology_spread.workloads import Workloads
from muster.state.affinity import PlacedTerms, TopologyKeys
from muster.state.arrays import ALL
from muster.state.budgets import Budget, Budgets
from muster.state.cluster import Cluster
from muster.state.counts import PodCounts
from muster.state.occupants import Occupants
from muster.state.placement import Placement
from muster.state.pod_query import PodQuery
from tests.builders import manifest

CASES = [random_case(seed, "core") for seed in range(6)]
MANIFESTS = [each for case in CASES for each in (*case.objects, *case.pending[:20])]
NODES = [each for each in MANIFESTS if each["kind"] == "Node"]
PODS = [each for each in MANIFESTS if each["kind"] == "Pod"]
OBJECTS = [each for each in MANIFESTS if each["kind"] not in ("Node", "Pod")] + [
    manifest("v1", "Namespace", name, labels={"team": team})
    for name in words.NAMESPACES
    for team in words.NAMESPACE_LABELS["team"]
]
PROFILES = [
    assemble(name, parse(ProfileSpec, spec), built_in()) for name, spec in list(CASES[0].profiles.items())[:3]
]
NODE_NAMES = [f"n{index}" for index in range(24)]
"""More than the table starts with rows for."""

node_names = st.sampled_from(NODE_NAMES)
anywhere = st.integers(0, 10**6)


def pick(options, index):
    return options[index % len(options)]


def pod_of(index, uid):
    model = copy.deepcopy(pick(PODS, index))
    model["metadata"]["uid"] = uid
    model["spec"] |= {
        "nodeName": "",
        "priority": index % 3,
        "restartPolicy": pick(["Always", "Never"], index),
    }
    return Pod.parse(model)


PROBES = [pod_of(index, "probe") for index in range(0, len(PODS), 9)]


class Changes(RuleBasedStateMachine):
    """`nodes`, `pods` and `objects` are the truth. Reading is a rule, so changes pile up between reads."""

    def __init__(self):
        super().__init__()
        self.cluster = Cluster()
        self.frameworks = frameworks_on(self.cluster)
        self.nodes, self.pods, self.objects = {}, {}, {}
        self.serial = 0
        self.transaction = None
        self.checkpoints = []
        for index, name in enumerate(NODE_NAMES[:14]):
            self.set_node(name, index)
            self.place(name, 13 * index)
        for index in range(0, len(OBJECTS), 2):
            self.put_object(index, exists=True)
        self.everything_is_as_recounted()

    def is_idle(self):
        return self.transaction is None

    @precondition(is_idle)
    @rule(name=node_names, index=anywhere)
    def set_node(self, name, index):
        model = pick(NODES, index)
        self.nodes[name] = Node.parse(model | {"metadata": model["metadata"] | {"name": name}})
        self.cluster.set_node(name, self.nodes[name])

    @precondition(is_idle)
    @rule(name=node_names)
    def delete_node(self, name):
        self.nodes.pop(name, None)
        self.cluster.nodes.release_if_unused(self.cluster.set_node(name, None))

    @precondition(is_idle)
    @rule(index=anywhere, exists=st.booleans())
    def put_object(self, index, exists):
        model = pick(OBJECTS, index)
        key = (model["kind"], model["metadata"].get("namespace", ""), model["metadata"]["name"])
        if exists:
            self.objects[key] = model
            self.cluster.stores[key[0]].put(*key[1:], model)
        elif self.objects.pop(key, None):
            self.cluster.stores[key[0]].put(*key[1:], None)

    @rule(name=node_names, index=anywhere)
    def place(self, name, index):
        self.serial += 1
        pod = pod_of(index, str(self.serial))
        self.pods[pod.uid] = (pod, name)
        (self.transaction or self.cluster).place(Placement(pod, self.cluster.nodes.row_of(name), 0))

    @precondition(lambda self: self.pods)
    @rule(which=anywhere)
    def remove(self, which):
        placement = self.cluster.placements[pick(list(self.pods), which)]
        del self.pods[placement.pod.uid]
        (self.transaction or self.cluster).remove(placement)
        if self.is_idle():
            self.cluster.nodes.release_if_unused(placement.row)

    @precondition(lambda self: self.pods and self.is_idle())
    @rule(which=anywhere, index=anywhere)
    def update(self, which, index):
        old, name = pick(list(self.pods.values()), which)
        new = pod_of(index, old.uid)
        # The API server lets neither change.
        new = msgspec.structs.replace(new, priority=old.priority, is_batch=old.is_batch)
        self.pods[old.uid] = (new, name)
        self.cluster.update(self.cluster.placements[old.uid], new)

    @rule()
    def checkpoint(self):
        self.transaction = self.transaction or self.cluster.transaction()
        self.checkpoints.append((self.transaction.checkpoint(), dict(self.pods)))

    @precondition(lambda self: self.transaction)
    @rule(which=anywhere)
    def roll_back(self, which):
        depth = which % len(self.checkpoints)
        checkpoint, self.pods = self.checkpoints[depth]
        self.transaction.rollback(checkpoint)
        del self.checkpoints[depth:]
        self.transaction = self.transaction if depth else None

    @precondition(lambda self: self.transaction)
    @rule()
    def commit(self):
        self.transaction.commit()
        self.transaction, self.checkpoints = None, []

    def teardown(self):
        self.everything_is_as_recounted()

    @rule()
    def everything_is_as_recounted(self):
        self.check_node_columns()
        self.check_occupants()
        for probe in PROBES:
            self.check_counts(probe)
            self.check_budgets(probe)
            self.check_siblings(probe)

    @rule(which=anywhere)
    def memoized_answers_are_those_of_a_fresh_cluster(self, which):
        fresh = Cluster()
        for name, node in self.nodes.items():
            fresh.set_node(name, node)
        for pod, name in self.pods.values():
            fresh.place(Placement(pod, fresh.nodes.row_of(name), 0))
        for (kind, *key), each in self.objects.items():
            fresh.stores[kind].put(*key, each)
        for kept, new in zip(self.frameworks, frameworks_on(fresh), strict=True):
            for probe in (*PROBES[:2], pick(PROBES, which)):
                assert answers(kept, probe) == answers(new, probe)

    # Recounts. Each gives a value by node name, without the zeros.

    def by_name(self, column):
        return {
            info.name: value for info, value in zip(self.cluster.nodes.infos, column, strict=True) if value
        }

    def counted(self, *counts):
        return self.by_name(sum(each.column(self.cluster.nodes.size) for each in counts)) if counts else {}

    def recount(self, amount):
        totals = Counter()
        for pod, name in self.pods.values():
            totals[name] += amount(pod)
        return dict(+totals)

    def of_nodes(self, read):
        return {name: read(node) for name, node in self.nodes.items() if read(node)}

    def check_node_columns(self):
        table = self.cluster.nodes
        assert (self.by_name(table.present), table.count) == (self.of_nodes(bool), len(self.nodes))
        assert sorted(info.name for info in table.each(table.scan_order())) == sorted(self.nodes)
        for resource in (*words.RESOURCES, "pods"):
            self.check_resource(resource, table.resource(resource))
        keys = Counter(key for node in self.nodes.values() if node for key in node.labels)
        assert dict(self.cluster.index(TopologyKeys).nodes_with) == keys
        for key in words.TOPOLOGY_KEYS:
            self.check_label(key, table.label(key))
        assert self.by_name(table.names().map(lambda name: name, ALL, object)) == self.of_nodes(
            attrgetter("name")
        )
        taints = table.taints()
        assert self.by_name([taints.values[code] for code in taints.codes]) == self.of_nodes(
            attrgetter("taints")
        )
        images = self.cluster.index(Images).by_name
        assert sorted(
            (image, table.infos[row].name) for image in images for row in images[image].rows
        ) == sorted((image, name) for name, node in self.nodes.items() for image in node.images)
        assert all(image.rows for image in images.values())

    def check_label(self, key, column):
        values = [column.values[code] for code in column.codes]
        assert self.by_name([value is not None and [value] for value in values]) == self.of_nodes(
            lambda node: key in node.labels and [node.labels[key]]
        )

    def check_resource(self, resource, columns):
        offered = self.of_nodes(lambda node: node.allocatable.get(resource))
        assert self.by_name(columns.allocatable) == offered
        assert (columns.divisor == columns.allocatable.clip(1)).all()
        if offered:  # The use of what no node has is not tracked.
            assert self.by_name(columns.requested) == self.recount(lambda pod: pod.requests.get(resource))
            assert self.by_name(columns.non_zero) == self.recount(
                lambda pod: dict(pod.requests.non_zero).get(resource, 0)
            )
            assert (columns.free == columns.allocatable - columns.requested).all()

    def check_occupants(self):
        occupants = self.cluster.index(Occupants)
        for mask, counts in (
            (occupants.leaving(), lambda pod: pod.terminating),
            (occupants.batch(), lambda pod: pod.is_batch),
            (occupants.below(1), lambda pod: pod.priority < 1),
            (occupants.below(2), lambda pod: pod.priority < 2),
        ):
            assert self.by_name(mask).keys() == self.recount(counts).keys()

    def check_counts(self, probe):
        namespaces = {
            key[2]: each["metadata"]["labels"] for key, each in self.objects.items() if key[0] == "Namespace"
        }

        def selects(term, pod):
            return term.pods.matches(pod.namespace, pod.labels, namespaces)

        for term in probe.shape.affinity_terms:
            query = PodQuery((term.pods,), with_terminating=term.repels)
            assert self.counted(self.cluster.index(PodCounts).of(query)) == self.recount(
                lambda pod, term=term: selects(term, pod) and (term.repels or not pod.terminating)
            )
        if terms := probe.shape.affinity_terms:
            counts, selectors = self.cluster.index(PodCounts), tuple(term.pods for term in terms)
            assert self.counted(counts.of(PodQuery(selectors))) == self.recount(
                lambda pod: all(selects(term, pod) for term in terms)
            )
            weights = tuple(range(1, len(terms) + 1))
            assert self.counted(counts.of(PodQuery(selectors, weights=weights))) == self.recount(
                lambda pod: sum(weight * selects(terms[weight - 1], pod) for weight in weights)
            )
        carried, told = Counter(), Counter()
        for pod, name in self.pods.values():
            for term in pod.shape.affinity_terms:
                if selects(term, probe):
                    carried[name, term.topology_key, term.repels, term.weight is None] += term.weight or 1
        for group, weight, carriers in self.cluster.index(PlacedTerms).about(probe):
            for name, count in self.counted(carriers).items():
                told[name, group.topology_key, group.repels, group.is_required] += weight * count
        assert told == carried
        for port in probe.shape.host_ports:
            assert self.counted(*self.cluster.index(PortsInUse).clashing(port)) == self.recount(
                lambda pod, port=port: sum(clash(port, other) for other in pod.shape.host_ports)
            )

    def stored(self, kind, namespace):
        return [each for key, each in self.objects.items() if key[:2] == (kind, namespace)]

    def check_budgets(self, probe):
        budgets = map(Budget.parse, self.stored("PodDisruptionBudget", probe.namespace))
        assert Counter(self.cluster.index(Budgets).covering(probe)) == Counter(
            each
            for each in budgets
            if probe.labels and each.selector.requirements and each.selector.matches(probe.labels)
            if probe.name not in each.disrupted
        )

    def check_siblings(self, probe):
        services = (Selector.of(each["spec"]["selector"]) for each in self.stored("Service", probe.namespace))
        selectors = [each for each in services if each.matches(probe.labels)]
        if probe.controller and (
            owner := self.objects.get((probe.controller.kind, probe.namespace, probe.controller.name))
        ):
            read = Selector.of if owner["kind"] == "ReplicationController" else Selector.parse
            selectors.append(read(owner["spec"]["selector"]))
        siblings = self.cluster.index(Workloads).siblings(probe) or Selector()
        assert set(siblings.requirements) == {
            each for selector in selectors for each in selector.requirements
        }


def clash(port, other):
    return port[:2] == other[:2] and (
        port.address == other.address or "0.0.0.0" in (port.address, other.address)
    )


def frameworks_on(cluster):
    return [Framework(profile, cluster, Handle(cluster, lambda: 0)) for profile in PROFILES]


def answers(framework, pod):
    attempt = Attempt(framework, pod)
    rows = attempt.feasible()
    names = [info.name for info in framework.handle.cluster.nodes.each(rows)]
    scores = {
        plugin: dict(zip(names, each, strict=True))
        for plugin, each in (attempt.scores(rows) if names else ())
    }
    return set(names), scores, attempt.diagnose().message()


CRAMPED = {
    "counts._MAX_QUERIES": 3,
    "counts._MAX_INDEXED_KEYS": 1,
    "pod_query._FEW_SELECTORS": 0,
    "pod_query._MAX_LEADS": 1,
    "pod_query._MAX_REMEMBERED": 5,
    "journal._KEPT_CHANGES": 2,
    "journal._MEMO_ENTRIES": 40,
    "nodes._MAX_CATEGORIES": 3,
}


@pytest.mark.parametrize("limits", [{}, CRAMPED], ids=["roomy caches", "caches that overflow"])
def test_every_index_equals_a_recount(limits, monkeypatch):
    for name, limit in limits.items():
        monkeypatch.setattr(f"muster.state.{name}", limit)
    # Shrinking a failure would take minutes. Its steps are printed as they were.
    options = {"phases": [Phase.generate], "deadline": None, "suppress_health_check": list(HealthCheck)}
    run_state_machine_as_test(Changes, settings=settings(max_examples=20, stateful_step_count=60, **options))
