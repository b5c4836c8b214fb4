"""Which resources are reported, and in what units."""

from muster.objects.quantity import CPU, MEMORY, is_extended
from muster.state.nodes import NodeTable


def is_gpu(resource: str) -> bool:
    return resource.endswith("/gpu")


def reported(nodes: NodeTable) -> list[str]:
    """GPUs, then CPU and memory, then any other extended resource that a node offers."""
    named = set().union(*(node.allocatable for node in nodes))
    extended = sorted(each for each in named if is_extended(each) and nodes.is_offered(each))
    return [*filter(is_gpu, extended), CPU, MEMORY, *(each for each in extended if not is_gpu(each))]


def plain(resource: str, units: float) -> float:
    """An amount in the scheduler's units, as cores, bytes or units."""
    amount = units / 1000 if resource == CPU else round(units, 2)
    return amount if amount % 1 else int(amount)


def short(resource: str, amount: float | None) -> str:
    """An amount in cores, bytes or units, rounded for a table."""
    if amount is None:
        return "-"
    if resource.startswith((MEMORY, "ephemeral-storage", "hugepages-")):
        for shift, suffix in ((50, "Pi"), (40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")):
            if amount >= 1 << shift:
                return short("", round(amount / (1 << shift), 1)) + suffix
    return f"{amount:,.3f}".rstrip("0").rstrip(".")
