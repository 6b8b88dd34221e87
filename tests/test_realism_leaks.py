"""At every size and realism, nothing but the values in the telemetry tells the answer."""

import io
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from openrca_inspect.agents.guessing import STRATEGIES, Blind, History, make_guess
from openrca_inspect.cases.cases import read_cases
from openrca_inspect.scoring.grading import match
from openrca_inspect.synth import generate, synthesize
from openrca_inspect.synth.failures import draw_failures
from openrca_inspect.synth.realism import realism_named
from openrca_inspect.synth.site import Site
from tests.blind_policies import POLICIES, odds_of_luck
from tests.test_realism import with_failures
from tests.test_synth import BANK, MARKET, TELECOM, contents, failures_of

# By system, two failures that differ in all that can be asked, and in the tables that show them.
UNLIKE = {
    BANK.name: [("Tomcat01", "JVM Out of Memory (OOM) Heap"), ("MG02", "network packet loss")],
    TELECOM.name: [("db_003", "db close"), ("os_021", "network delay")],
    MARKET.name: [
        ("frontend", "container process termination"),
        ("cartservice-1", "container network latency"),
    ],
}
# The columns that a fault can change, in any table.
VALUES = {"value", "duration", "elapsedTime", "success", "status_code"}
VALUES |= {"sr", "mrt", "avg_time", "succee_num", "succee_rate"}

each_realism = pytest.mark.parametrize("realism", ["clean", "real"])


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def name_of(value):
    return getattr(value, "name", None)


def rewards(cases, strategy, histories):
    """The official score of each case, for a guess from its question and its history."""
    scores = []
    for case, history in zip(cases, histories, strict=True):
        asked = Blind(case.id, case.system.description, case.window_start, case.question.failures)
        scores.append(
            match(make_guess(strategy, asked, history=history), case.question.criteria).score
        )
    return np.array(scores)


def lead_over_floor(out, system, clues, neighbours):
    """In standard errors, the best lead of policies that copy the labels of look-alike cases.

    Each policy goes by one clue, and one more goes by them all.
    """
    cases, failures = read_cases(out, system), failures_of(out, system)
    everything = [History(failures)] * len(cases)
    floor = max((rewards(cases, name, everything) for name in STRATEGIES), key=np.mean)
    ranks = pd.DataFrame(map(clues, cases)).rank(pct=True).to_numpy()
    days = pd.factorize(np.array([case.day for case in cases]))[0]
    # Ties, which most clues have, are broken at random.
    others = np.random.default_rng(0).random((len(cases), len(cases))) / 1e6
    others[days[:, None] == days] = np.inf
    apart = [np.abs(column[:, None] - column) for column in ranks.T]
    leads = []
    for distances in [*apart, sum(apart)]:
        nearest = np.argpartition(distances + others, neighbours)[:, :neighbours]
        histories = (History(failures[row] for row in rows) for rows in nearest)
        gains = rewards(cases, "prior", histories) - floor
        leads.append(gains.mean() / gains.std() * np.sqrt(len(cases)))
    return max(leads)


def question_clues(case):
    question, start = case.question, case.window_start
    words = [question.task_index, question.failures, question.instruction, case.day]
    return [*words, len(question.instruction), start.time(), question.row, question.row % 7]


@pytest.mark.slow
@each_realism
@pytest.mark.parametrize("system", [BANK, TELECOM, MARKET], ids=name_of)
def test_the_question_and_its_place_in_the_order_earn_no_more_than_guessing(
    tmp_path, monkeypatch, system, realism
):
    def write_no_telemetry(day, folder, size, report):
        folder.mkdir(parents=True)
        return 1

    monkeypatch.setattr(generate, "write_day", write_no_telemetry)
    monkeypatch.setattr(generate, "Day", lambda *_: None)
    monkeypatch.setattr(generate, "least_bytes", lambda *_: 0)
    synthesize(tmp_path, system.name, cases=700, days=50, realism=realism)
    assert lead_over_floor(tmp_path, system, question_clues, neighbours=15) < 2.5


@pytest.mark.slow
@each_realism
def test_file_sizes_earn_no_more_than_guessing(tmp_path, realism):
    """One failure a day, in the least days, tells most."""
    synthesize(tmp_path, TELECOM.name, cases=70, days=80, size="tiny", realism=realism)

    def sizes(case):
        files = (tmp_path / TELECOM.name / "telemetry" / case.day).rglob("*.csv")
        return [path.stat().st_size for path in sorted(files)]

    assert lead_over_floor(tmp_path, TELECOM, sizes, neighbours=3) < 2.5


@each_realism
@pytest.mark.parametrize(
    ("system", "size", "cases"),
    [
        (TELECOM, "tiny", 27),
        slow(TELECOM, "6mb", 27),
        slow(TELECOM, "small", 27),
        slow(BANK, "tiny", 30),
        slow(MARKET, "tiny", 20),
    ],
    ids=name_of,
)
def test_policies_that_read_no_value_earn_no_more_than_guessing(
    tmp_path, system, size, cases, realism
):
    synthesize(tmp_path, system.name, cases=cases, size=size, realism=realism)
    odds = odds_of_luck(tmp_path, system)
    assert len(odds) == len(POLICIES)
    # With some hundred trials in all, a rarer streak would not be luck.
    assert {policy: odd for policy, odd in odds.items() if odd < 1e-4} == {}


@each_realism
@pytest.mark.parametrize(
    ("system", "size"),
    [
        (BANK, "tiny"),
        (TELECOM, "tiny"),
        (TELECOM, "2mb"),
        (TELECOM, "small"),
        slow(TELECOM, "50mb"),
        slow(BANK, "small"),
        slow(MARKET, "tiny"),
        slow(MARKET, "small"),
    ],
    ids=name_of,
)
def test_another_failure_changes_values_and_nothing_else(tmp_path, system, size, realism):
    """The failures lie at the two ends of the day's last half hour."""
    day = system.deployment.days[0]
    hours = 6 if system == TELECOM else 24
    start = datetime.strptime(day, "%Y_%m_%d") + timedelta(hours=hours, minutes=-30)
    folders = []
    for (component, reason), minute in zip(UNLIKE[system.name], (0, 29), strict=True):
        failure = (component, reason, start + timedelta(minutes=minute), 0)
        out = with_failures(tmp_path / component, system, [failure], size=size, realism=realism)
        folders.append(out)
    assert len({read_cases(out, system)[0].question.instruction for out in folders}) == 1

    one, other = (contents(out / system.name / "telemetry" / day) for out in folders)
    assert one.keys() == other.keys()
    assert one != other
    for table in system.description.tables:
        files = [one[Path(table.path)], other[Path(table.path)]]
        rows, other_rows = (pd.read_csv(io.BytesIO(file), dtype=str) for file in files)
        whose = [column for column in rows if column not in VALUES]
        assert rows[whose].equals(other_rows[whose]), table.name
        if table.series:
            lengths, other_lengths = (list(map(len, file.splitlines())) for file in files)
            assert lengths == other_lengths, table.name
        assert len(files[0]) == pytest.approx(len(files[1]), rel=0.005), table.name


@each_realism
def test_no_minute_of_a_half_hour_is_likelier_for_one_failure_or_for_two(realism):
    days = [f"2021_03_{day:02}" for day in range(1, 31)]
    site = Site(BANK, realism_named(realism))
    rng = np.random.default_rng(0)
    rows = []
    for number in range(20):
        for failure in draw_failures(site, days, 150, rng):
            rows.append((f"{number} {failure.window_start}", failure.time.minute % 30))
    drawn = pd.DataFrame(rows, columns=["window", "minute"])
    for _, minutes in drawn.groupby(drawn.groupby("window").transform("size")).minute:
        # An answer is right within a minute either way.
        shares = (minutes // 3).value_counts(normalize=True)
        assert shares.tolist() == pytest.approx([0.1] * 10, abs=0.04)
