"""The sentences that say how a waiting unit stands in its TeamQueue."""

from muster.engine.policy.standing import Standing
from muster.engine.teams.balance import SHARE, SURPLUS, Excess
from muster.engine.teams.teams import Books
from muster.engine.teams.tree import Queue
from muster.objects.quantity import describe

_NAMED_BORROWERS = 3


def over_limit(books: Books, standing: Standing, excess: Excess) -> str:
    queue, at = excess
    measure, wanted = books.tree.measures[at], standing.options[0].ask.amounts.get(at, 0)
    used, limit = queue.running[at] + queue.leaving[at], int(queue.limits[at])
    uses, has, needs = (describe(measure.resource, each) for each in (used, limit, wanted))
    text = f"the queue {queue} uses {uses} of its limit of {has} {measure}, and this needs {needs}"
    if wanted > limit:
        return f"{text}, which is more than the whole limit."
    return f"{text}; the rest is kept for work that is ahead of it." if used + wanted <= limit else f"{text}."


def in_queue(books: Books, leaf: Queue, standing: Standing, found_no_room: bool, is_over_limit: bool) -> str:
    """Of the measure in which the queue is furthest over its share, or else nearest to it."""
    ask, balance = standing.options[0].ask, standing.balance
    if not ask.judged:
        return f"It is in the queue {leaf}, and requests nothing that queues count."
    at = max(
        sorted(balance.judged(ask)),
        key=lambda each: (balance.used(leaf, each) + ask.amounts[each]) / (leaf.share[each] + 0.5),
    )
    measure = books.tree.measures[at]
    # Leaving pods are left out, so that a victim's replacement is not told a figure that soon passes.
    used, share, guaranteed = (
        describe(measure.resource, each) for each in (leaf.running[at], leaf.share[at], leaf.guaranteed[at])
    )
    text = f"The queue {leaf} uses {used} of its share of {share} {measure} (guaranteed {guaranteed})"
    if is_over_limit:
        return f"{text}."
    if standing.strength == SURPLUS:
        return f"{text}, so this would be beyond its share."
    quota = "share" if standing.strength == SHARE else "guarantee"
    text += f", so this is within its {quota}"
    if found_no_room:
        text += (
            ": the quota is there, but no pods that may be evicted would make room on any one set of nodes"
        )
    return f"{text}.{_borrowers(books, leaf, at)}"


def _borrowers(books: Books, leaf: Queue, at: int) -> str:
    over = {each: each.running[at] - each.share[at] for each in books.usage.by_leaf if each is not leaf}
    most = sorted((each for each in over if over[each] > 0), key=lambda each: (-over[each], each.name))
    resource = books.tree.measures[at].resource
    named = ", ".join(f"{each} by {describe(resource, over[each])}" for each in most[:_NAMED_BORROWERS])
    return f" Over their shares: {named}{', and others' if most[_NAMED_BORROWERS:] else ''}." if most else ""
