"""Which pods are a pod's siblings, going by its Services and its controller."""

from functools import partial

from muster.framework import Pod, Watch
from muster.objects.selectors import Selector
from muster.objects.wire import Json
from muster.state.cluster import Cluster
from muster.state.placement import Index
from muster.state.selector_index import SelectorIndex

_SELECTOR = ("spec.selector",)
_CONTROLLERS = (
    Watch("v1", "ReplicationController", _SELECTOR),
    Watch("apps/v1", "ReplicaSet", _SELECTOR),
    Watch("apps/v1", "StatefulSet", _SELECTOR),
)
WATCHES = (Watch("v1", "Service", _SELECTOR), *_CONTROLLERS)


class Workloads(Index):
    def __init__(self, cluster: Cluster) -> None:
        self._services: dict[str, SelectorIndex[tuple[str, Selector]]] = {}
        self._controllers: dict[tuple[str, str, str, str], Selector] = {}
        cluster.stores["Service"].subscribe(self._service_changed)
        for watch in _CONTROLLERS:
            cluster.stores[watch.kind].subscribe(partial(self._controller_changed, watch))

    def siblings(self, pod: Pod) -> Selector | None:
        selectors = []
        if services := self._services.get(pod.namespace):
            selectors = [each for _, each in services.candidates(pod.labels) if each.matches(pod.labels)]
        if owner := pod.controller:
            key = (owner.api_version, owner.kind, pod.namespace, owner.name)
            if (selector := self._controllers.get(key)) and selector.requirements:
                selectors.append(selector)
        combined = selectors[0] if selectors else None
        for selector in selectors[1:]:
            combined = combined and combined & selector
        return combined

    def _service_changed(self, old: Json | None, new: Json | None) -> None:
        for service, change in ((old, SelectorIndex.remove), (new, SelectorIndex.add)):
            if service and (labels := service.get("spec", {}).get("selector")):
                namespace, selector = service["metadata"]["namespace"], Selector.of(labels)
                services = self._services.setdefault(namespace, SelectorIndex())
                change(services, selector, (service["metadata"]["name"], selector))
                if not services:
                    del self._services[namespace]

    def _controller_changed(self, watch: Watch, old: Json | None, new: Json | None) -> None:
        metadata = (new or old or {})["metadata"]
        key = (watch.api_version, watch.kind, metadata["namespace"], metadata["name"])
        self._controllers.pop(key, None)
        if new and (selector := new.get("spec", {}).get("selector")):
            compile_selector = Selector.of if watch.kind == "ReplicationController" else Selector.parse
            self._controllers[key] = compile_selector(selector)
