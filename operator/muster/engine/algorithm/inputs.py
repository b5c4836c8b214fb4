"""What an attempt is given."""

import random
from dataclasses import dataclass, field

from muster.engine.extenders import ExtenderCalls
from muster.engine.gangs.membership import Gangs
from muster.engine.holds.holds import Holds
from muster.engine.holds.nominations import Nominations
from muster.engine.holds.releases import PendingReleases
from muster.engine.holds.reservations import Reservations
from muster.engine.placement.selection import HostSelector
from muster.engine.policy.queues import QueuePolicy
from muster.engine.preemption.by_eviction import OptionCache
from muster.engine.preemption.moves import Moves
from muster.framework.runtime import Frameworks
from muster.state.cluster import Cluster


@dataclass(frozen=True)
class Inputs:
    """What attempts read, and the two caches that they share."""

    cluster: Cluster
    frameworks: Frameworks
    gangs: Gangs
    policy: QueuePolicy
    holds: Holds
    nominations: Nominations
    reservations: Reservations
    releases: PendingReleases
    moves: Moves
    extenders: ExtenderCalls
    selector: HostSelector
    rng: random.Random
    options: OptionCache = field(default_factory=OptionCache)
