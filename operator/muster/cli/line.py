"""Prints the waiting line, for `queue` and `explain`."""

from collections import defaultdict
from collections.abc import Sequence

from muster.cli.terminal import heading, say, table, text
from muster.offline.cluster.line import Entry, Line
from muster.offline.files.fields import Json

_AMOUNTS = ("used", "guaranteed", "share", "pending")


def print_line(line: Line, namespace: str | None) -> None:
    if not line.waiting:
        say("Nothing is listed as waiting", f" in the namespace {namespace}." if namespace else ".")
        return
    titles = ("QUEUE", "POSITION", "NAME", "REASON", "AHEAD", "EXPECTED START", "MESSAGE")
    rows = [[text(each, "bold") for each in titles]]
    before: defaultdict[str, list[Entry]] = defaultdict(list)
    for each in line.waiting:
        cells = (
            each.queue or "-",
            each.position,
            _name(each, namespace),
            each.reason,
            _ahead(each, before[each.queue], namespace),
            each.expected_start or "-",
            " ".join(each.message.split()),
        )
        rows.append([text(cell) for cell in cells])
        before[each.queue].append(each)
    table(rows, "<><<<<<", indent="")
    if line.unlisted:
        say(f"and {line.unlisted:,} more, further back")
    print_queues(line.queues)


def print_queues(queues: Sequence[Json]) -> None:
    rows = [
        [queue["name"], _measure(each), *(each.get(key, "0") for key in _AMOUNTS)]
        for queue in queues
        for each in queue.get("resources", ())
    ]
    if rows:
        heading("Queues")
        table([["", "", *_AMOUNTS], *rows], "<<>>>>")


def _name(entry: Entry, namespace: str | None) -> str:
    kind = entry.kind.lower()
    return f"{kind}/{entry.name}" if namespace else f"{kind} {entry.namespace}/{entry.name}"


def _ahead(entry: Entry, before: list[Entry], namespace: str | None) -> str:
    """Names the one that is just ahead, if it can be seen from here."""
    count = entry.position - 1
    if count and before and before[-1].position == count:
        return _name(before[-1], namespace) + (f" and {count - 1:,} more" if count > 1 else "")
    if count and namespace and not before:
        return f"{count:,} from other namespaces"
    return f"{count:,}" if count else "-"


def _measure(resource: Json) -> str:
    where = ",".join(f"{key}={value}" for key, value in resource.get("nodeSelector", {}).items())
    return f"{resource['name']} on {where}" if where else str(resource["name"])
