"""The parts of Volcano's PodGroup that muster reads. Volcano owns the API, and may add to it."""

from typing import Annotated

from pydantic import ConfigDict, Field

from muster.api.model import MAX_INT32, Model
from muster.api.podgroup import Quantity
from muster.api.selectors import LabelSelector

API_VERSION = "scheduling.volcano.sh/v1beta1"
GROUP_ANNOTATION = "scheduling.k8s.io/group-name"
TASK_KEY = "volcano.sh/task-spec"
SCHEDULER_NAME = "volcano"

_Count = Annotated[int, Field(ge=0, le=MAX_INT32)]


class _Open(Model):
    model_config = ConfigDict(extra="ignore")


class NetworkTopology(_Open):
    """A limit on the tier of HyperNodes that some pods may span."""

    mode: str = "hard"


class SubGroupPolicy(_Open):
    """Divides the pods that it selects into subgroups, by the values of some labels."""

    label_selector: LabelSelector = LabelSelector()
    match_label_keys: list[str] = []
    sub_group_size: int = Field(default=1, ge=1, le=MAX_INT32)
    min_sub_groups: _Count = 0
    network_topology: NetworkTopology | None = None


class PodGroupSpec(_Open):
    """What the gang needs in order to start."""

    min_member: _Count = 0
    queue: str | None = None
    min_resources: dict[str, Quantity] = {}
    min_task_member: dict[str, _Count] = {}
    sub_group_policy: list[SubGroupPolicy] = []
    network_topology: NetworkTopology | None = None
