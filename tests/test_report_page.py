# ruff: noqa: F811
import contextlib
import json
import random
import re
import shutil
import socket
import threading
from pathlib import Path

import pytest
import uvicorn
from inspect_ai.log import read_eval_log
from playwright.sync_api import expect, sync_playwright
from starlette.staticfiles import StaticFiles

from openrca_inspect.scoring.answers import write_answer
from openrca_inspect.synth import synthesize
from testbed.simulated_answers import scored, simulated_answer
from testbed.support import cases_of, right_answer
from tests.report_logs import original, save  # noqa: F401
from tests.results_support import archive, openrca, write_csv

pytestmark = pytest.mark.browser

MARKUP = "</script><img src=x onerror=alert(1)><!--"
RUN_NAME = "<b>odd"
PHONE = {"width": 390, "height": 700}
ZOOMED = {"width": 640, "height": 360}
small_screens = pytest.mark.parametrize("size", [PHONE, ZOOMED], ids=["phone", "zoomed"])


@pytest.fixture(scope="module")
def sweep(original, tmp_path_factory):
    """A folder with `report.html` and the bundle `site`, of four runs whose logs are gone."""
    folder, log = tmp_path_factory.mktemp("sweep"), read_eval_log(original.location)
    with contextlib.chdir(folder):
        save(log, "a b/é")
        log.samples = log.samples[:3]
        for name in "xyz":
            log.eval.model = f"provider/a-model-with-a-very-long-name-2026-01-01-{name}"
            save(log, name)
        openrca("report", "logs", "--html", "report.html", "--bundle", "site")
        shutil.rmtree("logs")
    return folder


@pytest.fixture(scope="module")
def epochs(original, generated, tmp_path_factory):
    """A folder with the page and the JSON of three runs of five epochs, whose answers vary."""
    folder, log = tmp_path_factory.mktemp("epochs"), read_eval_log(original.location)
    templates = {sample.id: sample for sample in log.samples if sample.epoch == 1}
    rng = random.Random(1)
    log.eval.config.epochs = 5
    with contextlib.chdir(folder):
        for name in ("early", "late", "Qwen3_235B_A22B_Instruct_2507_with_a_long_name"):
            log.eval.model, log.samples = f"lab/{name}", []
            for case in cases_of(generated, "Bank"):
                for epoch in range(1, 6):
                    sample = templates[case.id].model_copy(update={"epoch": epoch})
                    log.samples.append(scored(sample, case, simulated_answer(case, 0.5, rng)))
            save(log, name)
        done = openrca("report", "logs", "--html", "report.html", "--format", "json")
        Path("report.json").write_text(done.stdout, "utf-8")
    return folder


@pytest.fixture(scope="module")
def browser(sweep, epochs):
    """It starts last, since Inspect cannot run within Playwright's event loop."""
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, sweep):
    """Opens a report offline, by default the sweep's. It must ask for nothing and log no error."""
    context = browser.new_context(offline=True)
    page, requests, problems = context.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("dialog", problems.append)

    def open_report(*words, folder=sweep, size=None):
        if size:
            page.set_viewport_size(size)
        if words:
            openrca("report", *words, "--html", "report.html")
        page.goto(((Path.cwd() if words else folder) / "report.html").as_uri())
        return page

    yield open_report
    context.close()
    assert (len(set(requests)), problems) == (1, [])


def press(page, *keys):
    """The title of what has the focus afterwards."""
    for key in keys:
        page.keyboard.press(key)
    return page.evaluate("document.activeElement.title")


def cases_shown(page):
    return [text.split()[0] for text in page.locator("#grid tbody th:visible").all_inner_texts()]


def test_answers_open_beside_their_labels_and_stay_text(visit, generated):
    questions = [case.question for case in cases_of(generated, "Bank")]
    right = [{"prediction": right_answer(question.scoring_points)} for question in questions]
    odd = [dict.fromkeys(("time", "component", "reason"), MARKUP)] * questions[0].failures
    write_csv("runs/good-Bank.csv", right)
    write_csv(f"runs/{RUN_NAME}-Bank.csv", [{"prediction": write_answer(odd)}, *right[1:]])
    page = visit("runs", "--data-dir", generated)

    assert page.locator("#grid thead th").all_inner_texts()[2:] == ["good", RUN_NAME]
    assert "generated data" in page.inner_text("header")
    assert page.locator(".published").count() == 0
    page.select_option("#show", "split")
    assert page.inner_text("#shown") == "1 of 4 cases"
    page.locator("#grid tbody tr:visible button").last.click()

    assert page.inner_text("#case-question") == questions[0].instruction
    first = questions[0].criteria[0]
    cells = page.locator("dialog article").first.locator("td").all_inner_texts()
    assert cells[:3] == [first.element, first.label, MARKUP]
    assert page.locator("img, .name b, #grid b").count() == 0
    page.keyboard.press("Escape")
    assert not page.is_visible("dialog")

    page.select_option("#confusion-run", label=RUN_NAME)
    assert page.locator(".matrices:visible").get_attribute("data-run") == "1"


@pytest.mark.reference
def test_the_chart_places_the_archived_run(visit, reference):
    page = visit(*archive(reference), "--data-dir", reference / "dataset")

    def middle(locator):
        box = locator.bounding_box()
        return box["x"] + box["width"] / 2

    same_run = page.locator(".published", has_text="Claude 3.5 Sonnet").locator(".diamond")
    assert middle(page.locator(".dot")) == pytest.approx(middle(same_run), abs=1)
    zero, ten = (middle(page.locator(".axis span").nth(at)) for at in (0, 1))
    assert middle(page.locator(".dot")) == pytest.approx(zero + 1.134 * (ten - zero), abs=1.5)
    assert page.locator("#grid .full").count() == 38
    assert page.locator("#grid .part").count() == 58
    assert sum(map(int, page.locator(".matrix a").all_inner_texts())) == 240

    # The grid of 335 cases is one tab stop.
    page.focus("#difficulty")
    assert press(page, "Tab").startswith("bank-000")
    assert press(page, "PageDown", "ArrowDown").startswith("bank-011")
    assert press(page, "End").startswith("market-2-077")
    press(page, "Tab")
    assert page.locator("#grid :focus").count() == 0

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_figures_filter_the_grid_and_readings_are_told_apart(visit):
    page = visit()
    page.locator("#outcomes tbody tr").first.locator("td").nth(3).locator("a").click()
    assert page.input_value("#outcome") == "format"
    assert page.locator("#grid th:visible").all_inner_texts() == [
        *("Case", "Difficulty", "mockllm/model", "bank-001 generated")
    ]

    page.keyboard.press("Enter")
    attempt = page.locator("dialog article:focus-within")
    assert attempt.locator("th").all_inner_texts()[2:] == ["Official reading", "Tolerant reading"]
    assert set(attempt.locator(".unmet").all_inner_texts()) == {"nothing"}
    labels = attempt.locator("td:nth-child(2)").all_inner_texts()
    assert attempt.locator(".met").all_inner_texts() == labels
    assert "JSON in double quotes" in attempt.inner_text()
    assert "inspect view --log-dir logs" in attempt.inner_text()
    address = "http://127.0.0.1:7575/#/logs/a%20b%2F%C3%A9.eval/samples/sample/bank-001/2/"
    assert attempt.locator("a").get_attribute("href") == address

    assert press(page, "Escape").startswith("bank-001")
    page.click("#clear")
    assert page.inner_text("#shown") == "4 of 4 cases"


def test_a_phone_keeps_the_first_column_and_paper_keeps_the_last(visit):
    page = visit()
    page.set_viewport_size({"width": 390, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for table in ("#leaderboard .scroll", "#cases .scroll"):
        first = page.locator(f"{table} tbody tr > *").first
        before = first.bounding_box()["x"]
        assert page.locator(table).evaluate("box => (box.scrollLeft = 999, box.scrollLeft)") > 0
        assert first.bounding_box()["x"] == before

    page.select_option("#show", "lost")
    page.emulate_media(media="print")
    a4_less_margins = 703
    page.set_viewport_size({"width": a4_less_margins, "height": 700})
    edges = "tables => tables.map(table => table.getBoundingClientRect().right)"
    assert max(page.locator("table:visible").evaluate_all(edges)) <= a4_less_margins


# The columns whose end shows, to the right of the first column.
COLUMNS_IN_SIGHT = """box => {
    const cells = [...box.querySelector('tr').cells].filter(cell => cell.offsetWidth);
    const left = cells[0].getBoundingClientRect().right - 1;
    const right = box.getBoundingClientRect().right + 1;
    const shows = cell => left <= cell.getBoundingClientRect().right
        && cell.getBoundingClientRect().right <= right;
    return [cells.filter(shows).map(cell => cell.cellIndex), cells.length];
}"""


@small_screens
def test_the_arrow_keys_bring_every_column_into_sight_and_back(visit, epochs, size):
    page = visit(folder=epochs, size=size)
    wide = page.locator(".scroll.cut:has(a, button):visible").element_handles()
    assert len(wide) >= 3
    for box in wide:
        box.query_selector("[tabindex='0']").focus()
        seen = set()
        for _ in range(40):
            columns, count = box.evaluate(COLUMNS_IN_SIGHT)
            seen.update(columns)
            if len(seen) == count:
                break
            press(page, "ArrowRight")
        assert len(seen) == count
        press(page, *["ArrowLeft"] * 2 * count)
        assert box.evaluate("box => box.scrollLeft") == 0

    page.focus("#leaderboard a")
    press(page, *["ArrowRight"] * 20, "ArrowDown")
    expect(page.locator("#leaderboard th").last).to_be_in_viewport()


def test_a_table_says_which_columns_are_out_of_sight(visit, epochs):
    page = visit(folder=epochs, size=PHONE)
    for box in page.locator(".scroll:visible").all():
        is_cut = box.evaluate("box => box.scrollWidth > box.clientWidth + 2")
        assert box.locator("xpath=preceding-sibling::*[1]").locator(".more").is_visible() == is_cut
    more = page.locator("#differences .more")
    expect(more).to_contain_text("Verdict")
    more.click()
    expect(page.locator("#differences .back")).to_be_visible()
    page.locator("#differences .scroll").evaluate("box => box.scrollBy(9999, 0)")
    expect(more).to_be_hidden()
    page.set_viewport_size({"width": 1400, "height": 700})
    expect(page.locator("#differences .cue")).to_be_hidden()


@small_screens
def test_a_long_case_keeps_its_title_and_close_in_sight(visit, epochs, size):
    page = visit(folder=epochs, size=size)
    page.click("#findings_component tbody tr:last-child a")
    press(page, "Enter")
    for shown in ("#case-title", "dialog form button", "#case-question", "dialog :focus"):
        expect(page.locator(shown)).to_be_in_viewport(ratio=0.99)
    press(page, "End")
    expect(page.locator("dialog article").last).to_be_in_viewport()
    for shown in ("#case-title", "dialog form button"):
        expect(page.locator(shown)).to_be_in_viewport(ratio=0.99)


# Follows a link, opens each of its cases, and gives what the attempt with the focus is marked as.
FOLLOW = """link => {
    link.click();
    const marked = {};
    const buttons = document.querySelectorAll('#grid tr:not([hidden]) td:not([hidden]) button');
    for (const button of buttons) {
        button.click();
        const attempt = document.querySelector('article:focus-within');
        marked[button.title.split(',')[0]] = [
            attempt.querySelector('mark')?.textContent,
            [...attempt.querySelectorAll('tbody tr')].map(row => row.textContent),
        ];
        document.querySelector('dialog').close();
    }
    return marked;
}"""


def test_a_finding_leads_to_the_attempts_that_have_it(visit, epochs):
    page, report = visit(folder=epochs), json.loads((epochs / "report.json").read_text("utf-8"))
    followed = 0
    for at, run in enumerate(report["runs"]):
        for rule, found in run["why"]["findings"].items():
            title = report["why_rules"][rule]["title"]
            link = page.locator(f"#causes a[title='{title}'][data-cases^='[{at},']")
            if not found["found"]:
                continue
            marked = link.first.evaluate(FOLLOW)
            assert sorted(marked) == found["case_ids"]
            assert {mark for mark, _ in marked.values()} == {title}
            caption = rf"{len(marked)} of 4 cases, {found['found']} attempts?: {title}"
            assert re.fullmatch(caption, page.inner_text("#shown"))
            assert page.locator("#grid .key:not(.aside):visible").count() == found["found"]
            followed += 1
    assert followed >= 10

    for link in page.locator(".matrix:visible a").all():
        title = link.get_attribute("title")
        label, _, answered = title.removeprefix("Bank: ").partition(", answered as ")
        for mark, rows in link.evaluate(FOLLOW).values():
            assert mark == title
            said = "nothing" if answered == "(none)" else answered
            assert any(row.startswith(f"reason{label}") for row in rows)
            assert said == "nothing" or any(row.endswith(said) for row in rows)


def test_changing_the_run_keeps_the_finding_and_finds_its_cases_anew(visit, epochs):
    page, report = visit(folder=epochs), json.loads((epochs / "report.json").read_text("utf-8"))
    page.click("#causes a[title='Sibling']")
    captions = set()
    for run in report["runs"]:
        page.select_option("#run", label=run["name"])
        found = run["why"]["findings"]["sibling"]
        assert cases_shown(page) == found["case_ids"]
        assert f", {found['found']} attempt" in page.inner_text("#shown")
        captions.add(page.inner_text("#shown"))
    assert len(captions) > 1


def test_a_list_of_cases_lasts_through_a_reload_and_not_to_another_run(visit, tmp_path):
    many = tmp_path / "many"
    synthesize(many, systems="Bank", cases=24, size="tiny", realism="clean")
    questions = [case.question for case in cases_of(many, "Bank")]
    for name, spoil in (("good", ""), ("bad", "x")):
        answers = (right_answer(question.scoring_points) for question in questions)
        rows = [{"prediction": text.replace('nent": "', f'nent": "{spoil}')} for text in answers]
        write_csv(f"runs/{name}-Bank.csv", rows)
    page = visit("runs", "--data-dir", many)
    page.click("#findings_gaps a")
    caption = page.inner_text("#shown")
    assert caption.endswith("Other component, more often than good")
    page.reload()
    assert page.inner_text("#shown") == caption
    page.select_option("#run", label="good")
    assert page.inner_text("#shown") == "0 of 24 cases, 0 attempts: Other component"


def test_the_address_keeps_the_filters_and_the_open_case(visit, epochs):
    page = visit(folder=epochs)

    def state():
        values = page.locator("select").evaluate_all("all => all.map(one => one.value)")
        return values, page.inner_text("#shown"), cases_shown(page)

    page.select_option("#confusion-run", index=2)
    unfiltered = state()
    page.locator(".matrix:visible a").first.click()
    page.select_option("#system", "Bank")
    filtered = state()
    page.locator("#grid button:visible").first.click()
    case = page.inner_text("dialog")
    page.reload()
    assert (state(), page.inner_text("dialog")) == (filtered, case)
    assert press(page, "Escape").startswith(filtered[2][0])
    page.wait_for_url(lambda url: "case=" not in url)

    page.click("nav a[href='#noise']")
    page.wait_for_url(re.compile(r"#noise\?run="))
    page.reload()
    assert state() == filtered and not page.is_visible("dialog")
    page.go_back()
    page.go_back()
    expect(page.locator("#clear")).to_be_hidden()
    assert state() == unfiltered

    page.evaluate("location.hash = '#cases?run=gone&finding=<b>&show=lost&case=none&list=x'")
    expect(page.locator("#show")).to_have_value("lost")
    assert (page.input_value("#run"), page.input_value("#finding")) == ("", "")
    expect(page.locator("#shown")).to_be_in_viewport()


def test_a_sample_error_is_no_lost_attempt(visit):
    page = visit()
    page.select_option("#run", label="mockllm/model")
    page.select_option("#outcome", "error")
    page.select_option("#show", "split")
    assert cases_shown(page) == []
    page.select_option("#show", "unsolved")
    assert cases_shown(page) == ["bank-003"]


# The words of up to 16 letters that stand on two lines.
BROKEN_WORDS = r"""() => {
    const walker = document.createTreeWalker(document.querySelector('main'), NodeFilter.SHOW_TEXT);
    const broken = [];
    while (walker.nextNode()) {
        for (const word of walker.currentNode.data.matchAll(/\b[A-Za-z]{2,16}\b/g)) {
            const range = new Range();
            range.setStart(walker.currentNode, word.index);
            range.setEnd(walker.currentNode, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(word[0]);
        }
    }
    return broken;
}"""


@pytest.mark.parametrize("width", [320, 390, 640, 800, 1280])
def test_no_word_is_broken_and_a_long_name_leaves_room(visit, epochs, width):
    page = visit(folder=epochs, size={"width": width, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#leaderboard td").first.bounding_box()["width"] < width / 2
    page.locator("#grid button").first.click()
    assert page.evaluate(BROKEN_WORDS) == []


def test_checkpoints_head_the_grid_by_what_differs(visit, original):
    log = read_eval_log(original.location)
    for temperature in (0.25, 0.5):
        log.plan.config.temperature = temperature
        save(log, str(temperature))
    headings = visit("logs").locator("#grid thead th").all_inner_texts()
    assert headings[2:] == ["temperature=0.25", "temperature=0.5"]


def test_the_page_explains_its_terms(visit, epochs):
    page = visit(folder=epochs)
    assert "tolerant reading forgives" in page.inner_text("#accuracy")
    for part in ("#accuracy", "#breakdowns", "#losses", "#confusion", "#causes"):
        assert "attempt" in " ".join(page.locator(f"{part} .note").all_inner_texts())
    page.select_option("#outcome", "format")
    page.locator("#grid button:has(.key:not(.aside)):visible").first.click()
    assert "tolerant reading forgives" in page.inner_text("article:focus-within")


@pytest.fixture
def hosted(sweep):
    """The bundle's address, after it was moved to a web server."""
    shutil.move(sweep / "site", "www/some/where")
    files = StaticFiles(directory="www", html=True)
    server = uvicorn.Server(uvicorn.Config(files, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = threading.Thread(target=server.run, args=([listener],))
        serving.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/some/where/"
        server.should_exit = True
        serving.join()


def test_the_keyboard_leads_from_the_leaderboard_to_a_hosted_transcript(browser, hosted):
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        requests, page = [], context.new_page()
        context.on("request", lambda request: requests.append(request.url))
        page.goto(hosted)
        assert press(page, *["Tab"] * (page.locator("nav a").count() + 1)) == "Lost cases"
        assert press(page, "Enter").startswith("bank-001")
        with context.expect_page() as opened:
            press(page, "Enter", "Enter")
        assert opened.value.url.endswith("/sample/bank-001/2/")
        shown = expect(opened.value.locator("body"))
        for text in ("Epoch 2", "'root cause ", "label_component"):
            shown.to_contain_text(text, timeout=120_000)

        viewer = opened.value
        header = viewer.locator("[id^=sample-heading]")
        for name in ("strict", "score", "outcome"):
            expect(header.get_by_text(name, exact=True)).to_be_in_viewport(ratio=0.99)
        viewer.goto(viewer.url.partition("/samples/")[0])
        epoch = viewer.get_by_text("Epoch", exact=True)
        expect(epoch).to_be_in_viewport(ratio=0.99, timeout=120_000)
    assert all(url.startswith((hosted, "blob:", "data:")) for url in requests)
