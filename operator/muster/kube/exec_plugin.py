"""Runs a kubeconfig's exec plugin.

The `kubernetes` package's runner sets no time limit, hands the plugin the terminal, and puts what it printed,
which may be a token, into its errors.
"""

import os
import subprocess
from datetime import UTC, datetime
from math import inf
from pathlib import Path
from typing import Annotated, Any

import msgspec

from muster.errors import UserError

TIMEOUT_SECONDS = 120.0


class _Variable(msgspec.Struct):
    name: str
    value: str


class Issued(msgspec.Struct, rename="camel"):
    """The status of an ExecCredential."""

    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None

    @property
    def key_pair(self) -> bytes:
        return f"{self.client_certificate_data}\n{self.client_key_data}".strip().encode()

    @property
    def seconds_left(self) -> float:
        expiry = self.expiration_timestamp
        return (expiry - datetime.now(UTC)).total_seconds() if expiry else inf


class _ExecCredential(msgspec.Struct):
    status: Issued


class ExecPlugin(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str = ""
    provide_cluster_info: bool = False

    def run(self, folder: Path, cluster: dict[str, Any]) -> Issued:
        """Blocks. `folder` holds the kubeconfig, and `cluster` is what the plugin may ask to be told."""
        name = f"the kubeconfig's exec plugin {self.command!r}"
        spec = {"interactive": False} | ({"cluster": cluster} if self.provide_cluster_info else {})
        request = {"apiVersion": self.api_version, "kind": "ExecCredential", "spec": spec}
        environment = os.environ | {variable.name: variable.value for variable in self.env or ()}
        try:
            done = subprocess.run(
                [str(folder / self.command) if os.sep in self.command else self.command, *(self.args or ())],
                env=environment | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode()},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
            )
        except OSError as error:
            hint = " ".join(self.install_hint.split()) or "install it"
            raise UserError(f"cannot run {name}: {error.strerror}; {hint}") from None
        except subprocess.TimeoutExpired:
            raise UserError(f"{name} gave no answer in {TIMEOUT_SECONDS:.0f} s; log in first") from None
        if done.returncode:
            raise UserError(f"{name} exited with {done.returncode}; run `kubectl version` to see why")
        try:
            issued = msgspec.json.decode(done.stdout, type=_ExecCredential).status
        except ValueError:
            raise UserError(f"{name} did not print an ExecCredential") from None
        if not issued.token and not issued.client_certificate_data:
            raise UserError(f"{name} gave neither a token nor a certificate")
        return issued
