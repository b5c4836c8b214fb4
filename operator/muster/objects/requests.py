"""How much of each resource a pod takes, by kube-scheduler's arithmetic."""

from collections.abc import Mapping

from msgspec import Struct

from muster.objects import wire
from muster.objects.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, in_units, is_scalar, millis

_Millis = dict[str, int]

# What scoring assumes of a container that does not say, so that such pods do not pile up on one node.
_ASSUMED = {CPU: millis("100m"), MEMORY: millis("200Mi")}
_NATIVE = (CPU, MEMORY, EPHEMERAL_STORAGE)


class Requests(Struct, frozen=True, cache_hash=True):
    amounts: tuple[tuple[str, int], ...]
    """Each resource of which the pod takes any, its one of `pods` included. CPU is in millicores."""
    non_zero: tuple[tuple[str, int], ...]
    """CPU and memory as scoring counts them once the pod is placed."""
    scored: tuple[tuple[str, int], ...]
    """What scoring adds for the pod while it is the incoming one. Pod-level requests are not in it."""

    def get(self, resource: str) -> int:
        for name, amount in self.amounts:
            if name == resource:
                return amount
        return 0


def pod_requests(spec: wire.PodSpec) -> Requests:
    return _requests(spec, {}, _pod_level(spec.resources.requests) if spec.resources else {})


def resized_requests(pod: wire.Pod) -> Requests | None:
    """What a pod takes while its status and its spec differ. None if they do not."""
    containers = _resized_containers(pod)
    pod_level = wanted = _pod_level(pod.spec.resources.requests) if pod.spec.resources else {}
    if wanted and pod.status.resources:
        pod_level = {} if _is_infeasible(pod) else wanted.copy()
        for source in (pod.status.resources.requests, pod.status.allocated_resources or {}):
            _raise(pod_level, _pod_level(source))
    return _requests(pod.spec, containers, pod_level) if containers or pod_level != wanted else None


def _requests(spec: wire.PodSpec, resized: Mapping[str, _Millis], pod_level: _Millis) -> Requests:
    """`resized` replaces the requests of the containers that it names."""
    actual = _containers(spec, resized, {}) | pod_level
    scored = non_zero = _containers(spec, resized, _ASSUMED)
    if pod_level:
        absent = _ASSUMED.keys() - actual.keys() - (spec.overhead or {}).keys()
        non_zero = _containers(spec, resized, {resource: _ASSUMED[resource] for resource in absent})
        non_zero |= pod_level
    # The three are mostly the same.
    amounts = _rounded(actual, spec)
    counted = amounts if non_zero == actual else _rounded(non_zero, spec)
    return Requests(
        amounts=((PODS, 1), *amounts),
        non_zero=tuple([each for each in counted if each[0] in _ASSUMED]),
        scored=amounts if scored == actual else _rounded(scored, spec),
    )


def _pod_level(resources: wire.ResourceList) -> _Millis:
    return {
        resource: millis(quantity)
        for resource, quantity in resources.items()
        if resource in (CPU, MEMORY) or resource.startswith("hugepages-")
    }


def _is_infeasible(pod: wire.Pod) -> bool:
    return any(
        each.type == "PodResizePending" and each.reason == "Infeasible" for each in pod.status.conditions
    )


def _resized_containers(pod: wire.Pod) -> dict[str, _Millis]:
    """The requests in force of each running container for which they differ from its spec."""
    statuses = (*pod.status.container_statuses, *pod.status.init_container_statuses)
    actuated = {
        each.name: (each.resources.requests, each.allocated_resources) for each in statuses if each.resources
    }
    resized: dict[str, _Millis] = {}
    if not actuated:
        return resized
    for container in (*pod.spec.containers, *filter(is_sidecar, pod.spec.init_containers)):
        wanted = container.resources.requests
        sources = actuated.get(container.name)
        if sources is None or sources == (wanted, wanted):
            continue
        largest = resized.setdefault(container.name, {})
        for source in sources if _is_infeasible(pod) else (wanted, *sources):
            _raise(largest, _parse(source))
    return resized


def is_sidecar(init_container: wire.Container) -> bool:
    return init_container.restart_policy == "Always"


def _containers(spec: wire.PodSpec, resized: Mapping[str, _Millis], assumed: _Millis) -> _Millis:
    def own(container: wire.Container) -> _Millis:
        name = container.name
        return assumed | (resized[name] if name in resized else _parse(container.resources.requests))

    running: _Millis = {}
    starting: _Millis = {}
    for container in spec.init_containers:
        if is_sidecar(container):
            running = _sum(running, own(container))
        else:
            _raise(starting, _sum(running, own(container)))
    for container in spec.containers:
        running = _sum(running, own(container))
    _raise(running, starting)
    return running


def _parse(resources: wire.ResourceList) -> _Millis:
    return {resource: millis(quantity) for resource, quantity in resources.items()}


def _sum(first: _Millis, second: _Millis) -> _Millis:
    total = first.copy()
    for resource, amount in second.items():
        total[resource] = total.get(resource, 0) + amount
    return total


def _raise(floor: _Millis, other: _Millis) -> None:
    for resource, amount in other.items():
        floor[resource] = max(floor.get(resource, 0), amount)


def _rounded(total: _Millis, spec: wire.PodSpec) -> tuple[tuple[str, int], ...]:
    """With the pod's overhead."""
    return tuple(
        (resource, in_units(resource, amount))
        for resource, amount in sorted(
            (_sum(total, _parse(spec.overhead)) if spec.overhead else total).items()
        )
        if amount and (resource in _NATIVE or is_scalar(resource))
    )
