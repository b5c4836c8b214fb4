"""One pod's pass through a profile's filters and scores."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from muster.framework.diagnosis import Diagnosis, Finding
from muster.framework.handle import CycleState
from muster.framework.planning import (
    AHEAD_OF_PARTNER,
    ChoiceFilter,
    LikenessFilter,
    PartnerFilter,
    ResourceFilter,
)
from muster.framework.plugin import MAX_NODE_SCORE, FilterPlugin, Plugin, Reads, ScorePlugin
from muster.framework.runtime import Framework, LastShape, Verdict, call
from muster.framework.status import Code, PluginError, Rejection
from muster.objects.pod import Pod
from muster.state.arrays import Mask, Rows, Vector, only
from muster.state.journal import Column
from muster.state.placement import NO_CHOICES

_NODE, _NODE_AND_PODS = Reads.NODE, Reads.NODE_AND_PODS
_UNLIMITED = 2**31


class Attempt:
    """Constructing it runs PreFilter. Every answer after that is about the cluster as it is just then.

    A filter is *local* if its answer for a node depends on that node alone, and *static* if not even
    on the node's pods. The answers of both are remembered, and the other filters are *uncached*. Those of
    them whose answer for this pod may depend on other nodes are *distant*. Methods raise PluginError.
    """

    revisable: Sequence[ChoiceFilter] = ()
    """The filters whose choices for other members of the unit may keep this one out needlessly."""

    def __init__(self, framework: Framework, pod: Pod, peers: Sequence[Pod] = ()) -> None:
        self.framework = framework
        self.pod = pod
        self.state = CycleState()
        self.state.peers = peers
        self.refusal: Verdict | None = None
        """PreFilter's reason for rejecting every node."""
        self.narrowings: list[Verdict] = []
        self._cluster = framework.cluster
        self._nodes = self._cluster.nodes
        filters, verdicts = framework.run_pre_filter(self.state, pod)
        for verdict in verdicts:
            if verdict.status.code is Code.NARROW:
                self.narrowings.append(verdict)
            else:
                self.refusal = verdict
        self.filters, self.static, self.local, self.uncached, self._is_static_built_in = filters
        self.distant = self.uncached
        self.likeness: dict[FilterPlugin, Hashable] = {}

    def key(self) -> Hashable:
        """Equal for pods that every filter treats alike."""
        plugins: list[Plugin] = [*self.filters, *(each.plugin for each in self.narrowings)]
        if self.refusal or any(plugin.reads is Reads.ANYTHING for plugin in plugins):
            return self.pod.uid
        return tuple([(plugin, cache_key(plugin, self.pod)) for plugin in plugins])

    def node_key(self, with_pods: bool = True) -> Hashable:
        """Equal for pods that the static filters, and the local ones if `with_pods`, treat alike."""
        plugins = (*self.static, *self.local) if with_pods else self.static
        narrowed = [each.status.node_names for each in self.narrowings]
        return (*[(plugin, cache_key(plugin, self.pod)) for plugin in plugins], *narrowed, bool(self.refusal))

    def counted(self) -> Sequence[tuple[str, int]]:
        """The amounts of resources that must be free on a node for it to pass."""
        return next((each.counted(self.pod) for each in self.local if isinstance(each, ResourceFilter)), ())

    @cached_property
    def only_counted(self) -> Sequence[tuple[str, int]] | None:
        """The same, if a usable node needs nothing more, so that arithmetic can stand in for the filters."""
        if (
            self.uncached
            or len(self.local) != 1
            or self.filters[-1] is not self.local[0]
            or not self.local[0].is_built_in
        ):
            return None
        counted = self.counted()
        return counted if len(counted) == len(self.pod.requests.amounts) else None

    # Filtering

    def usable(self) -> Mask:
        """The nodes that would suit the pod if nothing were in its way."""
        if self.refusal:
            return np.zeros_like(self._nodes.present)
        last = self.framework.last_shape(self.pod) if self._is_static_built_in else LastShape()
        if last.usable is None:
            last.usable = self._narrow(self._nodes.present.copy(), self.static)
        mask = last.usable.copy()
        for narrowing in self.narrowings:
            mask &= self._nodes.names().among(narrowing.status.node_names, slice(None))
        return mask

    def locally_feasible(self) -> Mask:
        """The nodes that pass the local filters. Placing more pods never adds to them."""
        return self._narrow(self.usable(), self.local)

    def _narrow(self, mask: Mask, plugins: Sequence[FilterPlugin]) -> Mask:
        for plugin in plugins:
            mask &= self._column("Filter", plugin, self._passes).values
        return mask

    def feasible(self, within: Mask | None = None, without: FilterPlugin | None = None) -> NDArray[np.intp]:
        with self.framework.timer(self.framework.name, "Filter"):
            mask = self.locally_feasible()
            if within is not None:
                mask &= within
            rows = mask.nonzero()[0]
            for plugin in self.uncached:
                if len(rows) and plugin is not without:
                    rows = rows[self._passes(plugin, rows)]
        return rows

    def has_room(self, row: int) -> bool:
        """Whether a node that is known to be usable passes the other filters."""
        rows = only(row)
        for plugin in (*self.local, *self.uncached):
            for rejection in self.rejections(plugin, rows):
                if rejection.rows[0]:
                    return False
        return True

    def fits(self, row: int) -> bool:
        return bool(self.usable()[row]) and self.has_room(row)

    def reasons(self, row: int) -> list[str]:
        """Why the first filter that turns this node down does so."""
        for plugin in self.filters:
            if reasons := [each.reason for each in self.rejections(plugin, only(row)) if each.rows[0]]:
                return reasons if plugin.reports_every_reason else reasons[:1]
        return []

    def prospects(self, rows: NDArray[np.intp]) -> tuple[Mask, Mask]:
        """Which of `rows` pass the local filters, and which would or might once pods had left them."""
        passes = self._nodes.present[rows]
        hopeful = passes.copy()
        for plugin in (*self.static, *self.local):
            for rejection in self.rejections(plugin, rows):
                passes &= ~rejection.rows
                hopeful &= ~(rejection.rows & rejection.unresolvable)
        return passes, hopeful

    def capacity(self, rows: Rows, each_row: bool = False, without: Sequence[FilterPlugin] = ()) -> Vector:
        """For locally feasible rows, counts whose sum bounds how many pods like this one they can take.

        With `each_row`, every count is a bound for its own row, though the sum may be looser.
        """
        counts = self._nodes.full(rows, _UNLIMITED, np.int64)
        for plugin in self.filters:
            if each_row and not (plugin.capacity_bounds_each_row or plugin.reads is _NODE_AND_PODS):
                continue
            if plugin in without:
                continue
            limit = call("Filter", plugin, plugin.capacity, self.state, self.pod, rows)
            if limit is not None:
                np.minimum(counts, limit, out=counts)
        return counts

    def choices(self, row: int, earlier: Mapping[str, Any] = NO_CHOICES) -> Mapping[str, Any]:
        """What the pod takes on a node that it fits. A ChoiceFilter keeps an `earlier` choice if it can."""
        choices = {
            plugin.name: choice
            for plugin in self.uncached
            if (choice := self._choose(plugin, row, earlier.get(plugin.name))) is not None
        }
        return choices or NO_CHOICES

    def _choose(self, plugin: FilterPlugin, row: int, earlier: Any) -> Any:
        if (
            earlier is not None
            and isinstance(plugin, ChoiceFilter)
            and call("Filter", plugin, plugin.is_possible, self.state, self.pod, row, earlier)
        ):
            return earlier
        return call("Filter", plugin, plugin.choose, self.state, self.pod, row)

    def diagnose(self) -> Diagnosis:
        present = self._nodes.present
        diagnosis = Diagnosis(self._nodes.count, present.copy(), np.zeros_like(present))
        if self.refusal:
            plugin, status = self.refusal
            diagnosis.refusal = status.reason
            diagnosis.findings.append(Finding(plugin.name, status.reason, present.copy()))
            diagnosis.feasible[:] = False
            return diagnosis
        for plugin, status in self.narrowings:
            others = ~self._nodes.names().among(status.node_names, slice(None))
            diagnosis.reject(plugin.name, f"node(s) didn't satisfy plugin(s) [{plugin.name}]", others)
        is_all_usable = np.array_equal(self.usable(), diagnosis.feasible)
        for plugin in self.filters:
            if is_all_usable and plugin in self.static:
                continue
            if not diagnosis.feasible.any():
                break
            self._diagnose(plugin, diagnosis)
        return diagnosis

    def _diagnose(self, plugin: FilterPlugin, diagnosis: Diagnosis) -> None:
        rows: Rows = diagnosis.feasible.nonzero()[0] if plugin in self.uncached else slice(None)
        asked = diagnosis.feasible.copy()
        hopeless = np.zeros_like(asked)
        for rejection in self.rejections(plugin, rows):
            rejected = np.zeros_like(asked)
            rejected[rows] = rejection.rows
            rejected &= asked if plugin.reports_every_reason else diagnosis.feasible
            if rejected.any():
                diagnosis.findings.append(Finding(plugin.name, rejection.reason, rejected))
                diagnosis.feasible &= ~rejected
                hopeless[rows] |= rejected[rows] & rejection.unresolvable
        diagnosis.resolvable |= asked & ~diagnosis.feasible & ~hopeless

    def rejections(self, plugin: FilterPlugin, rows: Rows) -> list[Rejection]:
        try:
            rejections = list(plugin.filter(self.state, self.pod, rows))
            if not plugin.is_built_in:
                for rejection in rejections:
                    self._check(rejection.rows, rows, np.bool_)
                    if not isinstance(rejection.unresolvable, bool | np.bool_):
                        self._check(rejection.unresolvable, rows, np.bool_)
                    if not isinstance(rejection.reason, str):
                        raise TypeError("the reason of a Rejection must be a string")
        except Exception as error:
            raise PluginError("Filter", plugin.name, error) from error
        return rejections

    def _passes(self, plugin: FilterPlugin, rows: Rows) -> Mask:
        rejections = self.rejections(plugin, rows)
        if not rejections:
            return self._nodes.full(rows, True)
        rejected = rejections[0].rows
        for rejection in rejections[1:]:
            rejected = rejected | rejection.rows
        return ~rejected

    # Partners

    @cached_property
    def partner_filter(self) -> PartnerFilter | None:
        """The filter that lets the pod go only beside a partner, if any does."""
        plugins = (each for each in self.uncached if isinstance(each, PartnerFilter) and each.is_built_in)
        return next((each for each in plugins if each.needs_a_partner(self.pod)), None)

    def needs(self, other: Pod) -> bool:
        """Whether the other pod would be a partner."""
        return self.partner_filter is not None and self.partner_filter.is_partner(self.pod, other)

    def beside(self, rows: Mask) -> Mask:
        """Where the pod could go if its partners were on these rows."""
        return self.partner_filter.beside(self.pod, rows) if self.partner_filter else self._nodes.present

    @contextmanager
    def ahead_of_partner(self) -> Iterator[None]:
        """Within the block, the filters assume that a partner will follow. `has_partner` tells if one has."""
        if not self.needs(self.pod):
            self.state[AHEAD_OF_PARTNER] = True
        try:
            yield
        finally:
            self.state.pop(AHEAD_OF_PARTNER, None)

    def has_partner(self, row: int) -> bool:
        plugin = self.partner_filter
        return plugin is None or self.needs(self.pod) or plugin.has_partner(self.pod, row)

    # Scoring

    def scores(self, rows: NDArray[np.intp], all_plugins: bool = True) -> Iterator[tuple[str, Vector]]:
        """Each plugin's normalized and weighted scores of some rows, which are in ascending order.

        Without `all_plugins`, those that are known to score every node alike are left out.
        """
        # Often every node fits, and a slice copies nothing.
        first, last = rows.item(0), rows.item(-1)
        picked: Rows = slice(first, last + 1) if last - first < len(rows) else rows
        framework, state, pod = self.framework, self.state, self.pod
        uniform = set() if all_plugins else framework.last_shape(pod).uniform
        for plugin in framework.run_pre_score(state, pod, rows, without=uniform):
            if plugin.reads is _NODE or plugin.reads is _NODE_AND_PODS:
                column = self._column("Score", plugin, self._score)
                if not all_plugins and plugin.reads is _NODE and column.is_uniform(self._nodes.present):
                    uniform.update([plugin] * plugin.is_built_in)
                    continue
                scores = column.values[picked]
            else:
                scores = self._score(plugin, picked)
            scores = call("Score", plugin, plugin.normalize_score, state, pod, scores)
            if not plugin.is_built_in and not 0 <= scores.min() <= scores.max() <= MAX_NODE_SCORE:
                raise PluginError("Score", plugin.name, f"a score is outside 0 to {MAX_NODE_SCORE}")
            weight = framework.weights[plugin.name]
            yield plugin.name, scores if weight == 1 else scores * weight

    def ranking(self, rows: NDArray[np.intp]) -> Vector:
        """The total score of each row, less what all of them have in common. Not to be written to."""
        with self.framework.timer(self.framework.name, "Score"):
            terms = [scores for _, scores in self.scores(rows, all_plugins=False)]
            return sum(terms[1:], terms[0]) if terms else np.zeros(len(rows), np.int64)

    def _score(self, plugin: ScorePlugin, rows: Rows) -> Vector:
        try:
            scores = plugin.score(self.state, self.pod, rows)
            if not plugin.is_built_in:
                self._check(scores, rows, np.integer)
                scores = scores.astype(np.int64)
        except Exception as error:
            raise PluginError("Score", plugin.name, error) from error
        return scores

    def _column(self, point: str, plugin: Plugin, compute: Any) -> Column:
        nodes = self._nodes
        journal = (
            nodes.node_changes
            if plugin.reads is _NODE
            else nodes.pod_changes
            if plugin.is_built_in
            else nodes.all_changes
        )
        try:
            key = (point, plugin, plugin.cache_key(self.pod))
            memo, answer = self._cluster.memo, partial(compute, plugin)
            if plugin.reads_only_resources:
                return memo.column(key, journal, answer, self._nodes.usage, is_cheap=True)
            return memo.column(key, journal, answer)
        except PluginError:
            raise
        except Exception as error:
            raise PluginError(point, plugin.name, error) from error

    def _check(self, answer: Any, rows: Rows, dtype: Any) -> None:
        expected = self._nodes.present[rows].shape
        if not (
            isinstance(answer, np.ndarray) and answer.shape == expected and np.issubdtype(answer.dtype, dtype)
        ):
            raise TypeError(f"it must answer with an array of one {dtype.__name__} for each of the rows")


def compare(attempts: Sequence[Attempt]) -> None:
    """Let the uncached filters say how alike the pods of one unit are, and how they bear on each other."""
    for plugin in dict.fromkeys(plugin for attempt in attempts for plugin in attempt.uncached):
        if isinstance(plugin, LikenessFilter) and plugin.is_built_in:
            concerned = [each for each in attempts if plugin in each.uncached]
            answers = call("Filter", plugin, plugin.likeness, [each.pod for each in concerned])
            for attempt, (key, is_local) in zip(concerned, answers, strict=True):
                attempt.likeness[plugin] = key
                if is_local:
                    attempt.distant = [each for each in attempt.distant if each is not plugin]
        if isinstance(plugin, ChoiceFilter) and plugin.is_built_in and len(attempts) > 1:
            concerned = [each for each in attempts if plugin in each.uncached]
            if call("Filter", plugin, plugin.choices_matter, [each.pod for each in concerned]):
                for attempt in concerned:
                    attempt.revisable = (*attempt.revisable, plugin)


def cache_key(plugin: Plugin, pod: Pod) -> Hashable:
    try:
        key = plugin.cache_key(pod)
        if not plugin.is_built_in:
            hash(key)
    except Exception as error:
        raise PluginError("Filter", plugin.name, error) from error
    return key
