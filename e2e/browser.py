"""The dashboard in headless Chromium, for `make test-browser`. SCREENSHOTS=FOLDER keeps pictures of it."""

import os
import shutil
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from e2e.harness.dashboard import dashboard
from tests.builders import manifest, node, pod, pod_group, team_queue

MARKUP = '<img src=x onerror="document.title=1"></td><script>document.title=1</script> & more'

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """No script may fail, and nothing may be fetched from elsewhere."""
    page, faults, urls = browser.new_page(viewport={"width": 1280, "height": 900}), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    page.on("request", lambda request: urls.append(request.url))
    yield page
    page.close()
    assert (faults, [url for url in urls if not url.startswith("http://127.0.0.1:")]) == ([], [])


def photograph(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def job(team, name, size, gpus, **spec):
    fields = {"cpu": str(8 * gpus), "memory": f"{64 * gpus}Gi", "gpus": gpus, "restartPolicy": "Never"}
    members = (pod(f"{name}-{index}", namespace=team, group=name, **fields) for index in range(size))
    return [pod_group(name, size, namespace=team, **spec), *members]


def test_it_shows_the_racks_the_queues_and_why_work_waits(cluster, muster, page):
    for team, guaranteed in {"language": 192, "vision": 96, "speech": 32}.items():
        cluster.create(manifest("v1", "Namespace", team), team_queue(team, guaranteed))
    cluster.create_many([node(f"n{i}", "96", "1Ti", gpus=8, rack=f"rack-{i // 8 + 1}") for i in range(40)])
    for each in (("language", "tune", 14, 8), ("vision", "detect", 13, 4), ("speech", "asr", 9, 2)):
        cluster.create_many(job(*each))
    cluster.wait(lambda: all(each["spec"].get("nodeName") for each in cluster.list("Pod")))
    with dashboard(cluster.kubeconfig) as port:
        page.goto(f"http://127.0.0.1:{port}/")
        expect(page.locator("#nodes h3")).to_have_text([f"rack-{number}" for number in range(1, 6)])
        expect(page.locator("#waiting")).to_contain_text("Nothing waits.")
        colour = page.locator("#queues .key", has_text="vision").get_attribute("class").split()[1]
        expect(page.locator("#nodes g", has_text="vision: ").first.locator(f"rect.{colour}")).to_be_visible()

        cluster.create_many(job("language", "pretrain", 10, 8))
        entry = page.locator("#waiting tr", has_text="gang language/pretrain")
        expect(entry).to_contain_text("of 10 members fit")
        expect(entry).to_contain_text("10 pods, 80 GPUs")
        expect(page.locator("#nodes rect.kept").first).to_be_visible()
        photograph(page, "dashboard")


def test_a_message_is_text(cluster, page):
    cluster.create(node("a"), pod("web"))
    condition = {"type": "PodScheduled", "status": "False", "reason": "<b>", "message": MARKUP}
    cluster.patch("Pod", "web", {"status": {"conditions": [condition]}}, subresource="status")
    with dashboard(cluster.kubeconfig) as port:
        page.goto(f"http://127.0.0.1:{port}/")
        expect(page.locator("#waiting td").last).to_have_text(f"<b> {MARKUP}")
        assert (page.title(), page.locator("main img, main script").count()) == ("muster dashboard", 0)


def test_it_says_when_either_server_goes_away_and_then_recovers(cluster, control_plane, page):
    alert, tiles = page.get_by_role("alert"), page.locator("#nodes g")
    cluster.create(node("a"))
    with dashboard(cluster.kubeconfig) as port:
        page.goto(f"http://127.0.0.1:{port}/")
        expect(tiles).to_have_count(1)
        control_plane.stop_api_server()
        expect(alert).to_contain_text("cannot reach the API server")
        photograph(page, "outage")
        control_plane.start_api_server()
        cluster.create(node("b"))
        expect(tiles).to_have_count(2)
        expect(alert).to_be_hidden()
        expect(page.locator("#notes")).to_be_empty()
    expect(alert).to_contain_text("muster dashboard does not answer")
    with dashboard(cluster.kubeconfig, port):
        expect(alert).to_be_hidden()


@pytest.mark.timeout(600)
def test_it_stays_quick_with_5000_nodes(cluster, page):
    cluster.create_many([node(f"n{i}", gpus=8, rack=f"rack-{i // 32}") for i in range(5000)])
    cluster.create_many([pod(f"p{i}", gpus=1 + i % 8, node=f"n{i * 2}") for i in range(2500)])
    with dashboard(cluster.kubeconfig) as port:
        began = time.monotonic()
        page.goto(f"http://127.0.0.1:{port}/")
        page.wait_for_function("() => document.querySelectorAll('#nodes g').length === 5000")
        shown = time.monotonic()
        untouched = page.query_selector("#nodes g")
        cluster.create(pod("late", gpus=8, node="n4999"))
        page.wait_for_function(
            "() => [...document.querySelectorAll('#nodes g')].at(-1).querySelector('.used')"
        )
        changed = time.monotonic()
        assert untouched.evaluate("tile => tile.isConnected")
        photograph(page, "large")
    print(f"shown in {shown - began:.1f} s, and changed in {changed - shown:.1f} s")
    assert max(shown - began, changed - shown) < 20
