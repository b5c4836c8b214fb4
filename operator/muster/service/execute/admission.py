"""Asks admission beforehand, by dry runs, whether a preemption or a move could be carried through."""

import time
from collections.abc import Awaitable, Callable, Hashable
from functools import partial

from muster.kube.client import METADATA_ONLY, Client
from muster.kube.errors import ApiError, KubeError, is_transient
from muster.kube.resources import PODS
from muster.objects.pod import Pod
from muster.service.requests import persistently, post_binding, reread

_TRUSTED_SECONDS = 30.0
_MAX_TRUSTED = 4096
_VETOES = ("disruption budget", "PodDisruptionBudget", "denied the request")
"""The API server's words for a spent budget (429), a pod under two budgets (500), and a webhook's no."""


class EvictionRefused(KubeError):
    """A disruption budget, admission or RBAC has said no to an Eviction."""


class EvictionForbidden(EvictionRefused):
    """RBAC lets muster evict no pod, so trying others is pointless."""


class DryRuns:
    """A dry run costs the API server nearly as much as the write, so a yes stands briefly for like pods.

    Methods raise KubeError if the real request would fail.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._admitted: dict[Hashable, float] = {}
        """When each kind of request was last admitted."""

    def has_admitted(self, verb: str, pod: Pod) -> bool:
        """Whether the same was lately admitted for a pod that differs from this one only in name."""
        return (
            time.monotonic() < self._admitted.get(_likeness(verb, pod), -_TRUSTED_SECONDS) + _TRUSTED_SECONDS
        )

    def forget(self) -> None:
        """A write has been refused, so nothing is trusted any longer."""
        self._admitted.clear()

    async def bind(self, pod: Pod, node_name: str) -> None:
        await self._ask("bind", pod, partial(post_binding, self._client, pod, node_name, True))

    async def delete(self, pod: Pod) -> None:
        await self._ask("delete", pod, partial(delete_pod, self._client, pod, True))

    async def _ask(self, verb: str, pod: Pod, request: Callable[[], Awaitable[None]]) -> None:
        await request()
        if len(self._admitted) >= _MAX_TRUSTED:
            self.forget()
        self._admitted[_likeness(verb, pod)] = time.monotonic()


async def delete_pod(client: Client, pod: Pod, dry_run: bool = False) -> None:
    """It is no failure if the pod is gone already."""
    # With a body, the API server ignores the query. That is for audit logs, which show no body.
    options, query = (
        {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] * dry_run},
        {"dryRun": "All"} if dry_run else None,
    )
    path = PODS.path(pod.namespace, pod.name)
    try:
        await persistently(lambda: client.request("DELETE", path, options, query, accept=METADATA_ONLY))
    except ApiError as error:
        if error.status not in (404, 409):
            raise


async def evict_pod(client: Client, pod: Pod, dry_run: bool = False) -> None:
    """Post an Eviction. It is no failure if the pod is gone already. A refusal is never retried."""
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] * dry_run},
    }
    path, query = PODS.path(pod.namespace, pod.name, "eviction"), {"dryRun": "All"} if dry_run else None

    async def post() -> None:
        try:
            await client.request("POST", path, body, query, is_final=_is_veto)
        except ApiError as error:
            if error.status == 403 and 'cannot create resource "pods/eviction"' in error.message:
                raise EvictionForbidden(
                    "muster lacks the right to create pods/eviction; apply manifests/rbac.yaml"
                ) from error
            if _is_veto(error) or (is_refusal(error) and error.status not in (404, 409)):
                raise EvictionRefused(f"the eviction of {pod.key} was refused: {error}") from error
            raise

    try:
        await persistently(post)
    except ApiError as error:
        # A conflict may also be over the budget's status, and then the pod is still there.
        if error.status not in (404, 409) or await reread(client, pod):
            raise


def _is_veto(error: ApiError) -> bool:
    return any(each in error.message for each in _VETOES)


def is_refusal(error: ApiError) -> bool:
    """Whether admission or RBAC said no. A webhook chooses its own status, so the others are ruled out."""
    is_about_the_connection = error.status < 400 or error.status in (401, 408)
    return not (is_about_the_connection or is_transient(error))


def _likeness(verb: str, pod: Pod) -> Hashable:
    return verb, pod.shape, pod.controller, pod.priority, *pod.labels.items(), None, *pod.annotations.items()
