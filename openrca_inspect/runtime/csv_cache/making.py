"""Reading a file with pandas, and storing the frame. It runs where no model's code does."""

import json
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pandas as pd

from openrca_inspect.runtime.csv_cache.entries import version_of
from openrca_inspect.runtime.csv_cache.frames import Contents, FrameWriter, reading_settings
from openrca_inspect.runtime.memory_counters import read_counter

# The memory of a read that cannot be given back, for each byte of the file.
_HELD_PER_BYTE = 2
# pandas infers types for a power of two of rows at a time, and never for more than these. So it
# infers them for the same rows whether it reads in such pieces or all at once.
_PIECE_ROWS = 2**19


def make(csv: Path, frame_file: Path, most_bytes: int) -> None:
    contents = Contents(settings=reading_settings(pd.read_csv))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        frame = pd.read_csv(str(csv))
    if not isinstance(frame.index, pd.RangeIndex):
        raise ValueError("Its rows have more cells than its header.")
    contents.warnings = [one.message for one in caught if isinstance(one.message, Warning)]
    with frame_file.open("wb") as file, ThreadPoolExecutor(1) as pool:
        writer = FrameWriter(file, most_bytes)
        writing = pool.submit(writer.write_frame, frame, contents)
        contents.selectable = _selectable_columns(csv, frame)
        writing.result()
        writer.finish(contents)


def _selectable_columns(csv: Path, whole: pd.DataFrame) -> set[str]:
    """Those that a read with `usecols` gives just as the whole read did, and with no warning.

    pandas reads a whole file in parallel and a selection in one pass, so it infers types from
    other stretches of rows. That rarely matters, but only trying shows whether it does.
    """
    names = [name for name in whole if not pd.api.types.is_object_dtype(whole[name])]
    header = pd.read_csv(csv, header=None, nrows=1, dtype=str, na_filter=False).iloc[0].tolist()
    # Otherwise some columns were renamed.
    if not names or header != list(whole):
        return set()
    alike = set(map(str, names))
    rows = 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            for piece in pd.read_csv(str(csv), usecols=list(alike), chunksize=_PIECE_ROWS):
                part = whole.iloc[rows : rows + len(piece)]
                alike = {name for name in alike if _are_alike(piece[name], part[name])}
                rows += len(piece)
        except (ValueError, OverflowError):
            return set()
    if caught:
        # Text with a long run of empty cells comes out alike, but with a warning of mixed types.
        alike -= {name for name in alike if whole[name].dtype.kind != "f" and whole[name].hasnans}
    return alike if rows == len(whole) else set()


def _are_alike(first: "pd.Series[float]", second: "pd.Series[float]") -> bool:
    if first.dtype.kind == second.dtype.kind == "f":
        # By their bits, since 0.0 equals -0.0.
        return first.to_numpy().tobytes() == second.to_numpy().tobytes()
    return first.equals(second)


def main() -> None:
    """Arguments: the CSV file, its version, the file to write, and the most bytes of that."""
    csv, version, frame_file, most_bytes = sys.argv[1:]
    # If the machine's memory runs out, this goes before any sample does.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_bytes(b"1000")
    if version_of(Path(csv)) != json.loads(version):
        sys.exit("A sandbox does not see the file's size and times as the host does.")
    free_bytes = 1024 * read_counter(Path("/proc/meminfo"), "MemAvailable:")
    if 0 < free_bytes < _HELD_PER_BYTE * Path(csv).stat().st_size:
        sys.exit("The machine has too little free memory.")
    make(Path(csv), Path(frame_file), int(most_bytes))


if __name__ == "__main__":
    main()
