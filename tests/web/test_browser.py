"""The pages, in Chromium."""

import json
import shutil
import signal
import subprocess

import httpx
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
CLIPPED = """() => [...document.querySelectorAll("html, section, td, th, .rows, .cell")]
    .filter(node => node.scrollWidth > node.clientWidth + 1).map(node => node.textContent)"""
BAR_SHARES = """bars => bars.map(bar => bar.offsetWidth / bar.parentNode.offsetWidth)"""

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
        process.post("/events", stream, auth=("", TOKEN))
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
        expect(page.locator("#classes")).to_contain_text(label)
    expect(page.locator("#confusion")).to_contain_text(MARKUP[1])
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


def test_a_new_user_is_led_from_a_fresh_service_to_a_lost_one(page, serve):
    need("curl", "apt-get install curl")
    fresh = serve("--model", "nb", "--set", "fields.label=it's").wait_until_ready()
    page.goto(fresh.url)
    expect(page.locator("#start")).to_contain_text(f"http.port={fresh.url.rpartition(':')[2]}")
    page.click("button")
    expect(page.locator("#answer")).to_contain_text("no prediction until two classes")
    suggested = page.locator("#start pre").last.inner_text()
    subprocess.run(f"{suggested} --noproxy '*'", shell=True, check=True, capture_output=True)
    expect(page.locator("#tiles")).to_contain_text("2 scored")
    expect(page.locator("#start")).to_be_hidden()

    page.fill("#event", json.dumps([{"amount": 12345}] * 7))
    page.click("button")
    expect(page.locator(".answer")).to_have_count(7)
    expect(page.locator(".answer").last).to_contain_text("12345")

    fresh.popen.send_signal(signal.SIGSTOP)
    page.click("button")
    expect(page.locator("#answer")).not_to_contain_text("Predicted", timeout=1000)
    expect(page.locator("#status")).to_have_text("unreachable")
    expect(page.locator("#answer")).to_contain_text("did not answer")
    expect(page.locator(".tile", has_text="Events a second").locator("b")).to_have_text("–")  # noqa: RUF001
    fresh.popen.send_signal(signal.SIGCONT)
    expect(page.locator("#status")).to_have_text("active")


@pytest.fixture(scope="module")
def intents():
    """The view of a service with many classes, whose long names begin alike."""
    engine = engine_with()
    names = [f"card_payment_not_recognised_by_the_merchant_{n}" for n in range(30)]
    feed(engine, events(3000, 0, names))
    setup = {"label": "label", "token": False, "kafka": None}
    samples = [[1.7e9 + second, 5.0, 0] for second in range(3)]
    return engine.charts() | {"status": "active", "fields": [], "samples": samples, "setup": setup}


def open_with(page, service, view):
    """Open the dashboard, and answer its polls with `view` as it is at the time."""
    page.route("**/dashboard.json", lambda route: route.fulfill(json=view))
    page.goto(service.url)
    expect(page.locator("#status")).not_to_be_empty()


def test_many_classes_are_shown_whole_at_every_width(page, service, intents):
    open_with(page, service, intents)
    proba = dict.fromkeys(intents["metrics"]["classes"], 0.0) | {"a" * 60: 0.99}
    explain = {"new": [{"a": [1, {"b": 2}], "value": 0.123456789}], "list": ["x"], "none": None}
    reason = "amount is 5.2 times this <b>customer's</b> usual, and higher than ever before"
    explain["features"] = [{"field": "amount", "value": 12345, "weight": 2.5, "reason": reason}]
    answer = {"prediction": "a" * 60, "proba": proba, "explain": explain}
    page.route("**/predict*", lambda route: route.fulfill(json=answer))
    page.click("button")
    expect(page.locator("#answer")).to_contain_text("1, b: 20.123456789")
    expect(page.locator("#answer")).to_contain_text(f"amount{reason}123452.5")
    for width in (390, 1024, 1280):
        page.set_viewport_size({"width": width, "height": 900})
        page.wait_for_function(f"() => !({CLIPPED})().length", timeout=5000)
        bars = page.locator("#answer .bar:visible").evaluate_all(BAR_SHARES)
        assert bars == [pytest.approx(0.99, abs=0.01)]
    expect(page.locator("#classes tbody tr:visible")).to_have_count(8)
    page.get_by_text("Show all 30").click()
    expect(page.locator("#classes tbody tr:visible")).to_have_count(30)
    listed = map(int, page.locator("#confusion td:last-child").all_text_contents())
    rows = intents["metrics"]["confusion"].items()
    mistakes = [n for truth, row in rows for guess, n in row.items() if guess != truth]
    assert list(listed) == sorted(mistakes, reverse=True)


def test_a_refresh_keeps_the_zoom_and_the_open_lists(page, service, intents):
    view = dict(intents)
    open_with(page, service, view)
    page.get_by_text("Show all 30").click()
    chart, legend = page.locator("#accuracy .u-over"), page.locator("#accuracy .u-value").first
    chart.drag_to(chart, source_position={"x": 50, "y": 50}, target_position={"x": 150, "y": 50})
    view["metrics"] = view["metrics"] | {"events": 4321, "drift": {"count": 150}}
    view["metrics"] |= {"alarms": [{"field": "x"}], "warnings": ["the field 'x' is stuck", "hint"]}
    view["metrics"]["classes"] = {
        name: scores | {"learned": 1} for name, scores in view["metrics"]["classes"].items()
    }
    expect(page.locator("#tiles")).to_contain_text("4,321")
    expect(page.locator("#alarms")).to_have_text("1 alarm")
    expect(page.locator(".alarm")).to_have_text("Alarm: the field 'x' is stuck")
    expect(page.locator("#accuracy .u-value").last).to_have_text("150")
    expect(page.locator("#classes tbody tr:visible")).to_have_count(30)
    chart.hover()
    assert int(legend.inner_text().replace(",", "")) < 700
    chart.dblclick()
    chart.hover(position={"x": 500, "y": 50})
    assert int(legend.inner_text().replace(",", "")) > 1500
    for ticks in ([0, 50_000, 100_000], [1_234_000, 1_234_500, 1_235_000]):
        assert len(set(page.evaluate("ticks => countAxis().values(null, ticks)", ticks))) == 3


@pytest.mark.parametrize("state", ["compiling", "standby"])
def test_a_worker_without_a_model_says_why(page, service, intents, state):
    status = {"status": "restoring", "compiling": True} if state == "compiling" else {}
    view = {key: intents[key] for key in ("fields", "samples", "setup")} | {"metrics": None}
    open_with(page, service, view | {"status": state} | status)
    expect(page.locator("#status")).to_have_text(state)
    expect(page.locator("#notices")).to_contain_text(state)
    expect(page.locator("#accuracy")).to_be_hidden()


def test_a_worker_that_waits_for_its_topic_shows_the_command_that_creates_it(page, service):
    kafka = {"bootstrap_servers": "localhost:9092", "events_topic": "mail"}
    setup = {"label": "label", "token": False, "kafka": kafka}
    open_with(page, service, {"status": "restoring", "fields": [], "samples": [], "setup": setup})
    expect(page.locator("#start")).to_contain_text("--set kafka.events_topic=mail")


def test_the_report_shows_decisions_and_sets_alarms_apart(page):
    engine = engine_with({"verdicts.above": 0.7})
    answers = feed(engine, events(6000))
    feed(engine, [{"y": event["y"]} for event in events(4000)])
    page.set_content(report_page(engine.charts(), "decisions"))
    flagged = sum(answer["proba"].get("spam", 0) >= 0.5 for answer in answers)
    expect(page.locator("#cutoffs tr", has_text=f"0.5{flagged:,}")).to_be_visible()
    expect(page.locator("#cutoffs .in-use")).to_have_text("0.7")
    expect(page.locator("#precision .u-legend")).to_contain_text("0.7")
    expect(page.locator("#reliability canvas")).to_be_visible()
    expect(page.locator("#confusion .matrix")).to_be_visible()
    expect(page.locator(".alarm").first).to_contain_text("the field 'x' has gone missing")


def test_the_api_page_works_without_a_network(page, service):
    page.goto(f"{service.url}/docs")
    page.get_by_text("Predict events and change nothing").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("proba")


def test_the_report_is_one_file_with_the_same_charts(page, tmp_path):
    engine = engine_with()
    feed(engine, events(300, 0, MARKUP))
    (tmp_path / "report.html").write_text(report_page(engine.charts(), MARKUP[0]), encoding="utf-8")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("h1")).to_have_text(MARKUP[0])
    expect(page.locator("#trial")).to_be_hidden()
    check_charts(page)


def test_a_report_of_no_events_says_so(page):
    page.set_content(report_page(engine_with().charts(), "empty"))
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


@pytest.fixture(scope="module")
def forum(tmp_path_factory):
    settings = ["--model", "nb", "--set", "fields.labeller=by", "--set", "fields.tenant=forum"]
    process = Process(tmp_path_factory.mktemp("review"), *settings)
    try:
        yield process.wait_until_ready()
    finally:
        process.kill()


def remembered(forum, name):
    return httpx.get(f"{forum.url}/events/{name}?tenant=a", trust_env=False, timeout=60).json()


def test_on_the_review_page_one_key_labels_and_another_takes_it_back(page, forum):
    page.goto(forum.url)
    page.click("nav >> text=Review")
    page.fill("#tenant", "a")
    page.keyboard.press("Enter")
    page.wait_for_url("**/moderate?tenant=a")
    expect(page.locator("#fields")).to_contain_text("Nothing waits")
    stream = [event | {"forum": "a"} for event in events(40, labels=("ham", MARKUP[0]))]
    stream += [
        {"id": "<i>1", "forum": "a", "x": 1.5, "<u>text": MARKUP[0], "account": 2**63 + 1},
        {"id": "2", "forum": "a", "x": -1},
        {"id": "3", "forum": "b", "x": 1.5},
    ]
    forum.post("/events", stream)
    expect(page.locator("#name")).to_have_text("<i>1 · a")
    for text in ("<u>text", MARKUP[0], str(2**63 + 1)):
        expect(page.locator("#fields")).to_contain_text(text)
    assert page.locator("main img, main i, main u, main b").count() == 0

    page.fill("#labeller", "ann")
    page.keyboard.press("Enter")
    page.keyboard.press("1")
    expect(page.locator("#name")).to_have_text("2 · a")
    assert remembered(forum, "<i>1")["label"] == MARKUP[0]
    assert forum.stats()["labellers"]["ann"]["labels"] == 1

    page.keyboard.press("u")
    expect(page.locator("#last")).to_contain_text("is taken back")
    expect(page.locator("#name")).to_have_text("<i>1 · a")
    assert remembered(forum, "<i>1")["label"] is None

    page.keyboard.press("s")
    expect(page.locator("#name")).to_have_text("2 · a")
    page.fill("#class", "off topic")
    page.keyboard.press("Enter")
    expect(page.locator("#fields")).to_contain_text("Nothing waits")
    assert remembered(forum, "2")["label"] == "off topic"
