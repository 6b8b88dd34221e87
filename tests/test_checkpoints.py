# ruff: noqa: F811
"""Five checkpoints, served under one name and logged to a bucket, compared in one command."""

import json
import random
import re
from collections import Counter
from itertools import combinations
from pathlib import Path

import pandas as pd
import pytest
from inspect_ai import eval as inspect_eval
from inspect_ai import task_with
from inspect_ai.model import get_model

from openrca_inspect import tasks
from openrca_inspect.cases.criteria import ELEMENTS
from openrca_inspect.results.statistics.intervals import paired, share
from testbed.model_server import ModelServer, Raw, question_of
from testbed.support import answer_key
from tests.bucket import bucket  # noqa: F401
from tests.results_support import SYSTEMS, openrca, report_of, without_sandbox

pytestmark = [pytest.mark.minio, pytest.mark.slow]
SKILL = {100: 0.05, 200: 0.3, 400: 0.5, 800: 0.7, 1600: 0.95}
FLAGS = ("--group-by", "metadata.step", "--price", "input=2,output=8")
SCORES = {
    "strict": "strict",
    "mean_score": "score",
    "tolerant_strict": "tolerant_strict",
    "tolerant_mean_score": "tolerant_score",
}


def checkpoint(step, key):
    """A script that is right with the step's skill, and otherwise errs in one of several ways."""
    asked = Counter()

    def script(request):
        question = next(known for known in key if known in question_of(request))
        asked[question] += 1
        place = list(key).index(question)
        if step == 400 and (place == 0 or (place == 1 and asked[question] > 1)):
            return Raw(403, {"error": {"message": "Forbidden."}})
        rng = random.Random(f"{step} {place} {asked[question]}")
        right = key[question]
        if rng.random() < SKILL[step]:
            return right
        mistakes = [
            right.replace('"', "'"),
            right.replace('": "', '": "x', 1),
            right.replace('": "', '": "x'),
            re.sub(r" \d\d:", " 23:", right).replace('reason": "', 'reason": "x'),
        ]
        return rng.choice(mistakes)

    return script


def evaluate_checkpoints(data, log_dir):
    key = {}
    for system in SYSTEMS:
        key |= answer_key(data, system)
    servers = [ModelServer() for _ in SKILL]
    try:
        for step, server in zip(SKILL, servers, strict=True):
            server.script = checkpoint(step, key)
            task = tasks.openrca(data_dir=str(data), sandbox="local", telemetry="day")
            inspect_eval(
                task_with(task, setup=without_sandbox(str(data))),
                model=get_model("openai-api/own/policy", base_url=server.url, api_key="dummy"),
                epochs=2,
                tags=[f"ckpt-{step}"],
                metadata={"step": step},
                log_dir=log_dir,
                display="none",
            )
    finally:
        for server in servers:
            server.close()


def test_five_checkpoints_in_a_bucket(generated, bucket):
    logs = f"{bucket.url}/sweep"
    evaluate_checkpoints(generated, logs)
    names = [f"openai-api/own/policy (step={step})" for step in SKILL]

    printed = openrca("report", logs, *FLAGS, "--html", "page.html", "--bundle", "site").stdout
    assert len(re.findall(r"^ *\d+ .*[\[.-]o[-.\]]", printed, re.MULTILINE)) == 5
    assert "Paired differences" in printed and "of 10 differences" in printed
    assert re.search(r"^step=1600 +step=100 +16 +\+.* better$", printed, re.MULTILINE)
    page = Path("page.html").read_text("utf-8")
    assert (page.count("<circle"), page.count('class="join"')) == (5, 4)
    assert (page.count('<circle class="gapped"'), page.count("3 unscored: ")) == (1, 1)
    assert f"inspect view --log-dir {logs}" in page
    for location in (logs, "site/viewer/logs"):
        assert {row["name"] for row in report_of(location)["runs"]} == set(names)
    assert len(openrca("export", logs).stdout.split()) == 5 * 2 * len(SYSTEMS)

    made = report_of(logs, *FLAGS)
    rows = {row["name"]: row for row in made["runs"]}
    (curve,) = made["curves"]
    assert [(point["x"], point["run"], point["strict"]) for point in curve["points"]] == [
        (step, name, rows[name]["overall"]["strict"])
        for step, name in zip(SKILL, names, strict=True)
    ]
    pairs = {(pair["run"], pair["other"]): pair for pair in made["comparisons"]}
    assert list(pairs) == list(combinations(rows, 2))
    assert pairs[names[-1], names[0]]["p_value_holm"] < 0.05
    assert rows[names[2]]["outcomes"]["error"] == 3

    for file, read in (("attempts.csv", pd.read_csv), ("attempts.parquet", pd.read_parquet)):
        openrca("export", logs, "--format", "attempts", "-o", file, *FLAGS)
        table = read(file)
        assert table.groupby("metadata.step").size().to_dict() == dict.fromkeys(SKILL, 32)
        for name, attempts in table.groupby("run"):
            check_run(rows[name], attempts)
        for pair in pairs.values():
            check_pair(pair, table.dropna(subset="strict"))


def by_case(attempts):
    return attempts.groupby(["system", "difficulty", "window", "case"]).mean(numeric_only=True)


def estimate(of_cases):
    found = share(of_cases, of_cases.index.get_level_values("window"))
    return pytest.approx({"value": of_cases.mean(), "low": found.low, "high": found.high})


def check_scores(reported, scored):
    cases = by_case(scored.assign(partial=scored.score.between(0, 1, inclusive="neither")))
    assert reported == {
        "cases": len(cases),
        "attempts": len(scored),
        "correct": scored.strict.sum(),
        "partial_share": pytest.approx(cases.partial.mean()),
        **{figure: estimate(cases[column]) for figure, column in SCORES.items()},
    }


def check_run(row, attempts):
    scored = attempts.dropna(subset="strict")
    cases = by_case(scored)
    check_scores(row["overall"], scored)
    for column in ("system", "difficulty"):
        for name, part in scored.groupby(column):
            check_scores(row[f"by_{column}"][name], part)
    for element in ELEMENTS:
        met, criteria = f"{element}_met", f"{element}_criteria"
        assert row["by_element"][element] == {
            "criteria": scored[criteria].sum(),
            "met": scored[met].sum(),
            "accuracy": pytest.approx(cases[met].sum() / cases[criteria].sum()),
            "cases": (cases[criteria] > 0).sum(),
        }
    low, high = (attempts.strict.fillna(s).groupby(attempts.case).mean().mean() for s in (0, 1))
    unscored = len(attempts) - len(scored)
    assert row["possible_strict"] == pytest.approx({"low": low, "high": high, "unscored": unscored})
    assert +Counter(row["outcomes"]) == attempts.outcome.value_counts().to_dict()
    weights = 1 / scored.groupby("case").case.transform("size") / len(cases)
    shares = {loss["cause"]: loss["share"] for loss in row["losses"]}
    assert shares == pytest.approx(weights.groupby(scored.cause).sum().to_dict())
    assert sum(shares.values()) + cases.strict.mean() == pytest.approx(1)

    floors = {name: cases[f"floor_{name}"].mean() for name in row["floor"]["by_strategy"]}
    assert row["floor"]["by_strategy"] == pytest.approx(floors)
    guessed = cases[f"floor_{row['floor']['strategy']}"]
    check_gap(row["over_floor"], "strict", cases.strict - guessed)
    assert row["epochs"]["strict"] == pytest.approx(list(scored.groupby("attempt").strict.mean()))
    twice = scored.groupby("case").strict.agg(["size", "max"]).query("size == 2")
    assert row["epochs"]["pass_at_k"]["2"] == pytest.approx(twice["max"].mean())
    check_details(row, attempts, scored)


def check_details(row, attempts, scored):
    means = ("input_tokens", "output_tokens", "turns", "seconds", "cost_usd")
    assert row["usage"] == pytest.approx(
        {f"mean_{name}": scored[name].mean() for name in means}
        | {"total_cost_usd": attempts.cost_usd.sum()}
        | {"forced_answer_share": scored.forced_answer.mean()}
    )
    errors = scored.time_errors.map(json.loads).explode().dropna().astype(float)
    assert row["time_error"] == pytest.approx(
        {
            "asked": scored.time_criteria.sum(),
            "answered": len(errors),
            "median_seconds": errors.median(),
            "median_absolute_seconds": errors.abs().median(),
            "p90_absolute_seconds": errors.abs().quantile(0.9),
            "within_1_minute": (errors.abs() <= 60).mean(),
            "within_5_minutes": (errors.abs() <= 300).mean(),
        }
    )
    why = row["why"]
    assert why["findings"] and why["calls"] == scored.calls.sum()
    for rule, finding in why["findings"].items():
        column = f"finding_{rule}"
        judged = scored.dropna(subset=column)
        assert (finding["judged"], finding["found"]) == (len(judged), judged[column].sum())
        assert finding["rate"] == estimate(by_case(judged)[column])
    reasons = scored[["reason_label", "reason_given"]].map(json.loads)
    reasons = reasons.explode(list(reasons)).dropna(subset="reason_label")
    confused = pd.DataFrame(row["reason_confusion"])
    assert confused["count"].sum() == len(reasons)
    right = confused["count"][confused.label == confused.answered].sum()
    assert right == (reasons.reason_label == reasons.reason_given).sum()


def check_gap(reported, key, differences):
    found, p_value = paired(differences, differences.index.get_level_values("window"))
    expected = {"value": differences.mean(), "low": found.low, "high": found.high}
    assert reported[key] == pytest.approx(expected)
    assert (reported["cases"], reported["p_value"]) == (len(differences), pytest.approx(p_value))


def check_pair(pair, scored):
    ours, theirs = (by_case(scored[scored.run == pair[side]]) for side in ("run", "other"))
    ours, theirs = ours.align(theirs, join="inner")
    gaps = ours - theirs
    check_gap(pair["difference"], "strict", gaps.strict)
    check_gap(pair["mean_score"], "difference", gaps.score)
    for system in SYSTEMS:
        check_gap(pair["by_system"][system], "difference", gaps.strict[system])
    for element in ELEMENTS:
        expected = gaps[f"{element}_met"].sum() / ours[f"{element}_criteria"].sum()
        assert pair["by_element"][element]["difference"]["value"] == pytest.approx(expected)
