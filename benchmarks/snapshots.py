"""Loads a scene into etcd once, so that every run can start from a copy of the same data."""

import base64
import hashlib
import itertools
import uuid
from collections.abc import Iterator
from pathlib import Path

import aiohttp
import msgspec

from benchmarks.scene import BACKGROUND, BACKLOG, Replicas, Scene, manifest, node_name
from muster.kube.client import Client
from muster.kube.credentials import load_credentials
from muster.kube.resources import PODS
from muster.sandbox import lifecycle
from muster.sandbox.binaries import find_binaries
from muster.sandbox.control_plane import ETCD_SOCKET, ControlPlane
from muster.sandbox.install import create_all, for_each, install_crds

PROTOBUF = "application/vnd.kubernetes.protobuf"
PUTS_PER_TRANSACTION = 128  # etcd's limit
PLACEHOLDER = 999_999


async def snapshot_of(scene: Scene, folder: Path) -> Path:
    """Named after what it holds, so one that `folder` has already is never stale."""
    content = msgspec.json.encode([scene, str(find_binaries().folder)])
    snapshot = folder / hashlib.sha256(content).hexdigest()[:16]
    if not snapshot.exists():
        with ControlPlane(api_server_flags=["--watch-cache=false"]) as plane:
            async with Client(load_credentials(plane.kubeconfig)) as client:
                await _load(scene, plane, client)
            partial = folder / f"partial-{uuid.uuid4().hex}"
            plane.save_snapshot(partial)
            partial.rename(snapshot)
    return snapshot


async def _load(scene: Scene, plane: ControlPlane, client: Client) -> None:
    await install_crds(client)
    await create_all(client, [manifest("v1", "Namespace", name, None) for name in (BACKLOG, BACKGROUND)])
    await create_all(client, scene.objects)
    await create_all(client, scene.pods)
    async with aiohttp.ClientSession(
        connector=aiohttp.UnixConnector(str(plane.directory / ETCD_SOCKET)), raise_for_status=True
    ) as etcd:

        async def put(requests: list[object]) -> None:
            async with etcd.post("http://localhost/v3/kv/txn", json={"success": requests}) as response:
                await response.read()

        for replicas in scene.running:
            await for_each(_transactions(replicas, await _stored_form(client, replicas)), put)


async def _stored_form(client: Client, replicas: Replicas) -> tuple[bytes, str]:
    """One running replica as the API server defaults and encodes it, and its UID."""
    name = replicas.name(PLACEHOLDER)
    pod = await client.create(PODS, replicas.manifest(PLACEHOLDER, node_name(PLACEHOLDER)))
    await client.patch(
        PODS, name, {"status": lifecycle.running_status(pod)}, BACKGROUND, subresource="status"
    )
    encoded = await client.request("GET", PODS.path(BACKGROUND, name), accept=PROTOBUF)
    await client.delete(PODS, name, BACKGROUND, grace_seconds=0)
    return encoded, pod["metadata"]["uid"]


def _transactions(replicas: Replicas, stored: tuple[bytes, str]) -> Iterator[list[object]]:
    """Copies go straight into etcd, which is many times quicker than through the API server.

    Each replaced string keeps its length, so the protobuf stays well formed.
    """
    encoded, uid = stored

    def put(index: int, node: str) -> object:
        value = (
            encoded.replace(replicas.name(PLACEHOLDER).encode(), replicas.name(index).encode())
            .replace(node_name(PLACEHOLDER).encode(), node.encode())
            .replace(uid.encode(), str(uuid.uuid4()).encode())
        )
        key = f"/registry/pods/{BACKGROUND}/{replicas.name(index)}".encode()
        return {
            "requestPut": {"key": base64.b64encode(key).decode(), "value": base64.b64encode(value).decode()}
        }

    puts = itertools.starmap(put, enumerate(replicas.nodes))
    while batch := list(itertools.islice(puts, PUTS_PER_TRANSACTION)):
        yield batch
