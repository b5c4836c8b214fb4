"""A short version of the run of `make parity` that has the newer feature gates on."""

import pytest

from e2e.harness.stage import Stage
from e2e.parity.campaign import compare, newer_registry

pytestmark = [pytest.mark.sandbox_only, pytest.mark.current_release]


@pytest.fixture(scope="module")
def stage():
    with Stage(newer_features=True) as stage:
        yield stage


def play(cluster, only):
    return compare(cluster, newer_registry(), 20, only=only, is_newer=True, pods=20, replays=5)


# Binding conditions are left to the full run, because kube-scheduler takes five seconds over each.
@pytest.mark.parametrize(
    ("only", "rules"),
    [
        ("taints", {"device taints", "taint rules", "tolerations"}),
        ("partitions", {"shared counters"}),
        ("shares", {"shared devices", "capacity requests", "request policies"}),
        ("extended", {"extended resources"}),
    ],
)
def test_the_schedulers_agree_on_devices(cluster, only, rules):
    tally = play(cluster, only)
    assert rules <= set(+tally.decided), str(tally)


def test_the_schedulers_agree_on_storage_scores(cluster):
    assert play(cluster, "capacities").scored["VolumeBinding"]
