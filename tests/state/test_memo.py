"""What is remembered must be what would be computed."""

import random

import numpy as np
import pytest

from muster.framework.attempt import Attempt
from muster.objects.pod import Pod
from muster.plugins.node_resources.fit import NodeResourcesFit
from muster.state.arrays import ALL
from muster.state.journal import Journal, Memo
from tests.builders import node, pod
from tests.world import World


class Squares:
    """A column of the squares of `numbers`, which counts the rows that it is made to compute."""

    def __init__(self, numbers, is_cheap=False):
        self._is_cheap = is_cheap
        self.numbers, self.computed = np.array(numbers), 0
        self._memo, self._journal = Memo(), Journal()

    def set(self, row, number):
        self.numbers[row] = number
        self._journal.record(row)

    def read(self):
        column = self._memo.column("squares", self._journal, self._compute, self.numbers.item, self._is_cheap)
        return column.values.tolist()

    def _compute(self, rows):
        self.computed += len(self.numbers[rows])
        return self.numbers[rows] ** 2


@pytest.mark.parametrize(("is_cheap", "computed"), [(False, [3, 3, 3]), (True, [3, 6, 6])])
def test_only_a_cheap_column_must_be_asked_for_twice_to_be_kept(is_cheap, computed):
    squares = Squares([1, 2, 3], is_cheap)
    assert [(squares.read(), squares.computed) for _ in range(3)] == [([1, 4, 9], n) for n in computed]


def test_rows_that_change_alike_share_an_answer():
    squares = Squares([1, 2, 3])
    squares.read()
    for row in range(3):
        squares.set(row, 5)
        assert squares.read()[row] == 25
    assert squares.computed == 3 + 1


def test_a_subclass_does_not_inherit_the_promise_to_read_only_resources():
    class FitByTier(NodeResourcesFit):
        pass

    assert NodeResourcesFit.reads_only_resources
    assert not FitByTier.reads_only_resources


@pytest.mark.parametrize("seed", range(5))
def test_nodes_share_answers_only_if_they_are_equally_full(seed):
    pick = random.Random(seed)
    sizes = [{}, {"cpu": 1}, {"memory": "1Gi"}, {"cpu": "100m", "memory": "200Mi"}, {"gpus": 1}]
    world = World(*(node(f"n{n}", cpu=2 + n % 2, memory="4Gi", gpus=n % 3, pods=6) for n in range(12)))
    framework = world.scheduler.frameworks["muster"]
    incoming = Pod.parse(pod("incoming", cpu=1, memory="1Gi"))
    for serial in range(80):
        world.add(pod(f"p{serial}", node=f"n{pick.randrange(12)}", **pick.choice(sizes)))
        attempt = Attempt(framework, incoming)
        rows = attempt.feasible()
        assert rows.tolist() == attempt.diagnose().feasible.nonzero()[0].tolist()
        for name, scores in attempt.scores(rows) if len(rows) else ():
            if (plugin := framework.plugins[name]).reads_only_resources:
                assert scores.tolist() == plugin.score(attempt.state, incoming, ALL)[rows].tolist()


def test_nodes_that_differ_only_in_what_scoring_assumes_do_not_share_a_score():
    """A container that does not say counts as 100m of CPU, and one that says 0 does not."""
    world = World(node("a", cpu=1), node("b", cpu=1))
    framework, incoming = world.scheduler.frameworks["muster"], Pod.parse(pod("incoming", cpu="100m"))
    for placed in ([], [], [pod("silent", node="a")], [pod("zero", cpu="0", node="b")]):
        world.add(*placed)
        attempt = Attempt(framework, incoming)
        on_a, on_b = dict(attempt.scores(attempt.feasible()))["NodeResourcesFit"]
    assert on_b - on_a == 5
