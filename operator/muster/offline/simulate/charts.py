"""The report's pictures, as SVG that takes its colours from the page's style sheet."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from muster.objects.quantity import CPU, MEMORY, PODS, describe
from muster.offline.drawing import svg
from muster.offline.simulate.figures import duration, number
from muster.offline.simulate.measures import gpus
from muster.offline.simulate.results import GangResult, NodeResult, Run, Sample

_PALETTE_SIZE = 6
_WIDTH = 520
_TIME_STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400)
_NAMED_NODES = 32


class Line(NamedTuple):
    style: str
    points: Sequence[tuple[float, float]]
    """Each is a time, and the value from then on."""
    end: float | None = None
    """By default it goes on to the edge."""


def colour(run: int) -> str:
    return f"run{run % _PALETTE_SIZE}"


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def _time_axis(span: float, x: Callable[[float], float], top: float, bottom: float) -> list[str]:
    step = next((each for each in _TIME_STEPS if each >= span / 6), None) or 86400 * _round_step(
        span / 6 / 86400
    )
    moments = [index * step for index in range(int(span // step) + 1)]
    return [
        f'<path class="grid" d="M{x(at):.1f} {top}V{bottom}"/>' + svg.text(duration(at), x(at), bottom + 15)
        for at in moments
    ]


def over_time(runs: Sequence[Run], title: str, value: Callable[[Sample], float], unit: str = "") -> str:
    """A line for each run."""
    lines = [
        Line(colour(index), [(each.at, value(each)) for each in run.samples])
        for index, run in enumerate(runs)
    ]
    return steps_chart(lines, max(run.summary.duration for run in runs), title, unit)


def steps_chart(lines: Sequence[Line], span: float, title: str, unit: str = "") -> str:
    width, left, right, top, bottom = 360, 42, 346, 8, 138
    span = span or 1
    highest = max(value for line in lines for _, value in line.points)
    step = _round_step(max(highest / 5, 0.01 if unit else 1))
    steps = max(math.ceil(highest / step), 1)

    def x(at: float) -> float:
        return left + (right - left) * at / span

    def y(amount: float) -> float:
        return bottom - (bottom - top) * amount / (steps * step)

    parts = _time_axis(span, x, top, bottom)
    for amount in (index * step for index in range(steps + 1)):
        parts.append(f'<path class="grid" d="M{left} {y(amount):.1f}H{right}"/>')
        parts.append(svg.text(f"{amount:,g}{unit}", left - 6, y(amount) + 4, "end"))
    for style, points, end in lines:
        path = "".join(f"H{x(at):.1f}V{y(value):.1f}" for at, value in points[1:])
        edge = x(end or span)
        parts.append(f'<path class="line {style}" d="M{left} {y(points[0][1]):.1f}{path}H{edge:.1f}"/>')
    return svg.picture(width, bottom + 22, title, parts)


def node_map(nodes: Sequence[NodeResult]) -> str:
    """A tile for each node. It fills up with GPUs if it has any, and else with CPU or memory."""
    is_named = len(nodes) <= _NAMED_NODES
    columns = 8 if is_named else math.ceil(math.sqrt(len(nodes) * 2.2))
    pitch = _WIDTH / columns
    side = pitch * 0.86
    height, row_pitch = (44, 66) if is_named else (side, pitch)
    parts = []
    for index, node in enumerate(nodes):
        x, y = index % columns * pitch, index // columns * row_pitch
        if offered := gpus(node.allocatable):
            used, stranded = gpus(node.requested) / offered, node.stranded_gpus / offered
        else:
            used = max(
                node.requested.get(each, 0) / (node.allocatable.get(each) or 1) for each in (CPU, MEMORY)
            )
            stranded = 0
        style = "busy" if node.requested.get(PODS) else "idle"
        tile = svg.tile(style, [("used", used), ("stranded", stranded)], x, y, side, height)
        name = svg.text(node.name, x + side / 2, y + height + 13, limit=10) if is_named else ""
        parts.append(svg.titled(_about(node), tile + name))
    return svg.picture(_WIDTH, math.ceil(len(nodes) / columns) * row_pitch, "How full each node is", parts)


def _about(node: NodeResult) -> str:
    lines = [
        f"{resource}: {describe(resource, node.requested.get(resource, 0))} of {describe(resource, offered)}"
        for resource, offered in node.allocatable.items()
        if offered
    ]
    lines += [f"stranded GPUs: {number(node.stranded_gpus)}"] if node.stranded_gpus else []
    return "\n".join([node.name, *lines])


def timeline(gangs: Sequence[GangResult], span: float) -> str:
    """A row for each gang, which shows when it waited and when it ran."""
    left, right, pitch = 132, _WIDTH - 16, 18
    bottom = pitch * len(gangs) + 2

    def x(at: float) -> float:
        return left + (right - left) * at / (span or 1)

    parts = _time_axis(span or 1, x, 0, bottom)
    for index, gang in enumerate(gangs):
        y = index * pitch + 3
        label = f"{gang.name.removeprefix('default/')} \u00d7{gang.members}"
        parts.append(svg.text(label, left - 8, y + 10, "end", limit=21))
        for each in gang.stretches:
            about = f"{gang.name}: {each.state} from {duration(each.start)} to {duration(each.end)}"
            width = max(x(each.end) - x(each.start), 2) if span else right - left
            bar = svg.rect("used" if each.state == "running" else "waiting", x(each.start), y, width, 12)
            parts.append(svg.titled(about, bar))
    return svg.picture(_WIDTH, bottom + 22, "When each gang waited and ran", parts)
