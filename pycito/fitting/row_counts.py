"""The numbers of a fit's rows, which a model knows also without its data."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from pycito.training.dataset import Dataset


@dataclass(frozen=True)
class Withheld:
    """A placeholder for an argument that is data, such as a weight per row, where the data is not kept."""


@dataclass(frozen=True, kw_only=True)
class RowCounts:
    """The numbers of a fit's rows. Training rows and blocks are those outside the user's validation rows."""

    rows: int
    dropped: int
    weighted: bool
    training_rows: int
    training_blocks: int | None
    separate_rows: int  # of a validation set of its own
    fingerprints: dict[str, str] = field(default_factory=dict)  # by which saved rows are recognised
    steps: tuple[str, ...] = ()  # of the `Sample`
    repeated: int = 0  # of the `rows`, as further cases of a table of counts
    empty: int = 0  # of the `rows`, as cells of such a table without a case

    @property
    def given(self) -> int:
        return self.rows - self.repeated + self.dropped

    @classmethod
    def of(cls, dataset: Dataset, validation_rows: np.ndarray) -> RowCounts:
        sample = dataset.sample
        blocks = None if sample.blocks is None else np.unique(np.delete(sample.blocks, validation_rows))
        return cls(
            rows=len(sample),
            dropped=int((~sample.kept).sum()),
            steps=sample.steps,
            empty=0 if sample.counts is None else int((sample.counts == 0).sum()),
            repeated=len(sample) - int(sample.kept.sum()),
            weighted=sample.weights is not None or dataset.weights is not None,
            training_rows=len(sample) - len(validation_rows),
            training_blocks=None if blocks is None else len(blocks),
            separate_rows=0 if dataset.validation is None else len(dataset.validation.y),
        )
