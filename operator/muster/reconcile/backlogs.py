"""What each namespace's Backlog should say, and how several instances share one."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from muster.api.backlog import MAX_ENTRIES, MAX_MESSAGE, MAX_QUEUES
from muster.engine import View, Waiting
from muster.objects.times import timestamp
from muster.objects.wire import Json
from muster.reconcile.redaction import redacted
from muster.reconcile.team_queues import resource_status


class Part(NamedTuple):
    """What one instance has to say in one namespace."""

    entries: list[Waiting]
    """No more than a Backlog holds."""
    counts: dict[str, int]
    """Of all that wait, by scheduler name."""
    queues: list[Json]


NOTHING = Part([], {}, [])


def parts(view: View) -> dict[str, Part]:
    """By namespace, for those in which something waits."""
    lines: defaultdict[str, list[Waiting]] = defaultdict(list)
    for each in view.waiting():
        lines[each.namespace].append(each)
    return {
        namespace: Part(
            sorted(line, key=lambda each: (each.position, each.queue))[:MAX_ENTRIES],
            dict(Counter(each.scheduler_name for each in line)),
            _queues([*(each.queue for each in line), *view.queues_open_to(namespace)], view),
        )
        for namespace, line in lines.items()
    }


def merged(own: Part, stored: Json, others: Collection[str]) -> Json | None:
    """The status with `own` in place of all but what is stored for the scheduler names of `others`.

    None if nothing waits.
    """
    counts = {each["name"]: each["waiting"] for each in stored.get("schedulers", ())}
    counts = {name: count for name, count in counts.items() if name in others} | own.counts
    if not counts:
        return None
    entries = [each for each in stored.get("waiting", ()) if each["schedulerName"] in others]
    entries += map(_entry, own.entries)
    entries.sort(key=lambda each: (each["position"], each["queue"], each["schedulerName"]))
    return {
        "waiting": sorted(entries[:MAX_ENTRIES], key=lambda each: each["queue"]),
        "total": sum(counts.values()),
        "queues": own.queues if own.counts else stored.get("queues", []),
        "schedulers": [{"name": name, "waiting": counts[name]} for name in sorted(counts)],
    }


def _queues(names: list[str], view: View) -> list[Json]:
    reports = view.queues(list(dict.fromkeys(filter(None, names)))[:MAX_QUEUES])
    return [
        {"name": name, "resources": list(map(resource_status, reports[name].resources.items()))}
        for name in sorted(reports)
    ]


def _entry(each: Waiting) -> Json:
    message = redacted(each.message, each.namespace)
    return {
        "kind": each.kind,
        "name": each.name,
        "queue": each.queue,
        "position": each.position,
        "reason": each.reason,
        "message": message if len(message) <= MAX_MESSAGE else f"{message[: MAX_MESSAGE - 3]}...",
        **({"expectedStart": timestamp(each.expected_start)} if each.expected_start else {}),
        "schedulerName": each.scheduler_name,
    }
