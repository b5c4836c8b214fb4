import asyncio

import pytest
from prometheus_client import CollectorRegistry

from muster.api.releases import NEWEST, Release
from muster.kube.errors import Unreachable
from muster.service.release import ReleaseMonitor

AWAY = "away"


class Exhausted(Exception):
    pass


@pytest.fixture(autouse=True)
def without_pauses(monkeypatch):
    monkeypatch.setattr("muster.service.release.POLL_SECONDS", 0)


def restarts(monitor, minors):
    """Whether the monitor asks for a restart while the server gives these answers."""
    answers = list(minors)

    async def ask():
        if not answers:
            raise Exhausted
        if (minor := answers.pop(0)) == AWAY:
            raise Unreachable("away")
        return minor and Release(minor)

    try:
        asyncio.run(monitor.until_changed(ask))
    except Exhausted:
        return False
    return True


@pytest.mark.parametrize(
    ("start", "answers", "expected"),
    [
        pytest.param(35, [35] * 9, False, id="no change"),
        pytest.param(35, [36] * 4, True, id="upgraded"),
        pytest.param(36, [35] * 4, True, id="rolled back"),
        pytest.param(35, [36, 36, 36, 35] * 3, False, id="half upgraded"),
        pytest.param(35, [36, AWAY, 36, AWAY, 36, 36], True, id="away at times"),
        pytest.param(33, [34] * 9, False, id="nothing differs"),
        pytest.param(35, [None] * 9, False, id="no longer says"),
    ],
)
def test_it_restarts_once_the_server_has_settled_on_other_rules(start, answers, expected):
    assert restarts(ReleaseMonitor(Release(start), None, CollectorRegistry()), answers) is expected


def test_a_pinned_release_stays():
    monitor = ReleaseMonitor(Release(35), Release(34), CollectorRegistry())
    assert not restarts(monitor, [36] * 9)
    assert monitor.release == Release(34)


def test_a_server_newer_than_muster_is_reported_once(caplog):
    registry = CollectorRegistry()
    monitor = ReleaseMonitor(NEWEST, None, registry)
    monitor.announce()
    assert registry.get_sample_value("muster_kubernetes_release_unknown") == 0
    assert not restarts(monitor, [99] * 20)
    assert caplog.text.count("1.99, which is newer than muster knows") == 1
    assert registry.get_sample_value("muster_kubernetes_release_unknown") == 1
    labels = {"server": "1.99", "followed": str(NEWEST)}
    assert registry.get_sample_value("muster_kubernetes_release_info", labels) == 1
