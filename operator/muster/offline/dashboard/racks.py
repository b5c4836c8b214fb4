"""The map of the nodes: a card for each rack, and in it a tile for each node, coloured by team."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from html import escape

from muster.objects.quantity import CPU
from muster.offline.dashboard.colours import OTHERS, Colours
from muster.offline.drawing import svg
from muster.offline.drawing.markup import key, section
from muster.offline.live.reading import Reading
from muster.overview.capacity import NodeGroup
from muster.overview.resources import is_gpu, plain, short
from muster.state.nodes import NodeInfo

_FEW_NODES = 400
_MAX_COLUMNS = 64


def rack_map(reading: Reading, label: str | None, colours: Colours) -> str:
    capacity, infos = reading.capacity, reading.view.cluster.nodes
    nodes = capacity.by_node()
    members: defaultdict[str, list[NodeGroup]] = defaultdict(list)
    for node in nodes:
        info = infos.find(node.name)
        members[info.node.labels.get(label, "") if label and info and info.node else ""].append(node)

    def card(rack: NodeGroup) -> str:
        name = rack.name or ("No rack" if label else "All nodes")
        inside = members[rack.name]
        width, height, gap = (22, 32, 4) if len(nodes) <= _FEW_NODES else (9, 12, 2)
        most = _MAX_COLUMNS if len(nodes) > _FEW_NODES else _MAX_COLUMNS // 2
        columns = min(max(math.ceil(math.sqrt(len(inside) * 4)), 8 if width > 9 else 16), most)
        tiles = []
        for index, node in enumerate(inside):
            x, y = index % columns * (width + gap), index // columns * (height + gap)
            teams = _teams_on(reading, infos.find(node.name), _filling(node))
            shapes = svg.tile("idle", _layers(node, teams, colours), x, y, width, height)
            tiles.append(svg.titled(_about(node, teams), shapes))
        size = (columns * (width + gap) - gap, math.ceil(len(inside) / columns) * (height + gap) - gap)
        drawn = svg.picture(*size, f"The nodes of {name}", tiles, is_fixed=True)
        return f'<div class="card"><h3>{escape(name)}</h3>{drawn}<p>{_caption(rack)}</p></div>'

    keys = [key(style, team) for team, style in colours.by_team.items()]
    keys += [key(each, each.capitalize()) for each in (OTHERS, "kept", "stranded", "unavailable")]
    racks = capacity.by_label(label) if label else [capacity.whole()] * bool(nodes)
    title = f"Nodes by {escape(label)}" if label else "Nodes"
    return section(title, " ".join([*keys, key("idle", "Free")]), map(card, racks), "racks")


def _filling(group: NodeGroup) -> str:
    """The resource that fills a tile: its GPUs, or else CPU."""
    return next(filter(is_gpu, group.resources), CPU)


def _teams_on(reading: Reading, info: NodeInfo | None, resource: str) -> Sequence[tuple[str, float]]:
    amounts: Counter[str] = Counter()
    for pod in info.pods if info else ():
        if amount := pod.requests.get(resource):
            amounts[reading.team_of(pod)] += amount
    return [(team, plain(resource, amount)) for team, amount in sorted(amounts.items())]


def _layers(node: NodeGroup, teams: Sequence[tuple[str, float]], colours: Colours) -> list[tuple[str, float]]:
    if (amounts := node.resources.get(_filling(node))) is None:
        return []
    layers = [(f"used {colours.of(team)}", amount) for team, amount in teams]
    layers += [("kept", amounts.kept), ("unavailable", amounts.unavailable)]
    return [
        (style, amount / amounts.total) for style, amount in (*layers, ("stranded", amounts.stranded or 0))
    ]


def _about(node: NodeGroup, teams: Sequence[tuple[str, float]]) -> str:
    lines, filling = [node.name], _filling(node)
    for resource, each in node.resources.items():
        lines.append(f"{resource}: {short(resource, each.used)} of {short(resource, each.total)}")
        if resource == filling:
            idle = (("kept", each.kept), ("unavailable", each.unavailable), ("stranded", each.stranded))
            lines += [f"  {name}: {short(resource, amount)}" for name, amount in (*teams, *idle) if amount]
    return "\n".join(lines)


def _caption(rack: NodeGroup) -> str:
    resource = _filling(rack)
    if (amounts := rack.resources.get(resource)) is None:
        return ""
    unit = "GPUs" if is_gpu(resource) else "cores"
    caption = f"{short(resource, amounts.free)} of {short(resource, amounts.total)} {unit} free"
    return f"{caption}<br>{largest_gang(amounts.largest_gang)}" if amounts.largest_gang else caption


def largest_gang(members: dict[int, int]) -> str:
    """Of the largest members that fit at all."""
    size = max((size for size, count in members.items() if count), default=0)
    return f"Fits {members[size]:,} \u00d7 {size} GPU{'s' * (size > 1)}" if size else "No gang fits"
