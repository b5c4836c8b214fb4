"""A picture of the nodes' GPUs and who holds them."""

from collections import Counter
from dataclasses import dataclass

from rich.table import Table
from rich.text import Text

from muster.sandbox import lifecycle
from muster.sandbox.nodes import GPU, Manifest

COLOURS = ("green", "cyan", "yellow", "magenta", "bright_blue", "bright_red")
GPU_WIDTH = 10


def app_of(pod: Manifest) -> str:
    return str(pod["metadata"].get("labels", {}).get("app", ""))


def node_of(pod: Manifest) -> str:
    return str(pod["spec"].get("nodeName", ""))


@dataclass(frozen=True)
class Picture:
    nodes: list[Manifest]
    pods: list[Manifest]

    def __rich__(self) -> Table:
        live = [pod for pod in self.pods if lifecycle.phase(pod) in ("Pending", "Running")]
        table = Table.grid(padding=(0, 2))
        for node in self.nodes:
            name, total = node["metadata"]["name"], int(node["status"]["allocatable"].get(GPU, 0))
            residents = [pod for pod in live if node_of(pod) == name]
            used = sum(map(_gpus, residents))
            free = [Text(".".center(GPU_WIDTH), "dim")] * (total - used)
            row = Text().join([*map(_block, residents), *free])
            table.add_row(name, row, Text(f"{used}/{total} GPUs", "dim"))
        if pending := Counter(app_of(pod) for pod in live if not node_of(pod)):
            waiting = (Text(f"{count} x {app}", _colour(app)) for app, count in pending.items())
            table.add_row("Pending", Text(", ").join(waiting))
        return table


def _gpus(pod: Manifest) -> int:
    return sum(int(each["resources"].get("requests", {}).get(GPU, 0)) for each in pod["spec"]["containers"])


def _colour(app: str) -> str:
    return COLOURS[sum(app.encode()) % len(COLOURS)]


def _block(pod: Manifest) -> Text:
    """As wide as the pod's GPUs. The brackets show its extent where there is no colour."""
    leaving = "deletionTimestamp" in pod["metadata"]
    label = "leaving" if leaving else app_of(pod)
    style = "dim" if leaving else f"black on {_colour(app_of(pod))}"
    return Text(f"[{label.center(GPU_WIDTH * _gpus(pod) - 2)}]", style)
