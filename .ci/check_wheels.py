"""Fail if an install would have to compile anything on a machine that docs/machines.md names.

pip takes a package's newest release even where that is only source. pip cannot resolve for another
machine, since it reads the markers for its own, so uv does that, with pip's rule and pip's index.
"""

import ast
import os
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
PROCESSORS = ("x86_64", "aarch64")
INDEX_OPTIONS = ("index-url", "extra-index-url", "find-links", "cert")


class Machine(NamedTuple):
    platform: str
    python: str
    macos: str = ""

    def __str__(self) -> str:
        return f"{self.platform}{self.macos} with Python {self.python}"


def linux(processor: str, python: str) -> Machine:
    return Machine(f"{processor}-manylinux_2_28", python)


def mac(processor: str, python: str) -> Machine:
    # No release of google-re2 has wheels both for Python 3.15 and for a macOS before 15.
    return Machine(f"{processor}-apple-darwin", python, "15.0" if python == "3.15" else "13.0")


def installs() -> Iterator[tuple[Machine, list[str]]]:
    """The README's install on each machine, and on one Python its tests' and the image's."""
    pins = sorted(map(str, (ROOT / "compose").glob("requirements*.txt")))
    project = str(ROOT / "pyproject.toml")
    for processor in PROCESSORS:
        yield linux(processor, "3.11"), [*pins, "--no-deps"]
        for machine in (linux, mac):
            yield machine(processor, "3.11"), [project, "--extra=test"]
            for python in PYTHONS:
                yield machine(processor, python), [project]


def pip_index_options() -> list[str]:
    """Where pip is configured to look, as options for uv."""
    command = [sys.executable, "-m", "pip", "config", "list"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    settings = dict(line.split("=", 1) for line in lines)
    options = []
    for name in INDEX_OPTIONS:
        values = []
        # Each of these overrides those before it.
        for section in ("global", "install", ":env:"):
            if f"{section}.{name}" in settings:
                setting = ast.literal_eval(settings[f"{section}.{name}"])
                values = [setting] if name == "cert" else setting.split()
        options += [f"--{name}={value}" for value in values]
    return options


def without_wheels(machine: Machine, arguments: list[str]) -> list[str]:
    """The releases that would be chosen for the machine and have no wheel for it."""
    command = [
        *(sys.executable, "-m", "uv", "pip", "compile", *arguments),
        *("--quiet", "--no-config", "--format=pylock.toml"),
        # As pip does: the newest release in any index.
        "--index-strategy=unsafe-best-match",
        f"--python-platform={machine.platform}",
        f"--python-version={machine.python}",
    ]
    variables = os.environ | {"MACOSX_DEPLOYMENT_TARGET": machine.macos}
    resolved = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if resolved.returncode:
        sys.exit(f"Nothing can be installed on {machine}:\n{resolved.stderr}")
    # The lock lists only the wheels that fit the machine.
    return [
        f"{package['name']} {package['version']}"
        for package in tomllib.loads(resolved.stdout)["packages"]
        if "sdist" in package and not package.get("wheels")
    ]


def main() -> None:
    index_options = pip_index_options()
    problems = set()
    for machine, arguments in installs():
        for release in without_wheels(machine, arguments + index_options):
            problems.add(f"{release} has no wheel for {machine}")
    if problems:
        fix = "Hold each to a release that has one, or change the machines here and in the docs."
        sys.exit("\n".join([*sorted(problems), fix]))
    print("Every install has wheels on every machine.")


if __name__ == "__main__":
    main()
