"""Fixtures for tests against a real API server: one for each pytest worker, wiped after each test.

    def test_a_pod_is_bound(cluster, muster):
        cluster.create(node("a"), pod("web", cpu="1"))       # from tests.builders
        assert cluster.wait_bound("web") == "a"

Fixtures. Only what a test names is running during it.

    cluster               the API, as below. It has the CRDs and muster's RBAC, and no nodes
    muster                a ready `muster run` under the shipped ServiceAccount. Consecutive tests share it,
                          so prefer it, keep such tests together, and do not signal it
    start_muster          start_muster(*flags, kubeconfig=None, env=None): a process of the test's own. It
                          returns at once. Flags override --leader-elect=false --secure-port=0
    kube_scheduler        the real one, ready and shared likewise, serving `default-scheduler`
    start_kube_scheduler  start_kube_scheduler(*flags, config=None); `config` adds to its configuration
    kubelet               runs, ends and removes bound pods, as docs/sandbox.md describes
    controllers           kube-controller-manager: Jobs, Deployments, volumes, claims, disruption budgets
    released_install      the CRDs and RBAC of the last release, in place of the current ones
    control_plane         stop_api_server(), start_api_server(), restart_api_server(), url, port, ca_file,
                          write_kubeconfig(user, token, server=None), binaries.path(program),
                          workspace.spawn(name, command)

A process has pid, running, returncode, logs(), signal(number), terminate() -> exit code, kill(), wait().
The schedulers' logs and the cluster's pods, groups, profiles, queues and Events are shown on failure.

`cluster` takes and gives dicts, and raises muster.kube.errors.ApiError. A kind is a name such as "Pod" or
a muster.kube.resources.Resource. The namespace is "default" unless given; `list` covers all.

    create(*manifests)  apply(*manifests)  create_many(manifests)
    get(kind, name) -> dict | None         list(kind, namespace=None, labels="a=b")
    patch(kind, name, patch, type="merge", subresource=None)
    delete(kind, name, grace_seconds=0)    request(method, path, body) -> bytes
    kubectl(*arguments, input=None, check=True)                serves(api_version)
    placements() -> {pod: node}            status(kind, name)  condition(kind, name, type)
    pod_scheduled(name)                    events(name=None, reason=None, kind="Pod")
    wait(condition, timeout=30)            its first true value; KeyError or a failed assert means not yet
    wait_bound(*names)                     the node of one pod, or {pod: node} for several
    wait_unschedulable(name, saying="")    the message
    wait_for_scheduler(name="muster")      it is up and has seen earlier pods; leaves a canary's Event
    check(schedulers=["muster"])           the independent checker finds nothing; checker() gives one look
    kubeconfig (the admin's)  muster_kubeconfig  muster_token  client (async)  run(coroutine)

For an API server with other flags: `with Stage(api_server_flags=[...]) as stage:` has `stage.cluster`.
`Stage(newer_features=True)` turns on what releases after 1.34 have on by default, for kube-scheduler too.

MUSTER_E2E_KUBECONFIG names an outside cluster to use in place of the sandbox, with one worker. It must be
disposable: its nodes are cordoned for the session, and whatever appears in it during a test is deleted.
`muster`, `kube_scheduler` and `controllers` then mean those that the cluster runs, and are None. Tests that
are marked `sandbox_only`, or that start or stop processes, are skipped.
"""

import os

import pytest

from e2e.harness.stage import Stage
from muster.kube.errors import KubeError
from muster.sandbox.binaries import DEFAULT_VERSION
from tests.compatibility.surface import RELEASED

OUTSIDE = os.environ.get("MUSTER_E2E_KUBECONFIG")
CURRENT_RELEASE = DEFAULT_VERSION.rpartition(".")[0]
IS_CURRENT_RELEASE = CURRENT_RELEASE in (os.environ.get("MUSTER_KUBERNETES_VERSION") or DEFAULT_VERSION)
NEED_A_SANDBOX = {"control_plane", "start_muster", "start_kube_scheduler", "released_install"}
FAILED = pytest.StashKey[bool]()
STAGE = pytest.StashKey[Stage]()


def pytest_configure(config):
    config.addinivalue_line("markers", "sandbox_only: cannot run against MUSTER_E2E_KUBECONFIG")
    config.addinivalue_line("markers", "current_release: needs the Kubernetes release that muster follows")
    if OUTSIDE and (config.getoption("numprocesses", None) or 0) > 1:
        raise pytest.UsageError("workers cannot share the cluster of MUSTER_E2E_KUBECONFIG: pass -n 0")


def pytest_runtest_setup(item):
    if OUTSIDE and (item.get_closest_marker("sandbox_only") or NEED_A_SANDBOX & set(item.fixturenames)):
        pytest.skip("needs the sandbox")
    if item.get_closest_marker("current_release") and not IS_CURRENT_RELEASE:
        pytest.skip(f"needs Kubernetes {CURRENT_RELEASE}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (stage := item.stash.get(STAGE, None)):
        item.stash[FAILED] = True
        report.sections += stage.logs()
        try:
            report.sections.append(("cluster", stage.cluster.describe()))
        except KubeError as error:
            report.sections.append(("cluster", str(error)))
    return report


@pytest.fixture(scope="session")
def stage():
    with Stage(OUTSIDE) as stage:
        yield stage


@pytest.fixture
def cluster(stage, request):
    request.node.stash[STAGE] = stage
    stage.prepare(request.fixturenames)
    yield stage.cluster
    stage.tidy(failed=request.node.stash.get(FAILED, False))


@pytest.fixture
def muster(stage, cluster):
    return None if OUTSIDE else stage.shared("muster", stage.start_muster, "muster")


@pytest.fixture
def start_muster(stage, cluster):
    return lambda *flags, **options: stage.adopt(stage.start_muster(*flags, **options))


@pytest.fixture
def kube_scheduler(stage, cluster):
    if OUTSIDE:
        return None
    return stage.shared("kube_scheduler", stage.plane.start_kube_scheduler, "default-scheduler")


@pytest.fixture
def start_kube_scheduler(stage, cluster):
    return lambda *flags, **options: stage.adopt(stage.plane.start_kube_scheduler(*flags, **options))


@pytest.fixture
def kubelet(cluster):
    """`cluster` starts it for the tests that name it."""


@pytest.fixture
def controllers(cluster):
    """`cluster` starts them for the tests that name them."""


@pytest.fixture
def control_plane(cluster):
    return cluster.plane


@pytest.fixture
def released_install(cluster):
    """The CRDs and RBAC of the last release. Deleting a CRD has the stage install the current ones again."""
    for path in [*RELEASED.glob("*.muster.dev.yaml"), RELEASED / "rbac.yaml"]:
        cluster.kubectl("replace", "-f", str(path))
    yield
    for path in [*RELEASED.glob("*.muster.dev.yaml"), RELEASED / "rbac.yaml"]:
        cluster.kubectl("delete", "-f", str(path))
