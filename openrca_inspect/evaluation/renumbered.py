"""A task whose samples a trainer may replace with copies of its own."""

from collections.abc import Mapping
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import Dataset, Sample


class RenumberableTask(Task):
    """inspect_rl keeps only a sample's text, target and metadata.

    Such a copy would run in the task's sandbox, which holds the first case's telemetry.
    """

    _originals: Mapping[tuple[object, object], Sample] = {}

    @property
    def dataset(self) -> Dataset:
        return self._dataset

    @dataset.setter
    def dataset(self, dataset: Dataset) -> None:
        self._originals = self._originals or {_place(sample): sample for sample in dataset}
        for sample in dataset:
            original = self._originals.get(_place(sample))
            # One that keeps its id may have dropped its sandbox for one of the user's own.
            if original and sample.id != original.id:
                sample.sandbox = sample.sandbox or original.sandbox
        self._dataset = dataset


def _place(sample: Sample) -> tuple[object, object]:
    metadata: dict[str, Any] = sample.metadata or {}
    return metadata.get("system"), metadata.get("row")
