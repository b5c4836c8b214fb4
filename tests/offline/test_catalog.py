from pathlib import Path
from typing import Literal

from muster.framework import Duration, Model, NodeScorePlugin
from muster.offline.catalog import catalog, reference
from muster.plugins.registry import built_in


class Rule(Model):
    mode: Literal["a", "b"]
    """Which way."""
    others: list["Rule"] = []


class Limited:
    max_rules: int = 3
    """How many."""


class Args(Model, Limited):
    patience: Duration = 90
    rule: Rule | None = None


class Custom(NodeScorePlugin):
    """Scores by rules.

    This is for those who read the code.
    """

    Args = Args


def test_the_reference_is_up_to_date():
    assert (Path(__file__).parents[2] / "docs/plugins.md").read_text() == reference(), "run `make docs`"


def test_an_entry_comes_from_the_plugins_code():
    entry = catalog(built_in(Custom)).plugins[-1]
    assert (entry.description, entry.extension_points) == ("Scores by rules.", ["score"])
    assert not entry.enabled_by_default
    assert [(each.name, each.type, each.default_text(), each.description) for each in entry.arguments] == [
        ("maxRules", "integer", "3", "How many."),
        ("patience", "string", '"90s"', ""),
        ("rule", "object", "", ""),
        ("rule.mode", '"a" or "b"', "required", "Which way."),
        ("rule.others", "list of object", "[]", ""),
    ]
