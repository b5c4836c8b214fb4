from muster.framework import Queued, QueueSortPlugin
from muster.plugins.base import BuiltInPlugin


class PrioritySort(BuiltInPlugin, QueueSortPlugin):
    """Orders the queue by priority, then puts partly bound gangs first, then goes by age."""

    def sort_key(self, queued: Queued) -> tuple[float, ...]:
        return (-queued.priority, not queued.partly_bound, queued.created)
