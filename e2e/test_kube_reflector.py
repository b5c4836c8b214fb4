"""List + watch against a real API server, through every way that a watch can fail."""

import msgspec
import pytest

from e2e.harness.rig import Rig
from muster.errors import UserError
from muster.kube import reflector
from muster.kube.reflector import Reflector
from muster.kube.resources import CONFIG_MAPS, DEVICE_CLASSES, PODS, Resource
from tests.builders import manifest, pod

WIDGETS = Resource("example.com", "v1", "widgets", "Widget", namespaced=False)


@pytest.fixture
def rig(cluster, control_plane):
    with Rig(cluster) as rig:
        yield rig


class Store:
    """A sink that keeps what it is told."""

    def __init__(self, rig, resource=PODS, decoded_type=dict, client=None, **options):
        self.objects = {}
        self.lists = []
        self.reflector = Reflector(client or rig.client, resource, decoded_type, self, **options)
        self.running = rig.start(self.reflector.run())

    def names(self):
        assert self.lists
        return {obj["metadata"]["name"] for obj in list(self.objects.values())}

    def updated(self, obj):
        obj = obj if isinstance(obj, dict) else msgspec.to_builtins(obj)
        self.objects[obj["metadata"]["uid"]] = obj

    def deleted(self, obj):
        del self.objects[obj["metadata"]["uid"]]

    def listed(self, uids):
        self.objects = {uid: obj for uid, obj in self.objects.items() if uid in uids}
        self.lists.append(uids)

    async def drained(self):
        pass


def test_pages_then_changes_arrive_even_if_the_continue_token_expires(cluster, rig, monkeypatch):
    monkeypatch.setattr(reflector, "PAGE_SIZE", 2)
    cluster.create(*map(pod, "abcde"), pod("unselected", node="n"))
    expired = rig.proxy.fail("GET", "/pods", status=410, after=1)
    store = Store(rig, field_selector="spec.nodeName=")
    cluster.wait(lambda: store.names() == set("abcde"))
    assert expired.struck[0].query["continue"]
    cluster.create(pod("f"))
    cluster.delete("Pod", "a")
    cluster.wait(lambda: store.names() == set("bcdef"))
    assert [len(uids) for uids in store.lists] == [5]


@pytest.mark.parametrize(("page_bytes", "limits"), [(1, [1] * 10), (10**6, [1, 8, 8])])
def test_pages_grow_while_their_objects_are_small(cluster, rig, monkeypatch, page_bytes, limits):
    monkeypatch.setattr(reflector, "PAGE_SIZE", 1)
    monkeypatch.setattr(reflector, "_PAGE_BYTES", page_bytes)
    cluster.create(*map(pod, "abcdefghij"))
    store = Store(rig)
    cluster.wait(lambda: store.names() == set("abcdefghij"))
    assert [int(each.query["limit"]) for each in rig.proxy.seen() if "limit" in each.query] == limits


@pytest.mark.parametrize(("fault", "lists"), [("cut", 1), ("silence", 1), ("expire", 2)])
def test_what_changed_while_a_watch_was_broken_is_caught_up(cluster, rig, fault, lists):
    cluster.create(pod("old"))
    store = Store(rig, watch_seconds=2)
    cluster.wait(rig.proxy.watching)
    getattr(rig.proxy, f"{fault}_watches")()
    gap = rig.proxy.hold("GET", "/pods")
    cluster.delete("Pod", "old")
    cluster.create(pod("new"))
    gap.wait()
    gap.lift()
    cluster.wait(lambda: store.names() == {"new"} and len(store.lists) == lists)


def test_a_restart_of_the_api_server_is_survived(cluster, control_plane, rig):
    cluster.create(pod("old"))
    store = Store(rig, client=rig.connect(cluster.muster_kubeconfig))
    cluster.wait(lambda: store.names() == {"old"})
    control_plane.restart_api_server()
    cluster.delete("Pod", "old")
    cluster.create(pod("new"))
    cluster.wait(lambda: store.names() == {"new"})


def test_a_nine_megabyte_line_arrives_whole(cluster, rig):
    store = Store(rig)
    cluster.wait(rig.proxy.watching)
    huge = pod("huge")
    huge["spec"]["containers"][0]["args"] = ["<" * 1_500_000]
    cluster.create(huge, pod("next"))
    cluster.wait(lambda: store.names() == {"huge", "next"})
    assert len(next(iter(store.objects.values()))["spec"]["containers"][0]["args"][0]) == 1_500_000


def test_nesting_too_deep_for_the_decoder_stops_nothing(cluster, rig):
    def create(name):
        config = {"opaque": {"driver": "example.com", "parameters": {"deep": "DEEP"}}}
        device_class = manifest(DEVICE_CLASSES.api_version, "DeviceClass", name, spec={"config": [config]})
        body = msgspec.json.encode(device_class).replace(b'"DEEP"', b"[" * 4000 + b"]" * 4000)
        cluster.request("POST", DEVICE_CLASSES.path(), body)

    if not cluster.serves(DEVICE_CLASSES.api_version):
        pytest.skip("needs resource.k8s.io/v1")
    create("listed")
    store = Store(rig, DEVICE_CLASSES)
    cluster.wait(rig.proxy.watching)
    create("watched")
    cluster.wait(lambda: store.names() == {"listed", "watched"})


class Spec(msgspec.Struct, rename="camel"):
    hostname: None = None


class PodWithoutHostname(msgspec.Struct):
    metadata: dict
    spec: Spec


def test_an_undecodable_object_is_skipped_but_counts_as_listed(cluster, rig, caplog):
    uid = cluster.create(pod("bad", hostname="x"))["metadata"]["uid"]
    store = Store(rig, decoded_type=PodWithoutHostname)
    cluster.wait(rig.proxy.watching)
    cluster.create(pod("worse", hostname="x"), pod("good"))
    cluster.wait(lambda: store.names() == {"good"})
    assert store.lists == [{uid}]
    assert uid in caplog.text
    cluster.delete("Pod", "bad")
    cluster.wait(lambda: uid not in store.lists[-1])


def test_an_optional_kind_comes_and_goes(cluster, rig, monkeypatch):
    monkeypatch.setattr(reflector, "_POLL_SECONDS", 0.1)
    store = Store(rig, WIDGETS, client=rig.connect(cluster.kubeconfig), optional=True)
    cluster.wait(lambda: store.lists == [set()])
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": WIDGETS.group,
        "scope": "Cluster",
        "names": {"kind": WIDGETS.kind, "plural": WIDGETS.plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    cluster.create(manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", str(WIDGETS), spec=spec))
    cluster.wait(lambda: store.reflector.served)
    cluster.request("POST", WIDGETS.path(), manifest(WIDGETS.api_version, WIDGETS.kind, "w"))
    cluster.wait(lambda: store.names() == {"w"})
    cluster.delete("CustomResourceDefinition", str(WIDGETS))
    cluster.wait(lambda: not store.reflector.served)
    assert store.names() == set()
    assert not store.running.done()


def test_a_passing_403_does_not_empty_a_kind(cluster, rig):
    cluster.create(pod("web"))
    store = Store(rig, optional=True)
    cluster.wait(rig.proxy.watching)
    forbidden = rig.proxy.fail("GET", "/pods", status=403, times=2)
    rig.proxy.cut_watches()
    forbidden.wait(2)
    assert store.names() == {"web"}


def test_a_required_kind_that_cannot_be_listed_is_explained(cluster, rig):
    with pytest.raises(UserError, match=r"missing permission: .*cannot list resource \"configmaps\""):
        Store(rig, CONFIG_MAPS).running.result(30)
    with pytest.raises(UserError, match=r"does not serve widgets\.example\.com"):
        Store(rig, WIDGETS, client=rig.connect(cluster.kubeconfig)).running.result(30)
    forbidden_but_optional = Store(rig, CONFIG_MAPS, optional=True)
    cluster.wait(lambda: forbidden_but_optional.lists == [set()])
