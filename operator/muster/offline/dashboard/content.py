"""The dashboard's content, as HTML. Every name and message in it is escaped."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from html import escape

from muster.objects.times import timestamp
from muster.offline.dashboard.colours import Colours
from muster.offline.dashboard.racks import rack_map
from muster.offline.drawing import svg
from muster.offline.drawing.markup import key, section
from muster.offline.live.reading import Reading
from muster.offline.live.waiting import Waiting
from muster.overview.capacity import NodeGroup, rack_label
from muster.overview.resources import is_gpu, short
from muster.overview.usage import QueueAmounts

_MAX_ROWS = 200
_BAR = 150


def render(reading: Reading, label: str | None, colours: Colours) -> str:
    """The nodes are grouped by `label`, or else by what seems to name their racks."""
    colours.assign(_teams(reading))
    notes = reading.notes_on_nodes()
    if label and not any(label in node.labels for node in reading.view.cluster.nodes):
        notes.append(f"No node has the label {label}.")
    parts = {
        "notes": "".join(f"<p>{escape(note)}</p>" for note in notes),
        "totals": "".join(_totals(reading.capacity.whole(), reading.waiting)),
        "nodes": rack_map(reading, label or rack_label(reading.view.cluster.nodes), colours),
        "queues": _queues(reading, colours),
        "waiting": _waiting(reading),
        "namespaces": _namespaces(reading),
    }
    return "".join(f'<section id="{name}">{markup}</section>' for name, markup in parts.items())


def _teams(reading: Reading) -> list[str]:
    """The largest users of the first resource come first."""
    first, used = reading.capacity.resources[0], Counter[str]()
    for each in reading.namespaces:
        if amounts := each.resources.get(first):
            used[each.queue or each.name] += round(1000 * amounts.used)
    return [team for team, _ in used.most_common()]


def _totals(whole: NodeGroup, waiting: Sequence[Waiting]) -> Iterator[str]:
    def card(figure: str, caption: str) -> str:
        return f'<div class="card"><b>{figure}</b>{escape(caption)}</div>'

    yield card(f"{whole.nodes:,}", "nodes")
    for resource, each in whole.resources.items():
        yield card(f"{short(resource, each.used)} / {short(resource, each.total)}", f"{resource} used")
        if each.largest_gang:
            yield card(short(resource, each.kept), "kept")
            yield card(short(resource, each.free), f"free, {short(resource, each.stranded)} stranded")
            counts = " / ".join(f"{count:,}" for count in each.largest_gang.values())
            sizes = "/".join(map(str, each.largest_gang))
            yield card(counts, f"largest gang, {sizes} GPUs each")
    yield card(f"{len(waiting):,}", "waiting")


def _table(style: str, headings: Iterable[str], rows: Sequence[Sequence[str]], count: int) -> list[str]:
    """A card, if there are rows. The cells are markup, and `count` is how many rows there are in all."""
    head = "".join(f"<th>{each}</th>" for each in headings)
    body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows[:_MAX_ROWS])
    more = f"<p>and {count - _MAX_ROWS:,} more</p>" if count > _MAX_ROWS else ""
    return [f'<div class="card"><table class="{style}"><tr>{head}</tr>{body}</table>{more}</div>'] * bool(
        rows
    )


def _queues(reading: Reading, colours: Colours) -> str:
    scales = Counter[str]()
    for queue in reading.queues:
        for resource, each in queue.resources.items():
            scales[resource] = max(scales[resource], int(max(each.used, each.guaranteed, each.share)) + 1)
    rows = []
    for queue in reading.queues:
        colour = colours.of(queue.name)
        name = "&emsp;" * queue.depth + key(colour, queue.name)
        for resource, each in queue.resources.items():
            amounts = (each.used, each.guaranteed, each.share, each.limit, each.pending)
            figures = [*(short(resource, amount) for amount in amounts), f"{queue.waiting:,}"]
            rows.append([name, escape(resource), _bar(each, scales[resource], colour), *figures])
        rows += [] if queue.resources else [[name, *[""] * 7, f"{queue.waiting:,}"]]
    headings = ("Queue", "Resource", "", "Used", "Guaranteed", "Share", "Limit", "Pending", "Waiting")
    lead = "A bar is what a queue uses, over its share. The mark is its guarantee."
    return section("Queues", lead, _table("amounts", headings, rows, len(rows)))


def _bar(amounts: QueueAmounts, scale: float, colour: str) -> str:
    share, used, due = (_BAR * each / scale for each in (amounts.share, amounts.used, amounts.guaranteed))
    parts = [svg.rect(f"busy {colour}", 0, 1, share, 12), svg.rect(f"used {colour}", 0, 4, used, 6)]
    parts += [svg.rect("mark", due - 1, 0, 2, 14)] if due else []
    return svg.picture(_BAR, 14, "Use against share and guarantee", parts, is_fixed=True)


def _waiting(reading: Reading) -> str:
    rows = []
    for each in reading.waiting[:_MAX_ROWS]:
        gpus = sum(amount for pod in each.pods for name, amount in pod.requests.amounts if is_gpu(name))
        size = f"{len(each.pods):,} pod{'s' * (len(each.pods) > 1)}" + f", {gpus:,} GPUs" * bool(gpus)
        name = f"{'gang' if each.is_gang else 'pod'} {each.name}"
        about = f"{size}, since {timestamp(each.since)}"
        said = f"<b>{escape(each.reason)}</b> {escape(each.message)}"
        rows.append([f"{escape(name)}<p>{about}</p>", escape(each.queue or "-"), said])
    cards = _table("entries", ("Pod or gang", "Queue", "Why"), rows, len(reading.waiting))
    lead = "By priority and then by age, with what the scheduler last said of each."
    return section("Waiting", lead, cards or ['<div class="card">Nothing waits.</div>'])


def _namespaces(reading: Reading) -> str:
    resources, rows = reading.capacity.resources, []
    for each in reading.namespaces[:_MAX_ROWS]:
        cells = [escape(each.name), escape(each.queue or "-")]
        for resource in resources:
            found = each.resources.get(resource)
            pending = f" <small>+{short(resource, found.pending)}</small>" if found and found.pending else ""
            cells.append(short(resource, found.used if found else 0) + pending)
        rows.append(cells)
    cards = _table("amounts", ("Namespace", "Queue", *map(escape, resources)), rows, len(reading.namespaces))
    return section("Namespaces", "What bound pods request, and after a + what waiting pods do.", cards)
