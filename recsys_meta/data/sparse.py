"""Sparse arithmetic that methods and serving share."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from recsys_meta.data.arrays import BLANK

ROWS_AT_ONCE = 1_024


def strongest(
    left: sparse.csr_array, right: sparse.csr_array, count: int, skipped: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values [rows, count] of each row's largest entries in a product, largest first.

    `skipped` [rows] is a column to leave out, by default the diagonal. Short rows end in BLANK and 0.
    """
    size = left.shape[0]
    skipped = np.arange(size) if skipped is None else skipped
    values, columns = np.zeros((size, count), np.float32), np.zeros((size, count), np.int32)
    for first in range(0, size * (count > 0), ROWS_AT_ONCE):
        block = left[first : first + ROWS_AT_ONCE] @ right
        own = skipped[first : first + ROWS_AT_ONCE].repeat(np.diff(block.indptr))
        negated = np.where(block.indices == own, 0, -block.data)
        for row, (start, stop) in enumerate(pairwise(block.indptr.tolist()), first):
            kept = slice(start, stop)
            if stop - start > count:
                kept = start + negated[kept].argpartition(count)[:count]
            length = min(count, stop - start)
            values[row, :length], columns[row, :length] = -negated[kept], block.indices[kept]
    order = np.argsort(-values, kind="stable")
    values, columns = (np.take_along_axis(table, order, 1) for table in (values, columns))
    return np.where(values > 0, columns, np.int32(BLANK)), values.clip(min=0)


def as_matrix(columns: np.ndarray, values: np.ndarray, width: int) -> sparse.csr_array:
    """From [rows, count] entries, of which those of value 0 are none."""
    kept = values > 0
    offsets = np.r_[0, kept.sum(1).cumsum()]
    return sparse.csr_array((values[kept], columns[kept], offsets), (len(values), width))


def most_frequent(values: np.ndarray, most: int, fewest: int = 1) -> np.ndarray:
    """Of the values that occur `fewest` times or more, the `most` commonest, in ascending order."""
    counts = np.bincount(values)
    return np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts >= fewest))])
