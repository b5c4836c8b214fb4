"""Which generation of each TeamQueue is in force, and what each one's status says."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from muster.api.faults import InvalidSpec
from muster.api.teamqueue import DEFAULT_QUEUE, MAX_DEPTH
from muster.engine import HALF_LIFE_SECONDS, QueueReport, ResourceReport, Scheduler
from muster.objects.quantity import describe
from muster.objects.team_queue import Measure, QueueSpec
from muster.objects.times import seconds, timestamp
from muster.objects.wire import Json
from muster.reconcile.conditions import condition

_MAX_MESSAGE = 4096
_PAST_USAGE_SECONDS = 600
_MAX_PAST_USAGE = 3600 * 1e6


class Generation(NamedTuple):
    number: int
    data: Json
    spec: QueueSpec


class Verdict(NamedTuple):
    """What the Ready condition says."""

    generation: int
    reason: str
    message: str


@dataclass
class Declared:
    """A TeamQueue."""

    manifest: Json
    latest: Generation | str
    """Or what is wrong with it, taken by itself."""
    good: Generation | None = None
    """The last generation that was in force."""
    fault: str | None = None
    """Why the latest generation is not."""
    is_in_force: bool = False
    is_new: bool = True

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def uid(self) -> str:
        return str(self.manifest["metadata"]["uid"])

    @property
    def status(self) -> Json:
        """As it is stored."""
        return self.manifest.get("status") or {}

    @property
    def verdict(self) -> Verdict:
        generation = self.manifest["metadata"].get("generation", 1)
        if self.fault is None:
            return Verdict(generation, "Active", "the spec is in force")
        still = f". Generation {self.good.number} stays in force." if self.good and self.is_in_force else ""
        return Verdict(generation, "InvalidSpec", self.fault + still)


class TeamQueues:
    """Keeps a scheduler's queues in step with the TeamQueues. Changes take effect together, in `apply`."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.declared: dict[str, Declared] = {}
        """By name."""
        self._scheduler = scheduler
        self._applied: Mapping[str, QueueSpec] = {}
        self.has_changes = False
        """Whether `apply` has anything to do."""

    def update(self, manifest: Json) -> bool:
        """Returns whether this is a generation that had not been seen."""
        metadata = manifest["metadata"]
        known, number = self.declared.get(metadata["name"]), metadata.get("generation", 1)
        known = known if known and known.uid == metadata["uid"] else None
        is_seen = known is not None and known.manifest["metadata"].get("generation", 1) == number
        if known is None or not is_seen:
            latest = _read(number, manifest.get("spec") or {})
            known = self.declared[metadata["name"]] = known or Declared(manifest, latest, _stored(manifest))
            known.latest, self.has_changes = latest, True
        known.manifest = manifest
        return not is_seen

    def delete(self, uid: str) -> None:
        for name in [name for name, each in self.declared.items() if each.uid == uid]:
            del self.declared[name]
            self.has_changes = True

    def apply(self) -> None:
        """Put in force the latest generations that make a sound tree, and otherwise the last good ones."""
        if not self.has_changes:
            return
        self.has_changes = False
        chosen = self._choose()
        for name, each in self.declared.items():
            each.good, each.is_in_force = chosen.get(name, each.good), name in chosen
        if (specs := {name: each.spec for name, each in chosen.items()}) != self._applied:
            self._applied = specs
            self._scheduler.set_queues(specs)
        for each in (each for each in self.declared.values() if each.is_new and each.is_in_force):
            each.is_new = False
            self._restore_past_usage(each, 0)

    def take_over(self) -> None:
        """Go on from what the last leader stored. A standby may have judged the same edits otherwise."""
        for each in self.declared.values():
            if each.good is None or each.good.number != each.status.get("activeGeneration"):
                each.good, self.has_changes = _stored(each.manifest) or each.good, True
        self.apply()
        for name, report in self._scheduler.view().queues().items():
            if name in self.declared:
                self._restore_past_usage(self.declared[name], report.past_usage)

    def _restore_past_usage(self, each: Declared, counted: float) -> None:
        """What is stored may be some minutes old, so it never lowers what has been `counted` here."""
        now = self._scheduler.now()
        if counted < (stored := _faded(each.status.get("pastUsage"), now)) < _MAX_PAST_USAGE:
            self._scheduler.restore_past_usage(each.name, stored, now)

    def statuses(self, now: float, of: Iterable[Declared] | None = None) -> Iterator[tuple[Declared, Json]]:
        """What the status of these, or of all, should be. It equals the stored one unless there is news."""
        reports = self._scheduler.view().queues
        roots = reports(name for name, spec in self._applied.items() if not spec.parent)
        overpromised = _overpromised(list(roots.values()))
        for each in self.declared.values() if of is None else of:
            report = reports([each.name]).get(each.name) if each.is_in_force else None
            yield each, _status(each, report, overpromised, now)

    def _choose(self) -> dict[str, Generation]:
        """An edit that is to blame falls back before any queue that was in force is dropped."""
        options: dict[str, list[Generation]] = {}
        for name, each in self.declared.items():
            latest = [] if isinstance(each.latest, str) else [each.latest]
            each.fault = each.latest if isinstance(each.latest, str) else None
            is_older = each.good and not (latest and latest[0].spec == each.good.spec)
            options[name] = latest + ([each.good] if each.good and is_older else [])
        while True:
            chosen = {name: each[0] for name, each in options.items() if each}
            edited = {
                name
                for name, each in chosen.items()
                if (good := self.declared[name].good) is None or good.spec != each.spec
            }
            found = list(_faults({name: each.spec for name, each in chosen.items()}))
            if not found:
                return chosen
            blamed = {name: message for faults in found for name, message in _blame(faults, edited).items()}
            for name, message in blamed.items():
                self.declared[name].fault = self.declared[name].fault or message
                options[name].pop(0)


def _read(number: int, data: Json) -> Generation | str:
    try:
        return Generation(number, data, QueueSpec.parse(data))
    except InvalidSpec as error:
        return str(error)[:_MAX_MESSAGE]


def _stored(manifest: Json) -> Generation | None:
    status = manifest.get("status", {})
    read = (
        _read(status["activeGeneration"], status.get("active") or {}) if "activeGeneration" in status else ""
    )
    return None if isinstance(read, str) else read


class _Faults(NamedTuple):
    """One fault of the tree, as a message for each queue that may be to blame for it."""

    messages: dict[str, str]
    is_mended_by_any: bool = False
    """Whether to refuse the first of them may be enough."""


def _blame(faults: _Faults, edited: set[str]) -> dict[str, str]:
    suspects = [name for name in faults.messages if name in edited] or list(faults.messages)
    return {name: faults.messages[name] for name in (suspects[:1] if faults.is_mended_by_any else suspects)}


def _faults(specs: Mapping[str, QueueSpec]) -> Iterator[_Faults]:
    """Those of the tree's shape, or if it has none, those of its promises."""
    misshapen = list(filter(None, (_fault_in_path(name, specs) for name in specs)))
    yield from misshapen
    children: dict[str, list[str]] = {}
    for name, spec in specs.items() if not misshapen else ():
        children.setdefault(spec.parent or "", []).append(name)
    for parent, names in children.items():
        promised = sum((Counter(specs[name].guaranteed) for name in names), Counter[Measure]())
        for measure in promised if parent else ():
            if promised[measure] > (own := specs[parent].guaranteed.get(measure, 0)):
                amounts = [describe(measure.resource, each) for each in (promised[measure], own)]
                text = f"{parent} is guaranteed {amounts[1]} {measure}, and its children {amounts[0]}"
                concerned = [
                    name
                    for name in (parent, *names[::-1])
                    if name == parent or specs[name].guaranteed.get(measure)
                ]
                concerned.sort(key=lambda name: name == parent)
                yield _Faults({name: f"{_field(specs[name], measure)}: {text}" for name in concerned}, True)
                break


def _fault_in_path(name: str, specs: Mapping[str, QueueSpec]) -> _Faults | None:
    parent = specs[name].parent
    if parent == DEFAULT_QUEUE:
        return _Faults(
            {name: f"spec.parent: {DEFAULT_QUEUE} takes the work that has no other queue, and so no children"}
        )
    if parent and parent not in specs:
        return _Faults({name: f"spec.parent: there is no TeamQueue {parent} in force"})
    path = [name]
    while (parent := specs[path[-1]].parent) in specs and parent not in path:
        path.append(str(parent))
    if parent == name:
        return _Faults(dict.fromkeys(path, f"spec.parent: the queues {', '.join(sorted(path))} form a cycle"))
    if parent is None and len(path) == MAX_DEPTH + 1:
        return _Faults(
            dict.fromkeys(path, f"spec.parent: the tree would be more than {MAX_DEPTH} deep"), True
        )
    return None


def _field(spec: QueueSpec, measure: Measure) -> str:
    return (
        f"spec.resources[{spec.measures.index(measure)}].guaranteed"
        if measure in spec.measures
        else "spec.resources"
    )


# Status


def stored_verdict(status: Json) -> Verdict | None:
    for each in status.get("conditions", ()):
        if each["type"] == "Ready":
            return Verdict(each.get("observedGeneration"), each.get("reason"), each.get("message"))
    return None


def shows_work(status: Json) -> bool:
    """Whether anything runs or waits in the queue."""
    resources = status.get("resources", ())
    return bool(status.get("waiting")) or any(each.get("used", "0") != "0" for each in resources)


def _overpromised(roots: list[QueueReport]) -> dict[Measure, str]:
    found = {}
    for measure, first in roots[0].resources.items() if roots else ():
        if (promised := sum(each.resources[measure].guaranteed for each in roots)) > first.capacity:
            amounts = [describe(measure.resource, each) for each in (promised, first.capacity)]
            found[measure] = f"{amounts[0]} {measure} are promised, and {amounts[1]} exist"
    return found


def _status(
    each: Declared, report: QueueReport | None, overpromised: Mapping[Measure, str], now: float
) -> Json:
    manifest = each.manifest
    status: Json = {"observedGeneration": manifest["metadata"].get("generation", 1)}
    if each.good:
        status |= {"activeGeneration": each.good.number, "active": each.good.data}
    _, reason, message = each.verdict
    wanted = {"Ready": True} if each.fault is None else {"Ready": False, "Stalled": True}
    conditions = [condition(manifest, kind, holds, reason, message, now) for kind, holds in wanted.items()]
    if report:
        short = [text for key, text in overpromised.items() if report.resources[key].guaranteed]
        verdict = (
            ("Overpromised", "; ".join(short)) if short else ("Fit", "the cluster has all that is promised")
        )
        conditions.append(condition(manifest, "GuaranteesFit", not short, *verdict, now))
        status |= {
            "resources": list(map(resource_status, report.resources.items())),
            "waiting": report.waiting,
        }
    if past := _past_usage(manifest.get("status", {}).get("pastUsage"), report, now):
        status["pastUsage"] = past
    return status | {"conditions": conditions}


def resource_status(entry: tuple[Measure, ResourceReport]) -> Json:
    """One of a queue's `status.resources`."""
    measure, report = entry
    where = {"nodeSelector": dict(measure.labels)} if measure.labels else {}
    amounts = {
        key: describe(measure.resource, getattr(report, key))
        for key in ("guaranteed", "used", "share", "pending")
    }
    return {"name": measure.resource, **where, **amounts}


def _faded(stored: Json | None, now: float) -> float:
    """What is left of a stored past usage, in seconds. One that cannot be read is nothing."""
    with suppress(KeyError, TypeError, ValueError):
        age = max(now - (seconds((stored or {})["time"]) or 0), 0)
        return 3600 * float((stored or {})["hours"]) * math.pow(0.5, age / HALF_LIFE_SECONDS)
    return 0.0


def _past_usage(stored: Json | None, report: QueueReport | None, now: float) -> Json | None:
    """A successor can work out the fading, so it is written only now and then, if it has grown."""
    if report is None:
        return stored
    with suppress(KeyError, TypeError, ValueError):
        age = now - (seconds((stored or {})["time"]) or 0)
        if age < _PAST_USAGE_SECONDS or report.past_usage <= _faded(stored, now) * 1.001 + 1:
            return stored
    return (
        {"hours": f"{report.past_usage / 3600:.6f}", "time": timestamp(now)}
        if report.past_usage >= 1
        else stored
    )
