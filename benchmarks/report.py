"""`python -m benchmarks.report`: the tables and the chart of stored results."""

from pathlib import Path
from typing import Annotated

import typer

from benchmarks import chart, results
from muster.errors import UserError


def report(
    file: Annotated[Path, typer.Argument(help="Results, as written by --json.")],
    svg: Annotated[Path | None, typer.Option(help="Draw the chart into this file.")] = None,
) -> None:
    """Print stored results as Markdown tables."""
    runs = results.load(file)
    print(results.ratios(runs) + results.markdown(runs), end="")
    if svg:
        results.save(svg, chart.svg(runs).encode())


if __name__ == "__main__":
    try:
        typer.run(report)
    except UserError as error:
        raise SystemExit(f"benchmarks: {error}") from None
