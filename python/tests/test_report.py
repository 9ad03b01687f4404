"""The report, in a real browser."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import need
from playwright.sync_api import sync_playwright

import ripplestream as rs

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;</svg><script>alert(2)</script>"


@pytest.fixture
def page():
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    need(browser, "this needs chromium on the path")
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=browser).new_context(offline=True)
        yield context.new_page()


def test_the_page_stands_alone_and_names_stay_text(store, tmp_path, page):
    cycle = np.tile(np.random.default_rng(1).uniform(0, 100, 64), 20)
    rows = pd.DataFrame({MARKUP: cycle}, pd.date_range("2026-01-01", periods=len(cycle), freq="h"))
    store.write_series(MARKUP, rows, error=1, keep_exact=True)
    frames = [np.full((48, 64, 3), level, np.uint8) for level in (100, 110, 200)]
    store.write_video("long" * 50, frames, "guarded", keep_exact=True)

    events = []
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    report = store.report(tmp_path / "report.html")
    page.goto(report.as_uri())

    assert events == [report.as_uri()]
    assert page.locator("script").count() == 0
    assert page.locator("h3").all_text_contents() == [MARKUP, "long" * 50]
    assert page.locator(".trace b").all_text_contents() == [MARKUP]
    assert page.locator("img").evaluate_all("all => all.map(img => img.naturalWidth)") == [64] * 3
    for line in ("original", "stored"):
        box = page.locator(f".trace .{line}").first.bounding_box()
        assert box["width"] > 500
        assert box["height"] > 100

    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    page.get_by_role("link", name="long").click()
    assert page.locator("section:target h3").text_content() == "long" * 50


def test_streams_are_chosen_and_nothing_is_overwritten(store, tmp_path):
    for name in ("north", "south"):
        store.write_series(name, [1, 2, 3])
    text = store.report(tmp_path / "report.html", stream="n*").read_text()
    assert "north" in text
    assert "south" not in text
    with pytest.raises(rs.Error, match="force"):
        store.report(tmp_path / "report.html")
    assert "south" in store.report(tmp_path / "report.html", force=True).read_text()


def test_remarks_claim_only_what_is_so(store, tmp_path):
    noise = np.random.default_rng(1).uniform(-0.2, 0.2, 100)
    store.write_series("tank", {"flat": 20 + noise, "a": noise, "b": noise}, error={"flat": 1})
    store.write_series("tank", {"c": noise}, mode="append")
    store.write_series("late", {"time": pd.to_datetime(["2026-01-01", None]), "v": [1, 5]})
    text = re.sub("<[^>]*>", "", store.report(tmp_path / "report.html").read_text())
    assert "flat is always stored as 20, which is off by at most 0.19" in text
    assert re.findall(r"\w repeats [^,]*", text) == ["b repeats a in 100 rows"]
    assert "v is always" not in text
    assert "Not drawn: 1 row without a time" in text


def test_broken_sensors_come_first_and_say_why(store, tmp_path):
    random = np.random.default_rng(1)
    times = pd.date_range("2026-01-01", periods=2000, freq="10min")
    sound = pd.DataFrame({"time": times, "flow": random.normal(size=2000), "level": random.normal(size=2000)})
    is_late = sound.index >= 1712
    fleet = {
        "a-sound": sound[::-1],
        "a-skips": sound.drop(index=[5, *range(100, 106)]),
        "dead": sound[~is_late],
        "gaps": sound.drop(index=range(500, 1500)),
        "stuck": sound.assign(flow=sound["flow"].mask(is_late, 7.5)),
        "void": sound.assign(level=sound["level"].mask(is_late)),
    }
    for name, rows in fleet.items():
        store.write_series(name, rows)
    page = store.report(tmp_path / "fleet.html").read_text().replace("\xa0", " ")
    table = page[page.index('id="health"') : page.index('id="streams"')]
    rows = [re.sub("<.*?>", " ", row).split() for row in re.findall("<tr><td.*?</tr>", table)]
    assert [" ".join(row[: row.index("2026-01-01")]) for row in rows] == [
        "dead stopped 2 d before the others",
        "gaps gaps take 50.1% of its time",
        "stuck flow has not changed for 2 d",
        "void level has had no value for 2 d",
        "a-skips",
        "a-sound",
    ]
    assert "2026-01-14 21:10:00 10 min 1 up to 1.17 h" in " ".join(rows[4])
    assert "none flow 7.5," in " ".join(rows[2])
