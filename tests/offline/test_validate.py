from pathlib import Path

import pytest

from muster.errors import UserError
from muster.offline.files.configfile import load_configuration
from muster.offline.files.syntax import as_yaml
from muster.offline.validate import validate
from tests.builders import manifest, pod, pod_group, profile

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
    assert report.checked == {"SchedulingProfile": 3, "PodGroup": 3}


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
    foreign = manifest("scheduling.volcano.sh/v1beta1", "PodGroup", "a", spec={"queue": 1})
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
