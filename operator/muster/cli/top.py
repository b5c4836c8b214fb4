"""`muster top`."""

import asyncio
import logging
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

import typer

from muster.api.faults import quoted, suggestion
from muster.cli import options
from muster.cli.terminal import notice, say, table, text
from muster.errors import UserError
from muster.kube.credentials import Credentials, load_credentials
from muster.offline.files.documents import collector_paused
from muster.offline.live.mirror import Mirror, following
from muster.offline.live.reading import Reading
from muster.overview.capacity import MEMBER_SIZES, Amounts, NodeGroup
from muster.overview.resources import is_gpu, short
from muster.overview.usage import NamespaceUsage, QueueUsage


class Subject(StrEnum):
    QUEUES = "queues"
    NAMESPACES = "namespaces"
    NODES = "nodes"


def command(
    subject: Annotated[
        Subject | None, typer.Argument(metavar="[queues|namespaces|nodes]", hidden=True)
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Add up the nodes by this label, such as a rack's.")
    ] = None,
    output: options.Output = options.Format.TEXT,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Show who uses the GPUs and other resources, and what is left on the nodes.

    By default it shows the queues, or the namespaces if there is no TeamQueue.
    Amounts are what pods request. It only reads the cluster, and needs no running scheduler.
    """
    if by is not None and subject not in (None, Subject.NODES):
        raise UserError(f"--by adds up nodes, not {subject}; run `muster top nodes --by LABEL`")
    logging.getLogger("muster").setLevel(logging.ERROR)  # A failing watch is in the notes.
    with collector_paused():
        reading = Reading(asyncio.run(_read(load_credentials(kubeconfig, context))))
    is_json = output is options.Format.JSON
    if subject is Subject.NODES or by is not None:
        capacity, notes = reading.capacity, reading.notes_on_nodes()
        groups = capacity.by_node() if by is None else capacity.by_label(_known_label(reading, by))
        if is_json:
            options.print_json({"by": by, "nodes": groups, "total": capacity.whole(), "notes": notes})
        else:
            _print_nodes(groups, capacity.whole(), by)
    elif subject is Subject.QUEUES or (subject is None and reading.queues):
        notes = reading.notes()
        if is_json:
            options.print_json({"queues": reading.queues, "notes": notes})
        else:
            _print_queues(reading.queues)
    else:
        notes = reading.notes()
        if is_json:
            options.print_json({"namespaces": reading.namespaces, "queues": reading.queues, "notes": notes})
        else:
            _print_namespaces(reading.namespaces, reading.queues)
    for note in () if is_json else notes:
        notice(note)


async def _read(credentials: Credentials) -> Mirror:
    async with following(credentials) as mirror:
        return mirror


def _known_label(reading: Reading, key: str) -> str:
    keys = set().union(*(node.labels for node in reading.view.cluster.nodes))
    if key not in keys:
        hint = suggestion(key, keys) or "; `kubectl get nodes --show-labels` lists their labels"
        raise UserError(f"no node has the label {quoted(key)}{hint}")
    return key


def _print(headings: Sequence[str], rows: Sequence[Sequence[str]], names: int, otherwise: str) -> None:
    """The first `names` columns are words, and the rest figures."""
    if rows:
        table([[text(each, "bold") for each in headings], *rows], ("<" * names).ljust(len(headings), ">"), "")
    else:
        say(otherwise)


def _print_queues(queues: Sequence[QueueUsage]) -> None:
    rows = []
    for queue in queues:
        name = "  " * queue.depth + queue.name
        for resource, each in queue.resources.items():
            amounts = (each.used, each.guaranteed, each.share, each.limit, each.pending)
            rows.append([name, resource, *(short(resource, one) for one in amounts), f"{queue.waiting:,}"])
        rows += [] if queue.resources else [[name, *"-" * 6, f"{queue.waiting:,}"]]
    headings = ("QUEUE", "RESOURCE", "USED", "GUARANTEED", "SHARE", "LIMIT", "PENDING", "WAITING")
    _print(headings, rows, 2, "No TeamQueue was found. `muster top namespaces` shows who uses the cluster.")


def _print_namespaces(namespaces: Sequence[NamespaceUsage], queues: Sequence[QueueUsage]) -> None:
    counted = {(queue.name, name): each for queue in queues for name, each in queue.resources.items()}
    rows = []
    for namespace in namespaces:
        for resource, each in namespace.resources.items():
            due = counted.get((namespace.queue or "", resource))
            amounts = (each.used, each.pending, due.guaranteed if due else None, due.share if due else None)
            figures = [short(resource, amount) for amount in amounts]
            row = [namespace.queue or "-", resource, *figures] if queues else [resource, *figures[:2]]
            rows.append([namespace.name, *row])
    headings = ["NAMESPACE", "RESOURCE", "USED", "PENDING"]
    if queues:
        headings = [headings[0], "QUEUE", *headings[1:], "QUEUE'S GUARANTEE", "QUEUE'S SHARE"]
    _print(headings, rows, 2 + bool(queues), "No pod requests anything.")


def _print_nodes(groups: Sequence[NodeGroup], whole: NodeGroup, by: str | None) -> None:
    """A line for each group: its GPUs in full, or without any its CPU, and its use of the rest."""
    detailed = list(filter(is_gpu, whole.resources)) or list(whole.resources)[:1]
    others = [each for each in whole.resources if each not in detailed]
    has_gpus = any(map(is_gpu, detailed))
    fields = ["total", "used", "kept"]
    fields += ["unavailable"] * any(whole.resources[each].unavailable for each in detailed)
    fields += ["free"] + ["stranded"] * has_gpus
    rows = []
    for name, group in [*((each.name or "(none)", each) for each in groups), ("(all)", whole)]:
        for resource in [each for each in detailed if each in group.resources] or ["-"]:
            found = group.resources.get(resource)
            row = [name, resource, *[f"{group.nodes:,}"] * bool(by)]
            row += [short(resource, getattr(found, field, None)) for field in fields]
            row += [_largest_gang(found)] * has_gpus
            rows.append(row + [_use(each, group.resources.get(each)) for each in others])
    headings = [(by or "node").rpartition("/")[2], "resource", *["nodes"] * bool(by), *fields]
    headings += [f"gang of {'/'.join(map(str, MEMBER_SIZES))}"] * has_gpus
    headings = [*map(str.upper, headings), *(each if "/" in each else each.upper() for each in others)]
    _print(headings, rows if groups else [], 2, "There are no nodes.")


def _largest_gang(amounts: Amounts | None) -> str:
    return "/".join(map(str, amounts.largest_gang.values())) if amounts and amounts.largest_gang else "-"


def _use(resource: str, amounts: Amounts | None) -> str:
    return f"{short(resource, amounts.used)}/{short(resource, amounts.total)}" if amounts else "-"
