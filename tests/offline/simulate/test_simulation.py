import msgspec
import pytest

from muster.api.names import EXPECTED_RUNTIME_ANNOTATION
from muster.errors import UserError
from muster.offline.cluster import timing
from muster.offline.simulate.measures import MAX_SAMPLES
from muster.offline.simulate.simulation import simulate
from muster.sandbox import lifecycle
from muster.sandbox.nodes import gpu_class, gpu_slice
from tests.builders import GPU, deployment, job, manifest, node, pod, pod_group, profile, stateful_set
from tests.offline.operators import pytorch_job
from tests.offline.scenes import PACK, SPREAD, arriving, dumped, scenario, task, with_device


def run(*manifests, **options):
    [only] = simulate(scenario(*manifests), **options).runs
    return only


def lives(result):
    """When each pod arrived, was bound and ended."""
    return {each.name: (each.arrived, each.bound, each.ended) for each in result.pods}


def test_a_pod_waits_for_the_one_before_it_to_end():
    result = run(node("a"), task("first", 100, "3"), arriving(30, task("second", 50, "3")))
    assert lives(result) == {"first": (0, 0, 100), "second": (30, 100, 150)}
    summary = result.summary
    assert (summary.placed, summary.pending, summary.duration, summary.decisions) == (2, 0, 150, 3)
    assert (summary.waits.mean, summary.waits.max) == (35, 70)
    assert summary.mean_utilization["cpu"] == 0.75
    assert [(each.at, each.pending) for each in result.samples] == [(0, 0), (30, 1), (100, 0), (150, 0)]


@pytest.mark.parametrize(
    ("model", "ended"),
    [
        (pod("p", activeDeadlineSeconds=40), 40),
        (pod("p", annotations={EXPECTED_RUNTIME_ANNOTATION: "60"}), 60),
        (task("p", 90, annotations={EXPECTED_RUNTIME_ANNOTATION: "60"}), 90),
        (task("p", 90, activeDeadlineSeconds=40), 40),
        (task("p", 0), 0),
        (pod("p", annotations={timing.RUN_SECONDS: "5"}), None),
        (pod("p", restartPolicy="Never"), None),
    ],
    ids=["deadline", "expected", "overrun", "cut short", "instant", "restarts", "endless"],
)
def test_run_times(model, ended):
    assert lives(run(node("a"), model)) == {"p": (0, 0, ended)}


def test_the_annotations_are_those_of_the_sandbox():
    assert timing.RUN_SECONDS == lifecycle.RUN_SECONDS
    assert timing.SHUTDOWN_SECONDS == lifecycle.SHUTDOWN_SECONDS


def test_a_node_may_arrive_late():
    result = run(node("small", "1"), arriving(600, node("large", "8")), pod("p", "4"))
    assert lives(result) == {"p": (0, 600, None)}
    assert result.summary.peak_utilization["cpu"] == round(4 / 9, 4)


def test_a_job_goes_on_in_waves():
    result = run(node("a"), arriving(5, job("j", 2, task("j", 10), completions=5)))
    assert {name: life[1] for name, life in lives(result).items()} == {
        "j-0": 5,
        "j-1": 5,
        "j-2": 15,
        "j-3": 15,
        "j-4": 25,
    }


def test_a_gang_waits_whole_and_then_runs_whole():
    result = run(
        node("a"),
        node("b"),
        task("old", 100, "3"),
        pod_group("g", 2),
        arriving(10, job("g", 2, task("g", 50, "3", group="g"))),
    )
    [gang] = result.gangs
    assert (gang.name, gang.members, gang.wait) == ("default/g", 2, 90)
    assert [(each.state, each.start, each.end) for each in gang.stretches] == [
        ("waiting", 10, 100),
        ("running", 100, 150),
    ]


@pytest.mark.parametrize(
    ("victim", "comeback"),
    [
        (pod("v", "3"), None),
        (deployment("v", 1, pod("v", "3")), 10),
        (stateful_set("v", 1, pod("v", "3")), 40),
        (job("v", 1, pod("v", "3")), 40),
    ],
    ids=["bare pod", "Deployment", "StatefulSet", "Job"],
)
def test_an_evicted_pod_comes_back_if_it_has_a_controller(victim, comeback):
    result = run(node("a"), victim, arriving(10, task("urgent", 60, "3", priority=9)))
    evicted, urgent, *successors = result.pods
    assert (evicted.state, evicted.ended, urgent.bound) == ("Evicted", 40, 40)
    assert [(each.at, each.node, each.preemptor) for each in result.evictions] == [
        (10, "a", "default/urgent")
    ]
    assert [(each.arrived, each.bound) for each in successors] == ([(comeback, 100)] if comeback else [])


def test_an_operator_brings_an_evicted_pod_back_under_its_name():
    victim = pytorch_job("v", Master=(1, pod("v", "3")))
    result = run(node("a"), victim, arriving(10, task("urgent", 60, "3", priority=9)))
    assert [(each.name, each.bound) for each in result.pods] == [
        ("v-master-0", 0),
        ("urgent", 40),
        ("v-master-0", 100),
    ]


def test_a_dump_goes_on_from_its_last_date():
    running = dumped(pod("old", "3", node="a", activeDeadlineSeconds=100), startTime="2030-01-01T00:00:00Z")
    done = dumped(pod("done", "3", node="a"), phase="Succeeded")
    result = run(dumped(node("a")), running, done, dumped(pod("new", "3"), "2030-01-01T00:01:00Z"))
    assert lives(result) == {"old": (0, 0, 40), "new": (0, 40, None)}
    assert result.summary.placed == 1


def test_it_says_why_pods_stay_pending():
    result = simulate(
        scenario(
            node("a"),
            pod("large", "8"),
            pod("foreign", scheduler="other"),
            pod("gated", schedulingGates=[{"name": "example.com/quota"}]),
            pod("orphan", group="absent"),
        )
    )
    pods = {each.name: each for each in result.runs[0].pods}
    assert {name: each.reason for name, each in pods.items()} == {
        "large": "Unschedulable",
        "foreign": "SchedulerNotServed",
        "gated": "SchedulingGated",
        "orphan": "PodGroupNotFound",
    }
    assert pods["large"].message.startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert result.notes == ["Pods that name other stay pending. Pass --profile muster to schedule them."]


def test_until_stops_the_clock():
    result = run(node("a"), task("long", 100), arriving(80, pod("late")), until=50)
    assert (lives(result), result.summary.duration) == ({"long": (0, 0, None)}, 50)


@pytest.mark.parametrize(
    ("scheduler", "asked", "runs"),
    [
        ("default-scheduler", (), {"spread": 4, "pack": 1}),
        ("pack", (), {"pack": 1, "spread": 4}),
        ("muster", (), {"muster": 4, "spread": 4, "pack": 1}),
        ("spread", ["pack"], {"pack": 1}),
    ],
)
def test_profiles_are_compared_on_the_same_input(scheduler, asked, runs):
    pods = [pod(f"p{index}", "1", scheduler=scheduler) for index in range(4)]
    given = scenario(*map(node, "abcd"), *pods, profile("spread", **SPREAD), profile("pack", **PACK))
    assert {each.profile: each.summary.peak_nodes_in_use for each in simulate(given, asked).runs} == runs


def test_the_seed_decides_ties_and_nothing_else_varies():
    given = scenario(*map(node, "abcdefgh"), deployment("web", 3))
    first, again, other = (msgspec.to_builtins(simulate(given, seed=seed).runs) for seed in (1, 1, 2))
    assert first == again != other


def test_free_gpus_are_stranded_for_the_pods_that_do_not_fit_beside_them():
    hog, small = pod("hog", "3", gpus=1), pod("small", "500m", gpus=1)
    result = run(node("a", gpus=8), hog, small)
    assert result.nodes[0].requested[GPU] == 2
    assert result.summary.peak_stranded_gpus == result.nodes[0].stranded_gpus == 6 / 2


def test_a_long_series_is_thinned_but_keeps_its_peak():
    tasks = [arriving(10 * index, task(f"p{index}", 5, "4" if index == 77 else "1")) for index in range(300)]
    result = run(node("a"), *tasks)
    assert len(result.samples) <= MAX_SAMPLES
    assert max(each.utilization["cpu"] for each in result.samples) == 1


def test_a_device_passes_to_the_next_pod():
    model, template = with_device(task("j", 10))
    result = run(node("a"), gpu_class(), gpu_slice("a", 1), template, job("j", 2, model, completions=3))
    assert [each.bound for each in result.pods] == [0, 10, 20]


@pytest.mark.parametrize("mode", ["Immediate", "WaitForFirstConsumer"])
def test_volumes_are_provisioned(mode):
    storage = manifest("storage.k8s.io/v1", "StorageClass", "fast", provisioner="csi", volumeBindingMode=mode)
    spec = {"storageClassName": "fast", "accessModes": ["ReadWriteOnce"]}
    claim = {"metadata": {"name": "data"}, "spec": spec | {"resources": {"requests": {"storage": "1Gi"}}}}
    result = simulate(
        scenario(
            node("a", zone="x"),
            storage,
            stateful_set("db", 2, podManagementPolicy="Parallel", volumeClaimTemplates=[claim]),
        )
    )
    assert [each.node for each in result.runs[0].pods] == ["a", "a"]
    assert "provisioned at once" in result.notes[0]


def test_extenders_are_not_called():
    extender = {"urlPrefix": "http://extender.invalid", "filterVerb": "filter", "preemptVerb": "preempt"}
    victim, urgent = pod("victim", "3"), arriving(1, pod("urgent", "3", priority=9))
    result = simulate(scenario(node("a"), profile("muster", extenders=[extender]), victim, urgent))
    assert [each.state for each in result.runs[0].pods] == ["Evicted", "Running"]
    assert result.notes == ["The extender http://extender.invalid is not asked, and taken to agree."]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (
            arriving("5m", pod("p")),
            'f.json:2: metadata.annotations["simulate.muster.dev/arrival-seconds"]: must',
        ),
        (job("j", 1, task("j", -1)), 'f.json:2: spec.template.metadata.annotations["sandbox.muster.dev/run-'),
        (pod("p", activeDeadlineSeconds="soon"), "f.json:2: spec.activeDeadlineSeconds: expected `int"),
        (pod("p", affinity={"nodeAffinity": [1]}), "f.json:2: "),
        (pod_group("g", 0), "f.json:2: spec.minMember: must be at least 1, not 0"),
        (profile("p", plugins={"score": {"enabled": [{"name": "Nope"}]}}), "f.json:2: spec.plugins.score"),
    ],
)
def test_bad_input_is_refused_with_its_line(bad, message):
    with pytest.raises(UserError) as raised:
        run(node("a"), bad)
    assert str(raised.value).startswith(message)


def test_kinds_that_are_not_read_are_named():
    agents = deployment("agent", 1) | {"kind": "DaemonSet"}
    knative = manifest("serving.knative.dev/v1", "Service", "web", spec={"selector": 1})
    assert simulate(scenario(node("a"), agents, knative)).notes == [
        "These are passed over, with any pods that they would make: "
        "DaemonSet agent (apps/v1); Service web (serving.knative.dev/v1)."
    ]


def test_a_pod_that_was_copied_with_its_uid_is_refused():
    copy = dumped(pod("p"))
    copy["metadata"]["name"] = "copy"
    with pytest.raises(UserError, match=r"f\.json:3: metadata\.uid: is that of the pod default/p"):
        run(node("a"), dumped(pod("p")), copy)


def test_what_is_missing_is_named():
    with pytest.raises(UserError, match="the input has no nodes"):
        run(pod("p"))
    with pytest.raises(UserError, match=r'no profile "musterr" \(did you mean "muster"\?\)'):
        run(node("a"), profiles=["musterr"])


def test_a_local_volume_stays_with_its_claim_after_the_pod_has_ended():
    provisioning = {
        "provisioner": "kubernetes.io/no-provisioner",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    storage = manifest("storage.k8s.io/v1", "StorageClass", "local", **provisioning)
    spec = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    size = {"storage": "1Gi"}
    volume = manifest("v1", "PersistentVolume", "disk", spec=spec | {"capacity": size})
    wanted = spec | {"resources": {"requests": size}}
    claims = [manifest("v1", "PersistentVolumeClaim", name, spec=wanted) for name in "xy"]
    pods = [
        arriving(at, task(f"p{at}", 5, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": name}}]))
        for at, name in ((0, "x"), (10, "y"), (20, "x"))
    ]
    assert [each.bound for each in run(node("a"), storage, volume, *claims, *pods).pods] == [0, None, 20]
