"""Which items have each term, in a matrix [items, terms] that may be patched."""

import numpy as np
from scipy import sparse

from recsys_meta.compiled import compiled
from recsys_meta.data.patched import Patched
from recsys_meta.data.sparse import Arrays, arrays_of


def postings_of(matrix: sparse.csr_array) -> sparse.csr_array:
    """[terms, items]"""
    return matrix.T.tocsr()


def only_terms(postings: sparse.csr_array, is_kept: np.ndarray) -> sparse.csr_array:
    """With the other terms' rows empty."""
    lengths = np.diff(postings.indptr)
    entries = is_kept.repeat(lengths)
    offsets = np.r_[0, (lengths * is_kept).cumsum()]
    return sparse.csr_array((postings.data[entries], postings.indices[entries], offsets), postings.shape)


def holders(matrix: Patched, is_wanted: np.ndarray, among: np.ndarray, most: int) -> sparse.csr_array:
    """The postings of the wanted terms [terms] among some items [items]. Each is cut off once it has `most`.

    The cut is made in the base and in the patch apart. The base's postings are made once for all its patches.
    """
    of_base, of_patch = matrix.prepared(postings_of)
    shape = of_base.shape[0], len(matrix)
    is_current = among.copy()
    is_current[matrix.rows] = False
    first = _first_entries(arrays_of(of_base), is_wanted, is_current, most)
    values, places, offsets = _first_entries(arrays_of(of_patch), is_wanted, among[matrix.rows], most)
    return sparse.csr_array(first, shape) + sparse.csr_array((values, matrix.rows[places], offsets), shape)


@compiled
def _first_entries(
    matrix: Arrays, is_row_wanted: np.ndarray, is_column_wanted: np.ndarray, most: int
) -> Arrays:
    values, columns, offsets = matrix
    room = 0
    for row in range(len(is_row_wanted)):
        if is_row_wanted[row]:
            room += min(len(columns[offsets[row] : offsets[row + 1]]), most)
    kept_values, kept_columns = np.empty(room, np.float32), np.empty(room, np.int64)
    kept_offsets = np.zeros(len(offsets), np.int64)
    count = 0
    for row in range(len(is_row_wanted)):
        if is_row_wanted[row]:
            for entry in range(offsets[row], offsets[row + 1]):
                if count - kept_offsets[row] == most:
                    break
                if is_column_wanted[columns[entry]]:
                    kept_values[count], kept_columns[count] = values[entry], columns[entry]
                    count += 1
        kept_offsets[row + 1] = count
    return kept_values[:count], kept_columns[:count], kept_offsets
