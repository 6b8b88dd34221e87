# ruff: noqa: F811
"""What shares a row, `--group-by`, and the table of attempts."""

from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from inspect_ai.log import read_eval_log

from openrca_inspect import bank
from openrca_inspect.cli import main
from openrca_inspect.results.statistics.report import build_report
from testbed.model_server import ModelServer, served
from testbed.support import run
from tests.report_logs import log, marks, original, recorded, save  # noqa: F401
from tests.results_support import openrca, read_csv, refusal, report_of
from tests.test_report_figures import solving


@pytest.fixture(autouse=True)
def _one_random_guess(monkeypatch):
    monkeypatch.setattr("openrca_inspect.results.statistics.floor.RANDOM_SEEDS", 1)


def save_with(log, name, model="own/policy", url=None, **metadata):
    log.eval.model = model
    log.eval.model_base_url = url
    log.eval.metadata = {"openrca": recorded(log), **metadata}
    save(log, name)


def names(*flags):
    return sorted(row["name"] for row in report_of("logs", *flags)["runs"])


def test_no_secret_of_an_address_or_of_metadata_is_shown(log):
    secrets = ["hunter2", "in-the-path", "in-the-query", "in-metadata"]
    for name in "ab":
        url = f"https://me:hunter2@gateway/{name}-in-the-path/v1?key={name}-in-the-query"
        log.eval.model_args = {"fallback": url, "client_secret": "hunter2"}
        save_with(log, name, url=url, api_key=f"{name}-in-metadata")
    first, second = names()
    assert first.startswith("own/policy (") and first != second
    shown = openrca("export", "logs", "--format", "attempts", "-o", "-").output
    for form in ("text", "csv", "json"):
        shown += openrca("report", "logs", "--format", form, "--html", "page.html").output
    shown += Path("page.html").read_text("utf-8")
    openrca("report", "logs", "--bundle", "site")
    for copy in Path("site/viewer/logs").glob("*.eval"):
        shown += read_eval_log(copy).model_dump_json()
    assert len(report_of("site/viewer/logs")["runs"]) == 2
    assert [secret for secret in secrets if secret in shown] == []


def test_a_new_key_for_one_server_makes_no_other_row(log):
    for name in "ab":
        log.eval.model_args = {"api_key": name * 20, "default_headers": {"X-Api-Key": name}}
        save_with(log, name, url=f"http://gpu/v1?key={name}")
    assert names() == ["own/policy"]


def test_a_number_in_metadata_makes_a_row_whatever_its_name(log):
    for number in (1, 2):
        save_with(log, str(number), **{"pass": number})
    assert names() == ["own/policy (pass=1)", "own/policy (pass=2)"]


@pytest.mark.usefixtures("instant_kernel")
def test_servers_named_only_in_the_environment_get_their_own_rows(generated, monkeypatch):
    ports = []
    for _ in range(2):
        with closing(ModelServer()) as server:
            server.script = lambda request: "No idea."
            monkeypatch.setenv("OPENAI_BASE_URL", server.url.replace("//", "//me:hunter2@"))
            monkeypatch.setenv("OPENAI_API_KEY", "scripted")
            done = run(bank(data_dir=str(generated), sandbox="local", num_examples=1), served())
            assert done.eval.metadata["openrca"]["server"] == f"127.0.0.1:{server.server_port}"
            ports.append(server.server_port)
    assert [any(str(port) in name for name in names()) for port in ports] == [True, True]


def test_group_by_pools_the_other_labels_and_seeds_and_says_so(log):
    for seed, step in enumerate([100, "100", 200]):
        log.plan.config.seed = seed
        save_with(log, str(seed), url=f"http://gpu-{seed}/v1", step=step)
    save_with(log, "base", model="own/base")
    assert len(names()) == 4
    made = report_of("logs", "--group-by", "metadata.step")
    rows = {row["name"]: row for row in made["runs"]}
    assert rows.keys() == {"own/base", "own/policy (step=100)", "own/policy (step=200, seed=2)"}
    pooled = rows["own/policy (step=100)"]
    assert (len(pooled["sources"]), pooled["labels"]) == (2, {"metadata.step": 100})
    assert "It pools logs that differ in model.seed, base_url." in str(pooled["marks"])
    assert "Not grouped, as having no metadata.step: own/base." in made["notes"]
    assert [point["x"] for point in made["curves"][0]["points"]] == [100, 200]
    assert names("--group-by", "model") == ["own/base", "own/policy"]
    assert "Did you mean metadata.step?" in refusal("report", "logs", "--group-by", "metadata.stp")


def test_a_curve_joins_checkpoints_with_names_of_their_own_but_not_two_models(log):
    def lines(*keys):
        curves = report_of("logs", "--group-by", ",".join(keys))["curves"]
        return {curve["name"]: [point["x"] for point in curve["points"]] for curve in curves}

    for step in (1000, 200):
        save_with(log, f"a{step}", model=f"own/a-{step}", step=step, arm="a")
    assert lines("metadata.step") == {"": [200, 1000]}
    assert lines("metadata.arm") == {}
    for step in (1000, 200):
        save_with(log, f"b{step}", model="own/b", step=step, arm="b")
    assert lines("metadata.arm", "metadata.step") == {
        "arm=a": [200, 1000],
        "model=own/b, arm=b": [200, 1000],
    }
    assert lines("metadata.step") == {"the others": [200, 1000], "model=own/b": [200, 1000]}


def test_logs_that_look_alike_and_score_differently_are_marked():
    def codes(*solved):
        first, second = (solving("run", count) for count in solved)
        for attempts in second.attempts.values():
            object.__setattr__(attempts[0], "task_id", "second")
        first.absorb(second)
        return {mark.code for mark in build_report([first], "absent", []).runs[0].marks}

    assert codes(3, 28) - codes(20, 23) == {"logs_disagree"}


def test_the_attempts_keep_text_as_text(log):
    log.samples[0].scores["openrca_score"].answer = "=1+1\0"
    del log.samples[1]
    save_with(log, "a", model="@cmd", step=-1, note="-x")
    openrca("export", "logs", "--format", "attempts")
    first = read_csv("attempts.csv")[0]
    cells = [first[name] for name in ("run", "answer", "metadata.note", "metadata.step")]
    assert cells == ["'@cmd", "'=1+1\ufffd", "'-x", "-1"]
    openrca("export", "logs", "--format", "attempts", "-o", "attempts.parquet")
    table = pd.read_parquet("attempts.parquet")
    assert (table.run[0], table.answer[0]) == ("@cmd", "=1+1\ufffd")
    assert sorted(table.outcome[table.strict.isna()]) == ["error", "unfinished"]

    manual = (Path(__file__).parents[1] / "docs" / "results.md").read_text("utf-8")
    families = ("metadata.", "finding_", "floor_", "time_", "component_", "reason_")
    assert [
        name for name in table if not name.startswith(families) and f"`{name}`" not in manual
    ] == []


def test_the_attempts_go_only_where_they_can(original):
    words = "export", original.location, "--format", "attempts"
    Path("attempts.csv").write_text("mine", "utf-8")
    assert "--force" in refusal(*words)
    assert ".csv or .parquet" in refusal(*words, "-o", "attempts.xlsx")
    assert "--format attempts" in refusal("export", original.location, "--group-by", "model")
    done = CliRunner().invoke(main, [*words, "-o", "s3://evals/attempts.csv"])
    assert (done.exit_code, "on this machine" in done.stderr) == (2, True)
