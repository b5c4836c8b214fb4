"""A simulation as one HTML page, with no scripts and nothing to fetch. Every name in it is escaped."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Sequence
from html import escape
from operator import attrgetter

from muster.objects.quantity import CPU, EPHEMERAL_STORAGE, MEMORY
from muster.objects.team_queue import Measure
from muster.offline.drawing.markup import key, section, style_sheet
from muster.offline.simulate import charts
from muster.offline.simulate.figures import (
    Figure,
    duration,
    figures,
    has_gpus,
    number,
    pending_by_cause,
    team_table,
)
from muster.offline.simulate.measures import gpus, nodes_at
from muster.offline.simulate.results import Comparison, Run, Sample

_MAX_GANGS = 60
_MAX_LINES = 12
_MAX_TEAM_ROWS = 200
_MAX_TEAM_CHARTS = 24
_SCALES = {CPU: (1000, ""), MEMORY: (2**30, " in Gi"), EPHEMERAL_STORAGE: (2**30, " in Gi")}


def render(comparison: Comparison) -> str:
    runs = comparison.runs
    title = escape(" vs ".join(run.name for run in runs))
    nodes = runs[0].nodes
    facts = [f"{len(nodes):,} nodes"]
    facts += [f"{sum(gpus(node.allocatable) for node in nodes):,} GPUs"] if has_gpus(runs) else []
    facts += [f"{len(runs[0].pods):,} pods", f"seed {comparison.seed}"]
    notes = "".join(f"<li>{escape(note)}</li>" for note in comparison.notes)
    sections = [
        _comparison(runs),
        _teams(runs),
        _shares(runs),
        _contrast(runs),
        _gangs(runs),
        _over_time(runs),
        _nodes(runs, "Nodes at the busiest moment", attrgetter("summary.busiest_at")),
        section("Left pending", "With what the scheduler last said of them.", _each(runs, _pending)),
        section("Evictions", "", _each(runs, _evictions)),
        section("Moves", "", _each(runs, _moves)),
        section("Notes", "", [f'<div class="card"><ul>{notes}</ul></div>'] if notes else []),
    ]
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>muster simulate: {title}</title>
<style>{style_sheet()}</style>
</head>
<body>
<h1>{title}</h1>
<p>muster simulate &middot; {" &middot; ".join(facts)}</p>
{"".join(sections)}
</body>
</html>
"""


def _each(runs: Sequence[Run], draw: Callable[[Run], tuple[str, str]]) -> list[str]:
    """A card for each run that has something to show. `draw` gives a caption, and markup."""
    drawn = ((charts.colour(index), run.name, *draw(run)) for index, run in enumerate(runs))
    return [
        f'<div class="card {colour}"><h3>{key(colour, name)}<small>{caption}</small></h3>{content}</div>'
        for colour, name, caption, content in drawn
        if content
    ]


def _comparison(runs: Sequence[Run]) -> str:
    head = "".join(f"<th>{key(charts.colour(index), run.name)}</th>" for index, run in enumerate(runs))

    def row(figure: Figure) -> str:
        cells = zip(figure.texts, figure.best, strict=True)
        content = "".join(
            f"<td><mark>{text}</mark></td>" if best else f"<td>{text}</td>" for text, best in cells
        )
        return f'<tr><th scope="row">{escape(figure.label)}</th>{content}</tr>'

    rows = [row(figure) for figure in figures(runs)]
    halves = (rows[: len(rows) // 2], rows[len(rows) // 2 :])
    cards = (
        f'<div class="card"><table class="figures"><tr><th></th>{head}</tr>{"".join(half)}</table></div>'
        for half in halves
    )
    if len(runs) == 1:
        return section("Summary", "", cards)
    lead = f"The same input under each {'set of queues' if runs[0].queue_set else 'profile'}."
    return section("Comparison", f"{lead} Green marks the better figure.", cards)


def _teams(runs: Sequence[Run]) -> str:
    if not (table := team_table(runs)):
        return ""
    head, *rows = table
    keys = {run.name: key(charts.colour(index), run.name) for index, run in enumerate(runs)}
    content = f"<tr>{''.join(f'<th>{each}</th>' for each in head)}</tr>"
    for team, run, *cells in rows[:_MAX_TEAM_ROWS]:
        names = f'<th scope="row">{escape(team)}</th><td class="name">{keys[run] if run else ""}</td>'
        content += f"<tr>{names}{''.join(f'<td>{each}</td>' for each in cells)}</tr>"
    more = f"<p>and {len(rows) - _MAX_TEAM_ROWS:,} more lines</p>" if rows[_MAX_TEAM_ROWS:] else ""
    lead = "The pods of each queue. What an evicted pod had done is lost."
    return section("Teams", lead, [f'<div class="card"><table class="figures">{content}</table>{more}</div>'])


def _shares(runs: Sequence[Run]) -> str:
    """A chart for each counted resource that a team wanted."""
    drawn: defaultdict[str, list[charts.Line]] = defaultdict(list)
    for index, run in enumerate(runs):
        for name, each in ((team.name, each) for team in run.teams for each in team.resources):
            if any(sample.used or sample.pending for sample in each.samples):
                scale, unit = _SCALES.get(each.resource, (1, ""))
                measure = Measure(each.resource, tuple(each.node_selector.items()))
                drawn[f"{name}: {measure}{unit}"] += (
                    charts.Line(
                        f"{charts.colour(index)} {line}",
                        [(sample.at, getattr(sample, line) / scale) for sample in each.samples],
                        run.summary.duration,
                    )
                    for line in ("share", "used")
                )
    span = max(run.summary.duration for run in runs)
    cards = (
        f'<div class="card"><h3>{escape(title)}</h3>{charts.steps_chart(drawn[title], span, title)}</div>'
        for title in sorted(drawn)[:_MAX_TEAM_CHARTS]
    )
    keys = " ".join(
        key(charts.colour(index), run.name)
        for index, run in enumerate(runs)
        if any(team.resources for team in run.teams)
    )
    cut = f" These are the first {_MAX_TEAM_CHARTS} of {len(drawn):,}." * (len(drawn) > _MAX_TEAM_CHARTS)
    lead = f"The thin line is what a queue uses, and the pale band is its share.{cut} {keys}"
    return section("Usage against share", lead, cards, "small")


def _nodes(runs: Sequence[Run], title: str, moment_of: Callable[[Run], float]) -> str:
    def draw(run: Run) -> tuple[str, str]:
        moment = moment_of(run)
        nodes = [node for node in nodes_at(run.nodes, run.pods, moment) if node.arrived <= moment]
        caption = f"at {duration(moment)}: {sum(bool(node.requested) for node in nodes):,} in use"
        if has_gpus(runs):
            caption += f", {number(sum(node.stranded_gpus for node in nodes))} GPUs stranded"
        return caption, charts.node_map(nodes) if nodes else ""

    lead = "A tile is a node. It fills with CPU or memory, whichever is fuller."
    if has_gpus(runs):
        stranded = key("stranded", "Stranded GPUs")
        lead = f"A tile is a node. It fills with its GPUs, or else with CPU or memory. {stranded}"
    return section(title, lead, _each(runs, draw))


def _contrast(runs: Sequence[Run]) -> str:
    """The nodes at the last moment at which the runs differ most in how many they use."""

    def gap(moment: float) -> int:
        samples = (run.samples[bisect(run.samples, moment, key=attrgetter("at")) - 1] for run in runs)
        counts = [sample.nodes_in_use for sample in samples]
        return max(counts) - min(counts)

    widest, moment = max((gap(sample.at), sample.at) for run in runs for sample in run.samples)
    if not widest or all(run.summary.busiest_at == moment for run in runs):
        return ""
    return _nodes(
        runs, f"Nodes when the {'runs' if runs[0].queue_set else 'profiles'} differ most", lambda run: moment
    )


def _over_time(runs: Sequence[Run]) -> str:
    def share(resource: str) -> Callable[[Sample], float]:
        return lambda sample: 100 * sample.utilization.get(resource, 0)

    series = [(f"{each} requested", share(each), "%") for each in runs[0].summary.peak_utilization]
    series += [("Pending pods", attrgetter("pending"), ""), ("Nodes in use", attrgetter("nodes_in_use"), "")]
    series += [("Stranded GPUs", attrgetter("stranded_gpus"), "")] if has_gpus(runs) else []
    cards = (
        f'<div class="card"><h3>{escape(title)}</h3>{charts.over_time(runs, title, value, unit)}</div>'
        for title, value, unit in series
    )
    keys = " ".join(key(charts.colour(index), run.name) for index, run in enumerate(runs))
    return section("Over time", keys, cards, "small")


def _gangs(runs: Sequence[Run]) -> str:
    span = max(run.summary.duration for run in runs)

    def draw(run: Run) -> tuple[str, str]:
        caption = f"the first {_MAX_GANGS} of {len(run.gangs):,}" if len(run.gangs) > _MAX_GANGS else ""
        return caption, charts.timeline(run.gangs[:_MAX_GANGS], span) if run.gangs else ""

    return section(
        "Gangs", f"A bar is in colour while its gang runs. {key('waiting', 'Waiting')}", _each(runs, draw)
    )


def _lines(rows: Sequence[Sequence[str]]) -> str:
    cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows[:_MAX_LINES])
    content = "".join(f"<tr>{each}</tr>" for each in cells)
    more = f"<p>and {len(rows) - _MAX_LINES:,} more lines</p>" if len(rows) > _MAX_LINES else ""
    return content and f'<table class="lines">{content}</table>{more}'


def _pending(run: Run) -> tuple[str, str]:
    rows = [(f"{count:,}", first, message) for count, first, message in pending_by_cause(run)]
    return f"{run.summary.pending:,} pods", _lines(rows)


def _evictions(run: Run) -> tuple[str, str]:
    rows = [(duration(each.at), each.pod, f"from {each.node}, {each.purpose}") for each in run.evictions]
    return f"{len(rows):,} pods", _lines(rows)


def _moves(run: Run) -> tuple[str, str]:
    rows = [(duration(each.at), each.pod, f"from {each.node} {each.purpose}") for each in run.moves]
    return f"{len(rows):,} pods", _lines(rows)
