import re
import shutil

import pytest

from testbed.support import BIN, ROOT, command


def lint(folder):
    return command(BIN / "lint-imports", "--no-cache", check=False, cwd=folder)


def test_imports_keep_to_the_layers():
    linted = lint(ROOT)
    assert linted.returncode == 0, linted.stdout


def test_an_import_from_the_image_to_the_labels_is_caught(tmp_path):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    package = shutil.copytree(ROOT / "openrca_inspect", tmp_path / "openrca_inspect")
    leak = "import inspect_ai\nimport openrca_inspect.cases.cases\n"
    (package / "runtime" / "leak.py").write_text(leak, encoding="utf-8")
    printed = lint(tmp_path).stdout
    assert "runtime.leak -> openrca_inspect.cases.cases" in printed
    assert "runtime.leak -> inspect_ai" in printed


def test_imports_between_the_benchmark_and_the_incident_tools_are_caught(tmp_path):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    package = shutil.copytree(ROOT / "openrca_inspect", tmp_path / "openrca_inspect")
    # The survey reads the labels, so this import reaches them only indirectly.
    leaks = {"incidents": "data.survey", "results": "incidents.diagnose"}
    for folder, module in leaks.items():
        leak = f"import openrca_inspect.{module}\n"
        (package / folder / "leak.py").write_text(leak, encoding="utf-8")
    printed = " ".join(lint(tmp_path).stdout.split())
    for folder, module in leaks.items():
        assert f"{folder}.leak -> openrca_inspect.{module}" in printed


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [("tests", "benchmarks"), ("benchmarks", "tests"), ("testbed", "tests|benchmarks")],
)
def test_tests_and_benchmarks_share_only_the_testbed(folder, forbidden):
    modules = list((ROOT / folder).rglob("*.py"))
    an_import = re.compile(rf"^\s*(from|import) ({forbidden})\b", re.MULTILINE)
    assert modules
    assert [path.name for path in modules if an_import.search(path.read_text("utf-8"))] == []
