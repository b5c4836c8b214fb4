"""What the Client needs of whatever carries a request to the API server."""

from collections.abc import AsyncGenerator, Callable
from typing import Protocol

from msgspec import Struct

USER_AGENT = "muster"
CONNECT_TIMEOUT = 5.0


class Request(Struct, frozen=True, gc=False):
    method: str
    target: str
    """The path and the query, quoted."""
    body: bytes
    content_type: str
    accept: str
    timeout: float


class Reply(Struct, frozen=True, gc=False):
    status: int
    body: bytes
    date: bytes | None
    retry_after: bytes | None


class Transport(Protocol):
    async def send(self, request: Request, last_check: Callable[[Request], None]) -> Reply:
        """Raises OSError or aiohttp.ClientError if no whole reply comes in time.

        `last_check` is called as late as can be before the request leaves, and may raise to stop it.
        """

    def stream(self, request: Request) -> AsyncGenerator[Reply, None]:
        """A success in pieces, the first as soon as its head has come. Any other reply comes whole.

        The request's timeout is for each silence.
        """

    def close_idle(self) -> None:
        """Drop the connections that carry no request."""

    async def close(self) -> None: ...
