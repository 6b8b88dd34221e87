"""An eval's use of the CSV cache: one day after another, each kept until its samples are done."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import overload

from inspect_ai.dataset import Dataset, MemoryDataset, Sample

from openrca_inspect.backends.csv_cache import CsvCache
from openrca_inspect.evaluation.pull_progress import say
from openrca_inspect.runtime.pull.cache import Scope

_WITHOUT_PYTHON_TOOL = {
    f"openrca_inspect/{name}"
    for name in ("prepare_case", "coding_agent", "detector", "guess", "investigator", "prompted")
}
SampleId = str | int


def may_call_python(solvers: list[str]) -> bool:
    return not _WITHOUT_PYTHON_TOOL.issuperset(solvers)


class SharedReads:
    def __init__(self, cache: CsvCache, days: Mapping[SampleId, Scope]) -> None:
        """`days` has the day of each sample that is to run."""
        self._cache = cache
        self._days = days
        self._samples_of = Counter(days.values())
        self._ended: Counter[tuple[Scope, int]] = Counter()
        self._kept: set[tuple[Scope, int]] = set()

    def has_work(self, sample_id: SampleId) -> bool:
        """Whether a file has to be stored before this sample starts."""
        return sample_id in self._days and self._cache.has_work(self._days[sample_id])

    def is_served(self, sample_id: SampleId) -> bool:
        """Whether all the large files of its day are stored."""
        entries = self._cache.entries(self._days[sample_id]) if sample_id in self._days else []
        return bool(entries) and all(entry.is_ready() for entry in entries)

    async def prepare(self, sample_id: SampleId, epoch: int) -> None:
        if sample_id in self._days:
            day = self._days[sample_id]
            self._kept.add((day, epoch))
            await self._cache.prepare(day, (self, day, epoch), say)

    def end_sample(self, sample_id: SampleId, epoch: int) -> None:
        if sample_id in self._days:
            day = self._days[sample_id]
            self._ended[day, epoch] += 1
            if self._ended[day, epoch] == self._samples_of[day]:
                self._cache.release((self, day, epoch))

    def end(self) -> None:
        for day, epoch in self._kept:
            self._cache.release((self, day, epoch))


class DayByDay(MemoryDataset):
    """Inspect takes a slice or a filter of a task's data set, and runs that. This one sorts it.

    So `--limit` and `--sample-id` choose the same cases as without it.
    """

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(list(dataset), dataset.name, dataset.location, dataset.shuffled)

    @overload
    def __getitem__(self, index: int) -> Sample: ...

    @overload
    def __getitem__(self, index: slice) -> Dataset: ...

    def __getitem__(self, index: int | slice) -> Sample | Dataset:
        if isinstance(index, int):
            return super().__getitem__(index)
        return _by_day(super().__getitem__(index))

    def filter(self, predicate: Callable[[Sample], bool], name: str | None = None) -> MemoryDataset:
        return _by_day(super().filter(predicate, name))


def _by_day(chosen: Dataset) -> MemoryDataset:
    """The days stay in the order in which they first come."""
    days: dict[tuple[str, str], list[Sample]] = {}
    for sample in chosen:
        metadata = sample.metadata or {}
        days.setdefault((str(metadata.get("system")), str(metadata.get("day"))), []).append(sample)
    samples = [sample for of_a_day in days.values() for sample in of_a_day]
    return MemoryDataset(samples, chosen.name, chosen.location, chosen.shuffled)
