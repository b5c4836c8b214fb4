"""Draws pace and CPU as two panels of bars, with each range as a line through the bar's end."""

import statistics
from collections.abc import Iterator
from html import escape

from benchmarks.results import Run, grouped, number, values

PANELS = {
    "pods_per_second": "Pods bound a second (more is better)",
    "cpu_ms_per_pod": "CPU ms a pod (less is better)",
}
COLOURS = {"muster": "#0b6bcb", "kube-scheduler": "#a3acb7"}
INK = "#1f2328"
LABEL_WIDTH, PANEL_WIDTH, LONGEST_BAR = 160, 370, 310
TOP, ROW_HEIGHT, BAR_HEIGHT = 66, 42, 15


def svg(runs: list[Run]) -> str:
    rows = grouped([run for run in runs if run.contender in COLOURS and PANELS.keys() <= run.figures.keys()])
    width, height = LABEL_WIDTH + len(PANELS) * PANEL_WIDTH, TOP + len(rows) * ROW_HEIGHT
    shapes = [f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>']
    for index, (contender, colour) in enumerate(COLOURS.items()):
        left = LABEL_WIDTH + 90 * index
        shapes += [_bar(left, 14, BAR_HEIGHT, colour), _text(left + 20, 26, contender)]
    for index, title in enumerate(rows):
        shapes.append(_text(LABEL_WIDTH - 10, TOP + index * ROW_HEIGHT + 20, title, 'text-anchor="end"'))
    for index, (figure, heading) in enumerate(PANELS.items()):
        left = LABEL_WIDTH + index * PANEL_WIDTH
        shapes += [_text(left, TOP - 12, heading, 'font-weight="bold"'), *_panel(left, figure, rows)]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">'
    )
    return "\n".join([opening, *shapes, "</svg>\n"])


def _panel(left: int, figure: str, rows: dict[str, dict[str, list[Run]]]) -> Iterator[str]:
    everything = [value for row in rows.values() for runs in row.values() for value in values(runs, figure)]
    unit = LONGEST_BAR / (max(everything, default=0) or 1)
    for row, contenders in enumerate(rows.values()):
        for position, (contender, colour) in enumerate(COLOURS.items()):
            if samples := values(contenders.get(contender, []), figure):
                top = TOP + row * ROW_HEIGHT + position * (BAR_HEIGHT + 1)
                median = statistics.median(samples)
                low, high = left + min(samples) * unit, left + max(samples) * unit
                yield _bar(left, top, median * unit, colour)
                yield f'<path d="M{low:.1f} {top + BAR_HEIGHT / 2}H{high:.1f}" stroke="{INK}"/>'
                yield _text(high + 5, top + 12, number(median))


def _bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{BAR_HEIGHT}" fill="{colour}"/>'


def _text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(content)}</text>'
