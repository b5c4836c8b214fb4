"""`muster run`: the scheduler, with kube-scheduler's flags."""

import gc
import importlib
import logging
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from muster import termination
from muster.api.configuration import KubeSchedulerConfiguration, LeaderElection
from muster.api.faults import InvalidSpec, parse, quoted
from muster.api.names import KUBE_SCHEDULER_NAME
from muster.cli.options import release
from muster.errors import UserError
from muster.service import logs
from muster.service.options import Options

log = logging.getLogger(__name__)

_BUNDLE_VARIABLE = "SSL_CERT_FILE"
_TRUTHS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class Command(TyperCommand):
    """Reads flags as Go does: a bare boolean is true, and a short one may have an equals sign."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled = ("--leader-elect=true" if each == "--leader-elect" else each for each in args)
        return super().parse_args(ctx, [f"-{each}" if each.startswith("-v=") else each for each in spelled])


def _path(description: str) -> Any:
    return typer.Option(help=description, metavar="FILE", show_default=False)


def _text(description: str, metavar: str) -> Any:
    return typer.Option(help=description, metavar=metavar, show_default=False)


def command(
    kubeconfig: Annotated[Path | None, _path("The cluster. Default: KUBECONFIG, or the pod's own.")] = None,
    config: Annotated[Path | None, _path("A KubeSchedulerConfiguration, as kube-scheduler reads it.")] = None,
    replace_default_scheduler: Annotated[
        bool, typer.Option("--replace-default-scheduler", help="Let a profile claim default-scheduler.")
    ] = False,
    leader_elect: Annotated[
        str | None, _text("Schedule only while holding a Lease. Default: true.", "BOOL")
    ] = None,
    leader_elect_resource_name: Annotated[str | None, _text("The Lease. Default: muster.", "NAME")] = None,
    leader_elect_resource_namespace: Annotated[
        str | None, _text("Its namespace. Default: muster-system if that exists, else kube-system.", "NAME")
    ] = None,
    leader_elect_lease_duration: Annotated[str | None, _text("Default: 15s.", "DURATION")] = None,
    leader_elect_renew_deadline: Annotated[str | None, _text("Default: 10s.", "DURATION")] = None,
    leader_elect_retry_period: Annotated[str | None, _text("Default: 2s.", "DURATION")] = None,
    bind_address: Annotated[str, typer.Option(help="Where to serve probes and metrics.")] = "0.0.0.0",
    secure_port: Annotated[int, typer.Option(min=0, max=65535, help="Their port. 0 serves nothing.")] = 10259,
    tls_cert_file: Annotated[Path | None, _path("The serving certificate. Default: self-signed.")] = None,
    tls_private_key_file: Annotated[Path | None, _path("Its key.")] = None,
    authentication_kubeconfig: Annotated[Path | None, _path("Where to send TokenReviews.")] = None,
    authorization_kubeconfig: Annotated[Path | None, _path("Where to send SubjectAccessReviews.")] = None,
    kubernetes_version: Annotated[
        str | None, _text("Decide as this release's kube-scheduler. Default: the server's.", "VERSION")
    ] = None,
    feature_gates: Annotated[list[str] | None, _text("Accepted, and ignored.", "GATES")] = None,
    verbosity: Annotated[int, typer.Option("--v", "-v", min=0, help="2 logs every decision.")] = 0,
) -> None:
    """Run the scheduler."""
    logs.configure(verbosity)
    if gates := ",".join(filter(None, feature_gates or ())):
        log.warning("Ignoring --feature-gates=%s: muster has the release's default gates", gates)
    file = _load(config, replace_default_scheduler) if config else None
    if leader_elect is not None and leader_elect.lower() not in _TRUTHS:
        raise UserError(f"--leader-elect must be true or false, not {quoted(leader_elect)}")
    election = _election(
        file.leader_election if file else LeaderElection(),
        leaderElect=leader_elect and _TRUTHS[leader_elect.lower()],
        resourceName=leader_elect_resource_name,
        resourceNamespace=leader_elect_resource_namespace,
        leaseDuration=leader_elect_lease_duration,
        renewDeadline=leader_elect_renew_deadline,
        retryPeriod=leader_elect_retry_period,
    )
    if kubeconfig is None and file and file.client_connection.kubeconfig:
        kubeconfig = Path(file.client_connection.kubeconfig)
    options = Options(
        kubeconfig=kubeconfig,
        profiles=file.profile_specs() if file else {},
        replaces_default=replace_default_scheduler,
        backoff_seconds=(file.pod_initial_backoff_seconds, file.pod_max_backoff_seconds) if file else (),
        election=election,
        bind_address=bind_address,
        secure_port=secure_port,
        tls_cert_file=tls_cert_file,
        tls_private_key_file=tls_private_key_file,
        authentication_kubeconfig=authentication_kubeconfig,
        authorization_kubeconfig=authorization_kubeconfig,
        release=release(kubernetes_version),
    )
    _serve(options)


def _serve(options: Options) -> None:
    # NumPy's linear algebra is never used, so it needs no threads, and imports make no garbage to collect.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    _import_aiohttp()
    import uvloop

    from muster.service import operator

    gc.freeze()
    gc.enable()
    starts_again = uvloop.run(operator.run(options))
    termination.exit_on_request()
    if starts_again and not termination.is_requested():
        termination.defer()
        # In place, so that it needs no supervisor, and counts as no crash with one.
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _import_aiohttp() -> None:
    """On import aiohttp parses the system's certificates, twice, for default TLS contexts.

    muster gives every connection a context of its own, so it is spared that. Another package's plugin may
    rely on the defaults.
    """
    from muster.plugins.registry import registered

    if registered():
        return
    bundle = os.environ.get(_BUNDLE_VARIABLE)
    os.environ[_BUNDLE_VARIABLE] = os.devnull
    try:
        importlib.import_module("aiohttp")
    finally:
        if bundle is None:
            del os.environ[_BUNDLE_VARIABLE]
        else:
            os.environ[_BUNDLE_VARIABLE] = bundle


def _load(path: Path, replaces_default: bool) -> KubeSchedulerConfiguration:
    from muster.offline.files.configfile import (
        load_configuration,  # The YAML reader, which most runs never need.
    )

    file = load_configuration(path)
    if KUBE_SCHEDULER_NAME in file.profile_specs() and not replaces_default:
        raise UserError(
            f"{path} claims the scheduler name {KUBE_SCHEDULER_NAME}, and two schedulers on one name "
            "overcommit nodes; stop kube-scheduler and pass --replace-default-scheduler, or rename it"
        )
    for notice in file.notices():
        log.info("%s: %s", path, notice)
    return file


def _election(configured: LeaderElection, **flags: object) -> LeaderElection:
    """Flags win over the file."""
    try:
        given = {field: value for field, value in flags.items() if value is not None}
        return parse(LeaderElection, configured.model_dump() | given)
    except InvalidSpec as error:
        raise UserError(f"leader election: {error}") from None
