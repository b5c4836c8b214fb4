"""A profile's plugins, instantiated, and the running of those that concern one pod on one node."""

import logging
import math
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from muster.api.profile import ExtenderSpec
from muster.framework import plugin as points
from muster.framework.diagnosis import Diagnosis
from muster.framework.events import ClusterEvent, Hint
from muster.framework.gang import GangPlugin
from muster.framework.handle import Api, CycleState, Handle
from muster.framework.moves import MovePlugin
from muster.framework.plugin import Plugin, Reads
from muster.framework.profile import Profile
from muster.framework.status import SKIP, Code, PluginError, Status
from muster.objects.pod import Pod
from muster.state.arrays import Mask, Rows
from muster.state.cluster import Cluster

log = logging.getLogger(__name__)

Timer = Callable[[str, str], AbstractContextManager[object]]
"""Times an extension point of a profile, given the names of both."""

UNTIMED = nullcontext()


def untimed(profile: str, point: str) -> AbstractContextManager[object]:
    return UNTIMED


class Verdict(NamedTuple):
    plugin: Plugin
    status: Status


class Filters(NamedTuple):
    """Some filters, in the profile's order, and by how much of the cluster they read."""

    every: Sequence[points.FilterPlugin]
    static: Sequence[points.FilterPlugin]
    local: Sequence[points.FilterPlugin]
    uncached: Sequence[points.FilterPlugin]
    is_static_built_in: bool


@dataclass(slots=True)
class LastShape:
    """What built-in plugins that read only nodes have said of a pod. It serves the like pods that follow."""

    key: object = None
    pods: object = None
    """The last that were found to have the key, so that replicas need not be asked for theirs."""
    usable: Mask | None = None
    uniform: set[Plugin] = field(default_factory=set)
    """Those that score every node alike."""


class Framework:
    """One generation of one profile, ready to run, like kube-scheduler's Framework.

    Whatever a plugin raises leaves these methods as a PluginError, unless they say otherwise.
    """

    def __init__(self, profile: Profile, cluster: Cluster, handle: Handle, timer: Timer = untimed) -> None:
        self.profile = profile
        self.name = profile.scheduler_name
        self.cluster = cluster
        self.handle = handle
        self.timer = timer
        self.plugins: dict[str, Plugin] = {}
        self.pre_enqueue: list[points.PreEnqueuePlugin] = self._at("preEnqueue")
        self.queue_sort: points.QueueSortPlugin = self._at("queueSort")[0]
        self.pre_filter: list[points.PreFilterPlugin] = self._at("preFilter")
        self.filter: list[points.FilterPlugin] = self._at("filter")
        self.post_filter: list[points.PostFilterPlugin] = self._at("postFilter")
        self.pre_score: list[points.PreScorePlugin] = self._at("preScore")
        self.score: list[points.ScorePlugin] = self._at("score")
        self.reserve: list[points.ReservePlugin] = self._at("reserve")
        self.permit: list[points.PermitPlugin] = self._at("permit")
        self.pre_bind: list[points.PreBindPlugin] = self._at("preBind")
        self.bind: list[points.BindPlugin] = self._at("bind")
        self.post_bind: list[points.PostBindPlugin] = self._at("postBind")
        self.weights = {each.plugin.name: each.weight for each in profile.points["score"]}
        self._filters: dict[tuple[Plugin, ...], Filters] = {}
        self._last_shape = LastShape()
        self._static_built_ins = [
            each for each in self.plugins.values() if each.is_built_in and each.reads is Reads.NODE
        ]
        self.hints = {name: call("setup", each, _hints, each) for name, each in self.plugins.items()}
        self.gang_plugin = next((each for each in self.permit if isinstance(each, GangPlugin)), None)
        self.gang_rules = self.gang_plugin.rules if self.gang_plugin else None
        """None if the profile ignores gangs."""
        self.move_plugin = next((each for each in self.post_filter if isinstance(each, MovePlugin)), None)

    def _at(self, point: str) -> list[Any]:
        for kind, _ in self.profile.points[point]:
            if kind.name not in self.plugins:
                self.plugins[kind.name] = call("setup", kind, kind, self.profile.args[kind.name], self.handle)
        return [self.plugins[kind.name] for kind, _ in self.profile.points[point]]

    def last_shape(self, pod: Pod) -> LastShape:
        """Empty unless those plugins treat the pod as they did the last, and no node has changed since."""
        last, nodes = self._last_shape, self.cluster.nodes
        if (pods := (pod.shape, pod.node_name, nodes.node_changes.version, nodes.size)) != last.pods:
            key = (*pods[1:], *[each.cache_key(pod) for each in self._static_built_ins])
            if key != last.key:
                last = self._last_shape = LastShape(key)
            last.pods = pods
        return last

    def _filters_without(self, skipped: tuple[Plugin, ...]) -> Filters:
        filters = self._filters.get(skipped)
        if filters is None:
            every = [plugin for plugin in self.filter if plugin not in skipped]
            filters = self._filters[skipped] = Filters(
                every,
                [plugin for plugin in every if plugin.reads is Reads.NODE],
                [plugin for plugin in every if plugin.reads is Reads.NODE_AND_PODS],
                [plugin for plugin in every if plugin.reads in (Reads.CLUSTER, Reads.ANYTHING)],
                all(plugin.is_built_in for plugin in every if plugin.reads is Reads.NODE),
            )
        return filters

    @property
    def binds_plainly(self) -> bool:
        """Whether only built-in plugins take part in binding."""
        has_binder = any(each.bind_verb for each in self.profile.spec.extenders)
        return not has_binder and all(each.is_built_in for each in (*self.pre_bind, *self.bind))

    def extenders_for(self, pod: Pod) -> list[ExtenderSpec]:
        """The extenders that concern a pod, the ignorable ones last."""
        extenders = [
            extender
            for extender in self.profile.spec.extenders
            if not extender.managed_resources
            or any(resource.name in pod.shape.resource_names for resource in extender.managed_resources)
        ]
        return sorted(extenders, key=lambda extender: extender.ignorable)

    def sort_key(self, queued: points.Queued) -> list[float]:
        try:
            answer = self.queue_sort.sort_key(queued)
            if isinstance(answer, str) or any(map(math.isnan, key := list(map(float, answer)))):
                raise TypeError(f"sort_key returned {answer!r:.80}, not a tuple of numbers")
        except Exception as error:
            raise PluginError("QueueSort", self.queue_sort.name, error) from error
        return key

    def run_pre_filter(self, state: CycleState, pod: Pod) -> tuple[Filters, list[Verdict]]:
        """The filters that have not been skipped, and what plugins have narrowed or refused."""
        skipped: list[Plugin] = []
        verdicts: list[Verdict] = []
        with self.timer(self.name, "PreFilter"):
            try:
                for plugin in self.pre_filter:
                    status = plugin.pre_filter(state, pod)
                    if status is SKIP:
                        skipped.append(plugin)
                    elif status is not None:
                        verdicts.append(Verdict(plugin, _checked(status)))
                        if status.code is Code.UNRESOLVABLE:
                            break
            except Exception as error:
                raise PluginError("PreFilter", plugin.name, error) from error
        return self._filters_without(tuple(skipped)), verdicts

    def run_pre_score(
        self, state: CycleState, pod: Pod, rows: Rows, without: Container[Plugin]
    ) -> list[points.ScorePlugin]:
        """The plugins that are to score the pod."""
        skipped: set[Plugin] = set()
        try:
            for plugin in self.pre_score:
                status = SKIP if plugin in without else plugin.pre_score(state, pod, rows)
                if status is SKIP:
                    skipped.add(plugin)
                elif status is not None:
                    _checked(status)
        except Exception as error:
            raise PluginError("PreScore", plugin.name, error) from error
        return [each for each in self.score if each not in skipped and each not in without]

    def run_post_filter(
        self, state: CycleState, pod: Pod, diagnosis: Diagnosis
    ) -> tuple[points.Preempt | None, list[str]]:
        """Leave to preempt, if a plugin gives it, and what the plugins before that one have to say."""
        remarks: list[str] = []
        with self.timer(self.name, "PostFilter"):
            for plugin in self.post_filter:
                result = call("PostFilter", plugin, plugin.post_filter, state, pod, diagnosis)
                if isinstance(result, points.Preempt):
                    return points.Preempt(partial(call, "PostFilter", plugin, result.candidates)), remarks
                if result is not None and type(result) is not Status:
                    raise PluginError("PostFilter", plugin.name, _not_a_status(result))
                if result is not None and result.reason:
                    remarks.append(result.reason)
        return None, remarks

    def run_pre_enqueue(self, pod: Pod) -> Verdict | None:
        for plugin in self.pre_enqueue:
            if status := ask("PreEnqueue", plugin, plugin.pre_enqueue, pod):
                return Verdict(plugin, status)
        return None

    def run_reserve(self, state: CycleState, pod: Pod, node_name: str) -> Verdict | None:
        with self.timer(self.name, "Reserve"):
            for plugin in self.reserve:
                if status := ask("Reserve", plugin, plugin.reserve, state, pod, node_name):
                    return Verdict(plugin, status)
        return None

    def run_unreserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        """Never raises."""
        for plugin in reversed(self.reserve):
            _tell("Unreserve", plugin, plugin.unreserve, state, pod, node_name)

    def pre_binders(self, state: CycleState, pod: Pod) -> list[points.PreBindPlugin]:
        return [each for each in self.pre_bind if call("PreBind", each, each.needs_pre_bind, state, pod)]

    async def run_pre_bind(
        self, plugins: Sequence[points.PreBindPlugin], state: CycleState, pod: Pod, node_name: str, api: Api
    ) -> None:
        with self.timer(self.name, "PreBind"):
            for plugin in plugins:
                try:
                    await plugin.pre_bind(state, pod, node_name, api)
                except Exception as error:
                    raise PluginError("PreBind", plugin.name, error) from error

    async def undo_pre_bind(
        self, plugins: Sequence[points.PreBindPlugin], state: CycleState, pod: Pod, node_name: str, api: Api
    ) -> None:
        """Never raises."""
        for plugin in reversed(plugins):
            try:
                await plugin.undo_pre_bind(state, pod, node_name, api)
            except Exception as error:
                log.warning("%s could not undo PreBind for %s: %s", plugin.name, pod.key, error)

    async def run_bind(self, state: CycleState, pod: Pod, node_name: str, api: Api) -> None:
        with self.timer(self.name, "Bind"):
            for plugin in self.bind:
                try:
                    status = await plugin.bind(state, pod, node_name, api)
                except Exception as error:
                    raise PluginError("Bind", plugin.name, error) from error
                if status is None:
                    return
                if status is not SKIP:
                    raise PluginError(
                        "Bind",
                        plugin.name,
                        status.reason if type(status) is Status else _not_a_status(status),
                    )
        raise PluginError("Bind", self.bind[-1].name, "every bind plugin skipped the pod")

    def run_post_bind(self, state: CycleState, pod: Pod, node_name: str) -> None:
        """Never raises."""
        for plugin in self.post_bind:
            _tell("PostBind", plugin, plugin.post_bind, state, pod, node_name)


Frameworks = Mapping[str, Framework]
"""The profiles in force, by scheduler name."""


def _hints(plugin: Plugin) -> dict[str, Hint]:
    return dict(plugin.events_to_register())


def call(point: str, plugin: Plugin | type[Plugin], method: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except Exception as error:
        raise PluginError(point, plugin.name, error) from error


def hinted(plugin: Plugin, hint: Hint, pod: Pod, event: ClusterEvent) -> bool:
    try:
        return bool(hint(pod, event))
    except Exception as error:
        raise PluginError("QueueingHint", plugin.name, error) from error


def ask(point: str, plugin: Plugin, method: Callable[..., Status | None], *arguments: Any) -> Status | None:
    try:
        status = method(*arguments)
        return None if status is None else _checked(status)
    except Exception as error:
        raise PluginError(point, plugin.name, error) from error


def _checked(status: Status) -> Status:
    if type(status) is not Status:
        raise TypeError(_not_a_status(status))
    return status


def _not_a_status(answer: object) -> str:
    return f"it returned a {type(answer).__name__}, not a Status or None"


def _tell(point: str, plugin: Plugin, method: Callable[..., None], *arguments: Any) -> None:
    try:
        method(*arguments)
    except Exception:
        log.exception("%s plugin %s failed", point, plugin.name)
