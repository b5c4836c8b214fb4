"""Where commands print. Colour goes only to terminals, and users' text stays text."""

import io
import re
import sys
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

# Control characters but the line feed, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

# A name that the locale cannot spell is no reason to crash.
if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(errors="backslashreplace")

# A plain string is never read as markup, so styles are given with `text`.
stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)


def escaped(content: str) -> str:
    """`content` with the characters that a terminal would obey written out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], content)


def text(content: object, style: str = "") -> Text:
    """Anything, a user's names and labels included, as it is safe to print or to put in a table."""
    return Text(escaped(str(content)), style)


def say(*parts: str | Text, to: Console = stdout) -> None:
    """Print one line and never wrap it, so that it can be copied and searched."""
    to.print(
        Text.assemble(*(text(part) if isinstance(part, str) else part for part in parts)), soft_wrap=True
    )


def notice(message: str) -> None:
    say(text("notice: ", "yellow"), message, to=stderr)


def table(rows: Sequence[Sequence[str | Text]], alignment: str, indent: str = "  ") -> None:
    """Print columns that are never cut short. `alignment` has a < or a > for each."""
    cells = [[text(cell) if isinstance(cell, str) else cell.copy() for cell in row] for row in rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
    for row in cells:
        for cell, width, side in zip(row, widths, alignment, strict=True):
            (cell.pad_right if side == "<" else cell.pad_left)(width - cell.cell_len)
        line = Text("  ").join(row)
        line.rstrip()
        say(indent, line)


def heading(title: str) -> None:
    say()
    say(text(title, "bold"))
