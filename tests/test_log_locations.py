"""Finding and opening logs, on this machine and in a bucket."""

import os
from pathlib import Path

import pytest

from openrca_inspect.results.reading.log_files import finished_samples, read_header
from openrca_inspect.results.reading.log_locations import find_logs, local_copy, shown_url
from openrca_inspect.runtime.errors import OpenRCAError
from tests import report_logs
from tests.bucket import bucket  # noqa: F401
from tests.report_logs import save
from tests.results_support import refusal

original, log = report_logs.original, report_logs.log


def test_a_local_log_is_found_by_its_path_its_folder_or_a_file_url(log):
    save(log, "one")
    whole = Path("logs/one.eval").absolute()
    assert find_logs("logs/one.eval") == ["logs/one.eval"]
    assert find_logs("logs") == find_logs(f"file://{whole.parent}") == [str(whole)]
    with pytest.raises(OpenRCAError, match="nowhere does not exist"):
        find_logs("nowhere")


def test_a_url_is_shown_without_its_credentials():
    assert shown_url("https://me:word@host/logs/a.eval?sig=abc") == "https://host/logs/a.eval"
    assert shown_url("abfss://box@account/logs") == "abfss://box@account/logs"


@pytest.mark.minio
@pytest.mark.usefixtures("bucket")
class TestInABucket:
    @pytest.fixture
    def folder(self, request, log):
        save(log, "one")
        save(log, "two")
        return request.getfixturevalue("bucket").upload("logs", "sweep/deep")

    def test_logs_are_found_read_and_copied(self, folder):
        logs = [f"{folder}/one.eval", f"{folder}/two.eval"]
        assert find_logs("s3://evals") == find_logs(f"{folder}/") == logs
        assert find_logs(logs[0]) == logs[:1]
        assert find_logs("s3://evals/elsewhere") == []
        assert len(finished_samples(read_header(logs[0]))) == 8
        with local_copy(logs[0]) as copy:
            assert copy.read_bytes() == Path("logs/one.eval").read_bytes()
        assert not copy.exists()

    def test_credentials_can_be_in_the_env_file_that_inspect_reads(self, folder, monkeypatch):
        Path(".env").write_text(
            f"AWS_SECRET_ACCESS_KEY={os.environ['AWS_SECRET_ACCESS_KEY']}", "utf-8"
        )
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
        assert len(find_logs(folder)) == 2

    @pytest.mark.parametrize("command", ["report", "export"])
    def test_a_mistyped_address_names_the_fix(self, folder, command):
        assert "holds no Inspect log" in refusal(command, "s3://evals/elsewhere")
        assert "Check the address" in refusal(command, f"{folder}/three.eval")
        assert "s3://absent" in refusal(command, "s3://absent")

    def test_a_refusal_names_the_fix(self, folder, monkeypatch):
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
        with pytest.raises(OpenRCAError, match=r"Cannot read s3://evals/sweep/deep .*credentials"):
            find_logs(folder)
