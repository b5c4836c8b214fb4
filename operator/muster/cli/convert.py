"""`muster convert`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from muster.cli import terminal
from muster.offline.convert.conversion import convert
from muster.offline.files.documents import read_documents
from muster.offline.files.syntax import as_yaml


def command(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A KubeSchedulerConfiguration, a Policy, their ConfigMap, or queues; - for standard input.",
        ),
    ],
) -> None:
    """Print SchedulingProfiles for kube-scheduler's configuration, or TeamQueues for other queues.

    It reads Volcano's and KAI's Queues, Kueue's objects, and ElasticQuotas. Notices go to standard error.
    """
    conversion = convert(read_documents([file]), str(file))
    for notice in conversion.notices:
        terminal.notice(notice)
    sys.stdout.write(as_yaml(conversion.profiles + conversion.queues))
