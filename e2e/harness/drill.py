"""Real muster processes that a test can harm, and the independent verdict on what they did."""

import asyncio
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from e2e.checker.placements import was_evicted
from e2e.harness.endpoint import Endpoint
from e2e.harness.identity import NAMESPACE
from e2e.servers.proxy import Proxy
from muster.kube.reflector import Reflector
from muster.kube.resources import PODS
from muster.sandbox.workspace import Process
from tests.builders import node, pod, pod_group, priority_class

BINDING = ("POST", "/binding$")
EVICTION = ("DELETE", "/pods/")
HIGH = priority_class("high", 1000)
ELECTED = ("--leader-elect=true",)
QUICKLY_ELECTED = (
    *ELECTED,
    "--leader-elect-lease-duration=5s",
    "--leader-elect-renew-deadline=4s",
    "--leader-elect-retry-period=500ms",
)


@dataclass
class Replica:
    process: Process
    proxy: Proxy
    endpoint: Endpoint


class Witness:
    """Remembers evicted pods, which the API server forgets. It is a reflector's sink."""

    def __init__(self):
        self.victims = {}

    def updated(self, pod):
        if was_evicted(pod):
            self.victims.setdefault(pod["metadata"]["uid"], pod)

    deleted = updated

    def listed(self, uids):
        pass

    async def drained(self):
        pass


class Drill(ExitStack):
    def __init__(self, cluster, start_muster):
        super().__init__()
        self._cluster = cluster
        self._start_muster = start_muster
        self._replicas = []
        self._witness = Witness()

        async def watch():
            return asyncio.create_task(Reflector(cluster.client, PODS, dict, self._witness).run())

        watching = cluster.run(watch())
        self.callback(watching.get_loop().call_soon_threadsafe, watching.cancel)

    def proxy(self):
        return self.enter_context(Proxy(self._cluster.muster_kubeconfig))

    def launch(self, *flags, proxy=None, env=None):
        """Returns at once. Pass a `proxy` whose faults must be in place from the start."""
        proxy, endpoint = proxy or self.proxy(), Endpoint(self._cluster.plane.admin_token)
        process = self._start_muster(*endpoint.flags, *flags, kubeconfig=proxy.kubeconfig, env=env)
        self.callback(process.kill)
        self._replicas.append(Replica(process, proxy, endpoint))
        return self._replicas[-1]

    def start(self, *flags, **options):
        """Returns when the replica is ready."""
        replica = self.launch(*flags, **options)

        def ready():
            replica.process.ensure_running()
            return replica.endpoint.probe("/readyz") == 200

        self._cluster.wait(ready, timeout=60)
        return replica

    def start_pair(self, *flags):
        """A leader and a standby."""
        leader = self.start(*flags)
        self._cluster.wait(self.lease_holder)
        return leader, self.start(*flags)

    def lease_holder(self):
        return (self._cluster.get("Lease", "muster", NAMESPACE) or {"spec": {}})["spec"].get("holderIdentity")

    def evicted(self):
        return sorted(victim["metadata"]["name"] for victim in list(self._witness.victims.values()))

    def check(self):
        """Call it when every preemptor is bound."""
        self._cluster.check()
        assert not list(self._cluster.checker().needless_evictions(list(self._witness.victims.values())))
        for replica in self._replicas:
            assert "Traceback" not in replica.process.logs()


@pytest.fixture
def drill(cluster, start_muster):
    with Drill(cluster, start_muster) as drill:
        yield drill


def slots(count):
    """Nodes that each have room for one pod of one CPU."""
    return [node(f"node-{number}", cpu="1") for number in range(count)]


def gang(name, size, **fields):
    """A PodGroup and all its members, which take a slot each."""
    return [
        pod_group(name, size),
        *(pod(each, cpu="1", group=name, **fields) for each in members(name, size)),
    ]


def members(name, size):
    return [f"{name}-{number}" for number in range(size)]


def full_cluster(size):
    """Slots that each hold a pod of no priority, and the PriorityClass `high`."""
    tenants = (pod(f"low-{number}", cpu="1", node=f"node-{number}") for number in range(size))
    return [HIGH, *slots(size), *tenants]
