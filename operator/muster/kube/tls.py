"""Loads keys that exist only in memory."""

import os
import ssl
import tempfile


def load_key_pair(context: ssl.SSLContext, pem: bytes) -> None:
    """`ssl` reads keys only from files. On Linux the file is memory, so no writable disk is needed."""
    # The empty password makes an encrypted key fail, where OpenSSL would otherwise prompt for one.
    if hasattr(os, "memfd_create") and os.access("/proc/self/fd", os.X_OK):
        with os.fdopen(os.memfd_create("key-pair"), "wb", buffering=0) as memory:
            memory.write(pem)
            context.load_cert_chain(f"/proc/self/fd/{memory.fileno()}", password="")
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(pem)
            context.load_cert_chain(file.name, password="")
