"""The pages, in Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from streamclf.web.pages import report_page
from tests.support import engine_with, feed, need
from tests.web.helpers import Process, events

MARKUP = ("</script><img src=x onerror=alert(1)>", "<b>$title &amp; <!--", "constructor")
TOKEN = "correct-horse"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
PAINTED = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
    .filter((value, i, all) => i % 4 == 2 && value > 180 && all[i - 2] < 110).length"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    need("chromium", "apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    process = Process(tmp_path_factory.mktemp("browser"), "--set", f"http.token={TOKEN}")
    try:
        process.wait_until_ready()
        stream = [
            e | {"id": f"<i>{e['id']}", "<u>note": e["label"]} for e in events(300, 0, MARKUP)
        ]
        for start in range(0, 300, 30):
            process.post("/events", stream[start : start + 30], auth=("", TOKEN))
        yield process
    finally:
        process.kill()


@pytest.fixture
def page(browser):
    """A page that fails its test by an error, a dialog, or a request to another site."""
    context = browser.new_context(http_credentials={"username": "me", "password": TOKEN})
    page, problems, sites = context.new_page(), [], set()
    page.on("pageerror", problems.append)
    page.on("dialog", lambda dialog: (problems.append(dialog), dialog.dismiss()))
    page.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))
    page.on("request", lambda request: sites.add(request.url.split("/")[2]))
    yield page
    context.close()
    assert not problems
    assert len(sites) <= 1


def check_charts(page):
    for label in MARKUP:
        expect(page.locator("#confusion")).to_contain_text(label)
        expect(page.locator("#classes")).to_contain_text(label)
    expect(page.locator("#tiles")).to_contain_text("300 scored")
    expect(page.locator("#accuracy .u-legend")).to_contain_text("300")
    assert page.locator("#accuracy canvas").evaluate(PAINTED) > 500
    assert page.locator("main img, main i, main u, section b").count() == 0


def test_the_dashboard_draws_and_explains_with_markup_as_text(page, service):
    page.goto(service.url)
    expect(page.locator("#status")).to_have_text("active")
    expect(page.locator("#members table")).to_be_visible()
    expect(page.locator("#throughput canvas")).to_be_visible()
    page.fill("#event", json.dumps({"x": 0, "y": 0.5, "<u>note": MARKUP[0]}))
    page.click("button")
    expect(page.locator("#answer")).to_contain_text(f"Predicted: {MARKUP[0]}")
    expect(page.locator("#answer")).to_contain_text("<i>e")
    check_charts(page)
    page.fill("#event", "{oops")
    page.click("button")
    expect(page.locator("#answer")).to_contain_text("JSON")
    service.post("/events", "bad", auth=("", TOKEN))
    expect(page.locator(".tile", has_text="Rejected").locator("b")).to_have_text("1")


def test_the_api_page_works_without_a_network(page, service):
    page.goto(f"{service.url}/docs")
    page.get_by_text("Predict events and change nothing").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("proba")


def test_the_report_is_one_file_with_the_same_charts(page, tmp_path):
    engine, records = engine_with(), []
    for start in range(0, 300, 30):
        feed(engine, events(30, start, MARKUP))
        records.append(engine.metrics())
    (tmp_path / "report.html").write_text(report_page(records, MARKUP[0]), encoding="utf-8")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("h1")).to_have_text(MARKUP[0])
    expect(page.locator("#trial")).to_be_hidden()
    check_charts(page)


def test_a_report_of_no_events_says_so(page):
    page.set_content(report_page([engine_with().metrics()], "empty"))
    expect(page.locator("#confusion")).to_contain_text("Nothing has been scored")
    assert "NaN" not in page.inner_text("main")


def test_a_page_of_another_origin_can_neither_train_nor_read(serve, service, browser):
    target = serve("--model", "nb").wait_until_ready()
    with browser.new_page() as other:
        other.goto(f"{service.url}/healthz")
        attempts = """url => Promise.allSettled([
            fetch(url + "/events", {method: "POST", mode: "no-cors", body: new Blob(['{"x":1}'])}),
            fetch(url + "/stats").then(response => response.json()),
        ])"""
        assert other.evaluate(attempts, target.url)[1]["status"] == "rejected"
    assert target.stats()["events"] == 0
