"""Asks the volume controller to make promises true, and waits until it has."""

from collections.abc import Callable, Sequence

from muster.framework import Api, RequestFailed, Watch
from muster.objects.wire import Json
from muster.plugins.volumes.objects import CLAIMS, SELECTED_NODE, VOLUMES, Claim, Volume
from muster.plugins.volumes.storage import Promise, Storage
from muster.state.arrays import only

_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_TRIES = 5


class BindingFailed(Exception):
    def __init__(self, cause: str) -> None:
        super().__init__(f"binding volumes: {cause}")


async def keep(
    promises: Sequence[Promise], node_name: str, storage: Storage, api: Api, timeout: float
) -> None:
    """Nothing is taken back on failure: a volume may hold data from the moment that it is bound."""
    try:
        waiting = {promise: await _request(promise, storage, api) for promise in promises}

        def all_kept() -> bool:
            for promise, version in list(waiting.items()):
                if _is_kept(promise, version, node_name, storage):
                    del waiting[promise]
            return not waiting

        await api.until(all_kept, timeout)
    except TimeoutError:
        name = next(iter(waiting)).claim.name
        raise BindingFailed(f'persistentvolumeclaim "{name}" was not bound within {timeout:g}s') from None
    except RequestFailed as error:
        raise BindingFailed(str(error)) from None


async def _request(promise: Promise, storage: Storage, api: Api) -> int:
    """Returns the resourceVersion from which on the volume, or else the claim, shows the request."""
    claim = _claim(promise, storage)

    def set_aside(manifest: Json) -> bool:
        volume = Volume.parse(manifest)
        if volume.claim_ref == (claim.key, claim.uid):
            return False
        if volume.is_available:
            manifest["metadata"].setdefault("annotations", {})[_BOUND_BY_CONTROLLER] = "yes"
        elif not volume.is_set_aside_for(claim):
            raise BindingFailed(f'persistentvolume "{volume.name}" is no longer available')
        reference = {"apiVersion": "v1", "kind": CLAIMS.kind, "uid": claim.uid, **claim.key._asdict()}
        manifest["spec"]["claimRef"] = reference
        return True

    def select_node(manifest: Json) -> bool:
        current = Claim.parse(manifest)
        if current.uid != claim.uid or current.volume_name or current.selected_node is not None:
            return False  # Another was first. The wait will show whether the outcome suits this pod.
        manifest["metadata"].setdefault("annotations", {})[SELECTED_NODE] = promise.node_name
        return True

    if promise.volume_name:
        stored = await _update(api, VOLUMES, "", promise.volume_name, set_aside)
    else:
        stored = await _update(api, CLAIMS, *claim.key, select_node)
    return int(stored["metadata"]["resourceVersion"])


async def _update(api: Api, kind: Watch, namespace: str, name: str, change: Callable[[Json], bool]) -> Json:
    """`change` says whether it changed anything. It is given the latest version again after a conflict."""
    for _ in range(_TRIES):
        manifest = await api.get(kind.api_version, kind.kind, namespace, name)
        try:
            return await api.replace(manifest) if change(manifest) else manifest
        except RequestFailed as error:
            if error.status != 409:
                raise
    raise BindingFailed(f'{kind.kind.lower()} "{name}" keeps changing')


def _is_kept(promise: Promise, version: int, node_name: str, storage: Storage) -> bool:
    claim = _claim(promise, storage)
    if claim.is_bound:
        volume, info = storage.volumes.get(claim.volume_name), storage.nodes.find(node_name)
        if volume and not (info and storage.able_to_mount(volume, only(info.row))[0]):
            raise BindingFailed(
                f'the node affinity of persistentvolume "{volume.name}" excludes node "{node_name}"'
            )
        return volume is not None
    if promise.volume_name:
        volume = storage.volumes.get(promise.volume_name)
        if volume is None or (int(volume.resource_version) >= version and not volume.is_set_aside_for(claim)):
            raise BindingFailed(f'persistentvolume "{promise.volume_name}" is no longer available')
    elif int(claim.resource_version) >= version and claim.selected_node is None and not claim.volume_name:
        # This is how a provisioner asks for another node.
        raise BindingFailed(f'provisioning failed for PVC "{claim.key.name}"')
    return False


def _claim(promise: Promise, storage: Storage) -> Claim:
    claim = storage.claims.get(promise.claim)
    if claim is None or claim.uid != promise.claim_uid or claim.is_deleted:
        raise BindingFailed(f'persistentvolumeclaim "{promise.claim.name}" was deleted')
    return claim
