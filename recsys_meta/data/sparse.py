"""Sparse arithmetic that methods and serving share."""

import numpy as np
from scipy import sparse

from recsys_meta.compiled import compiled
from recsys_meta.data.arrays import BLANK
from recsys_meta.data.patched import Patched

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # of a sparse matrix: values, columns and rows' offsets


def arrays_of(matrix: sparse.sparray) -> Arrays:
    """By row. Always of the same types, so a kernel is compiled once; unsigned, which indexes quicker."""
    matrix = matrix.tocsr()
    columns, offsets = (
        np.asarray(each, np.int64).view(np.uint64) for each in (matrix.indices, matrix.indptr)
    )
    return np.asarray(matrix.data, np.float32), columns, offsets


def strongest(
    left: sparse.csr_array, right: sparse.csr_array, count: int, skipped: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values [rows, count] of each row's largest entries in a product, largest first.

    `skipped` [rows] is a column to leave out, by default the diagonal. Short rows end in BLANK and 0.
    """
    size = left.shape[0]
    columns, values = np.full((size, count), BLANK, np.int32), np.zeros((size, count), np.float32)
    keep_strongest(columns, values, left, right, np.arange(size) if skipped is None else skipped)
    return columns, values


def keep_strongest(
    columns: np.ndarray,
    values: np.ndarray,
    left: sparse.csr_array,
    right: sparse.csr_array,
    skipped: np.ndarray,
    labels: np.ndarray | None = None,
) -> None:
    """`strongest` in place, among the entries that the rows have already and those of the product.

    `labels` stand for the columns of `right`, here and in `skipped`. Of equal entries the earlier stays.
    """
    if values.size:
        labels = np.arange(right.shape[1]) if labels is None else labels
        whole = (np.asarray(numbers, np.int64) for numbers in (skipped, labels))
        _keep_strongest(columns, values, arrays_of(left), arrays_of(right), *whole)


@compiled
def _keep_strongest(
    columns: np.ndarray,
    values: np.ndarray,
    left: Arrays,
    right: Arrays,
    skipped: np.ndarray,
    labels: np.ndarray,
) -> None:
    left_values, left_columns, left_offsets = left
    right_values, right_columns, right_offsets = right
    sums = np.zeros(len(labels), np.float32)  # one row of the product
    last = values.shape[1] - 1
    for row in range(len(values)):
        own_columns, own_values = columns[row], values[row]
        for place in range(1, last + 1):
            if own_values[place] > own_values[place - 1]:  # an entry was taken out
                _insert(own_columns, own_values, place, own_columns[place], own_values[place])
        for entry in range(left_offsets[row], left_offsets[row + 1]):
            inner, factor = left_columns[entry], left_values[entry]
            for other in range(right_offsets[inner], right_offsets[inner + 1]):
                sums[right_columns[other]] += factor * right_values[other]
        # The same way again, to read each sum once and clear it.
        weakest = own_values[last]
        for inner in left_columns[left_offsets[row] : left_offsets[row + 1]]:
            for other in range(right_offsets[inner], right_offsets[inner + 1]):
                column = right_columns[other]
                total, sums[column] = sums[column], 0
                if total > weakest and labels[column] != skipped[row]:
                    _insert(own_columns, own_values, last, labels[column], total)
                    weakest = own_values[last]


@compiled
def _insert(columns: np.ndarray, values: np.ndarray, place: int, column: int, value: float) -> None:
    """At this place or before it, so that the values descend up to there."""
    while place > 0 and values[place - 1] < value:
        columns[place], values[place] = columns[place - 1], values[place - 1]
        place -= 1
    columns[place], values[place] = column, value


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
