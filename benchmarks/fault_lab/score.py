"""Score `openrca diagnose` on the lab's imported runs.

python -m benchmarks.fault_lab.score IMPORTED
"""

import argparse
import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from openrca_inspect.evidence.diagnosis import Diagnosis
from openrca_inspect.incidents.diagnose import diagnose_in_full

MINUTE = timedelta(minutes=1)


@dataclass(frozen=True)
class Outcome:
    name: str
    label: dict
    diagnosis: Diagnosis

    @property
    def place(self) -> int | None:
        """Where the cause is ranked, from 1."""
        for place, suspect in enumerate(self.diagnosis.suspects, 1):
            if suspect.component == self.label["cause"]:
                return place
        return None

    @property
    def is_on_time(self) -> bool:
        onset = datetime.fromisoformat(self.label["onset"])
        return self.place == 1 and abs(self.diagnosis.suspects[0].time - onset) <= MINUTE

    def __str__(self) -> str:
        cause = self.label["cause"]
        line = f"{self.name:12} {self.label['kind']:22} {cause or '':11}"
        line += f" {self.place or '-' if cause else '':>2}"
        for first in self.diagnosis.suspects[:1]:
            line += f"  {first.confidence:4.0%} {first.component}: {first.reason}"
        return line


def healthy_stretch(folder: Path, label: dict) -> Diagnosis | None:
    """The minutes before an outage are a quiet window too, if there are enough of them."""
    start = datetime.fromisoformat(label["data_begins"]) + 2 * MINUTE
    end = datetime.fromisoformat(label["onset"]) - MINUTE
    return diagnose_in_full(folder, start, end) if end - start >= MINUTE else None


def print_share(what: str, hits: list[bool]) -> None:
    print(f"{what:46}{sum(hits):3} of {len(hits)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("imported", type=Path, metavar="IMPORTED")
    parser.add_argument(
        "--no-history", action="store_true", help="begin each window where its data begins"
    )
    given = parser.parse_args()
    labels = sorted(given.imported.glob("*/label.json"))
    if not labels:
        raise SystemExit(f"{given.imported} holds no run. Import some with fault_lab.import_runs.")

    print(f"{'Run':12} {'Kind':22} {'Cause':8} Place  First suspect")
    outages = []
    harmless = []
    healthy = []
    for path in labels:
        label = json.loads(path.read_bytes())
        start = label["data_begins" if given.no_history else "start"]
        diagnosis = diagnose_in_full(path.parent, start, label["end"])
        outcome = Outcome(path.parent.name, label, diagnosis)
        print(outcome, flush=True)
        if label["cause"]:
            outages.append(outcome)
            healthy.append(healthy_stretch(path.parent, label))
        else:
            harmless.append(diagnosis)

    standing_out = [outage for outage in outages if outage.diagnosis.stands_out]
    print()
    print_share("Cause first", [outage.place == 1 for outage in outages])
    print_share("  with its onset right to 60 s", [outage.is_on_time for outage in outages])
    print_share("A suspect stands out", [outage.diagnosis.stands_out for outage in outages])
    print_share("  and is the cause", [outage.place == 1 for outage in standing_out])
    print_share("False alarms in harmless runs", [run.stands_out for run in harmless])
    print_share("False alarms before the outages", [run.stands_out for run in healthy if run])


if __name__ == "__main__":
    main()
