"""These need the extra `scout`, which .ci/run installs beside the lowest versions."""

import subprocess
from pathlib import Path

import pytest

from testbed.planted_faults import compare, run_planted
from testbed.support import BIN, cases_of, scripted

scout = pytest.importorskip("inspect_scout")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def planted(generated, tmp_path_factory):
    return run_planted(generated, "analyst", tmp_path_factory.mktemp("planted"), "Bank")


def results_of(scanner):
    (scan,) = Path("scans").iterdir()
    results = scout.scan_results_df(str(scan))
    assert results.errors == []
    return results.scanners[scanner]


def test_the_scout_command_finds_the_planted_faults(planted):
    log, faults = planted
    scan = [BIN / "scout", "scan", "openrca_inspect/findings", "-T", log, "--max-processes", "1"]
    subprocess.run([*scan, "--display", "none"], check=True)
    table = results_of("findings")
    found = table[table["value"].astype(bool)]
    cases = {label: set(ids) for label, ids in found.groupby("label")["transcript_task_id"]}
    assert all(ours == theirs for ours, theirs in compare(cases, faults, "analyst").values())
    assert '"event"' in found[found["label"] == "failed_call"]["event_references"].iloc[0]


def test_a_models_verdicts_are_marked_and_a_missing_one_is_no_verdict(
    planted, generated, monkeypatch
):
    from openrca_inspect.results.why.scanners import judgements

    cases = cases_of(generated, "Bank")

    async def count_tokens(*_):
        return 1

    def judge(messages):
        assert any(case.question.scoring_points in messages[-1].text for case in cases)
        return "See [M1].\nANSWER: yes" if "strong lead" in messages[-1].text else "Who knows."

    # Inspect would download a tokenizer.
    monkeypatch.setattr("inspect_ai.model.Model.count_tokens", count_tokens)
    scout.scan(
        [judgements("stopped_early,misread_evidence")],
        scout.transcripts_from(str(planted[0])),
        model=scripted(judge),
        max_processes=1,
        display="none",
    )
    table = results_of("judgements").set_index("label")
    assert table.loc["stopped_early (model-labelled)", "value"].tolist() == [True] * 4
    assert table.loc["misread_evidence (model-labelled)", "value"].isna().tolist() == [True] * 4
    with pytest.raises(ValueError, match="Did you mean stopped_early"):
        judgements("stoped_early")
