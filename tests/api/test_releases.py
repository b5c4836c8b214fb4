import pytest

from muster.api.releases import BASELINE, NEWEST, Behaviour, Release
from muster.plugins.registry import built_in
from tests.world import World


@pytest.mark.parametrize(
    ("info", "minor"),
    [
        ({"major": "1", "minor": "34", "gitVersion": "v1.34.3"}, 34),
        ({"major": "1", "minor": "35+", "gitVersion": "v1.35.2-eks-4096722"}, 35),
        ({"major": "", "minor": "", "gitVersion": "v1.36.1+k3s1"}, 36),
        ({"major": "1", "minor": "37", "emulationMajor": "1", "emulationMinor": "36"}, 36),
    ],
)
def test_a_server_says_its_release(info, minor):
    assert Release.of_server(info) == Release(minor)


@pytest.mark.parametrize("version", ["1.36", "v1.36", "1.36.3", "v1.36.0-rc.1", "1.36+", " 1.36 "])
def test_a_version_is_read_as_people_write_it(version):
    assert Release.parse(version) == Release(36)


@pytest.mark.parametrize("version", ["", "36", "latest", "2.0", "1.", "1.36x", "1.3600"])
def test_anything_else_is_refused(version):
    with pytest.raises(ValueError, match="is not a Kubernetes version"):
        Release.parse(version)


def test_every_behaviour_begins_between_the_baseline_and_the_newest():
    assert not any(map(BASELINE.has, Behaviour))
    assert all(map(NEWEST.has, Behaviour))


def test_a_release_that_muster_does_not_know_is_taken_for_the_nearest():
    assert [Release(minor).followed for minor in (29, 36, 99)] == [BASELINE, Release(36), NEWEST]
    assert NEWEST.caveat is None
    assert "1.99 is newer than muster knows" in Release(99).caveat


def test_the_default_plugins_follow_the_release():
    def defaults(minor):
        return {ref.name: ref.weight for ref in built_in(release=Release(minor)).defaults}

    assert defaults(29) == defaults(34)
    assert "NodeDeclaredFeatures" in defaults(36).keys() - defaults(35).keys()
    assert list(defaults(36))[2:4] == ["NodeUnschedulable", "NodeName"]
    assert list(defaults(37))[2:4] == ["NodeName", "NodeUnschedulable"]


@pytest.mark.parametrize(("minor", "weight"), [(34, None), (35, 2)])
def test_devices_are_scored_from_1_35(minor, weight):
    assert (
        World(release=Release(minor)).scheduler.frameworks["muster"].weights.get("DynamicResources") == weight
    )


def test_plugins_are_told_the_release():
    assert World(release=Release(36)).scheduler.frameworks["muster"].handle.release == Release(36)
