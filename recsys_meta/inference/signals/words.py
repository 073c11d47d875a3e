"""What items say of themselves, with no vocabulary: a word or a field counts as soon as an item has it."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.features import folded
from recsys_meta.data.patched import LARGE, Patched, patch
from recsys_meta.data.sparse import products, products_with_sum
from recsys_meta.inference.signals.base import ItemChange, Signal
from recsys_meta.inference.signals.terms import pieces_of, word_weights, words_of
from recsys_meta.schema import ITEM_ID, TITLE

COLUMNS = 2**20  # a term's column is its hash
LONGEST_VALUE = 40  # characters. A field's value up to this length is also a term as a whole


@dataclass(frozen=True)
class Words(Signal):
    """TF-IDF of titles, and of the fields and attributes that hold text."""

    counts: sparse.csr_array  # [items + 1, COLUMNS]: how much each item says of each term
    idf: np.ndarray  # float32 [COLUMNS]
    matrix: Patched  # the counts times the idf, each row of length 1

    name = "words"

    @classmethod
    def of(cls, items: Sequence[Mapping[str, Any]]) -> Self:
        return cls._of_counts(_count([*items, {}]))

    @classmethod
    def _of_counts(cls, counts: sparse.csr_array) -> Self:
        holders = np.bincount(counts.indices, minlength=COLUMNS).astype(np.float32)
        idf = 1 + np.log((counts.shape[0] + 1) / (holders + 1))
        return cls(counts, idf, Patched.of(_weighed(counts, idf)))

    def with_items(self, change: ItemChange) -> Self:
        """A small catalogue is weighed anew. A large one has shown how rare each term is."""
        size, said = change.item_count + 1, _count(change.cells)
        counts = patch(self.counts, change.rows, said, size, change.item_count)
        if len(self.matrix) <= LARGE:
            return self._of_counts(Patched.of(counts).whole())
        matrix = self.matrix.with_rows(change.rows, _weighed(said, self.idf), size)
        return replace(self, counts=counts, matrix=matrix)

    def likeness(self, items: np.ndarray, pulls: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
        """[users, rows, by default all]: the sum of the cosines with a user's items, each times its pull."""
        if rows is None:
            return np.array(list(map(self._cosines_with_all, items, pulls)))
        distinct, places = np.unique(items, return_inverse=True)
        return (pulls[:, None] @ self.cosines(distinct, rows)[places])[:, 0]

    def cosines(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """[rows, others]"""
        return products(self.matrix[rows], self.matrix[others])

    def _cosines_with_all(self, items: np.ndarray, pulls: np.ndarray) -> np.ndarray:
        return products_with_sum(self.matrix, items[pulls != 0].tolist(), pulls[pulls != 0])[:BLANK]

    def tables(self) -> dict[str, np.ndarray]:
        counts = Patched.of(self.counts).whole()
        return {"values": counts.data, "columns": counts.indices, "offsets": counts.indptr}

    @classmethod
    def of_tables(cls, **tables: np.ndarray) -> Self:
        entries = tables["values"], tables["columns"], tables["offsets"]
        counts = sparse.csr_array(entries, (len(tables["offsets"]) - 1, COLUMNS))
        return cls._of_counts(counts)


def _terms(item: Mapping[str, Any]) -> dict[str, float]:
    """The words of all its texts, and each short value together with its field's name.

    Only the title gives pieces of words. Those of a category would make it outweigh the title.
    """
    texts: dict[str, str] = {}
    terms: dict[str, float] = {}
    for name, cell in item.items():
        values = [value for value in (cell if isinstance(cell, list) else [cell]) if isinstance(value, str)]
        if name != ITEM_ID and values:
            texts[name] = " ".join(values)
        if name not in (ITEM_ID, TITLE):
            terms |= {f"{name}={folded(value)}": 1 for value in values if len(value) <= LONGEST_VALUE}
    said = word_weights({ITEM_ID: item.get(ITEM_ID)} | texts, sorted(texts))
    title_pieces = {piece for word in words_of(texts.get(TITLE, "")) for piece in pieces_of(word)}
    return terms | {term: said[term] for term in said if term in title_pieces or not term.startswith("#")}


def _count(items: Sequence[Mapping[str, Any]]) -> sparse.csr_array:
    counts: list[float] = []
    hashes, offsets = [], [0]
    for terms in map(_terms, items):
        hashes += [zlib.crc32(term.encode(errors="replace")) % COLUMNS for term in terms]
        counts += terms.values()
        offsets.append(len(counts))
    entries = np.array(counts, np.float32), np.array(hashes, np.int32), np.array(offsets, np.int32)
    matrix = sparse.csr_array(entries, (len(items), COLUMNS))
    matrix.sum_duplicates()
    return matrix


def _weighed(counts: sparse.csr_array, idf: np.ndarray) -> sparse.csr_array:
    matrix = sparse.csr_array(
        (counts.data * idf[counts.indices], counts.indices, counts.indptr), counts.shape
    )
    matrix.data /= np.sqrt(matrix.power(2).sum(1)).repeat(np.diff(matrix.indptr))
    return matrix
