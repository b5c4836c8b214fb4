"""`muster.framework` and `muster.testing`, as a plugin's author uses them."""

import inspect
from enum import Enum

import numpy as np

from muster import framework, testing
from muster.framework import PermitPlugin, ScorePlugin, wait
from muster.testing import Harness, node, pod, pod_group
from tests.compatibility.surface import assert_kept

# Only the scheduler makes these, so their constructors are its own.
LENT = {"Api", "CycleState", "Diagnosis", "Handle", "Node", "Pod", "Queued", "Status", "WaitingPod"}
# These take or hold types that are not public.
INTERNAL = {"Handle.take_tasks", "Node.of", "Pod.of"}
PLAIN = (type(None), bool, int, float, str, tuple, Enum)


def signature_facts(name, function):
    if inspect.iscoroutinefunction(function):
        yield f"{name} is async"
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, each in enumerate(parameters):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{name} takes any {each.kind.description}"
            continue
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{name} takes {each.name} at {position}"
        if each.kind is not each.POSITIONAL_ONLY:
            yield f"{name} takes {each.name} by name"
        if each.default is each.empty:
            yield f"{name} needs {each.name}"
        else:
            yield f"{name} can do without {each.name}"
            if isinstance(each.default, PLAIN):
                yield f"{name} defaults {each.name} to {each.default}"


def class_facts(name, cls):
    exported = {
        getattr(framework, each) for each in framework.__all__ if each[0].isupper() and each != "SKIP"
    }
    bases = [base for base in cls.__mro__[1:] if base in exported or base in (dict, tuple, Exception)]
    yield from (f"{name} is a {base.__name__}" for base in bases)
    yield from (f"{name} needs the method {each}" for each in getattr(cls, "__abstractmethods__", ()))
    if name not in LENT and not issubclass(cls, (Enum, framework.Model)):
        yield from signature_facts(name, cls.__init__ if issubclass(cls, Exception) else cls)
    own = [each for each in cls.__mro__ if each.__module__.startswith("muster.") and each not in bases]
    members = {member for each in own for member in (*vars(each), *inspect.get_annotations(each))}
    for member in members - set(dir(framework.Model.__base__)):
        if not member.startswith("_") and f"{name}.{member}" not in INTERNAL:
            yield from facts(f"{name}.{member}", getattr(cls, member, None))


def facts(name, value):
    yield name
    if inspect.isclass(value) and value.__module__.startswith("muster.") and "." not in name:
        yield from class_facts(name, value)
    elif inspect.isfunction(value) or inspect.ismethod(value):
        yield from signature_facts(name, value)
    elif isinstance(value, (int, Enum)):
        yield f"{name} = {value}"


def test_names_and_signatures():
    found = []
    for module in (framework, testing):
        for name in module.__all__:
            found += [f"{module.__name__} exports {name}", *facts(name, getattr(module, name))]
    assert_kept("python", found)


def test_what_a_score_plugin_reads_of_the_cluster():
    seen = {}

    class Probe(ScorePlugin):
        def score(self, state, pod, rows):
            cluster, gpus = self.handle.cluster, self.nodes.resource("nvidia.com/gpu")
            names = [each.name for each in self.nodes.each(rows)]

            def by_node(column):
                return {name: value for name, value in zip(names, column.tolist(), strict=True) if name}

            zones = self.nodes.label("zone")
            seen.update(
                same=(self.cluster is cluster, self.nodes is cluster.nodes),
                nodes=(self.nodes.count, sorted(each.name for each in self.nodes)),
                allocatable=by_node(gpus.allocatable[rows]),
                requested=by_node(gpus.requested[rows]),
                free=by_node(gpus.free[rows]),
                zones=by_node(np.array(zones.values)[zones.codes[rows]]),
                east=by_node(zones.among(["east"], rows)),
                west=by_node(zones.map(lambda zone: zone == "west", rows)),
                on_a=(self.nodes.find("a").node.name, [each.name for each in self.nodes.find("a").pods]),
                placed=[each.pod.name for each in cluster.placements.values()],
                stored=cluster.stores["Namespace"].get("", "team")["metadata"]["name"],
                listed="team" in [each["metadata"]["name"] for each in cluster.stores["Namespace"]],
                cpu=(pod.requests.get("cpu"), pod.shape.requests.get("cpu")),
                key=self.cache_key(pod) == pod.shape and isinstance(hash(pod.shape), int),
                alone=state.quorum,
            )
            return 100 * gpus.requested[rows] // gpus.allocatable[rows].clip(1)

    harness = Harness(
        Probe,
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}},
        node("a", labels={"zone": "east"}, allocatable={"nvidia.com/gpu": "4"}),
        node("b", labels={"zone": "west"}, allocatable={"nvidia.com/gpu": "8"}),
        pod("old", requests={"nvidia.com/gpu": "1"}, nodeName="a"),
    )
    assert harness.scores(pod("new", requests={"cpu": "2"})) == {"a": 25, "b": 0}
    assert seen == {
        "same": (True, True),
        "nodes": (2, ["a", "b"]),
        "allocatable": {"a": 4, "b": 8},
        "requested": {"a": 1, "b": 0},
        "free": {"a": 3, "b": 8},
        "zones": {"a": "east", "b": "west"},
        "east": {"a": True, "b": False},
        "west": {"a": False, "b": True},
        "on_a": ("a", ["old"]),
        "placed": ["old"],
        "stored": "team",
        "listed": True,
        "cpu": (2000, 2000),
        "key": True,
        "alone": None,
    }


def test_what_a_permit_plugin_sees_of_a_gang_and_how_it_lets_it_go():
    quorums = []

    class Gate(PermitPlugin):
        def permit(self, state, pod, node_name):
            state[self] = pod.name
            quorum = state.quorum
            quorums.append((quorum.gang, sorted(each.name for each in quorum.members), quorum.timeout))
            return wait(30)

    members = [pod(name, group="pair") for name in ("one", "two")]
    harness = Harness(Gate, node("a"), pod_group("pair", 2, scheduleTimeoutSeconds=45), *members)
    assert quorums == [("gang default/pair", ["one", "two"], 45)] * 2
    assert (harness.waiting, harness.placements) == ({"one", "two"}, {})

    for uid, waiting in list(harness.plugin.handle.waiting_pods.items()):
        assert (waiting.pod.uid, waiting.node_name) == (uid, "a")
        waiting.allow("Gate")
    harness.advance(1)
    assert harness.placements == {"one": "a", "two": "a"}
