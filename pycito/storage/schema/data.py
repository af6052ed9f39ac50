"""The sections "rows" and "data": the numbers of a fit's rows, and the rows themselves."""

from __future__ import annotations

from pycito.arrays import Source
from pycito.data.sample import Sample
from pycito.fitting.row_counts import RowCounts
from pycito.formula import Columns, Response
from pycito.formula.tables.values import Value
from pycito.storage.fields import Entries, build, pick
from pycito.training.dataset import Dataset

_COUNTS = (
    "rows dropped weighted training_rows training_blocks separate_rows fingerprints steps repeated empty"
)
_COLUMN = "values=data kind levels new_levels names suffixes"
_SOURCE = "store positions index"
_RESPONSE = "label names values levels column_levels"
_SAMPLE = "weights blocks kept counts steps"
_TARGETS = "targets=y loss_weights=weights offset"


def write_counts(counts: RowCounts) -> Entries:
    return pick(counts, _COUNTS)


def read_counts(section: Entries) -> RowCounts:
    return build(RowCounts, section, _COUNTS)


def write_data(dataset: Dataset) -> Entries:
    sample, columns = dataset.sample, dataset.sample.columns
    return {
        "index": columns.index,
        "predictors": [{"name": name} | pick(value, _COLUMN) for name, value in columns.predictors.items()],
        "responses": [{"name": name} | pick(value, _COLUMN) for name, value in columns.responses.items()],
        "arrays": [{"name": name} | pick(source, _SOURCE) for name, source in columns.arrays.items()],
        "response": pick(sample.response, _RESPONSE),
        **pick(sample, _SAMPLE),
        **pick(dataset, _TARGETS),
        "validation": dataset.validation and write_data(dataset.validation),
    }


def read_data(section: Entries) -> Dataset:
    columns = build(
        Columns,
        section,
        "index",
        predictors={column["name"]: build(Value, column, _COLUMN) for column in section["predictors"]},
        responses={column["name"]: build(Value, column, _COLUMN) for column in section["responses"]},
        arrays={array["name"]: build(Source, array, _SOURCE) for array in section["arrays"]},
    )
    response = build(Response, section["response"], _RESPONSE)
    sample = build(Sample, section, _SAMPLE, columns=columns, response=response)
    validation = section["validation"] and read_data(section["validation"])
    return build(Dataset, section, _TARGETS, sample=sample, validation=validation)
