"""Finds an export's sample again, in a source that may have grown since.

A sample is the rows whose keys hash lowest. New rows push old ones out of a sample of the same size, so a
sheet records where its sample ended instead.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hunch_duckdb.datasets.dataset import Dataset
from hunch_duckdb.pipeline.keys import state_keys


def sample_end(dataset: Dataset) -> int:
    """The first hash past the sample, or 0 if there is no sample."""
    return int(_hashes(dataset).max()) + 1 if dataset.sample else 0


def sampled_to(dataset: Dataset, end: int) -> Dataset:
    """The export's rows, whatever sample the options or a target give now."""
    whole = replace(dataset, sample=None)
    return replace(whole, sample=max(1, int((_hashes(whole) < end).sum()))) if end else whole


def _hashes(dataset: Dataset) -> NDArray[np.int64]:
    """Their upper halves, counted from 0, so that the reference in a sheet is short and has no sign."""
    keys = (batch[dataset.key].fill_null("") for batch in dataset.batches())
    return (np.concatenate([state_keys([each]).high for each in keys]) >> 32) + 2**31
