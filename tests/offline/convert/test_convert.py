import json
from pathlib import Path

import pytest

from muster.errors import UserError
from muster.offline.convert.conversion import convert
from muster.offline.files.documents import parse_documents, read_file
from muster.offline.files.syntax import as_yaml
from muster.offline.validate import validate
from tests.builders import manifest, pod

EXAMPLES = sorted((Path(__file__).parents[3] / "examples/convert").iterdir())
SHAPE = [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]
FROM_A_FILE = {"policy": {"file": {"path": "/etc/scheduler/packing.json"}}}
GPUS = [{"name": "nvidia.com/gpu", "weight": 3}]


class Converted:
    def __init__(self, *sources):
        conversion = convert(parse_documents(as_yaml(sources), "f"), "f")
        self.profiles = conversion.profiles
        self.notices = "\n".join(conversion.notices)
        self.spec = self.profiles[0]["spec"]
        self.args = {config["name"]: config["args"] for config in self.spec.get("pluginConfig", [])}

    def at(self, point, side="enabled"):
        refs = self.spec.get("plugins", {}).get(point, {}).get(side, [])
        return {ref["name"]: ref.get("weight") for ref in refs}


def refs(*names, **weights):
    return [{"name": name} for name in names] + [{"name": name, "weight": w} for name, w in weights.items()]


def policy(**fields):
    return {"apiVersion": "v1", "kind": "Policy", **fields}


def configuration(version="v1beta1", **fields):
    return {
        "apiVersion": f"kubescheduler.config.k8s.io/{version}",
        "kind": "KubeSchedulerConfiguration",
        **fields,
    }


def with_profile(args=None, **plugins):
    configs = [{"name": name, "args": values} for name, values in (args or {}).items()]
    return configuration(profiles=[{"schedulerName": "a", "plugins": plugins, "pluginConfig": configs}])


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_convert_to_valid_profiles(example, tmp_path):
    (tmp_path / "out.yaml").write_text(as_yaml(convert(read_file(example), example.name).profiles))
    report = validate([tmp_path])
    assert (report.faults, report.checked) == ([], {"SchedulingProfile": 1})


def test_priorities_become_the_only_scores_with_their_weights():
    result = Converted(
        policy(
            priorities=refs(MostRequestedPriority=3, SelectorSpreadPriority=2, BalancedResourceAllocation=1)
        )
    )
    assert result.at("score") == {
        "NodeResourcesFit": 3,
        "PodTopologySpread": 2,
        "NodeResourcesBalancedAllocation": 1,
    }
    assert result.at("score", "disabled") == {"*": None}
    assert result.args == {"NodeResourcesFit": {"scoringStrategy": {"type": "MostAllocated"}}}


def test_a_filter_that_no_predicate_asks_for_is_disabled_and_named():
    result = Converted(policy(predicates=refs("PodFitsResources", "MaxEBSVolumeCount")))
    assert list(result.at("filter")) == [
        "NodeUnschedulable",
        "TaintToleration",
        "NodeResourcesFit",
        "NodeVolumeLimits",
    ]
    assert list(result.at("filter", "disabled")) == ["NodeAffinity", "PodTopologySpread", "InterPodAffinity"]
    assert "VolumeBinding" in result.at("multiPoint", "disabled")
    assert "InterPodAffinity, so these filters are disabled" in result.notices


def test_label_rules_become_added_affinity():
    result = Converted(
        policy(
            predicates=[
                {"name": "p", "argument": {"labelsPresence": {"labels": ["old"], "presence": False}}}
            ],
            priorities=[
                {
                    "name": "q",
                    "weight": 4,
                    "argument": {"labelPreference": {"label": "ssd", "presence": True}},
                }
            ],
        )
    )
    assert result.args["NodeAffinity"]["addedAffinity"] == {
        "requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{"matchExpressions": [{"key": "old", "operator": "DoesNotExist"}]}]
        },
        "preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": 100, "preference": {"matchExpressions": [{"key": "ssd", "operator": "Exists"}]}}
        ],
    }
    assert result.at("score") == {"NodeAffinity": 4}
    assert "NodeAffinity" in result.at("filter")


@pytest.mark.parametrize(
    "source",
    [
        policy(
            priorities=[
                {
                    "name": "mine",
                    "weight": 2,
                    "argument": {"requestedToCapacityRatioArguments": {"shape": SHAPE, "resources": GPUS}},
                }
            ]
        ),
        with_profile(
            {
                "RequestedToCapacityRatio": {
                    "kind": "RequestedToCapacityRatioArgs",
                    "shape": SHAPE,
                    "resources": GPUS,
                }
            },
            score={"enabled": refs(RequestedToCapacityRatio=2)},
        ),
    ],
)
def test_a_capacity_ratio_keeps_its_shape_and_resources(source):
    result = Converted(source)
    assert result.at("score") == {"NodeResourcesFit": 2}
    assert result.args["NodeResourcesFit"]["scoringStrategy"] == {
        "type": "RequestedToCapacityRatio",
        "requestedToCapacityRatio": {"shape": SHAPE},
        "resources": GPUS,
    }


def test_a_policy_extender_is_respelt_and_loses_its_inline_key():
    extender = {
        "urlPrefix": "https://extender.example.com",
        "BindVerb": "bind",
        "enableHttps": True,
        "httpTimeout": 30_000_000_000,
        "tlsConfig": {"CAFile": "ca.crt", "KeyData": "c2VjcmV0"},
    }
    result = Converted(policy(extenders=[extender]))
    assert result.spec["extenders"] == [
        {
            "urlPrefix": "https://extender.example.com",
            "bindVerb": "bind",
            "enableHTTPS": True,
            "httpTimeout": "30s",
            "tlsConfig": {"caFile": "ca.crt"},
        }
    ]
    assert "tlsConfig.keyData: is left out" in result.notices


def test_disabling_the_only_resource_score_leaves_none():
    result = Converted(with_profile(score={"disabled": refs("NodeResourcesLeastAllocated")}))
    assert result.spec["plugins"] == {"score": {"disabled": refs("NodeResourcesFit")}}


def test_the_arguments_of_the_default_strategy_are_kept():
    result = Converted(with_profile({"NodeResourcesLeastAllocated": {"resources": GPUS}}))
    assert result.args["NodeResourcesFit"] == {
        "scoringStrategy": {"type": "LeastAllocated", "resources": GPUS}
    }


def test_a_current_profile_comes_through_unchanged():
    spec = {
        "schedulerName": "a",
        "plugins": {"score": {"enabled": refs(ImageLocality=7), "disabled": refs("TaintToleration")}},
        "pluginConfig": [{"name": "InterPodAffinity", "args": {"hardPodAffinityWeight": 0}}],
    }
    result = Converted(configuration("v1", profiles=[spec], percentageOfNodesToScore=0))
    assert (result.spec, result.notices) == (spec | {"percentageOfNodesToScore": 0}, "")


@pytest.mark.parametrize(
    ("source", "named"),
    [
        (policy(predicates=refs("PodFitResources")), 'no such predicate (did you mean "PodFitsResources"?)'),
        (
            policy(predicates=[{"name": "rack", "argument": {"serviceAffinity": {"labels": ["a"]}}}]),
            '"rack" is left',
        ),
        (
            policy(priorities=refs(NodePreferAvoidPodsPriority=1)),
            'f:4: "NodePreferAvoidPodsPriority" has no equivalent',
        ),
        (
            policy(priorities=refs(LeastRequestedPriority=1, MostRequestedPriority=2)),
            '"LeastRequestedPriority" is left out',
        ),
        (policy(alwaysCheckAllPredicates=True), "alwaysCheckAllPredicates: has no equivalent"),
        (with_profile(score={"enabled": refs("NodeResourcesMostAllocated")}), "ran beside it by default"),
        (with_profile(filter={"disabled": refs("EBSLimits")}), '"EBSLimits" is retired'),
        (with_profile(score={"enabled": refs("Trimaran")}), "Trimaran"),
        (with_profile({"Trimaran": {"a": 1}}), "Trimaran"),
        (
            with_profile({"Coscheduling": {"deniedPGExpirationTimeSeconds": 3}}),
            "deniedPGExpirationTimeSeconds",
        ),
        (configuration(healthzBindAddress=":1"), "healthzBindAddress: has no equivalent"),
        (configuration(leaderElection={"resourceLock": "endpoints"}), "leaderElection: is left out"),
    ],
)
def test_nothing_is_dropped_in_silence(source, named):
    result = Converted(source)
    assert named in result.notices
    assert named not in json.dumps(result.spec)


def test_a_foreign_queue_sort_gives_way_to_the_default():
    result = Converted(with_profile(queueSort={"disabled": refs("*"), "enabled": refs("QOSSort")}))
    assert result.spec == {"schedulerName": "a"}
    assert '"QOSSort" is left out at queueSort' in result.notices
    assert '"PrioritySort" is enabled again' in result.notices


def test_a_profile_that_ignores_gangs_is_pointed_out():
    assert "ignores gangs" in Converted(with_profile(permit={"disabled": refs("*")})).notices


@pytest.mark.parametrize(
    ("plugins", "outcome"),
    [
        ({"postFilter": {"enabled": refs("Quota"), "disabled": refs("*")}}, "never preempts"),
        ({"multiPoint": {"enabled": refs("Quota"), "disabled": refs("DefaultPreemption")}}, "never preempts"),
        ({"score": {"enabled": refs("Load"), "disabled": refs("*")}}, "prefers no node"),
        ({"filter": {"enabled": refs("Mine"), "disabled": refs("*")}}, "takes any node for any pod"),
    ],
)
def test_a_point_whose_replacement_is_left_out_is_pointed_out(plugins, outcome):
    assert f"so this profile {outcome}" in Converted(with_profile(**plugins)).notices
    assert "so this profile" not in Converted(with_profile(score={"enabled": refs("Load")})).notices


def test_a_v1alpha1_configuration_and_the_policy_that_it_names_are_one_profile():
    packing, other = policy(priorities=refs(MostRequestedPriority=2)), policy(priorities=[])
    settings = {"schedulerName": "second", "algorithmSource": FROM_A_FILE, "disablePreemption": True}
    entries = {"a.yaml": configuration("v1alpha1", **settings), "other.json": other, "packing.json": packing}
    result = Converted(manifest("v1", "ConfigMap", "c", data={k: json.dumps(v) for k, v in entries.items()}))
    assert [each["spec"]["schedulerName"] for each in result.profiles] == ["second", "muster"]
    assert (result.at("score"), result.args) == ({"NodeResourcesFit": 2}, Converted(packing).args)
    assert list(result.at("postFilter", "disabled")) == ["DefaultPreemption"]


def test_the_settings_of_the_alpha_versions_become_plugins():
    first = Converted(
        configuration(
            "v1alpha1",
            algorithmSource={"provider": "ClusterAutoscalerProvider"},
            hardPodAffinitySymmetricWeight=7,
            bindTimeoutSeconds=5,
        )
    )
    assert first.args == {
        "InterPodAffinity": {"hardPodAffinityWeight": 7},
        "NodeResourcesFit": {"scoringStrategy": {"type": "MostAllocated"}},
    }
    assert "bindTimeoutSeconds: has no equivalent" in first.notices
    second = Converted(configuration("v1alpha2", disablePreemption=True, profiles=[{"schedulerName": "a"}]))
    assert second.spec == {
        "schedulerName": "a",
        "plugins": {"postFilter": {"disabled": refs("DefaultPreemption")}},
    }


def test_names():
    names = ("default-scheduler", "GPU_packer", "gpu-packer")
    result = Converted(configuration(profiles=[{"schedulerName": name} for name in names]), policy())
    assert [(each["metadata"]["name"], each["spec"]["schedulerName"]) for each in result.profiles] == [
        ("muster", "muster"),
        ("gpu-packer", "GPU_packer"),
        ("gpu-packer-2", "gpu-packer"),
        ("muster-2", "muster-2"),
    ]
    assert 'the profile is named "muster"' in result.notices


def test_a_config_map_gives_what_its_content_gives():
    source = policy(priorities=refs(ImageLocalityPriority=2))
    holder = manifest("v1", "ConfigMap", "a", data={"policy.cfg": json.dumps(source), "run.sh": "exit: {"})
    assert Converted(holder).profiles == Converted(source).profiles


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ([pod("a")], "f: found no KubeSchedulerConfiguration"),
        ([manifest("kyverno.io/v1", "Policy", "a")], "f: found no KubeSchedulerConfiguration"),
        ([configuration("v2")], "f:1: apiVersion: must be"),
        (
            [configuration("v1alpha1", algorithmSource=FROM_A_FILE)],
            "f:4: algorithmSource.policy: names a Policy",
        ),
        (
            [configuration("v1alpha1", algorithmSource={"provider": "Mine"})],
            "algorithmSource.provider: must be",
        ),
        ([policy(priorites=[])], 'f:3: priorites: unknown field (did you mean "priorities"?)'),
        (
            [with_profile({"InterPodAffinity": {"hardPodAffinityWeight": 101}})],
            "hardPodAffinityWeight: must be at most",
        ),
        ([with_profile(), with_profile()], '"a" is the name of an earlier profile'),
    ],
)
def test_a_bad_source_is_refused(sources, message):
    with pytest.raises(UserError) as refusal:
        Converted(*sources)
    assert message in str(refusal.value)
