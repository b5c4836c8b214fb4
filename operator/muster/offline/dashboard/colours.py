"""Which team has which colour."""

from collections.abc import Sequence

_STYLES = tuple(f"run{index}" for index in range(9))
OTHERS = "others"


class Colours:
    """The largest teams have one each, and keep it for as long as they are among the largest."""

    def __init__(self) -> None:
        self.by_team: dict[str, str] = {}

    def assign(self, largest_first: Sequence[str]) -> None:
        teams = largest_first[: len(_STYLES)]
        spare = iter([each for each in _STYLES if each not in map(self.by_team.get, teams)])
        self.by_team = {team: self.by_team.get(team) or next(spare) for team in sorted(teams)}

    def of(self, team: str) -> str:
        return self.by_team.get(team, OTHERS)
