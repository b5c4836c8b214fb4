"""Turns a kubeconfig's user into the secrets to present now. Everything here may block."""

import base64
import os
import subprocess
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import inf
from pathlib import Path
from typing import Annotated, Any

import msgspec

from muster.errors import UserError
from muster.kube.kubeconfig import Cluster, Exec, Selection

REREAD_SECONDS = 60.0
"""How long a file's content is trusted. The kubelet replaces a token minutes before it expires."""

EXEC_TIMEOUT_SECONDS = 120.0


@dataclass(frozen=True)
class Identity:
    authorization: str = field(default="", repr=False)
    key_pair: bytes = field(default=b"", repr=False)
    """A client certificate and its key, in PEM."""
    lifetime: float = inf


def fetch_identity(selection: Selection) -> Identity:
    user = selection.user
    certificate = read_pem("client-certificate", user.client_certificate, user.client_certificate_data)
    key = read_pem("client-key", user.client_key, user.client_key_data)
    key_pair = certificate + b"\n" + key if certificate else b""
    if user.token_file:
        authorization = _bearer(_read("tokenFile", user.token_file).decode(errors="replace"))
    elif user.token:
        authorization = _bearer(user.token)
    elif user.username:
        authorization = "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    elif user.auth_provider:
        authorization = _bearer(_ask_auth_provider(selection))
    elif user.exec and not key_pair:
        return _run_plugin(user.exec, selection.cluster)
    else:
        authorization = ""
    may_change = user.token_file or user.client_certificate or user.auth_provider
    return Identity(authorization, key_pair, REREAD_SECONDS if may_change else inf)


def read_pem(field_name: str, file: str, data: str) -> bytes:
    """The content of a kubeconfig field that comes as a file name or, with `-data`, as base64."""
    if not data:
        return _read(field_name, file) if file else b""
    try:
        return base64.b64decode(data)
    except ValueError:
        raise UserError(f"the kubeconfig's {field_name}-data is not base64") from None


def _read(field_name: str, file: str) -> bytes:
    try:
        return Path(file).read_bytes()
    except OSError as error:
        raise UserError(f"cannot read the kubeconfig's {field_name} {file}: {error.strerror}") from None


def _bearer(token: str) -> str:
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise UserError("the bearer token is empty or is not one line of ASCII; check the kubeconfig's user")
    return f"Bearer {token}"


def _ask_auth_provider(selection: Selection) -> str:
    # Imported here because it takes longer than the rest of start-up, and few kubeconfigs need it.
    from kubernetes import client, config

    configuration = client.Configuration()
    try:
        config.load_kube_config(os.pathsep.join(map(str, selection.files)), selection.context, configuration)
        return str(configuration.api_key["BearerToken"]).removeprefix("Bearer ")
    except Exception:  # Each provider fails in its own way, and may quote a secret as it does.
        raise UserError("the kubeconfig's auth-provider gave no token; log in again with kubectl") from None


class _Issued(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _ExecCredential(msgspec.Struct):
    status: _Issued


def _run_plugin(plugin: Exec, cluster: Cluster) -> Identity:
    name = f"the kubeconfig's exec plugin {plugin.command!r}"
    spec: dict[str, Any] = {"interactive": False}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    environment = os.environ | {variable.name: variable.value for variable in plugin.env or ()}
    try:
        done = subprocess.run(
            [plugin.command, *(plugin.args or ())],
            env=environment | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=EXEC_TIMEOUT_SECONDS,
        )
    except OSError as error:
        hint = " ".join(plugin.install_hint.split()) or "install it"
        raise UserError(f"cannot run {name}: {error.strerror}; {hint}") from None
    except subprocess.TimeoutExpired:
        raise UserError(f"{name} gave no answer in {EXEC_TIMEOUT_SECONDS:.0f} s; log in first") from None
    if done.returncode:
        # What it printed is left out, since it may hold a token.
        raise UserError(f"{name} exited with {done.returncode}; run `kubectl version` to see why")
    try:
        issued = msgspec.json.decode(done.stdout, type=_ExecCredential).status
    except ValueError:
        raise UserError(f"{name} did not print an ExecCredential") from None
    if not issued.token and not issued.client_certificate_data:
        raise UserError(f"{name} gave neither a token nor a certificate")
    expiry = issued.expiration_timestamp
    return Identity(
        issued.token and _bearer(issued.token),
        f"{issued.client_certificate_data}\n{issued.client_key_data}".strip().encode(),
        0.9 * (expiry - datetime.now(UTC)).total_seconds() if expiry else inf,
    )


def _cluster_info(cluster: Cluster) -> dict[str, Any]:
    authority = read_pem(
        "certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data
    )
    extensions = {entry.get("name"): entry.get("extension") for entry in cluster.extensions or ()}
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": authority,
        "proxy-url": cluster.proxy_url,
        "config": extensions.get("client.authentication.k8s.io/exec"),
    }
    return {key: value for key, value in info.items() if value}
