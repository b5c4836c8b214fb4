"""Finds the cluster and the user to act as, by kubectl's rules.

The `kubernetes` package's loader is not used for this: it reads a token file only once, carries on as
anonymous when an exec plugin fails, and takes the last file's current-context where kubectl takes the first.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

from muster.errors import UserError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class _Section(msgspec.Struct, rename="kebab"):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # The fields hold secrets.


class Cluster(_Section):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[dict[str, Any]] | None = None


class _Variable(_Section):
    name: str
    value: str


class Exec(_Section, rename="camel"):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str = ""
    provide_cluster_info: bool = False


class User(_Section):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    exec: Exec | None = None
    auth_provider: dict[str, Any] | None = None
    impersonate: str = msgspec.field(default="", name="as")
    impersonate_groups: list[str] | None = msgspec.field(default=None, name="as-groups")


class _Context(_Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(_Section):
    name: str
    cluster: Cluster = msgspec.field(default_factory=Cluster)
    user: User = msgspec.field(default_factory=User)
    context: _Context = msgspec.field(default_factory=_Context)


class _File(_Section):
    current_context: str | None = None
    clusters: list[_Entry] | None = None
    users: list[_Entry] | None = None
    contexts: list[_Entry] | None = None


@dataclass(frozen=True)
class Selection:
    """One context, with every file name made absolute."""

    cluster: Cluster
    user: User
    namespace: str
    context: str = ""
    files: tuple[Path, ...] = ()


def select(kubeconfig: Path | None, context: str | None) -> Selection:
    """Use the given file, else $KUBECONFIG, else the pod's ServiceAccount, else ~/.kube/config."""
    if kubeconfig is not None:
        return _from_files([kubeconfig.expanduser()], context)
    if listed := [Path(p).expanduser() for p in os.environ.get("KUBECONFIG", "").split(os.pathsep) if p]:
        return _from_files([path for path in listed if path.exists()] or listed, context)
    if context is None and "KUBERNETES_SERVICE_HOST" in os.environ and (SERVICE_ACCOUNT / "token").exists():
        return _in_cluster()
    default = Path.home() / ".kube" / "config"
    if not default.exists():
        raise UserError("no kubeconfig found; pass --kubeconfig, set KUBECONFIG, or try `muster sandbox`")
    return _from_files([default], context)


def _in_cluster() -> Selection:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    namespace = SERVICE_ACCOUNT / "namespace"
    return Selection(
        Cluster(server=server, certificate_authority=str(SERVICE_ACCOUNT / "ca.crt")),
        User(token_file=str(SERVICE_ACCOUNT / "token")),
        namespace.read_text().strip() if namespace.exists() else "default",
    )


def _from_files(paths: list[Path], name: str | None) -> Selection:
    files = [_read(path) for path in paths]
    where = f"kubeconfig {os.pathsep.join(map(str, paths))}"

    def find(kind: str, wanted: str) -> _Entry:
        entries: list[_Entry] = [entry for file in files for entry in getattr(file, f"{kind}s") or ()]
        for entry in entries:
            if entry.name == wanted:
                return entry
        known = ", ".join(repr(entry.name) for entry in entries) or "none"
        raise UserError(f"{where} has no {kind} {wanted!r}; it has {known}")

    name = name or next((file.current_context for file in files if file.current_context), None)
    if not name:
        raise UserError(f"{where} has no current-context; choose one with `kubectl config use-context`")
    context = find("context", name).context
    user = find("user", context.user).user if context.user else User()
    cluster = find("cluster", context.cluster).cluster
    return Selection(cluster, user, context.namespace or "default", name, tuple(paths))


def _read(path: Path) -> _File:
    try:
        file = msgspec.convert(yaml.safe_load(path.read_bytes()) or {}, _File)
    except OSError as error:
        raise UserError(
            f"cannot read kubeconfig {path}: {error.strerror}; check --kubeconfig or KUBECONFIG"
        ) from None
    except msgspec.ValidationError as error:
        raise UserError(f"{path} is not a kubeconfig: {error}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # The parser's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        line = f" at line {mark.line + 1}" if mark else ""
        raise UserError(f"kubeconfig {path} is not valid YAML{line}") from None
    _anchor_paths(file, path.absolute().parent)
    return file


def _anchor_paths(file: _File, folder: Path) -> None:
    """File names are relative to the kubeconfig that holds them."""

    def anchored(name: str) -> str:
        return name and str(folder / name)

    for entry in file.clusters or ():
        entry.cluster.certificate_authority = anchored(entry.cluster.certificate_authority)
    for entry in file.users or ():
        user = entry.user
        user.token_file = anchored(user.token_file)
        user.client_certificate = anchored(user.client_certificate)
        user.client_key = anchored(user.client_key)
        if user.exec and os.sep in user.exec.command:
            user.exec.command = anchored(user.exec.command)
