"""Import each recorded run as a user would, with `openrca import`.

    python -m benchmarks.fault_lab.import_runs RUNS IMPORTED

A run that IMPORTED already has is skipped, so name a new folder after the import has changed.
"""

import argparse
import json
import shutil
from contextlib import redirect_stdout
from pathlib import Path

import tomlkit

from benchmarks.fault_lab.topologies import TOPOLOGIES
from openrca_inspect.cli import main as openrca
from openrca_inspect.systems.folders import SYSTEM_FILE


def import_run(run: Path, folder: Path, with_depends_on: bool) -> None:
    printed = folder.with_name(f"{folder.name}.txt")
    with printed.open("w", encoding="utf-8") as file, redirect_stdout(file):
        # Several programs' logs name no zone.
        words = ["import", str(folder), str(run / "exports"), "--timezone", "UTC"]
        openrca(words, standalone_mode=False)
    if with_depends_on:
        topology = TOPOLOGIES[json.loads((run / "label.json").read_bytes())["topology"]]
        description = tomlkit.parse((folder / SYSTEM_FILE).read_bytes())
        description["depends_on"] = topology.depends_on
        (folder / SYSTEM_FILE).write_text(tomlkit.dumps(description), encoding="utf-8")
    shutil.copy(run / "label.json", folder)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", type=Path, metavar="RUNS")
    parser.add_argument("imported", type=Path, metavar="IMPORTED")
    parser.add_argument(
        "--depends-on", action="store_true", help="then add the true calls to system.toml"
    )
    given = parser.parse_args()
    labels = sorted(given.runs.glob("*/label.json"))
    if not labels:
        raise SystemExit(f"{given.runs} holds no run. Record some with fault_lab.record.")
    given.imported.mkdir(parents=True, exist_ok=True)
    for label in labels:
        folder = given.imported / label.parent.name
        if not (folder / "label.json").exists():
            import_run(label.parent, folder, given.depends_on)
    print(f"{given.imported} holds {len(labels)} runs, each beside what its import printed.")


if __name__ == "__main__":
    main()
