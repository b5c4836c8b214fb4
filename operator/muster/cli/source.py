"""Gathers the input of `explain` and `simulate` from files and from the cluster.

It lives as long as the process, so it is frozen out of the garbage collector's walks.
"""

import gc
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from muster.api.releases import BASELINE, Release
from muster.cli import terminal
from muster.offline.cluster.needs import Needs
from muster.offline.cluster.scenario import Scenario, compose
from muster.offline.files.documents import Document, collector_paused, files_in, read_file


@collector_paused()
def read(paths: Sequence[Path] | None) -> list[Document]:
    """A file with nothing in it, as a failed export leaves, gets a notice."""
    documents = []
    for name in files_in(paths or ()):
        with terminal.stderr.status(terminal.text(f"Reading {name}")):
            found = read_file(name)
        if not found:
            terminal.notice(f"{name} holds no objects")
        documents += found
    gc.freeze()
    return documents


@collector_paused()
def gather(
    documents: Sequence[Document],
    live: bool,
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
    release: Release | None,
    needs: Needs = Needs.NODES,
) -> tuple[Scenario, str]:
    """Also returns the namespace that is meant where none is named."""
    # What the engine logs of a failed attempt is in the result too.
    logging.getLogger("muster.engine").setLevel(logging.ERROR)
    if live:
        from muster.offline.cluster.live import read_cluster  # The API client is slow to import.

        snapshot = read_cluster(kubeconfig, context, namespace, needs)
        namespace = snapshot.namespace
        scenario = compose(documents, snapshot.objects, namespace)
        scenario.notes += snapshot.notes
        scenario.go_without(snapshot.unread_dialects)
        release = release or snapshot.release
        if release is None:
            scenario.notes.append(f"The cluster does not say which release it is. {BASELINE} is assumed.")
    else:
        namespace = namespace or "default"
        scenario = compose(documents, None, namespace)
        if release is None and (kubelets := _newest_kubelet(scenario)).followed != BASELINE:
            scenario.notes.append(
                f"Some nodes run Kubernetes {kubelets}, but {BASELINE} is assumed. Pass --kubernetes-version."
            )
    if release:
        scenario.release = release.followed
        scenario.notes += filter(None, [release.caveat])
    gc.freeze()
    return scenario, namespace


def _newest_kubelet(scenario: Scenario) -> Release:
    """The server is no older than its kubelets, but may be newer."""
    newest = BASELINE
    for node in (item.manifest for item in scenario.items if item.manifest["kind"] == "Node"):
        with suppress(ValueError, TypeError, KeyError):
            found = Release.parse(str(node["status"]["nodeInfo"]["kubeletVersion"]))
            newest = found if found.minor > newest.minor else newest
    return newest
