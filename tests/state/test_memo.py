"""What is remembered must be what would be computed."""

import random

import numpy as np
import pytest

from muster.framework.attempt import Attempt
from muster.objects.pod import Pod
from muster.state.arrays import ALL
from muster.state.journal import Journal, Memo
from tests.builders import node, pod
from tests.world import World


class Squares:
    """A column of the squares of `numbers`, which counts the rows that it is made to compute."""

    def __init__(self, numbers):
        self.numbers, self.computed = np.array(numbers), 0
        self._memo, self._journal = Memo(), Journal()

    def set(self, row, number):
        self.numbers[row] = number
        self._journal.record(row)

    def read(self):
        return self._memo.column("squares", self._journal, self._compute, self.numbers.item).values.tolist()

    def _compute(self, rows):
        self.computed += len(self.numbers[rows])
        return self.numbers[rows] ** 2


def test_a_column_is_kept_from_the_second_time():
    squares = Squares([1, 2, 3])
    assert [(squares.read(), squares.computed) for _ in range(3)] == [([1, 4, 9], n) for n in (3, 6, 6)]


def test_rows_that_change_alike_share_an_answer():
    squares = Squares([1, 2, 3])
    squares.read(), squares.read()
    for row in range(3):
        squares.set(row, 5)
        assert squares.read()[row] == 25
    assert squares.computed == 6 + 1


@pytest.mark.parametrize("seed", range(5))
def test_nodes_share_answers_only_if_they_are_equally_full(seed):
    """A pod without requests adds to what scoring counts, and nothing to what filtering does."""
    pick = random.Random(seed)
    sizes = [{}, {"cpu": 1}, {"memory": "1Gi"}, {"cpu": "100m", "memory": "200Mi"}, {"gpus": 1}]
    world = World(*(node(f"n{n}", cpu=2 + n % 2, memory="4Gi", gpus=n % 3, pods=6) for n in range(12)))
    framework = world.scheduler.context.frameworks["muster"]
    incoming = Pod.parse(pod("incoming", cpu=1, memory="1Gi"))
    for serial in range(80):
        world.add(pod(f"p{serial}", node=f"n{pick.randrange(12)}", **pick.choice(sizes)))
        attempt = Attempt(framework, incoming)
        rows = attempt.feasible()
        assert rows.tolist() == attempt.diagnose().feasible.nonzero()[0].tolist()
        for name, scores in attempt.scores(rows) if len(rows) else ():
            if (plugin := framework.plugins[name]).reads_only_resources:
                assert scores.tolist() == plugin.score(attempt.state, incoming, ALL)[rows].tolist()
