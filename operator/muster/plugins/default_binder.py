from muster.framework import Api, BindPlugin, CycleState, Pod
from muster.plugins.base import BuiltInPlugin


class DefaultBinder(BuiltInPlugin, BindPlugin):
    """Binds a pod by posting a Binding."""

    async def bind(self, state: CycleState, pod: Pod, node_name: str, api: Api) -> None:
        await api.bind(pod, node_name)
