from muster.framework import Api, BindPlugin, CycleState, Pod


class DefaultBinder(BindPlugin):
    """Binds a pod by posting a Binding."""

    async def bind(self, state: CycleState, pod: Pod, node_name: str, api: Api) -> None:
        await api.bind(pod, node_name)
