"""How much of the cluster a queue has used lately."""

import math
from dataclasses import dataclass

HALF_LIFE_SECONDS = 86400.0

_MEAN_LIFE = HALF_LIFE_SECONDS / math.log(2)


@dataclass(slots=True)
class PastUsage:
    """In seconds of the whole cluster, going by the measure of which the queue uses the greatest part."""

    seconds: float
    since: float
    rate: float = 0.0

    def at(self, now: float) -> float:
        faded = -math.expm1(min(self.since - now, 0) / _MEAN_LIFE)
        return self.seconds + faded * (self.rate * _MEAN_LIFE - self.seconds)

    def set_rate(self, rate: float, now: float) -> None:
        if rate != self.rate:
            self.seconds, self.since, self.rate = self.at(now), max(now, self.since), rate
