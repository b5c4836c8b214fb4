"""Where the API server is, and how to prove who we are for as long as the process lives."""

import asyncio
import logging
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf
from pathlib import Path

from yarl import URL

from muster.errors import UserError
from muster.kube.kubeconfig import Access, find_access
from muster.kube.proxies import proxy_for
from muster.kube.tls import BadAuthority, BadKeyPair, tls_context

log = logging.getLogger(__name__)

_MIN_RELOAD_INTERVAL = 1.0
_RETRY_SECONDS = 10.0


def load_credentials(kubeconfig: Path | None = None, context: str | None = None) -> "Credentials":
    """Read a kubeconfig or the pod's ServiceAccount. Blocks while an exec plugin runs."""
    return Credentials(find_access(kubeconfig, context))


class Credentials:
    """`headers` and `tls` are replaced, never changed, so users notice a rotation by identity."""

    headers: tuple[tuple[str, str], ...]
    tls: ssl.SSLContext

    def __init__(self, read: Callable[[], Access]) -> None:
        self._read = read
        access = read()
        self.url = _server_url(access.server)
        self.server = str(self.url).rstrip("/")
        self.server_name = access.server_name or None
        self.proxy = proxy_for(self.url, access.proxy)
        self.namespace = access.namespace
        self._tls_inputs: object = None
        self._reloading: asyncio.Task[None] | None = None
        self._reloaded_at = -inf
        self._adopt(access)

    def __repr__(self) -> str:
        return f"<Credentials for {self.server}>"

    def keep_fresh(self) -> None:
        """Call before each request. Secrets near their expiry are replaced in the background."""
        if time.monotonic() >= self._stale_at:
            self._start_reload()

    async def reload(self) -> None:
        """Call after a 401, or a certificate that is not trusted. Reloads are shared, and paced."""
        await asyncio.shield(self._start_reload())

    def _start_reload(self) -> asyncio.Task[None]:
        if self._reloading is None or self._reloading.done():
            self._reloading = asyncio.create_task(self._reload(), name="reload credentials")
        return self._reloading

    async def _reload(self) -> None:
        await asyncio.sleep(max(0, self._reloaded_at + _MIN_RELOAD_INTERVAL - time.monotonic()))
        try:
            self._adopt(await asyncio.to_thread(self._read))
        except UserError as error:
            log.warning("Keeping the old credentials: %s", error)
            self._stale_at = time.monotonic() + _RETRY_SECONDS
        self._reloaded_at = time.monotonic()

    def _adopt(self, access: Access) -> None:
        headers = [("Authorization", _authorization(access.authorization)), *access.impersonation]
        if not all(value.isprintable() for _, value in headers):
            raise UserError("the kubeconfig's `as` and `as-groups` must not hold control characters")
        if (tls_inputs := (access.authority, access.key_pair, access.verify)) != self._tls_inputs:
            self.tls, self._tls_inputs = _tls(access), tls_inputs
        self.headers = tuple((name, value) for name, value in headers if value)
        self._stale_at = time.monotonic() + access.lifetime


def _server_url(server: str) -> URL:
    with suppress(ValueError):
        url = URL(server if "://" in server else f"https://{server}")
        if url.scheme in ("http", "https") and url.host:
            return url.with_user(None)
    raise UserError("the kubeconfig's cluster needs a `server` such as https://example.com:6443")


def _authorization(header: str) -> str:
    scheme, _, secret = header.partition(" ")
    secret = secret.strip()
    if header and not (secret and secret.isascii() and secret.isprintable()):
        raise UserError("the bearer token is empty or is not one line of ASCII; check the kubeconfig's user")
    return header and f"{scheme.capitalize()} {secret}"


def _tls(access: Access) -> ssl.SSLContext:
    try:
        return tls_context(authority=access.authority, key_pair=access.key_pair, verify=access.verify)
    except BadAuthority:
        raise UserError("the kubeconfig's certificate-authority is not a PEM certificate") from None
    except BadKeyPair:
        raise UserError("the client certificate and key are not a matching, unencrypted pair") from None
