from collections import Counter
from html.parser import HTMLParser

import pytest

from muster.offline.simulate.figures import duration
from muster.offline.simulate.report import render
from muster.offline.simulate.simulation import simulate
from tests.builders import job, node, pod, pod_group, profile
from tests.offline.scenes import PACK, arriving, scenario, task


class Page(HTMLParser):
    def __init__(self, *manifests):
        super().__init__()
        self.tags, self.attributes, self.texts = Counter(), set(), []
        self.feed(render(simulate(scenario(*manifests))))

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_compares_runs_and_needs_nothing_else():
    gang = [pod_group("g", 2), arriving(5, job("g", 2, task("g", 60, "4", gpus=4, group="g")))]
    small = job("small", 3, task("small", 100, "1", gpus=1))
    page = Page(*(node(name, gpus=4) for name in "abc"), small, *gang, profile("pack", **PACK))
    headings = {"Comparison", "Nodes when the profiles differ most", "Gangs", "Over time", "muster vs pack"}
    assert headings <= set(page.texts)
    assert "default/g: waiting from 5s to 1m40s" in page.texts
    assert "default/g: running from 5s to 1m5s" in page.texts
    assert not page.attributes & {"src", "href"}
    assert not page.tags.keys() & {"script", "link"}


def test_names_stay_text():
    markup = '<img src="x">'
    cluster = [
        node(markup, resources={f"{markup}/gpu": 1}),
        pod(markup, "4", group=None),
        pod(f"{markup}2", "9"),
    ]
    page = Page(
        *cluster, arriving(1, pod(f"{markup}3", "4", priority=9)), pod("x", scheduler=markup, group=markup)
    )
    assert "img" not in page.tags
    assert {f"default/{markup}", f"default/{markup}2", f"{markup}/gpu requested"} <= set(page.texts)


def test_an_empty_cluster_has_a_page_too():
    assert "Summary" in Page(node("a")).texts


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0s"), (0.25, "0.2s"), (60, "1m"), (3725, "1h2m"), (90000, "1d1h")]
)
def test_durations(seconds, text):
    assert duration(seconds) == text
