"""Other schedulers' queues become TeamQueues that pass `validate`, and what is lost is named."""

import pytest

from muster.errors import UserError
from muster.offline.convert.conversion import convert
from muster.offline.files.syntax import as_yaml
from muster.offline.validate import validate
from tests.builders import GPU, manifest
from tests.offline.scenes import documents

EVERYONE = {"namespaceSelector": {}}


@pytest.fixture
def converted(tmp_path):
    """The specs by name, and the notices as one text."""

    def run(*manifests):
        conversion = convert(documents(*manifests), "f.json")
        (tmp_path / "out.yaml").write_text(as_yaml(conversion.queues))
        assert validate([tmp_path / "out.yaml"]).faults == []
        specs = {each["metadata"]["name"]: each["spec"] for each in conversion.queues}
        return specs, "\n".join(conversion.notices)

    return run


def gpus(**fields):
    return {"name": GPU, **fields}


def volcano(name, deserved=None, **spec):
    spec |= {"deserved": {GPU: deserved}} if deserved else {}
    return manifest("scheduling.volcano.sh/v1beta1", "Queue", name, spec=spec)


def kai(name, gpu=None, resources=None, **spec):
    gpu = {"quota": 0, "limit": -1, "overQuotaWeight": 1} | (gpu or {})
    return manifest(
        "scheduling.run.ai/v2", "Queue", name, spec={"resources": {"gpu": gpu} | (resources or {})} | spec
    )


def kueue(kind, name, namespace=None, **spec):
    return manifest("kueue.x-k8s.io/v1beta2", kind, name, namespace, spec=spec)


def quotas(**flavors):
    listed = [{"name": name, "resources": [gpus(**quota)]} for name, quota in flavors.items()]
    return {"resourceGroups": [{"coveredResources": [GPU], "flavors": listed}]}


def cluster_queue(name, nominal, borrowing=None, **spec):
    quota = {"nominalQuota": nominal, "borrowingLimit": borrowing}
    return kueue("ClusterQueue", name, **EVERYONE | quotas(any=quota) | spec)


ANY = kueue("ResourceFlavor", "any")


def test_volcanos_tree_loses_its_root_and_keeps_its_amounts(converted):
    reserved = {"resource": {GPU: 6, "cpu": 0.5}}
    leaf = volcano("a", 4, parent="lab", weight=3, guarantee=reserved, capability={"deviceclass/x.io": "2"})
    specs, notices = converted(volcano("root"), leaf, volcano("lab", 8, parent="root", reclaimable=True))
    cpu = {"name": "cpu", "guaranteed": "500m"}
    devices = {"name": "x.io.deviceclass.resource.k8s.io/devices", "limit": 2}
    assert specs == {
        "lab": {"resources": [gpus(guaranteed=8), cpu]},
        "a": {"parent": "lab", **EVERYONE, "weight": 3, "resources": [gpus(guaranteed=6), cpu, devices]},
    }
    assert "f.json:2: spec.guarantee: is guaranteed, but is now lent while it is idle" in notices
    assert '"lab" is guaranteed 500m cpu in place of 0, to cover its children' in notices
    assert "reclaimable" not in notices


def test_every_field_that_is_left_out_is_named(converted):
    fields = {"reclaimable": False, "priority": 5, "affinity": {"nodeGroupAffinity": {}}, "novelty": 1}
    _, notices = converted(volcano("a", **fields))
    assert all(f"f.json:1: spec.{key}: has no equivalent" in notices for key in fields)


def test_queues_that_have_only_weights_still_share_something(converted):
    specs, _ = converted(volcano("a", weight=2), kai("b"))
    assert specs["a"]["resources"] == [gpus(), {"name": "cpu"}, {"name": "memory"}]
    assert specs["b"]["resources"] == [gpus()]


def test_a_queue_whose_kind_is_misspelt_is_not_dropped_in_silence(converted):
    _, notices = converted(volcano("a"), volcano("b") | {"kind": "queue"})
    assert 'f.json:2: "queue" is no kind of queue, and is passed over' in notices


def test_kais_units_and_unlimited_values(converted):
    others = {
        "cpu": {"quota": 2500, "limit": -1, "overQuotaWeight": 1},
        "memory": {"quota": -1, "limit": 4096, "overQuotaWeight": 1},
    }
    gpu = {"quota": 2.5, "limit": 4, "overQuotaWeight": 2}
    specs, notices = converted(kai("a", gpu, others, reclaimMinRuntime="10m", preemptMinRuntime="1m"))
    resources = [
        gpus(guaranteed=2, limit=4),
        {"name": "cpu", "guaranteed": "2500m"},
        {"name": "memory", "limit": "4096M"},
    ]
    assert specs == {"a": {**EVERYONE, "weight": 2, "minRuntimeSeconds": 600, "resources": resources}}
    for said in (
        "gpu.quota: is a fraction",
        "memory.quota: is unlimited",
        "weights differ",
        "preemptMinRuntime",
    ):
        assert said in notices


def test_a_parent_named_default_is_renamed(converted):
    specs, notices = converted(kai("default"), kai("a", parentQueue="default"))
    assert specs["a"]["parent"] == "default-parent"
    assert "since default can have no children" in notices


def test_children_promised_more_than_their_parents_limit_are_cut_in_proportion(converted):
    children = [kai(name, {"quota": quota}, parentQueue="lab") for name, quota in (("a", 12), ("b", 4))]
    specs, notices = converted(kai("lab", {"quota": 2, "limit": 8}), *children)
    assert [specs[name]["resources"][0]["guaranteed"] for name in ("lab", "a", "b")] == [8, 6, 2]
    assert f'"a" is guaranteed 6 {GPU} in place of 12' in notices


@pytest.mark.parametrize(("weights", "whole"), [(("500m", 2), [1, 4]), ((0, 1), [1, 1000]), ((0, 0), [1, 1])])
def test_weights_become_whole_and_keep_their_proportions(converted, weights, whole):
    queues = [cluster_queue(f"q{at}", 1, fairSharing={"weight": each}) for at, each in enumerate(weights)]
    specs, _ = converted(ANY, *queues)
    assert [each.get("weight", 1) for each in specs.values()] == whole


def test_a_cluster_queue_outside_a_cohort_cannot_borrow(converted):
    specs, _ = converted(ANY, cluster_queue("a", 4))
    assert specs == {"a": {**EVERYONE, "resources": [gpus(guaranteed=4, limit=4)]}}


def test_a_cohorts_quota_comes_on_top_of_its_members(converted):
    lab = kueue("Cohort", "lab", parentName="all", **quotas(any={"nominalQuota": 2, "borrowingLimit": 1}))
    members = [cluster_queue("a", 4, 3, cohortName="lab"), cluster_queue("b", 5, cohort="lab")]
    specs, _ = converted(*members, lab, cluster_queue("c", 9, cohortName="all"), ANY)
    assert {name: (each.get("parent"), *each["resources"]) for name, each in specs.items()} == {
        "all": (None, gpus(guaranteed=20, limit=20)),
        "lab": ("all", gpus(guaranteed=11, limit=12)),
        "a": ("lab", gpus(guaranteed=4, limit=7)),
        "b": ("lab", gpus(guaranteed=5)),
        "c": ("all", gpus(guaranteed=9)),
    }


def test_flavors_become_node_selectors_and_local_queues_namespaces(converted):
    flavors = quotas(h100={"nominalQuota": 8, "lendingLimit": 2}, absent={"nominalQuota": 4})
    specs, notices = converted(
        kueue("ResourceFlavor", "h100", nodeLabels={"gpu": "h100"}),
        kueue("ClusterQueue", "a", **EVERYONE, **flavors),
        kueue("LocalQueue", "main", "vision", clusterQueue="a"),
        kueue("LocalQueue", "stray", "speech", clusterQueue="gone"),
    )
    resources = [gpus(nodeSelector={"gpu": "h100"}, guaranteed=8, limit=8), gpus(guaranteed=12, limit=12)]
    assert specs == {"a": {"namespaces": ["vision"], "resources": resources}}
    for said in (
        "lendingLimit: has no equivalent",
        '"absent" is not in the input',
        '"gone" is not in the input',
    ):
        assert said in notices


def test_a_cohort_with_the_name_of_its_member_gives_way(converted):
    specs, _ = converted(ANY, cluster_queue("a", 4, cohortName="a"))
    assert list(specs) == ["a-parent", "a"]


def test_an_elastic_quota_is_its_namespaces_queue(converted):
    spec = {"min": {"memory": "20Gi"}, "max": {"memory": "40Gi"}}
    given = [
        manifest("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "q", each, spec=spec) for each in ("a", None)
    ]
    resources = [{"name": "memory", "guaranteed": "20Gi", "limit": "40Gi"}]
    assert converted(*given)[0] == {
        "a": {"namespaces": ["a"], "resources": resources},
        "default-namespace": {"namespaces": ["default"], "resources": resources},
    }


@pytest.mark.parametrize(
    ("manifests", "message"),
    [
        (
            [volcano("a", parent="b"), volcano("b", parent="a")],
            "f.json:1: spec.parent: the queues a, b form a",
        ),
        ([kueue("Cohort", "a", parentName="a")], "f.json:1: spec.parentName: the queues a form a cycle"),
        ([volcano("a", "lots")], f'f.json:1: spec.deserved["{GPU}"]: must be a quantity'),
        ([volcano("A b")], "f.json:1: metadata.name: "),
        ([kai("a", reclaimMinRuntime=5)], "f.json:1: spec.reclaimMinRuntime: must be a duration"),
        ([cluster_queue("a", None)], "nominalQuota: is required"),
        (
            [cluster_queue("a", 1, namespaceSelector={"x": 1})],
            "f.json:1: as the TeamQueue a: spec.namespaceSel",
        ),
        ([ANY], "and no queue"),
    ],
)
def test_what_was_wrong_in_the_source_is_an_error(manifests, message):
    with pytest.raises(UserError) as error:
        convert(documents(*manifests), "f.json")
    assert message in str(error.value)


def test_beside_a_configuration_queues_are_only_mentioned():
    configuration = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    conversion = convert(documents(configuration, volcano("a")), "f.json")
    assert (len(conversion.profiles), conversion.queues) == (1, [])
    assert "f.json:2: queues are converted only in an input of their own" in conversion.notices
