import pytest

from muster.errors import UserError
from muster.kube.resources import NODES, POD_GROUPS, PODS, for_kind


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (PODS.path(), "/api/v1/pods"),
        (PODS.path("a", "b", "binding"), "/api/v1/namespaces/a/pods/b/binding"),
        (NODES.path("ignored", "n"), "/api/v1/nodes/n"),
        (POD_GROUPS.path("a"), "/apis/scheduling.muster.dev/v1alpha1/namespaces/a/podgroups"),
        (PODS.path("a b", "x/y?z\r\n"), "/api/v1/namespaces/a%20b/pods/x%2Fy%3Fz%0D%0A"),
    ],
)
def test_paths(path, expected):
    assert path == expected


@pytest.mark.parametrize("name", ["", ".", ".."])
def test_a_name_never_addresses_the_collection(name):
    with pytest.raises(UserError, match="not the name of an object"):
        PODS.path("default", name)


def test_kinds_are_found_by_group_and_version():
    assert for_kind("scheduling.muster.dev/v1alpha1", "PodGroup") is POD_GROUPS
    with pytest.raises(UserError, match="'Pod' of 'v2'"):
        for_kind("v2", "Pod")
