"""Sparse arithmetic that methods and serving share."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from recsys_meta.compiled import compiled
from recsys_meta.data.arrays import BLANK
from recsys_meta.data.patched import Patched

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


def products(left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
    """Dense [left's rows, right's rows]. Unlike SciPy's product, it costs nothing for unused columns."""
    used, columns = np.unique(np.r_[left.indices, right.indices], return_inverse=True)
    left, right = (
        sparse.csr_array((matrix.data, own, matrix.indptr), (matrix.shape[0], len(used)))
        for matrix, own in zip((left, right), np.split(columns, [left.nnz]), strict=True)
    )
    return (left @ right.T).toarray()


def products_with_sum(matrix: Patched, rows: list[int], weights: np.ndarray) -> np.ndarray:
    """float32 [all rows]: each one's product with a weighted sum of these rows."""
    columns, values = [np.empty(0, np.int32)], [np.empty(0, np.float32)]
    for (table, place), weight in zip(map(matrix.locate, rows), weights, strict=True):
        entries = slice(table.indptr[place], table.indptr[place + 1])
        columns.append(table.indices[entries])
        values.append(weight * table.data[entries])
    used, places = np.unique(np.concatenate(columns), return_inverse=True)
    sums = np.bincount(places, np.concatenate(values)).astype(np.float32)
    # Column by column, so that only the rows which share one are touched.
    return matrix.map(
        lambda part: _sum_of_columns(part.indptr, part.indices, part.data, part.shape[0], used, sums),
        sparse.csc_array,
    )


@compiled
def _sum_of_columns(
    offsets: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    size: int,
    columns: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """The first four are a sparse matrix by column."""
    sums = np.zeros(size, np.float32)
    for place, column in enumerate(columns):
        for entry in range(offsets[column], offsets[column + 1]):
            sums[rows[entry]] += weights[place] * values[entry]
    return sums


def most_frequent(values: np.ndarray, most: int, fewest: int = 1) -> np.ndarray:
    """Of the values that occur `fewest` times or more, the `most` commonest, in ascending order."""
    counts = np.bincount(values)
    return np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts >= fewest))])
