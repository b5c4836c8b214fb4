"""Workloads under the real controllers."""

from collections import Counter

import pytest
import yaml

from e2e.harness.steps import EXAMPLES, arrange, finish, gang_status, names, pods_in, wait_complete
from muster.api.names import MIN_MEMBER_ANNOTATION, REQUIRED_TOPOLOGY_ANNOTATION
from muster.sandbox.lifecycle import RUN_SECONDS
from tests.builders import ZONE, deployment, job, manifest, node, pod, pod_group, priority_class

pytestmark = pytest.mark.usefixtures("controllers", "kubelet")

RIVALS = ("left", "right")


def of_job(name):
    return f"batch.kubernetes.io/job-name={name}"


def submit_rivals(cluster, scheduler):
    """Two Jobs that each need 6 of the 10 GPUs, whose pods the scheduler judges in turn.

    Which pod the Job controller creates first is a race, so gates fix the order.
    """
    arrange(cluster, node("a", gpus=5), node("b", gpus=5), scheduler=scheduler)
    for name in RIVALS:
        model = pod(
            name, gpus=1, group=name, scheduler=scheduler, schedulingGates=[{"name": "example.com/turn"}]
        )
        cluster.create(pod_group(name, 6), job(name, 6, model))
    rivals = [names(pods_in(cluster, "Pending", 6, of_job(name))) for name in RIVALS]
    for pair in zip(*rivals, strict=True):
        for name in pair:
            cluster.patch("Pod", name, {"spec": {"schedulingGates": None}})
            cluster.wait_for_scheduler(scheduler)


def test_two_jobs_that_each_need_most_of_the_gpus_both_complete(cluster, muster):
    submit_rivals(cluster, "muster")
    gang_status(cluster, "right", "4 of 6 members fit", scheduled=0)
    for name in RIVALS:
        finish(cluster, *names(pods_in(cluster, "Running", 6, of_job(name))))
        wait_complete(cluster, name)
        gang_status(cluster, name, phase="Finished", succeeded=6)


def test_a_job_is_preempted_whole_starts_again_whole_and_completes(cluster, muster):
    group, train = yaml.safe_load_all((EXAMPLES / "gangs/job.yaml").read_text())
    assert train["spec"]["backoffLimit"] == 0
    arrange(cluster, priority_class("high", 1000), node("a", cpu="1"), node("b", cpu="1"))
    cluster.create(group, train)
    first_run = names(pods_in(cluster, "Running", 4, of_job("train")))
    gang_status(cluster, "train", phase="Running")

    cluster.create(pod("urgent", cpu="500m", priority_class="high", restartPolicy="Never"))
    cluster.wait_bound("urgent")
    preempted = cluster.wait(lambda: len(events := cluster.events(reason="Preempted")) == 5 and events)
    assert {each["regarding"]["name"] for each in preempted} == {*first_run, "train"}
    assert gang_status(cluster, "train", scheduled=0, running=0)["phase"] == "Pending"
    gang_status(cluster, "train", "3 of 4 members fit", phase="Pending", members=4)
    assert cluster.placements(labels=of_job("train")).keys() <= set(first_run)

    finish(cluster, "urgent")
    second_run = names(pods_in(cluster, "Running", 4, of_job("train")))
    assert not set(first_run) & set(second_run)
    finish(cluster, *second_run)
    wait_complete(cluster, "train")
    assert not cluster.status("Job", "train").get("failed")
    gang_status(cluster, "train", phase="Finished")


def test_the_last_pods_of_a_job_need_no_new_quorum(cluster, muster):
    model = pod("train", gpus=1, group="train", annotations={RUN_SECONDS: "0"})
    cluster.create(node("a", gpus=4), pod_group("train", 4), job("train", 4, model, completions=6))
    wait_complete(cluster, "train")
    gang_status(cluster, "train", phase="Finished", succeeded=6)


def test_each_run_of_an_annotated_cron_job_is_a_gang_of_its_own(cluster, muster):
    model = pod("report", gpus=1, annotations={MIN_MEMBER_ANNOTATION: "2"})
    spec = {"schedule": "@yearly", "suspend": True, "jobTemplate": {"spec": job("report", 2, model)["spec"]}}
    cluster.create(node("a", gpus=3), manifest("batch/v1", "CronJob", "report", "default", spec=spec))
    cluster.kubectl("create", "job", "first", "--from=cronjob/report")
    running = pods_in(cluster, "Running", 2, of_job("first"))
    cluster.kubectl("create", "job", "second", "--from=cronjob/report")

    for name in names(pods_in(cluster, "Pending", 2, of_job("second"))):
        cluster.wait_unschedulable(name, saying="gang default/second: 1 of 2 members fit")
        cluster.wait(lambda name=name: cluster.events(name, "FailedScheduling"))
    assert cluster.placements(labels=of_job("second")) == {}
    finish(cluster, *names(running))
    pods_in(cluster, "Running", 2, of_job("second"))


def test_an_annotation_keeps_a_job_in_one_zone(cluster, muster):
    arrange(cluster, node("a", gpus=2, zone="west"), *(node(name, gpus=1, zone="east") for name in "bcd"))
    model = pod("train", gpus=1, annotations={MIN_MEMBER_ANNOTATION: "3", REQUIRED_TOPOLOGY_ANNOTATION: ZONE})
    cluster.create(job("train", 3, model))
    assert {each["spec"]["nodeName"] for each in pods_in(cluster, "Running", 3)} == set("bcd")


def test_a_deployment_behind_a_service_spreads_over_zones(cluster, muster):
    """By room alone, the four large nodes of one zone would get every pod."""
    zones = {f"east-{index}": "east" for index in range(4)} | {"west-0": "west", "north-0": "north"}
    service = {"selector": {"app": "web"}, "ports": [{"port": 80}]}
    arrange(
        cluster,
        manifest("v1", "Service", "web", "default", spec=service),
        *(node(name, cpu="64" if zone == "east" else "8", zone=zone) for name, zone in zones.items()),
    )
    cluster.create(deployment("web", 6, pod("web", cpu="500m")))
    spread = Counter(zones[each["spec"]["nodeName"]] for each in pods_in(cluster, "Running", 6))
    assert len(spread) == 3 and max(spread.values()) <= 3, spread


def test_the_same_two_jobs_deadlock_under_kube_scheduler(cluster, kube_scheduler):
    """Each has five of the six workers that it needs to begin, and waits for the other to end."""
    submit_rivals(cluster, "default-scheduler")
    for name in RIVALS:
        pods_in(cluster, "Running", 5, of_job(name))
        [last] = names(pods_in(cluster, "Pending", 1, of_job(name)))
        cluster.wait_unschedulable(last, saying="2 Insufficient nvidia.com/gpu")
