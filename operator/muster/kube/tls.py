"""TLS contexts, for clients and servers, from PEM that may exist only in memory."""

import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager


class BadAuthority(ValueError):
    """What should be trusted holds no PEM certificate."""


class BadKeyPair(ValueError):
    """A certificate and a key are not a matching, unencrypted PEM pair."""


def tls_context(
    *, key_pair: bytes = b"", authority: bytes = b"", verify: bool = True, server: bool = False
) -> ssl.SSLContext:
    """`key_pair` is a certificate and its key. A client without an `authority` trusts the system's."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts any certificate of the bundle.
    if server or not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif not authority:
        context.load_default_certs()
    else:
        with _as_file(authority) as path:
            try:
                context.load_verify_locations(path)
            except ssl.SSLError:
                raise BadAuthority("the authority is not a PEM certificate") from None
    if key_pair or server:
        with _as_file(key_pair) as path:
            try:
                # The empty password makes an encrypted key fail, where OpenSSL would prompt for one.
                context.load_cert_chain(path, password="")
            except ssl.SSLError:
                raise BadKeyPair("the certificate and key are not a matching, unencrypted PEM pair") from None
    return context


@contextmanager
def _as_file(pem: bytes) -> Iterator[str]:
    """`ssl` reads keys only from files. On Linux the file is memory, so no writable disk is needed."""
    if hasattr(os, "memfd_create") and os.access("/proc/self/fd", os.X_OK):
        with os.fdopen(os.memfd_create("pem"), "wb", buffering=0) as memory:
            memory.write(pem)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(pem)
            yield file.name
