"""What the text, the JSON and the page make of a diagnosis that is written by hand."""

import json
import re
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from openrca_inspect.evidence.cards import cards
from openrca_inspect.evidence.diagnosis import (
    UNKNOWN,
    Call,
    Dependency,
    Diagnosis,
    Event,
    Finding,
    LogLine,
    Series,
    Suspect,
    Telemetry,
    Victim,
)
from openrca_inspect.incidents.rendering.call_graph import MOST_ROWS, call_graph
from openrca_inspect.incidents.rendering.json_text import as_json
from openrca_inspect.incidents.rendering.overview import Overview
from openrca_inspect.incidents.rendering.page import as_html
from openrca_inspect.incidents.rendering.plots import plot
from openrca_inspect.incidents.rendering.text import as_text
from openrca_inspect.incidents.rendering.timeline import MOST_EVENTS, timeline

START = datetime(2026, 3, 2, 14, tzinfo=UTC)
END = START + timedelta(minutes=30)
MARKUP = "</svg><img src=x onerror=alert()>\x1b[2J\u202e"
STACK = "ERROR save failed" + "\n  at shop.Store.save(Store.java:41)" * 20
STACK += "\nCaused by: java.sql.SQLException: no room" + "\n  at db.Pool.take(Pool.java:7)" * 20


def at(minute):
    return int(START.timestamp() + 60 * minute)


def finding(component="db", name="wait_seconds", usual=0.02, during=0.08, later=None, line=None):
    """A change from minute 12 to 16, and maybe another level from minute 20 to 23."""
    values = dict.fromkeys(range(-120, 90), usual) | dict.fromkeys(range(12, 17), during)
    values |= dict.fromkeys(range(20, 24), usual if later is None else later)
    series = Series(component, name, "metric", tuple(map(at, values)), tuple(values.values()))
    return Finding(f"{component}: {name} rises.", series, at(12), at(16), usual, during, line)


def suspect(component, confidence, minute=12, reason="crash", **more):
    shown = more.pop("findings", (finding(component),))
    evidence = tuple(one.text for one in shown)
    time = START + timedelta(minutes=minute)
    return Suspect(component, reason, time, confidence, evidence, "service", shown, **more)


def diagnosis(*suspects, edges=(), others=(), **more):
    names = sorted({name for edge in edges for name in edge} | set(others))
    dependencies = tuple(Dependency(*edge, "depends_on") for edge in edges)
    levels = dict.fromkeys(names, "service")
    telemetry = Telemetry(levels, {}, {}, tuple(names), (), dependencies, (), list, list)
    trouble = max((one.confidence for one in suspects), default=0)
    return replace(
        Diagnosis(START, END, suspects, {}, (), telemetry, (START, END), (), trouble), **more
    )


def outage(cause="db", edges=()):
    """web calls cart, which calls the cause. That was deployed 40 s before it failed."""
    deploy = Event(at(12) - 40, cause, "deploy", f"{cause} 2.0.0")
    alert = Event(at(15), "web", "alert", "HighErrorRate")
    victims = Victim("cart", ("cart", cause)), Victim("web", ("web", "cart", cause))
    errors = finding(cause, line=LogLine(at(12) + 3, f"{STACK} {cause}"))
    return diagnosis(
        suspect(cause, 0.92, findings=(errors,), events=(deploy,), victims=victims),
        suspect("cart", 0.04, 13, follows=cause),
        suspect("mail", 0.01, 25),
        edges=[("web", "cart"), ("cart", cause), ("web", "mail"), *edges],
        others=["batch", "cron"],
        events=(deploy, alert),
        unused={"spans.csv": "It has no rows near the window."},
    )


def all_forms(overview):
    text = " ".join(as_text(overview).split())
    return text, as_html(overview, "shop"), as_json(overview)


@pytest.mark.parametrize(
    ("found", "verdict"),
    [
        (outage(), "The likely cause is db (92%): crash, from 14:12:00, 40 s after its deploy."),
        (
            diagnosis(suspect("db", 0.6, reason=UNKNOWN)),
            "The likely cause is db (60%): reason unknown, from 14:12:00.",
        ),
        (
            diagnosis(suspect("db", 0.4), trouble=0.9),
            "Something broke, but the cause is unclear: the likeliest is db (40%), from 14:12:00.",
        ),
        (diagnosis(trouble=0.9), "Something broke, but the telemetry points to no component."),
        (diagnosis(suspect("db", 0.2)), "Nothing stands out in this window."),
        (diagnosis(), "Nothing stands out in this window."),
        (
            diagnosis(covered=(START, START + timedelta(minutes=10))),
            "Nothing stands out in the part of the window that has data.",
        ),
    ],
)
def test_every_form_leads_with_the_same_verdict(found, verdict):
    text, page, as_data = all_forms(Overview(found))
    assert text.startswith(verdict)
    assert f"<h1>{verdict}</h1>" in page
    assert json.loads(as_data)["verdict"] == verdict


def test_victims_with_no_known_call_are_named_as_possible():
    overview = Overview(diagnosis(suspect("db", 0.9, possible_victims=("cart", "web"))))
    text, page, data = all_forms(overview)
    assert "It may affect cart, web too, though no call shows that." in text
    assert "It may affect cart, web too" in page
    assert '"possible_victims"' in data


@pytest.mark.parametrize(("deployed", "suffers"), [(12.5, 13), (11, 11.5)])
def test_the_timeline_says_when_its_order_misleads(deployed, suffers):
    deploy = Event(at(deployed), "db", "deploy", "db 2.0.0")
    cause = suspect("db", 0.9, events=(deploy,), victims=(Victim("cart", ("cart", "db")),))
    overview = Overview(diagnosis(cause, suspect("cart", 0.04, suffers), events=(deploy,)))
    text, page, _ = all_forms(overview)
    assert "may be out of order" in text
    assert "may be out of order" in page


def test_the_timeline_follows_the_verdict_and_notes_on_tables_come_last():
    overview = Overview(outage())
    blocks = as_text(overview).split("\n\n")
    assert "It also affects cart, web." in blocks[0]
    assert blocks[1].splitlines() == [
        "Timeline:",
        "  14:11:20  deploy  db: db 2.0.0",
        "  14:12:00  cause   db: crash (92%)",
        "  14:13:00  victim  cart: affected by db",
        "  14:15:00  alert   web: HighErrorRate",
    ]
    assert blocks[2].endswith("- Deploy at 14:11:20: db 2.0.0.")
    assert blocks[-1].startswith("Tables not used:")
    sections = re.findall(r'<section id="([a-z]+)', as_html(overview, "shop"))
    assert (sections[0], sections[-1]) == ("timeline", "notes")


def test_a_partly_covered_window_and_hidden_suspects_are_named():
    suspects = [suspect(name, 0.9, minute) for minute, name in enumerate(["a", "b", "c"], 11)]
    found = diagnosis(*suspects, suspect("d", 0.4), covered=(START + timedelta(minutes=10), END))
    text, page, as_data = all_forms(Overview(found, top=1))
    for form in (text, page):
        assert "The data covers only 14:10 to 14:30." in form
        assert "hides 2 more suspects at 50% or more: b from 14:12:00, c from 14:13:00." in form
    whole = json.loads(as_data)
    assert (len(whole["suspects"]), whole["hidden_strong_suspects"]) == (1, 2)
    assert whole["covered"]["start"] == "2026-03-02T14:10:00+00:00"
    assert "hides" not in as_text(Overview(found, top=3))
    assert "covers only" not in as_text(Overview(outage()))


def test_a_model_is_told_of_the_deploy_the_coverage_and_an_unclear_cause():
    assert "\n- Event at 14:11:20 (deploy): db 2.0.0\n" in cards(outage())
    unclear = diagnosis(suspect("db", 0.4), trouble=0.9, covered=(START, START))
    assert cards(unclear).splitlines()[-2:] == [
        "Something broke, but no single suspect is likely.",
        "The data covers only 14:00:00 to 14:00:00.",
    ]


def test_a_storm_of_events_does_not_bury_the_deploy():
    found = outage()
    repeated = [Event(at(12) + second, "db", "alert", "Down") for second in range(100)]
    storm = [Event(at(12) + number, f"job-{number}", "kubernetes", "Ran") for number in range(200)]
    shown = timeline(Overview(replace(found, events=(*found.events, *repeated, *storm))))
    texts = [moment.text for moment in shown.moments]
    assert {"db 2.0.0", "HighErrorRate", "Down (100 times, until 14:13:39)"} <= set(texts)
    assert shown.note.startswith(f"Left out: {203 - MOST_EVENTS} more events")


def test_a_time_on_another_day_has_its_date():
    found = diagnosis(suspect("db", 0.9, 605), end=START + timedelta(hours=11))
    assert "from 2026-03-03 00:05:00." in Overview(found).verdict


def test_a_long_stack_keeps_its_time_and_exception_and_is_whole_in_the_json():
    overview = Overview(outage())
    text = as_text(overview)
    assert "| 14:12:03 ERROR save failed\n" in text
    assert "| [31 lines are left out]\n     | Caused by: java.sql.SQLException: no room\n" in text
    assert "java.sql.<mark>SQLException</mark>: no room" in as_html(overview, "shop")
    first = json.loads(as_json(overview))["suspects"][0]
    line = {"time": "2026-03-02T14:12:03+00:00", "text": f"{STACK} db"}
    assert first["findings"][0]["line"] == line
    assert first["victims"][1] == {"component": "web", "path": ["web", "cart", "db"]}


def test_a_stack_that_two_suspects_quote_is_shown_once():
    errors = (finding(line=LogLine(at(12), STACK)),)
    found = diagnosis(suspect("db", 0.9, findings=errors), suspect("cart", 0.3, findings=errors))
    text = as_text(Overview(found))
    assert (text.count("ERROR save failed"), text.count("SQLException")) == (2, 1)


def test_a_plot_shows_its_own_change_beside_a_far_larger_one():
    drawn = plot(finding(later=9), suspect("db", 1))
    assert [label for _, label in drawn.levels] == ["0 ms", "50 ms", "100 ms", "150 ms"]
    assert drawn.usual - drawn.during == pytest.approx(40, abs=0.2)
    assert (len(drawn.beyond), drawn.farthest) == (4, "9 s")
    assert [label for _, label in drawn.clocks] == ["14:00", "14:05", "14:10", "14:15", "14:20"]


LEVELS = st.floats(-1e12, 1e12).map(lambda value: round(value, 6))


@given(LEVELS, LEVELS, LEVELS, st.sampled_from(["a", "a_seconds", "a_bytes", "share of a"]))
def test_any_change_fills_a_fair_part_of_a_plot_with_distinct_labels(usual, during, later, name):
    drawn = plot(finding("db", name, usual, during, later), suspect("db", 1))
    assert 0 <= min(drawn.usual, drawn.during) <= max(drawn.usual, drawn.during) <= 100
    if abs(during - usual) > 1e-9 * abs(usual):
        assert abs(drawn.usual - drawn.during) >= 15
        assert len({label for _, label in drawn.levels}) == len(drawn.levels) <= 5


def test_the_graph_marks_the_cause_the_victims_and_the_path_and_names_what_it_lacks():
    graph = call_graph(Overview(outage()))
    roles = {row.name: row.role for row in graph.rows}
    assert roles == {"web": "victim", "cart": "victim", "db": "cause", "mail": ""}
    assert graph.paths == [[("web", "victim"), ("cart", "victim"), ("db", "cause")]]
    edges = {(caller, row.name): edge for row in graph.rows for _, caller, edge in row.callers}
    assert {ends for ends in edges if edges[ends].is_on_path} == {("web", "cart"), ("cart", "db")}
    assert graph.left_out == [
        ("2 of 6 services, with no known call near the window", ["batch", "cron"])
    ]


def test_the_graph_of_a_quiet_window_blames_nobody():
    graph = call_graph(Overview(diagnosis(suspect("db", 0.2), edges=[("web", "db")])))
    assert [(row.role, row.places) for row in graph.rows] == [("", []), ("", [1])]


def test_the_graph_has_every_call_and_keeps_the_path_when_it_is_cut():
    pairs = [("a", "b"), ("a", "c"), ("b", "c"), ("c", "b")]
    rows = call_graph(Overview(diagnosis(edges=pairs))).rows
    assert rows[0].name == "a"
    assert sorted((caller, row.name) for row in rows for _, caller, _ in row.callers) == pairs
    assert all(len({line[0] for line in row.lines}) == len(row.lines) for row in rows)
    chain = [(f"A{number}", f"A{number + 1}") for number in range(2000)]
    graph = call_graph(Overview(outage(edges=chain)))
    assert {"web", "cart", "db"} <= {row.name for row in graph.rows}
    assert graph.left_out[-1][0] == f"{2005 - MOST_ROWS:,} components, for lack of room"


def test_no_control_character_reaches_the_terminal():
    text = as_text(Overview(outage(MARKUP)))
    assert text.count("onerror") > 4
    assert text.replace("\n", "").isprintable()


@pytest.mark.browser
def test_the_page_is_offline_fits_a_phone_and_paper_and_keeps_text_as_text(tmp_path):
    from playwright.sync_api import sync_playwright

    names = ["web", *(f"a-service-with-a-long-name-{'x' * 40}-{number}" for number in range(42))]
    found = outage(MARKUP, [(names[number // 3], names[number]) for number in range(1, 43)])
    calls = (Call("cart", MARKUP, 50, 7, 1, finding().series),)
    found = replace(found, telemetry=replace(found.telemetry, calls=calls))
    file = tmp_path / "a.html"
    file.write_text(as_html(Overview(found), MARKUP), "utf-8")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True, color_scheme="dark")
        events = []
        for event in ("request", "console", "dialog"):
            page.on(event, lambda happened: events.append(str(happened)))
        page.goto(file.as_uri())
        assert (len(events), page.locator("img").count()) == (1, 0)
        for part in ("h1", "#timeline", "#suspect-1 .quote", ".chain", ".row.cause"):
            assert "<img src=x" in page.inner_text(part)
        assert "50 calls from cart, 7 failed" in page.inner_text(".row.cause")
        assert page.locator(".row").count() == 46
        # Paper gets dark ink, whatever the screen has.
        for media, width, ink in [("screen", 360, "229, 233, 240"), ("print", 700, "28, 35, 48")]:
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert page.evaluate("getComputedStyle(document.body).color") == f"rgb({ink})"
            assert page.locator(".values").first.bounding_box()["height"] > 50
            assert page.locator(".level").first.bounding_box()["x"] > 0
            assert page.locator(".row.cause .tag").is_visible()
