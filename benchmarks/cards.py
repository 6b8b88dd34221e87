"""How often the culprit is on the investigator's cards in the real incidents, and their size.

    python -m benchmarks.cards REFERENCE FOLDER

REFERENCE holds incidents/, which are unpacked into FOLDER. It needs tokenizers 1, and
downloads the tokenizer of SmolLM2. A component that fails twice must be on two cards.
"""

import re
import sys
from collections import Counter
from pathlib import Path
from statistics import median

from tokenizers import Tokenizer

from benchmarks.incidents import OLDER_SETS, unpack, windows
from benchmarks.small_model import MODEL
from openrca_inspect.agents.prompting import fill, read_prompt
from openrca_inspect.evidence.cards import cards
from openrca_inspect.evidence.engine import examine


def main(reference: Path, folder: Path) -> None:
    unpack(reference, folder)
    tokenizer = Tokenizer.from_pretrained(MODEL).compile()
    print("| Set | Failures | Culprit on a card | Median tokens | Most tokens |")
    print("|---|--:|--:|--:|--:|")
    for name, system in OLDER_SETS.items():
        failures, found, tokens = 0, 0, []
        for window in windows(folder / name, system):
            text = fill(read_prompt("investigator/cards"), {"cards": cards(examine(window.plan))})
            named = Counter(re.findall(r"(?m)^\d+\. (\S+) ", text))
            found += (named & Counter(failure.component for failure in window.failures)).total()
            failures += len(window.failures)
            tokens.append(len(tokenizer.encode(text).ids))
        row = f"| {name} | {failures} | {found} | {median(tokens):,.0f} | {max(tokens):,} |"
        print(row, flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
