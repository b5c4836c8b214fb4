"""Status conditions that keep their time for as long as they hold."""

from muster.objects.times import timestamp
from muster.objects.wire import Json


def condition(manifest: Json, kind: str, holds: bool, reason: str, message: str, now: float) -> Json:
    stored = manifest.get("status", {}).get("conditions", ())
    times = (
        each.get("lastTransitionTime")
        for each in stored
        if (each["type"], each["status"]) == (kind, str(holds))
    )
    return {
        "type": kind,
        "status": str(holds),
        "reason": reason,
        "message": message,
        "observedGeneration": manifest["metadata"].get("generation", 1),
        "lastTransitionTime": next(times, None) or timestamp(now),
    }
