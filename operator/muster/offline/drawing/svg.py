"""Shapes, as SVG that takes its colours from the page's style sheet. Text is escaped, and styles are not."""

from collections.abc import Iterable, Sequence
from html import escape


def picture(width: float, height: float, label: str, parts: Sequence[str], is_fixed: bool = False) -> str:
    """It stretches to the width of its card, unless it `is_fixed`."""
    size = f' width="{width:g}" height="{height:g}"' if is_fixed else ""
    box = f"0 0 {width:g} {height:g}"
    return f'<svg viewBox="{box}"{size} role="img" aria-label="{escape(label)}">{"".join(parts)}</svg>'


def rect(style: str, x: float, y: float, width: float, height: float) -> str:
    return f'<rect class="{style}" x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"/>'


def text(content: str, x: float, y: float, anchor: str = "middle", limit: int = 99) -> str:
    """Names tend to differ at their ends, so a long one loses its beginning."""
    short = content if len(content) <= limit else f"\u2026{content[1 - limit :]}"
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(short)}</text>'


def titled(title: str, shapes: str) -> str:
    """The title shows when the pointer rests on the shapes."""
    return f"<g><title>{escape(title)}</title>{shapes}</g>"


def tile(
    style: str, layers: Iterable[tuple[str, float]], x: float, y: float, width: float, height: float
) -> str:
    """A node, filled from the bottom. Each layer is a style and a part of the whole."""
    shapes, left = [rect(style, x, y, width, height)], 1.0
    for layer, part in layers:
        if (shown := min(part, left)) > 0:
            left -= shown
            shapes.append(rect(layer, x, y + height * left, width, height * shown))
    return "".join(shapes)
