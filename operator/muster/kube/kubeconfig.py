"""Reads kubeconfigs and the pod's ServiceAccount with the `kubernetes` package. Everything here may block.

The package merges the files, finds the context and logs in. Each override says what it would get wrong.
Its own errors are never shown, since they may quote a token.
"""

import base64
import os
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException
from kubernetes.config.incluster_config import InClusterConfigLoader
from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader, KubeConfigMerger

from muster.errors import UserError
from muster.kube.kubeconfig_schema import Cluster, Context, File, User

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
REREAD_SECONDS = 60.0
"""How long a file's content is trusted. The kubelet replaces a token minutes before it expires."""

_SECTIONS = ("clusters", "contexts", "users")


@dataclass(repr=False)
class Access:
    """Where the API server is, and the secrets to present now."""

    server: str = ""
    namespace: str = "default"
    authority: bytes = b""
    verify: bool = True
    server_name: str = ""
    proxy: str = ""
    authorization: str = ""
    key_pair: bytes = b""
    impersonation: list[tuple[str, str]] = field(default_factory=list)
    lifetime: float = REREAD_SECONDS


def find_access(kubeconfig: Path | None, context: str | None) -> Callable[[], Access]:
    """A reader of the given file, else $KUBECONFIG, else the ServiceAccount, else ~/.kube/config."""
    if kubeconfig is not None:
        return _Kubeconfig([kubeconfig.expanduser()], context).read
    if listed := [Path(p).expanduser() for p in os.environ.get("KUBECONFIG", "").split(os.pathsep) if p]:
        return _Kubeconfig([path for path in listed if path.exists()] or listed, context).read
    if context is None and "KUBERNETES_SERVICE_HOST" in os.environ and (SERVICE_ACCOUNT / "token").exists():
        return _read_service_account
    default = Path.home() / ".kube" / "config"
    if not default.exists():
        raise UserError("no kubeconfig found; pass --kubeconfig, set KUBECONFIG, or try `muster sandbox`")
    return _Kubeconfig([default], context).read


def _read_service_account() -> Access:
    token, authority, namespace = (SERVICE_ACCOUNT / name for name in ("token", "ca.crt", "namespace"))
    found, environment = Configuration(), {"KUBERNETES_SERVICE_PORT": "443", **os.environ}
    try:
        InClusterConfigLoader(token, authority, False, environment).load_and_set(found)
        return Access(
            found.host,
            namespace.read_text(encoding="utf-8").strip() if namespace.exists() else "default",
            authority.read_bytes(),
            authorization=found.api_key["BearerToken"],
        )
    except (ConfigException, OSError, UnicodeDecodeError) as error:
        raise UserError(f"cannot use the ServiceAccount in {SERVICE_ACCOUNT}: {error}") from None


class _Kubeconfig:
    """One context of some files, which are read anew each time so that rotated secrets are found."""

    def __init__(self, paths: list[Path], context: str | None) -> None:
        self._paths = [path.absolute() for path in paths]
        self._loader = _Loader(self._paths, context)
        self._is_fresh = True

    def read(self) -> Access:
        # Files that have gone, or now lead to another cluster, leave what was last read in force.
        if not self._is_fresh and all(path.is_file() for path in self._paths):
            with suppress(UserError):
                loader = _Loader(self._paths, self._loader.current_context["name"])
                if loader.cluster.server == self._loader.cluster.server:
                    self._loader = loader
        self._is_fresh = False
        return self._loader.access()


class _Merger(KubeConfigMerger):  # type: ignore[misc]
    def __init__(self, paths: list[Path]) -> None:
        """The package skips a file that is missing, and lets the last current-context win, not the first."""
        super().__init__("")
        self.paths = [str(path) for path in paths]
        self.config_merged = ConfigNode("kubeconfig", {section: [] for section in _SECTIONS})
        for path in self.paths:
            file = self.config_files[path] = _parse(path)
            for section in _SECTIONS:
                self._merge(section, file.get(section) or [], path)
            if file.get("current-context"):
                self.config.value.setdefault("current-context", file["current-context"])
        self.config_saved = deepcopy(self.config_files)


class _Loader(KubeConfigLoader):  # type: ignore[misc]
    def __init__(self, paths: list[Path], context: str | None) -> None:
        self._where = f"kubeconfig {os.pathsep.join(map(str, paths))}"
        files = _Merger(paths)
        super().__init__(files.config, context, config_base_path=None, config_persister=files.save_changes)

    def set_active_context(self, context_name: str | None = None) -> None:
        """The package goes on as anonymous if the user is missing."""
        name = context_name or self._config.safe_get("current-context")
        if not name:
            raise UserError(
                f"{self._where} has no current-context; choose one with `kubectl config use-context`"
            )
        self._current_context = self._entry("context", name)
        self.context = msgspec.convert(self._section("context", name).value, Context)
        self._cluster = self._section("cluster", self.context.cluster)
        self._user = self._section("user", self.context.user) if self.context.user else ConfigNode("", {})
        self.cluster = msgspec.convert(self._cluster.value, Cluster)
        self.user = msgspec.convert(self._user.value, User)

    def access(self) -> Access:
        """In place of `load_and_set`, which writes keys to disk and knows nothing of impersonation."""
        cluster, user = self.cluster, self.user
        certificate, key = (self._content(self._user, name) for name in ("client-certificate", "client-key"))
        self._access = access = Access(
            cluster.server,
            self.context.namespace or "default",
            self._content(self._cluster, "certificate-authority"),
            not cluster.insecure_skip_tls_verify,
            cluster.tls_server_name,
            cluster.proxy_url,
            key_pair=certificate and certificate + b"\n" + key,
            impersonation=[("Impersonate-User", user.impersonate)],
        )
        access.impersonation += [("Impersonate-Group", group) for group in user.impersonate_groups or ()]
        self.token = ""
        try:
            self._load_authentication()
        except UserError:
            raise
        except Exception:  # Each auth-provider fails in its own way.
            self.token = ""
        if user.auth_provider and not self.token:
            raise UserError("the kubeconfig's auth-provider gave no token; log in again with kubectl")
        access.authorization = self.token
        return access

    def _load_user_token(self) -> bool:
        """As in kubectl, a tokenFile wins over a token."""
        if not self.user.token_file:
            return bool(super()._load_user_token())
        try:
            self.token = f"Bearer {self._file(self._user, 'tokenFile').decode('utf-8-sig')}"
        except UnicodeDecodeError:
            raise UserError(f"the kubeconfig's tokenFile {self.user.token_file} is not UTF-8") from None
        return True

    def _load_from_exec_plugin(self) -> bool:
        """The package goes on as anonymous if the plugin fails. As in kubectl, a certificate wins over it."""
        access = self._access
        if self.user.exec is None or access.key_pair or self.user.username:
            return False
        extensions = {entry.get("name"): entry.get("extension") for entry in self.cluster.extensions or ()}
        cluster = {
            "server": access.server,
            "tls-server-name": access.server_name,
            "insecure-skip-tls-verify": not access.verify,
            "certificate-authority-data": access.authority,
            "proxy-url": access.proxy,
            "config": extensions.get("client.authentication.k8s.io/exec"),
        }
        issued = self.user.exec.run(Path(self._user.path).parent, {k: v for k, v in cluster.items() if v})
        self.token = issued.token and f"Bearer {issued.token}"
        access.key_pair, access.lifetime = issued.key_pair, 0.9 * issued.seconds_left
        return True

    def _entry(self, kind: str, name: str) -> Any:
        entries = self._config[f"{kind}s"]
        if (entry := entries.get_with_name(name, safe=True)) is None:
            known = ", ".join(repr(each["name"]) for each in entries.value) or "none"
            raise UserError(f"{self._where} has no {kind} {name!r}; it has {known}")
        return entry

    def _section(self, kind: str, name: str) -> Any:
        """Without its empty fields, which the package takes for given."""
        entry = self._entry(kind, name)
        return ConfigNode(kind, {k: v for k, v in (entry.safe_get(kind) or {}).items() if v}, entry.path)

    def _content(self, section: Any, name: str) -> bytes:
        """Of a field that comes as a file name or, with `-data`, as base64."""
        if f"{name}-data" not in section:
            return self._file(section, name) if name in section else b""
        try:
            return base64.b64decode(section[f"{name}-data"])
        except ValueError:
            raise UserError(f"the kubeconfig's {name}-data is not base64") from None

    def _file(self, section: Any, name: str) -> bytes:
        path = Path(self._get_base_path(section.path), section[name])
        try:
            return path.read_bytes()
        except OSError as error:
            raise UserError(f"cannot read the kubeconfig's {name} {path}: {error.strerror}") from None


def _parse(path: str) -> dict[str, Any]:
    """The package checks no types: to it, `insecure-skip-tls-verify: "false"` is true."""
    try:
        file: dict[str, Any] = yaml.safe_load(Path(path).read_bytes()) or {}
        msgspec.convert(file, File)
    except OSError as error:
        raise UserError(
            f"cannot read kubeconfig {path}: {error.strerror}; check --kubeconfig or KUBECONFIG"
        ) from None
    except msgspec.ValidationError as error:
        raise UserError(f"{path} is not a kubeconfig: {error}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f" at line {mark.line + 1}" if mark else ""
        raise UserError(f"kubeconfig {path} is not valid YAML{line}") from None
    return file
