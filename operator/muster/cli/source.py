"""Gathers the input of `explain` and `simulate` from files and from the cluster."""

import gc
import logging
from collections.abc import Sequence
from pathlib import Path

from muster.offline.documents import Document
from muster.offline.scenario import Scenario, compose


def gather(
    documents: Sequence[Document],
    live: bool,
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
) -> tuple[Scenario, str]:
    """Also returns the namespace that is meant where none is named."""
    # What the engine logs of a failed attempt is in the result too.
    logging.getLogger("muster.engine").setLevel(logging.ERROR)
    if live:
        from muster.offline.live import read_cluster  # The API client is slow to import.

        snapshot = read_cluster(kubeconfig, context, namespace)
        namespace = snapshot.namespace
        scenario = compose(documents, snapshot.objects, namespace)
        scenario.notes += snapshot.notes
    else:
        namespace = namespace or "default"
        scenario = compose(documents, None, namespace)
    # The input lives as long as the process, so the collector need not keep walking it.
    gc.freeze()
    return scenario, namespace
