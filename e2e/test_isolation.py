"""Writes that hang in a real admission webhook hold up no write of another namespace."""

import pytest

from e2e.harness.drill import HIGH
from e2e.servers.webhook import SLOW, Webhook
from muster.kube.resources import PODS
from tests.builders import manifest, node, pod, pod_group

pytestmark = pytest.mark.sandbox_only

BINDINGS = ("CREATE", "pods/binding")
BEFORE_ANY_TIMEOUT = {"timeout": 25}
"""The API server gives up on the webhook after 30 s, so until then no write that hangs has made way."""


@pytest.fixture
def webhook(cluster):
    with Webhook() as webhook:
        yield webhook


@pytest.fixture
def hang(cluster, webhook):
    def hang(namespaces, *rules):
        cluster.create(*(manifest("v1", "Namespace", name, labels=SLOW) for name in namespaces))
        cluster.create(webhook.configuration(("CREATE", "pods"), *rules))

        def is_in_force():
            probe = pod("probe", namespace=namespaces[0])
            cluster.run(cluster.client.create(PODS, probe, params={"dryRun": "All"}))
            return webhook.asked

        cluster.wait(is_in_force)

    return hang


def hanging(webhook):
    """The namespace of each write that muster has in the webhook."""
    asked = list(webhook.asked)
    return [each["namespace"] for each in asked if each["userInfo"]["username"].endswith(":muster")]


def assert_others_are_served(cluster):
    cluster.create(pod("web"), pod("huge", cpu="1000"))
    cluster.wait_bound("web", **BEFORE_ANY_TIMEOUT)
    cluster.wait_unschedulable("huge", **BEFORE_ANY_TIMEOUT)
    cluster.wait(lambda: cluster.events("web", "Scheduled"), **BEFORE_ANY_TIMEOUT)


@pytest.mark.parametrize("tenants", [1, 6])
def test_bindings(cluster, webhook, hang, muster, tenants):
    namespaces = [f"slow-{number}" for number in range(tenants)]
    cluster.create(node("a", pods=1000))
    hang(namespaces, BINDINGS)
    cluster.create_many(pod(f"p-{n}", namespace=namespaces[n % tenants]) for n in range(400))
    cluster.wait(lambda: set(hanging(webhook)) == set(namespaces))
    assert_others_are_served(cluster)
    assert len(hanging(webhook)) <= 32 * tenants
    webhook.released.set()
    cluster.wait(lambda: sum(len(cluster.placements(each)) for each in namespaces) == 400)


def test_the_dry_run_of_a_large_gang(cluster, webhook, hang, muster):
    cluster.create(node("a", pods=1000))
    hang(["slow"], BINDINGS)
    cluster.create(pod_group("train", 300, namespace="slow"))
    cluster.create_many(pod(f"p-{n}", namespace="slow", group="train") for n in range(300))
    cluster.wait(lambda: hanging(webhook))
    assert_others_are_served(cluster)
    assert cluster.placements("slow") == {}


def test_statuses_and_events(cluster, webhook, hang, muster):
    cluster.create(node("a"))
    hang(["slow"], ("UPDATE", "pods/status"), ("CREATE", "events"))
    cluster.create_many(pod(f"p-{n}", namespace="slow", cpu="1000") for n in range(60))
    cluster.wait(lambda: hanging(webhook))
    assert_others_are_served(cluster)


def test_evictions(cluster, webhook, hang, muster):
    cluster.create(HIGH, node("a"), node("full", cpu="60"))
    hang(["slow"], ("DELETE", "pods"))
    cluster.create_many(pod(f"p-{n}", namespace="slow", cpu="1", node="full") for n in range(60))
    cluster.create(pod("urgent", cpu="60", priority_class="high"))
    cluster.wait(lambda: hanging(webhook))
    assert_others_are_served(cluster)


def test_a_namespace_whose_bindings_hang_can_still_be_preempted(cluster, webhook, hang, muster, kubelet):
    cluster.create(HIGH, node("a", cpu="1"))
    hang(["slow"], BINDINGS)
    cluster.create(pod("low", namespace="slow", cpu="1", node="a"))
    cluster.create_many(pod(f"p-{n}", namespace="slow") for n in range(60))
    cluster.wait(lambda: hanging(webhook))
    cluster.create(pod("urgent", cpu="1", priority_class="high"))
    cluster.wait_bound("urgent", **BEFORE_ANY_TIMEOUT)
