"""Finds the programs of a control plane: in KUBEBUILDER_ASSETS, or in a cache filled from conda-forge."""

import asyncio
import fcntl
import os
import platform
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from muster.errors import UserError

DEFAULT_VERSION = "1.34.3"
SUPPORTED_VERSIONS = re.compile(r"1\.(29|3[0-4])(\.\d+)?")
BRING_YOUR_OWN = "set KUBEBUILDER_ASSETS to a folder with etcd, kube-apiserver and kube-controller-manager"


@dataclass(frozen=True)
class Binaries:
    folder: Path

    def path(self, program: str) -> Path:
        """A program is looked for only when it is needed: envtest's folders lack some of ours."""
        path = self.folder / program
        if not (path.is_file() and os.access(path, os.X_OK)):
            raise UserError(
                f"{self.folder} has no executable {program}: put one there, or unset KUBEBUILDER_ASSETS"
            )
        return path


def find_binaries() -> Binaries:
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        return Binaries(Path(assets).absolute())
    version = os.environ.get("MUSTER_KUBERNETES_VERSION", "").removeprefix("v") or DEFAULT_VERSION
    if not SUPPORTED_VERSIONS.fullmatch(version):
        raise UserError(f"MUSTER_KUBERNETES_VERSION is {version!r}: choose a version from 1.29 to 1.34")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "muster"
    try:
        return Binaries(_cached(cache, version) / "bin")
    except OSError as error:
        raise UserError(f"cannot fill {cache}: {error.strerror}; point XDG_CACHE_HOME elsewhere") from error


def _cached(cache: Path, version: str) -> Path:
    prefix = cache / f"kubernetes-{version}"
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted download left
            # A thread of its own, since the caller may be inside an event loop.
            with ThreadPoolExecutor(1) as pool:
                pool.submit(asyncio.run, _install(version, prefix)).result()
            complete.touch()
    return prefix


async def _install(version: str, prefix: Path) -> None:
    try:
        import rattler
        from rattler import exceptions
    except ImportError:
        raise UserError(
            "the sandbox needs Kubernetes binaries: run `pip install '.[sandbox]'` in muster's source "
            f"to have them downloaded, or {BRING_YOUR_OWN}"
        ) from None

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    console.print(f"Downloading Kubernetes {version} and etcd from conda-forge into {prefix}, once.")
    specs = [f"kubernetes-server {version}.*", f"kubernetes-client {version}.*", "etcd"]
    packages = prefix / ".packages"
    try:
        with console.status("Reading the channel's index"):
            records = await rattler.solve(
                ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
            )
        await rattler.install(records, prefix, cache_dir=packages, show_progress=sys.stderr.isatty())
    except exceptions.SolverError as error:
        machine = f"{platform.system()} on {platform.machine()}"
        raise UserError(f"conda-forge has no Kubernetes {version} for {machine}: {BRING_YOUR_OWN}") from error
    except (
        exceptions.FetchRepoDataError,
        exceptions.GatewayError,
        exceptions.InstallerError,
        exceptions.IoError,
    ) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"cannot download from conda-forge ({cause}): retry, or {BRING_YOUR_OWN}") from error
    shutil.rmtree(packages)
