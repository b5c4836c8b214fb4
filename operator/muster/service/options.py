"""How to run, as flags and the configuration file have said between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from muster.api.configuration import LeaderElection
from muster.api.profile import ProfileSpec
from muster.api.releases import Release


@dataclass(frozen=True)
class Options:
    kubeconfig: Path | None
    profiles: Mapping[str, ProfileSpec]
    replaces_default: bool
    backoff_seconds: tuple[float, ...]
    """The initial and the longest, or nothing for the defaults."""
    election: LeaderElection
    bind_address: str
    secure_port: int
    tls_cert_file: Path | None
    tls_private_key_file: Path | None
    authentication_kubeconfig: Path | None
    authorization_kubeconfig: Path | None
    release: Release | None = None
    """The one to decide as, if not the server's."""
