"""The placed pods that have opted in to being moved."""

from muster.api.names import MOVABLE_ANNOTATION
from muster.state.cluster import Cluster
from muster.state.placement import Index, Placement, PlacementState


class OptedIn(Index):
    """So that looking for moves costs nothing on a cluster where no pod has."""

    def __init__(self, cluster: Cluster) -> None:
        self.placements: dict[Placement, None] = {}

    def placed(self, placement: Placement) -> None:
        if MOVABLE_ANNOTATION in placement.pod.annotations and placement.state >= PlacementState.ASSUMED:
            self.placements[placement] = None

    def removed(self, placement: Placement, trial: bool) -> None:
        self.placements.pop(placement, None)
