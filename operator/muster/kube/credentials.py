"""Where the API server is, and how to prove who we are for as long as the process lives."""

import asyncio
import ipaddress
import logging
import ssl
import time
import urllib.request
from contextlib import suppress
from math import inf
from pathlib import Path

from yarl import URL

from muster.errors import UserError
from muster.kube.identity import Identity, fetch_identity, read_pem
from muster.kube.kubeconfig import Cluster, Selection, select
from muster.kube.tls import load_key_pair

log = logging.getLogger(__name__)

_MIN_RELOAD_INTERVAL = 1.0
_RETRY_SECONDS = 10.0


def load_credentials(kubeconfig: Path | None = None, context: str | None = None) -> "Credentials":
    """Read a kubeconfig or the pod's ServiceAccount. Blocks while an exec plugin runs."""
    return Credentials(select(kubeconfig, context))


class Credentials:
    """`headers` and `tls` are replaced, never changed, so users notice a rotation by identity."""

    headers: tuple[tuple[str, str], ...]
    tls: ssl.SSLContext

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self.url = _server_url(selection.cluster.server)
        self.server = str(self.url).rstrip("/")
        self.server_name = selection.cluster.tls_server_name or None
        self.proxy = _proxy_for(self.url, selection.cluster.proxy_url)
        self.namespace = selection.namespace
        self._key_pair: bytes | None = None
        self._reloading: asyncio.Task[None] | None = None
        self._reloaded_at = -inf
        self._adopt(fetch_identity(selection))

    def __repr__(self) -> str:
        return f"<Credentials for {self.server}>"

    def keep_fresh(self) -> None:
        """Call before each request. Secrets near their expiry are replaced in the background."""
        if time.monotonic() >= self._stale_at:
            self._start_reload()

    async def reload(self) -> None:
        """Call after a 401. Callers share one reload, and reloads are paced."""
        await asyncio.shield(self._start_reload())

    def _start_reload(self) -> asyncio.Task[None]:
        if self._reloading is None or self._reloading.done():
            self._reloading = asyncio.create_task(self._reload(), name="reload credentials")
        return self._reloading

    async def _reload(self) -> None:
        await asyncio.sleep(max(0, self._reloaded_at + _MIN_RELOAD_INTERVAL - time.monotonic()))
        try:
            self._adopt(await asyncio.to_thread(fetch_identity, self._selection))
        except UserError as error:
            log.warning("Keeping the old credentials: %s", error)
            self._stale_at = time.monotonic() + _RETRY_SECONDS
        self._reloaded_at = time.monotonic()

    def _adopt(self, identity: Identity) -> None:
        if identity.key_pair != self._key_pair:
            self.tls = _tls_context(self._selection.cluster, identity.key_pair)
            self._key_pair = identity.key_pair
        user = self._selection.user
        headers = [("Authorization", identity.authorization), ("Impersonate-User", user.impersonate)]
        headers += [("Impersonate-Group", group) for group in user.impersonate_groups or ()]
        if not all(value.isprintable() for _, value in headers):
            raise UserError("the kubeconfig's `as` and `as-groups` must not hold control characters")
        self.headers = tuple((name, value) for name, value in headers if value)
        self._stale_at = time.monotonic() + identity.lifetime


def _server_url(server: str) -> URL:
    with suppress(ValueError):
        url = URL(server if "://" in server else f"https://{server}")
        if url.scheme in ("http", "https") and url.host:
            return url.with_user(None)
    raise UserError("the kubeconfig's cluster needs a `server` such as https://example.com:6443")


def _proxy_for(server: URL, configured: str) -> URL | None:
    proxy = configured or _proxy_from_environment(server)
    if not proxy:
        return None
    with suppress(ValueError):
        url = URL(proxy if "://" in proxy else f"http://{proxy}")
        if url.scheme in ("http", "https") and url.host:
            return url
    raise UserError("the proxy must be an http:// or https:// URL; check proxy-url and HTTPS_PROXY")


def _proxy_from_environment(server: URL) -> str | None:
    """As in Go: loopback is never proxied, and NO_PROXY may list networks."""
    proxies = urllib.request.getproxies()
    if server.host == "localhost" or urllib.request.proxy_bypass(f"{server.host}:{server.port}"):
        return None
    for network in ("127.0.0.0/8", "::1", *proxies.get("no", "").split(",")):
        with suppress(ValueError):
            if ipaddress.ip_address(server.host or "") in ipaddress.ip_network(network.strip(), strict=False):
                return None
    return proxies.get(server.scheme)


def _tls_context(cluster: Cluster, key_pair: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts any certificate of the bundle.
    authority = read_pem(
        "certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data
    )
    if cluster.insecure_skip_tls_verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif not authority:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
        except (ssl.SSLError, ValueError):
            raise UserError("the kubeconfig's certificate-authority is not a PEM certificate") from None
    if key_pair:
        try:
            load_key_pair(context, key_pair)
        except ssl.SSLError:
            raise UserError("the client certificate and key are not a matching, unencrypted pair") from None
    return context
