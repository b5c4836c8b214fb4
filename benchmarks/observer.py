"""Notes when each pod of the backlog is bound, at as little cost to the shared cores as possible.

It watches the unbound pods, so a bind arrives as DELETED. It asks for metadata only, in protobuf: a watch
in JSON would share its encoding with muster's, and so be dearer in kube-scheduler's runs alone.
"""

import time
from collections.abc import Callable

from benchmarks.scene import BACKLOG
from muster.errors import UserError
from muster.kube.credentials import Credentials
from muster.kube.resources import PODS
from muster.kube.session import open_session

METADATA = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
MAGIC = b"k8s\0"


class Observer:
    def __init__(self, on_first_bind: Callable[[], None]) -> None:
        self.bound: dict[str, float] = {}  # when, by the pod's name, in order
        self.judged: set[str] = set()  # bound, or given a status
        self.writes: list[float] = []  # when each of those happened
        self._on_first_bind = on_first_bind

    async def watch(self, credentials: Credentials, version: str) -> None:
        url = credentials.server + PODS.path(BACKLOG)
        async with open_session(credentials) as session:
            while True:
                params = {"watch": "true", "fieldSelector": "spec.nodeName=", "resourceVersion": version}
                async with session.get(
                    url, params=params, headers={"Accept": METADATA}, timeout=None
                ) as reply:
                    if not reply.ok:
                        raise UserError(f"the observer's watch was answered with {reply.status}")
                    buffer = b""
                    async for chunk in reply.content.iter_any():
                        buffer += chunk
                        while len(buffer) >= (end := 4 + int.from_bytes(buffer[:4])):
                            version = self._note(buffer[4:end])
                            buffer = buffer[end:]

    def _note(self, event: bytes) -> str:
        """Returns the event's resourceVersion. The field numbers are from apimachinery's schema."""
        change = _field(event, 1)
        if change == b"ERROR":
            raise UserError("the observer fell too far behind the API server")
        envelope = _field(_field(event, 2), 1).removeprefix(MAGIC)
        metadata = _field(_field(envelope, 2), 1)
        name = _field(metadata, 1).decode()
        if change != b"ADDED":
            self.judged.add(name)
            self.writes.append(time.monotonic())
        if change == b"DELETED":
            self.bound[name] = time.monotonic()
            if len(self.bound) == 1:
                self._on_first_bind()
        return _field(metadata, 6).decode()


def _field(message: bytes, number: int) -> bytes:
    """A string or a nested message. Only such fields may come before it."""
    position = 0
    while True:
        tag, size, shift = message[position], 0, 0
        while True:
            position += 1
            size |= (message[position] & 0x7F) << shift
            shift += 7
            if message[position] < 0x80:
                break
        start, position = position + 1, position + 1 + size
        if tag >> 3 == number:
            return message[start:position]
