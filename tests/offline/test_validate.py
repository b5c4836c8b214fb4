from pathlib import Path

import pytest

from muster.errors import UserError
from muster.offline.files.configfile import load_configuration
from muster.offline.files.syntax import as_yaml
from muster.offline.validate import validate
from tests.builders import GROUP, job, manifest, pod, pod_group, profile
from tests.offline.operators import job_set, ray_cluster, volcano_group, volcano_job

MIN_MEMBER = "scheduling.muster.dev/min-member"
EXAMPLES = Path(__file__).parents[2] / "examples"

BAD_PROFILE = """\
apiVersion: scheduling.muster.dev/v1alpha1
kind: SchedulingProfile
metadata:
  name: bad
spec:
  plugins:
    score:
      enabled:
        - name: ImageLocalty
  pluginConfig:
    - name: NodeResourcesFit
      args:
        scoringStrategy:
          type: MostAlocated
  percentOfNodesToScore: 30
"""
CONFIGURATION = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: a
  - schedulerName: b
    pluginConfig:
      - name: DefaultPreemption
        args: {minCandidateNodesAbsolute: 50}
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content, name="f.yaml"):
    Path(name).write_text(content if isinstance(content, str) else as_yaml(content))
    return name


def test_the_examples_are_valid():
    report = validate([EXAMPLES / "profiles", EXAMPLES / "gangs"])
    assert report.faults == []
    assert report.checked == {
        "SchedulingProfile": 3,
        "PodGroup": 5,
        "Job": 1,
        "StatefulSet": 1,
        "JobSet": 1,
        "LeaderWorkerSet": 1,
    }


def test_every_fault_has_its_file_line_field_and_suggestion():
    plugin, strategy, field = validate([saved(BAD_PROFILE)]).faults
    assert plugin.startswith("f.yaml:9: spec.plugins.score.enabled[0]")
    assert plugin.endswith('(did you mean "ImageLocality"?)')
    assert strategy.startswith("f.yaml:14: spec.pluginConfig[0].args.scoringStrategy.type: ")
    assert strategy.endswith('(did you mean "MostAllocated"?)')
    assert (
        field
        == 'f.yaml:15: spec.percentOfNodesToScore: unknown field (did you mean "percentageOfNodesToScore"?)'
    )


def test_a_file_that_cannot_be_read_hides_no_other_fault():
    faults = validate(["absent.yaml", saved("a: 1\na: 2", "twice.yaml"), saved([pod_group("a", 0)])]).faults
    assert faults == [
        "absent.yaml: No such file or directory",
        'twice.yaml:2: duplicate key "a"',
        "f.yaml:7: spec.minMember: must be at least 1, not 0",
    ]


def test_other_kinds_are_passed_over():
    foreign = manifest("scheduling.run.ai/v2alpha2", "PodGroup", "a", spec={"queue": 1})
    report = validate([saved([pod("a"), foreign, {"resources": []}, [{"op": "add"}]])])
    assert (report.faults, report.checked) == ([], {})


def test_two_profiles_cannot_claim_one_name():
    files = [saved([profile("a")], "a.yaml"), saved([profile("b", schedulerName="a")], "b.yaml")]
    assert validate(files).faults == [
        'b.yaml:6: spec.schedulerName: the scheduler name "a" is already claimed by the profile at a.yaml:1'
    ]


def test_claiming_the_default_scheduler_is_only_a_notice():
    report = validate([saved([profile("default-scheduler")])])
    assert report.faults == []
    assert "--replace-default-scheduler" in report.notices[0]


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        (profile("a") | {"kind": "SchedulerProfile"}, 'did you mean "SchedulingProfile"'),
        (profile("a") | {"apiVersion": "scheduling.muster.dev/v1"}, "apiVersion: must be"),
        (profile("a") | {"sepc": {}}, 'sepc: unknown field (did you mean "spec"?)'),
        (profile("Big"), 'metadata.name: "Big" is not a name'),
        (pod_group("a", 1) | {"apiVersion": None}, "apiVersion: is required"),
        (pod_group("a", 1) | {"spec": None}, "spec: is required"),
        (pod_group("a" * 64, 1), "metadata.name: must be at most 63 characters"),
        (
            pod_group("a", "1") | {"apiVersion": "scheduling.x-k8s.io/v1alpha1"},
            "spec.minMember: must be a whole",
        ),
    ],
)
def test_a_near_miss_is_not_passed_over(bad, fault):
    (found,) = validate([saved([bad])]).faults
    assert fault in found


def test_a_configuration_file_loads():
    assert list(load_configuration(saved(CONFIGURATION)).profile_specs()) == ["a", "b"]
    assert validate(["f.yaml"]).checked == {"KubeSchedulerConfiguration": 1}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("profiles", "profile", 'f.yaml:3: profile: unknown field (did you mean "profiles"?)'),
        (
            "Absolute",
            "Absolut",
            "f.yaml:8: profiles[1].pluginConfig[0].args.minCandidateNodesAbsolut: unknown",
        ),
        ("/v1", "/v1beta3", "f.yaml:1: apiVersion: this version is retired; `muster convert`"),
    ],
)
def test_a_bad_configuration_file_is_refused_alike_by_run_and_validate(old, new, message):
    with pytest.raises(UserError) as refusal:
        load_configuration(saved(CONFIGURATION.replace(old, new)))
    assert str(refusal.value).startswith(message)
    assert validate(["f.yaml"]).faults == [str(refusal.value)]


def test_an_empty_configuration_file_is_refused():
    with pytest.raises(UserError, match="expected one KubeSchedulerConfiguration, but found 0"):
        load_configuration(saved(""))


def test_a_configuration_is_checked_inside_its_config_map():
    entries = {
        "run.sh": "a: {",
        "bad.yaml": CONFIGURATION.replace("profiles", "profile"),
        "ok": CONFIGURATION,
    }
    report = validate([saved([manifest("v1", "ConfigMap", "a", data=entries)])])
    assert report.faults == ['f.yaml[bad.yaml]:3: profile: unknown field (did you mean "profiles"?)']
    assert report.checked == {"KubeSchedulerConfiguration": 2}


def annotated(workload, annotations):
    workload["metadata"]["annotations"] = annotations
    return workload


def cron_job(of):
    return manifest(
        "batch/v1", "CronJob", "a", spec={"jobTemplate": {key: of[key] for key in ("metadata", "spec")}}
    )


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        (
            job("a", 2, pod("a", annotations={MIN_MEMBER + "s": "2"})),
            f'f.yaml:13: spec.template.metadata.annotations["{MIN_MEMBER}s"]: is not read by muster '
            f'(did you mean the annotation "{MIN_MEMBER}"?)',
        ),
        (
            annotated(job("a", 2), {MIN_MEMBER: "2"}),
            f'f.yaml:7: metadata.annotations["{MIN_MEMBER}"]: is not passed on to the pods '
            "(did you mean to put it under the pod template's annotations?)",
        ),
        (
            pod("a", annotations={GROUP: "g"}),
            f'f.yaml:7: metadata.annotations["{GROUP}"]: is read only as a label '
            "(did you mean to put it under labels?)",
        ),
        (cron_job(annotated(job("a", 2), {MIN_MEMBER: "2"})), "spec.jobTemplate.metadata.annotations["),
        (annotated(job_set("a", w=(1, job("w", 2))), {MIN_MEMBER: "2"}), "is not passed on to the pods"),
        (
            ray_cluster("a", w={"model": pod("w", labels={MIN_MEMBER: "2"})}),
            "spec.workerGroupSpecs[0].template.metadata.labels[",
        ),
        (job("a", 2, pod("a", annotations={MIN_MEMBER: 2})), "must be a string, not 2; put it in quotes"),
        (job("a", 2, pod("a", annotations={MIN_MEMBER: "all"})), 'from 1 to 100000, not "all"'),
    ],
)
def test_a_gang_that_muster_would_not_see_is_a_fault(bad, fault):
    (found,) = validate([saved([bad])]).faults
    assert fault in found


def test_a_marker_on_both_a_workload_and_its_template_is_fine():
    marker = {MIN_MEMBER: "2"}
    report = validate([saved([annotated(job("a", 2, pod("a", annotations=marker)), marker)])])
    assert (report.faults, report.notices, report.checked) == ([], [], {"Job": 1})


def test_the_gang_of_another_scheduler_is_only_a_notice():
    report = validate([saved([pod("a", annotations={"pod-group-name": "g"})])])
    assert report.faults == []
    assert "muster does not read KAI's PodGroup" in report.notices[0]


def test_a_patch_of_a_workload_is_passed_over():
    patches = [
        manifest("apps/v1", "Deployment", "a", spec=spec) for spec in ({"replicas": 2}, {"template": 1})
    ]
    assert validate([saved(patches)]).faults == []


def declaring(name="a", group=None, labels=None, **values):
    marks = {f"scheduling.muster.dev/{key.replace('_', '-')}": str(value) for key, value in values.items()}
    return job(name, 4, pod(name, group=group, labels=labels, annotations=marks))


BY_APP = {"group_by": "app", "labels": {"app": "x"}}


@pytest.mark.parametrize(
    ("objects", "place", "words"),
    [
        ([pod_group("g", 6, segments={"size": 4})], "spec.minMember", "no number of whole segments of 4"),
        ([pod_group("g", 4, restartBrokenAfterSeconds=-1)], "spec.restartBrokenAfterSeconds", "at least 0"),
        ([declaring(min_member=6, segment_size=4)], 'min-member"]', "is no multiple of"),
        ([declaring(min_member=4, segment_size=0)], 'segment-size"]', "from 1 to"),
        ([declaring(min_member=4, segment_topology="rack")], 'segment-topology"]', "needs"),
        ([pod_group("g", 4), declaring(group="g", segment_topology="rack")], 'segment-topology"]', "needs"),
        ([declaring(min_member=4, group_by="app")], 'group-by"]', "names the label app, which a-0 lacks"),
        (
            [declaring("a", min_member=8, **BY_APP), declaring("b", min_member=4, **BY_APP)],
            'min-member"]',
            "the members disagree",
        ),
        ([pod("a", annotations={MIN_MEMBER: "2"})], 'min-member"]', "this pod has none"),
        ([volcano_group("g", -1)], "spec.minMember", "at least 0"),
        ([volcano_group("g", 2, minResource={})], "spec.minResource", 'did you mean "minResources"'),
        ([volcano_group("g", 2, networkTopology={})], "spec.networkTopology", "is hard"),
        (
            [volcano_job("v", a={"partitionPolicy": {"partitionSize": 2, "networkTopology": {}}})],
            "spec.tasks[0].partitionPolicy.networkTopology",
            "is hard",
        ),
    ],
)
def test_a_declaration_that_the_scheduler_would_refuse_is_a_fault_with_its_place(objects, place, words):
    (found,) = validate([saved(objects)]).faults
    where, path, message = found.split(": ", 2)
    key = place.rpartition(".")[2].removesuffix('"]')
    assert key in Path("f.yaml").read_text().splitlines()[int(where.removeprefix("f.yaml:")) - 1]
    assert path.endswith(place)
    assert words in message


def test_a_launcher_in_another_file_may_make_up_the_minimum():
    workers = saved([declaring("workers", min_member=5, segment_size=4, **BY_APP)], "workers.yaml")
    assert validate([workers, saved([declaring("launcher", min_member=5, **BY_APP)])]).faults == []


def test_two_overlays_of_one_workload_need_not_agree():
    files = [saved([declaring(min_member=size, **BY_APP)], f"{size}.yaml") for size in (2, 4)]
    assert validate(files).faults == []


def test_what_has_no_effect_in_volcanos_group_gets_a_notice():
    spec = {"queue": "team", "priorityClassName": "high", "networkTopology": {"mode": "soft"}}
    report = validate([saved([volcano_group("g", 2, minTaskMember={"a": 3}, **spec)])])
    assert (report.faults, report.checked) == ([], {"PodGroup": 1})
    assert {each.split(": ")[1] for each in report.notices} == {
        f"spec.{key}" for key in (*spec, "minTaskMember")
    }


@pytest.mark.parametrize("kind", ["job", "JOB", "Job."])
def test_a_workload_whose_kind_is_misspelt_is_not_passed_over(kind):
    assert validate([saved([declaring(min_member=4) | {"kind": kind}])]).faults == [
        f'f.yaml:2: kind: there is no "{kind}" (did you mean "Job"?)'
    ]
