"""How a request can fail, and how to say so in one line."""

import msgspec

from muster.kube.resources import Resource

_MESSAGE_LIMIT = 2048


class KubeError(Exception):
    """A request did not succeed."""


class ApiError(KubeError):
    """The server answered with a failure."""

    def __init__(self, status: int, reason: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(message or f"HTTP {status}")
        self.status = status
        self.reason = reason
        self.message = message
        self.retry_after = retry_after

    @classmethod
    def from_reply(cls, status: int, body: bytes, retry_after: bytes | None = None) -> "ApiError":
        """Read a Status object, or plain text: 429s, unserved kinds and load balancers answer with that."""
        try:
            parsed = msgspec.json.decode(body, type=_Status)
        except ValueError:
            parsed = _Status(message=_text(body))
        message = " ".join(parsed.message[:_MESSAGE_LIMIT].split())
        delay = float(retry_after) if retry_after and retry_after.isdigit() else None
        return cls(parsed.code or status, parsed.reason, message, delay)


class Unreachable(KubeError):
    """No answer came. A write may have been carried out all the same."""


class Fenced(KubeError):
    """A write was not sent, because this process is not the leader."""


class _Status(msgspec.Struct):
    code: int = 0
    reason: str = ""
    message: str = ""


def _text(body: bytes) -> str:
    """A body that is not UTF-8 is left out, so that the error tells only the status."""
    try:
        return body.decode()
    except UnicodeDecodeError:
        return ""


def is_transient(error: KubeError) -> bool:
    """Whether the same request may succeed a little later."""
    if isinstance(error, ApiError):
        return error.status == 429 or error.status >= 500
    return isinstance(error, Unreachable)


def explain(error: KubeError, resource: Resource | None = None) -> str:
    """The cause and the cure. Pass `resource` if the request was for its whole collection."""
    if isinstance(error, Unreachable):
        return f"{error}; check that the cluster is up and that the kubeconfig points to it"
    if not isinstance(error, ApiError):
        return str(error)
    if error.status == 401:
        return "the API server rejected the credentials; log in again, or renew those in the kubeconfig"
    if error.status == 403:
        return f"missing permission: {error}; grant it with RBAC (manifests/rbac.yaml has all muster needs)"
    if error.status == 404 and resource is not None:
        if resource.group.endswith(".muster.dev"):
            return f"the CRD {resource} is not installed; run `kubectl apply -k crds`"
        return f"the API server does not serve {resource} {resource.version}; install or enable that API"
    return f"the API server answered {error.status}: {error}"
