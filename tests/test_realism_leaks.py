"""With real realism, nothing but the values in the telemetry tells the answer."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from openrca_inspect.agents.guessing import STRATEGIES, Blind, History, make_guess
from openrca_inspect.cases.cases import read_cases
from openrca_inspect.scoring.grading import match
from openrca_inspect.synth import generate, synthesize
from tests.test_realism import with_failures
from tests.test_synth import BANK, MARKET, TELECOM, failures_of

# By system, two failures that differ in all that can be asked, and in the tables that show them.
UNLIKE = {
    BANK.name: [("Tomcat01", "JVM Out of Memory (OOM) Heap"), ("MG02", "network packet loss")],
    TELECOM.name: [("db_003", "db close"), ("os_021", "network delay")],
    MARKET.name: [
        ("frontend", "container process termination"),
        ("cartservice-1", "container network latency"),
    ],
}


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
@pytest.mark.parametrize("system", [BANK, TELECOM, MARKET], ids=lambda system: system.name)
def test_the_question_and_its_place_in_the_order_earn_no_more_than_guessing(
    tmp_path, monkeypatch, system
):
    def write_no_telemetry(day, folder, size, report):
        folder.mkdir(parents=True)
        return 1

    monkeypatch.setattr(generate, "write_day", write_no_telemetry)
    monkeypatch.setattr(generate, "Day", lambda *_: None)
    monkeypatch.setattr(generate, "least_bytes", lambda *_: 0)
    synthesize(tmp_path, system.name, cases=700, days=50, realism="real")
    assert lead_over_floor(tmp_path, system, question_clues, neighbours=15) < 2.5


@pytest.mark.slow
@pytest.mark.parametrize(("realism", "leaks"), [("real", False), ("clean", True)])
def test_file_sizes_earn_no_more_than_guessing(tmp_path, realism, leaks):
    """One failure a day tells most. The least clean days do leak, so the policy can see a leak."""
    synthesize(tmp_path, TELECOM.name, cases=70, days=80, size=1, realism=realism)

    def sizes(case):
        files = (tmp_path / TELECOM.name / "telemetry" / case.day).rglob("*.csv")
        return [path.stat().st_size for path in sorted(files)]

    assert (lead_over_floor(tmp_path, TELECOM, sizes, neighbours=3) > 2.5) == leaks


@pytest.mark.parametrize(
    "system",
    [BANK, TELECOM, pytest.param(MARKET, marks=pytest.mark.slow)],
    ids=lambda system: system.name,
)
def test_another_failure_leaves_the_same_question_files_and_rows(tmp_path, system):
    day = system.deployment.days[0]
    start = datetime.strptime(day, "%Y_%m_%d") + timedelta(hours=2)
    one, other = (
        with_failures(tmp_path / name, system, [(name, reason, start + timedelta(minutes=at), 0)])
        for (name, reason), at in zip(UNLIKE[system.name], (1, 28), strict=True)
    )
    assert len({read_cases(out, system)[0].question.instruction for out in (one, other)}) == 1
    one, other = (out / system.name / "telemetry" / day for out in (one, other))
    assert sorted(path.relative_to(one) for path in one.rglob("*")) == sorted(
        path.relative_to(other) for path in other.rglob("*")
    )
    changed = False
    for table in system.description.tables:
        rows, other_rows = (pd.read_csv(out / table.path, dtype=str) for out in (one, other))
        changed |= not rows.equals(other_rows)
        if table.series:
            whose = [table.time_column, table.series.component, table.series.kpi]
        elif table.spans:
            whose = [table.spans.component, table.spans.id, table.spans.parent]
        else:
            whose = [table.time_column]
        assert rows[whose].equals(other_rows[whose]), table.name
        sizes = [(out / table.path).stat().st_size for out in (one, other)]
        assert sizes[0] == pytest.approx(sizes[1], rel=0.005), table.name
    assert changed
