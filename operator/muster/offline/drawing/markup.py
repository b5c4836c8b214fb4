"""The parts of a page, and their style sheet."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files


def style_sheet() -> str:
    return files(__package__).joinpath("style.css").read_text(encoding="utf-8")


def section(title: str, lead: str, cards: Iterable[str], style: str = "") -> str:
    """Every argument is markup. Nothing, if there are no cards."""
    content = "\n".join(cards)
    return content and f'<h2>{title}</h2><p>{lead}</p><div class="cards {style}">{content}</div>\n'


def key(style: str, label: str) -> str:
    """A legend's entry. The label is text."""
    return f'<span class="key {style}">{escape(label)}</span>'
