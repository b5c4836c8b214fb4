"""After any history, the indexes answer as those of a scheduler that has only just started."""

from hypothesis import given, settings
from hypothesis import strategies as st

from muster.framework.attempt import Attempt
from muster.objects.pod import Pod
from muster.state.placement import Placement
from tests.builders import ZONE, node, pod
from tests.plugins.volumes import builders as make
from tests.plugins.volumes.builders import DRIVER
from tests.world import World

nodes, claims, volumes = st.sampled_from("abc"), st.sampled_from("pqr"), st.sampled_from("wxyz")
zones, sizes = st.sampled_from(["east", "west"]), st.sampled_from(["1Gi", "2Gi"])
classes = st.sampled_from(["local", "fast"])
modes = st.sampled_from([["ReadWriteOnce"], ["ReadWriteOncePod"]])
free_volumes = st.builds(make.volume, volumes, st.none() | nodes, sizes, classes)
free_claims = st.builds(make.claim, claims, sizes, classes, modes=modes)
manifests = st.one_of(
    st.builds(node, nodes, zone=zones),
    free_volumes,
    free_claims,
    st.builds(make.bind, free_claims, free_volumes).flatmap(st.sampled_from),
    st.builds(make.storage_class, classes, st.sampled_from([DRIVER, make.NO_PROVISIONER])),
    st.builds(make.csi_node, nodes, st.fixed_dictionaries({DRIVER: st.integers(0, 2)})),
    st.builds(make.csi_driver, publishes_capacity=st.booleans()),
    st.builds(make.capacity, st.sampled_from("mn"), st.fixed_dictionaries({ZONE: zones}), sizes),
    st.builds(make.attachment, volumes, nodes),
    st.builds(lambda on, name: pod(f"{name}-on-{on}", node=on, volumes=make.using(name)), nodes, claims),
)
START = [
    *(node("a", zone="east"), node("b", zone="west"), make.csi_node("a", {DRIVER: 1}), make.csi_driver()),
    *(make.storage_class(), make.storage_class("fast", DRIVER), make.volume("w", "a"), make.volume("x")),
    *(make.claim("p", "1Gi"), make.claim("q", "2Gi"), make.claim("r", "1Gi", "fast")),
]
PROBES = [
    Pod.parse(pod(names, volumes=make.using(*names)) | {"metadata": {"namespace": "default", "uid": names}})
    for names in ("p", "q", "r", "pq")
]


def answers(world):
    """Each probe is tried where it fits, and stays there while the next is asked about."""
    cluster, framework = world.scheduler.view().cluster, world.scheduler.frameworks["muster"]
    found = []
    with cluster.transaction() as transaction:
        for probe in PROBES:
            attempt = Attempt(framework, probe)
            fitting = sorted((info.name, info.row) for info in cluster.nodes.each(attempt.feasible()))
            found.append(
                (attempt.diagnose().message(), [(name, attempt.choices(row)) for name, row in fitting])
            )
            for _, row in fitting[:1]:
                transaction.place(Placement(probe, row, 0, attempt.choices(row)))
    return found


@settings(max_examples=60, deadline=None)
@given(st.lists(manifests | st.integers(0, 99), min_size=4, max_size=16))
def test_incremental_equals_fresh(history):
    world = World(*START)
    for step in history:
        if isinstance(step, dict):
            world.add(step)
        elif keys := list(world.objects):
            _, kind, _, name = keys[step % len(keys)]
            world.delete(name, kind=kind)
        assert answers(world) == answers(World(*world.objects.values()))
