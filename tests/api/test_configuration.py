import pytest

from muster.api.configuration import KubeSchedulerConfiguration
from muster.api.faults import InvalidSpec, parse


def configuration(**fields):
    head = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return parse(KubeSchedulerConfiguration, head | fields)


@pytest.mark.parametrize("profiles", [[], [{}]])
def test_a_lone_profile_is_the_default_scheduler(profiles):
    assert list(configuration(profiles=profiles).profile_specs()) == ["default-scheduler"]


def test_the_top_level_is_folded_into_each_profile():
    specs = configuration(
        percentageOfNodesToScore=30,
        extenders=[{"urlPrefix": "https://extender.example.com", "tlsConfig": {"keyData": "c2VjcmV0"}}],
        profiles=[{"schedulerName": "a"}, {"schedulerName": "b", "percentageOfNodesToScore": 0}],
    ).profile_specs()

    assert {name: spec.percentage_of_nodes_to_score for name, spec in specs.items()} == {"a": 30, "b": 0}
    assert [spec.extenders[0].tls_config.key_data for spec in specs.values()] == ["c2VjcmV0"] * 2
    assert "c2VjcmV0" not in repr(specs)


def test_each_field_without_effect_gets_one_notice():
    notices = configuration(parallelism=16, enableProfiling=False, clientConnection={"qps": 50}).notices()
    assert [notice.split()[0] for notice in notices] == ["parallelism", "clientConnection.qps"]
    assert configuration().notices() == []


def test_zero_values_of_leader_election_mean_its_defaults():
    election = configuration(leaderElection={"leaseDuration": "0s", "resourceName": ""}).leader_election
    assert (election.lease_duration, election.resource_name) == (15, "muster")


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"profiles": [{"schedulerName": "a"}, {}]}, "profiles[1].schedulerName: is required"),
        (
            {"profiles": [{"schedulerName": "a"}] * 2},
            'profiles[1].schedulerName: "a" is the name of an earlier',
        ),
        ({"podInitialBackoffSeconds": 11}, "podMaxBackoffSeconds: must be at least podInitialBackoffSeconds"),
        ({"leaderElection": {"leaseDuration": "10s"}}, "leaderElection.leaseDuration: must be longer"),
        ({"leaderElection": {"retryPeriod": "10s"}}, "leaderElection.renewDeadline: must be longer"),
        ({"paralelism": 1}, 'paralelism: unknown field (did you mean "parallelism"?)'),
    ],
)
def test_faults(fields, fault):
    with pytest.raises(InvalidSpec) as refusal:
        configuration(**fields)
    assert str(refusal.value).startswith(fault)
