import pytest

from muster.kube.errors import ApiError, Unreachable, explain
from muster.kube.resources import POD_GROUPS, RESOURCE_SLICES


@pytest.mark.parametrize(
    ("body", "retry_after", "expected"),
    [
        (b'{"code": 429, "reason": "Busy", "message": "two\\nlines"}', None, ("Busy", "two lines", None)),
        (b"Too many requests.\n", b"2", ("", "Too many requests.", 2)),
        (b"\xff[]", b"Fri, 25 Dec 2026 08:00:00 GMT", ("", "", None)),
    ],
)
def test_any_reply_becomes_an_error(body, retry_after, expected):
    error = ApiError.from_reply(429, body, retry_after)
    assert (error.reason, error.message, error.retry_after) == expected


@pytest.mark.parametrize(
    ("error", "resource", "cure"),
    [
        (Unreachable("cannot reach it"), None, "check that the cluster is up"),
        (ApiError(401, "", ""), None, "log in again"),
        (ApiError(403, "", "pods is forbidden"), None, "pods is forbidden; grant it with RBAC"),
        (ApiError(404, "", ""), POD_GROUPS, "kubectl apply -k crds"),
        (ApiError(404, "", ""), RESOURCE_SLICES, "does not serve resourceslices.resource.k8s.io v1"),
        (ApiError(404, "", 'pods "a" not found'), None, '404: pods "a" not found'),
    ],
)
def test_explanations_name_the_cure(error, resource, cure):
    assert cure in explain(error, resource)
