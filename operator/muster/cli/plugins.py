"""`muster plugins`."""

from typing import Annotated

import typer

from muster.api.faults import quoted, suggestion
from muster.api.releases import BASELINE
from muster.cli import options
from muster.cli.terminal import say, text
from muster.errors import UserError
from muster.offline.catalog import Entry, catalog
from muster.plugins.registry import installed


def _names(incomplete: str) -> list[str]:
    return [name for name in installed().plugins if name.startswith(incomplete)]


def command(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME", hidden=True, autocompletion=_names)
    ] = None,
    kubernetes_version: options.KubernetesVersion = None,
    output: options.Output = options.Format.TEXT,
) -> None:
    """List the plugins that are installed here, with their extension points and arguments.

    Given names, it lists only those.
    """
    found = catalog(installed(options.release(kubernetes_version) or BASELINE))
    known = [*(entry.name for entry in found.plugins), *found.broken]
    for name in names or ():
        if name not in known:
            raise UserError(f"there is no plugin {quoted(name)}{suggestion(name, known)}")
    if names:
        found.plugins = [entry for entry in found.plugins if entry.name in names]
        found.broken = {name: cause for name, cause in found.broken.items() if name in names}
    if output is options.Format.JSON:
        options.print_json(found)
        return
    for entry in found.plugins:
        _print(entry)
    for name, cause in found.broken.items():
        say(text(name, "bold"), "  ", text(f"cannot be loaded: {cause}", "red"))


def _print(entry: Entry) -> None:
    facts = [", ".join(entry.extension_points)]
    facts += [f"weight {entry.weight}"] if entry.weight else []
    facts += [] if entry.enabled_by_default else [f"off by default, from {entry.module}"]
    say(text(entry.name, "bold"), "  ", text("; ".join(facts), "dim"))
    if entry.description:
        say("  ", entry.description)
    for each in entry.arguments:
        about = ", ".join(filter(None, (each.type, each.default_text())))
        say("    ", text(each.name, "cyan"), text(f" ({about})", "dim"), f" {each.description}".rstrip())
    say()
