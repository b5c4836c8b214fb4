"""The certificate of muster's own HTTPS port."""

import logging
import ssl
from pathlib import Path

from muster.errors import UserError
from muster.kube.certificates import self_signed
from muster.kube.tls import BadKeyPair, tls_context

log = logging.getLogger(__name__)


def serving_context(cert_file: Path | None, key_file: Path | None) -> ssl.SSLContext:
    """Serve the given pair, following it as it is renewed, or else a self-signed one kept in memory."""
    if cert_file is None and key_file is None:
        return tls_context(key_pair=self_signed_key_pair(), server=True)
    if cert_file is None or key_file is None:
        raise UserError("--tls-cert-file and --tls-private-key-file must be given together")
    files = _KeyPairFiles(cert_file, key_file)
    context = files.current()

    def use_current(connection: ssl.SSLObject | ssl.SSLSocket, _name: str | None, _context: object) -> None:
        connection.context = files.current()

    context.sni_callback = use_current  # Called on every handshake, with or without a server name.
    return context


class _KeyPairFiles:
    def __init__(self, *paths: Path) -> None:
        self._paths = paths
        self._pem = b""
        self._context: ssl.SSLContext | None = None

    def current(self) -> ssl.SSLContext:
        try:
            pem = b"\n".join(path.read_bytes() for path in self._paths)
            if self._context is None or pem != self._pem:
                self._pem = pem
                self._context = tls_context(key_pair=pem, server=True)
        except (OSError, BadKeyPair) as error:
            cause = "they are not a matching, unencrypted PEM pair"
            if isinstance(error, OSError):
                cause = f"{error.filename}: {error.strerror}"
            if self._context is None:
                raise UserError(f"cannot use --tls-cert-file and --tls-private-key-file: {cause}") from None
            log.warning("Keeping the old serving certificate and key: %s", cause)
        return self._context


def self_signed_key_pair() -> bytes:
    """A certificate for loopback, then its key, in PEM."""
    return b"".join(self_signed())
