"""The pods and groups that each operator's source says it makes."""

import pytest

from muster.errors import UserError
from muster.objects.group import PodGroup
from muster.offline.simulate.simulation import simulate
from tests.builders import GPU, GROUP, RACK, job, manifest, node, pod, priority_class, template
from tests.offline.operators import (
    having,
    job_set,
    leader_worker_set,
    mpi_job,
    pytorch_job,
    ray_cluster,
    volcano_job,
)
from tests.offline.scenes import scenario

JOBSET, LWS, KUBEFLOW = "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/", "training.kubeflow.org/"
RAY_GANG = {"ray.io/gang-scheduling-enabled": "true"}
SMALL, LARGE = pod("a", "1", scheduler=None), pod("a", "2", gpus=4, scheduler=None)


def outline(given, prefix="", *keys):
    """Each pod's controller, and the values of these labels."""
    return {
        each.name: (
            f"{each.controller.kind}/{each.controller.name}",
            *(each.labels.get(prefix + key) for key in keys),
        )
        for each in given.pods
    }


def groups(given):
    views = (item.view for item in given.items if isinstance(item.view, PodGroup))
    return {each.key.name: (each.spec.min_member, each.spec.min_resources) for each in views}


def test_a_replication_controller_selects_by_its_templates_labels():
    spec = {"replicas": 2, "template": template(pod("a"), {"app": "cache"})}
    given = scenario(manifest("v1", "ReplicationController", "cache", spec=spec))
    assert outline(given) == {f"cache-{n}": ("ReplicationController/cache",) for n in range(2)}
    assert (given.items[0].manifest["spec"]["selector"], given.notes) == ({"app": "cache"}, [])


def test_a_job_set_numbers_its_jobs_and_their_pods():
    given = scenario(job_set("s", lead=(1, job("a", 1)), work=(2, job("a", 2))))
    assert outline(
        given, JOBSET, "replicatedjob-name", "job-index", "job-global-index", "global-replicas"
    ) == {
        "s-lead-0-0": ("Job/s-lead-0", "lead", "0", "0", "3"),
        "s-work-0-0": ("Job/s-work-0", "work", "0", "1", "3"),
        "s-work-0-1": ("Job/s-work-0", "work", "0", "1", "3"),
        "s-work-1-0": ("Job/s-work-1", "work", "1", "2", "3"),
        "s-work-1-1": ("Job/s-work-1", "work", "1", "2", "3"),
    }
    assert given.pods[-1].annotations[JOBSET + "jobset-name"] == "s"
    assert (groups(given), given.notes) == ({}, [])


def test_a_job_sets_jobs_are_indexed_and_restart_by_default():
    [only] = scenario(job_set("s", w=(1, {"spec": {"template": template(pod("a"))}}))).pods
    assert (only.labels["batch.kubernetes.io/job-completion-index"], only.is_batch) == ("0", True)


def test_a_leader_owns_the_stateful_set_of_its_workers():
    given = scenario(leader_worker_set("s", 2, 3, LARGE, leaderTemplate=template(SMALL)))
    assert outline(given, LWS, "group-index", "worker-index") == {
        "s-0": ("StatefulSet/s", "0", "0"),
        "s-0-1": ("StatefulSet/s-0", "0", "1"),
        "s-0-2": ("StatefulSet/s-0", "0", "2"),
        "s-1": ("StatefulSet/s", "1", "0"),
        "s-1-1": ("StatefulSet/s-1", "1", "1"),
        "s-1-2": ("StatefulSet/s-1", "1", "2"),
    }
    assert [(each.requests.get(GPU), each.annotations[LWS + "size"]) for each in given.pods[:2]] == [
        (0, "3"),
        (4, "3"),
    ]
    sets = {item.manifest["metadata"]["name"]: item.manifest for item in given.items if item.view is None}
    assert sets["s-1"]["metadata"]["ownerReferences"][0]["uid"] == given.pods[3].uid
    assert "a leader may be bound without its workers" in given.notes[0]


@pytest.mark.parametrize(
    ("size", "policy", "subgroups"),
    [(4, {}, "0011"), (5, {}, "00011"), (5, {"subGroupPolicyType": "LeaderExcluded"}, "-0011")],
)
def test_subgroups_are_labelled_and_said_not_to_be_read(size, policy, subgroups):
    given = scenario(leader_worker_set("s", 1, size, subGroupPolicy={"subGroupSize": 2, **policy}))
    assert "".join(each.labels.get(LWS + "subgroup-index", "-") for each in given.pods) == subgroups
    assert given.notes[0].startswith(
        "The LeaderWorkerSet default/s has subgroups, which muster does not read"
    )


@pytest.mark.parametrize(
    "workload",
    [
        having(leader_worker_set("s", 3, 2), {LWS + "exclusive-topology": RACK}),
        having(job_set("s", w=(3, job("a", 2))), {"alpha.jobset.sigs.k8s.io/exclusive-topology": RACK}),
    ],
    ids=["LeaderWorkerSet", "JobSet"],
)
def test_exclusive_placement_gives_each_replica_a_rack_of_its_own(workload):
    nodes = (node(f"{rack}{index}", rack=rack) for rack in "xy" for index in range(3))
    [run] = simulate(scenario(*nodes, workload)).runs
    assert "".join((each.node or "-")[0] for each in run.pods) in ("xxyy--", "yyxx--")


def test_a_pytorch_job_is_one_gang_of_all_its_replicas():
    given = scenario(pytorch_job("t", Worker=(2, LARGE), Master=(1, SMALL)))
    assert outline(given, KUBEFLOW, "replica-type", "replica-index", "job-role") == {
        "t-master-0": ("PyTorchJob/t", "master", "0", "master"),
        "t-worker-0": ("PyTorchJob/t", "worker", "0", None),
        "t-worker-1": ("PyTorchJob/t", "worker", "1", None),
    }
    assert {(each.labels[GROUP], each.scheduler_name, each.is_batch) for each in given.pods} == {
        ("t", "muster", True)
    }
    assert groups(given) == {"t": (3, {"cpu": 5000, GPU: 8})}
    assert given.notes == [
        "The PyTorchJob default/t is taken to be run by an operator with --gang-scheduler-name=muster, "
        "which creates its PodGroup."
    ]


def test_an_mpi_jobs_launcher_is_a_job_and_its_policy_sets_the_minimum():
    workload = mpi_job("m", Launcher=(1, SMALL), Worker=(2, pod("a", "2", scheduler="gpu")))
    given = scenario(having(workload, runPolicy={"schedulingPolicy": {"minAvailable": 2}}))
    assert outline(given, KUBEFLOW, "job-role", "replica-index") == {
        "m-worker-0": ("MPIJob/m", "worker", "0"),
        "m-worker-1": ("MPIJob/m", "worker", "1"),
        "m-launcher-0": ("Job/m-launcher", "launcher", None),
    }
    assert ({each.scheduler_name for each in given.pods}, groups(given)) == (
        {"gpu"},
        {"m": (2, {"cpu": 3000})},
    )


def test_an_operator_adds_no_group_to_pods_that_name_their_own():
    given = scenario(pytorch_job("t", Worker=(2, pod("a", group="mine"))))
    assert ({each.labels[GROUP] for each in given.pods}, groups(given)) == ({"mine"}, {})


@pytest.mark.parametrize(
    ("group", "workers"),
    [
        ({"replicas": 2}, 2),
        ({"minReplicas": 3}, 3),
        ({"replicas": 9, "maxReplicas": 4}, 4),
        ({"replicas": 2, "numOfHosts": 3}, 6),
        ({"replicas": 2, "suspend": True}, 0),
    ],
)
def test_a_ray_cluster_is_a_gang_of_its_head_and_the_workers_that_it_wants(group, workers):
    given = scenario(ray_cluster("r", RAY_GANG, w=group))
    assert [each.labels["ray.io/group"] for each in given.pods] == ["headgroup"] + ["w"] * workers
    assert groups(given) == {"r": (workers + 1, {"cpu": 1000 * (workers + 1)})}
    assert {each.scheduler_name for each in given.pods} == {"scheduler-plugins-scheduler"}


def test_a_ray_cluster_without_the_label_is_no_gang_and_its_autoscaler_takes_room():
    given = scenario(having(ray_cluster("r", w={"replicas": 1}), enableInTreeAutoscaling=True))
    assert {each.name: each.requests.get("cpu") for each in given.pods} == {
        "r-head-0": 1500,
        "r-w-worker-0": 1000,
    }
    assert groups(given) == {}


def test_a_volcano_job_hands_down_its_settings_and_is_one_gang():
    workload = volcano_job("v", ps={"replicas": 1}, work={"replicas": 2})
    volumes = [{"mountPath": "/a", "volumeClaim": {}}]
    workload = having(workload, schedulerName="muster", priorityClassName="high", volumes=volumes)
    given = scenario(priority_class("high", 7), workload)
    assert outline(given, "volcano.sh/", "task-spec", "task-index") == {
        "v-ps-0": ("Job/v", "ps", "0"),
        "v-work-0": ("Job/v", "work", "0"),
        "v-work-1": ("Job/v", "work", "1"),
    }
    first = given.pods[0]
    assert (first.scheduler_name, first.priority) == ("muster", 7)
    assert first.annotations["scheduling.k8s.io/group-name"] == f"v-{first.controller.uid}"
    assert [item.manifest["kind"] for item in given.items].count("PersistentVolumeClaim") == 1
    assert groups(given) == {f"v-{first.controller.uid}": (3, {})}
    [note] = given.notes
    assert "Inqueue, which muster writes only while a profile serves the name volcano" in note


def test_a_kubeflow_job_for_volcano_gets_volcanos_group():
    given = scenario(pytorch_job("t", Worker=(2, pod("a", scheduler="volcano"))))
    [group] = given.groups
    assert (group.api_version, group.spec.min_member) == ("scheduling.volcano.sh/v1beta1", 2)
    assert {each.annotations["scheduling.k8s.io/group-name"] for each in given.pods} == {"t"}


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        (pytorch_job("t", Workers=(1, SMALL)), 'Workers: must be Master or Worker (did you mean "Worker"?)'),
        (mpi_job("m", Worker=(1, SMALL)), "spec.mpiReplicaSpecs.Launcher: is required"),
        (
            mpi_job("m", Launcher=(1, pod("a", priority_class="high"))),
            "spec.mpiReplicaSpecs.Launcher.template.spec.priorityClassName: there is no",
        ),
        (
            ray_cluster("r", RAY_GANG, w={"replicas": 1, "model": pod("a", memory="1GB")}),
            "spec.workerGroupSpecs[0].template.spec.containers[0].resources.requests.memory: must be",
        ),
        (ray_cluster("r", w={"replica": 2}), 'Specs[0].replica: unknown field (did you mean "replicas"?)'),
        (ray_cluster("r", w={"replicas": "2"}), 'replicas: must be a whole number, not "2"'),
        (leader_worker_set("s", 1, 0), "spec.leaderWorkerTemplate.size: must be at least 1"),
        (
            leader_worker_set("s", 1, 2, pod("a", activeDeadlineSeconds="soon")),
            "spec.leaderWorkerTemplate.workerTemplate.spec.activeDeadlineSeconds: expected",
        ),
        (
            job_set("s", a=(1, job("a", 1), {"dependsOn": [{"name": "b"}]})),
            "no earlier replicated job is named",
        ),
        (job_set("s", a=(1, job("a", 2, completions=None))), "template.spec.completions: is required"),
        (volcano_job("v", a={"dependsOn": {"name": ["a"]}}), "tasks[0].dependsOn: the tasks depend on each"),
    ],
)
def test_a_fault_is_named_where_it_is_written(bad, fault):
    with pytest.raises(UserError, match=r"^f\.json:1: ") as refusal:
        scenario(bad)
    assert fault in str(refusal.value)


def test_replicas_that_multiply_are_bounded(monkeypatch):
    monkeypatch.setattr("muster.offline.workloads.expansion.MAX_PODS", 10)
    with pytest.raises(UserError, match="spec: makes more than 10 pods"):
        scenario(leader_worker_set("s", 4, 4))
