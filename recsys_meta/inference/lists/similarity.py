"""How alike items are."""

from functools import cached_property

import numpy as np
from scipy import sparse

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.features import MISSING
from recsys_meta.data.patched import Patched
from recsys_meta.data.sparse import as_matrix, products_with_sum
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.signals.content import Content
from recsys_meta.inference.signals.words import Words

NARROWEST = 3  # narrower vectors hold a bias or a popularity, and no taste
TINY = 1e-12


class Similarity:
    """The mean of two cosines: of what the model learned about two items, and of their terms or fields."""

    def __init__(self, scorer: Scorer, catalogue: Catalogue) -> None:
        self._catalogue, self._vocabulary = catalogue, scorer.codebook.item_vocabulary
        self._content = scorer.signal(Content) or scorer.signal(Words)
        wide = [table for table in scorer.items if table is not None and table.shape[1] >= NARROWEST]
        self._learned = Patched.of(wide[-1]) if wide else None  # the keys, or else the vectors
        # Fields are encoded when first needed. Threads that do so at once write the same values.
        self._codes = np.zeros((len(catalogue), self._vocabulary.slots), np.int32)
        self._is_encoded = np.zeros(len(catalogue), bool)

    @property
    def is_learned(self) -> bool:
        return self._learned is not None

    @cached_property
    def _directions(self) -> Patched | None:
        if (learned := self._learned) is None:
            return None
        base = learned.prepared(_DirectionsApartFromNovelty if self._content else _Directions)[0]
        return Patched(base.own, len(learned), learned.rows, base.of(learned.values))

    def between(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """[rows, others]"""
        cosines = [] if self._directions is None else [self.as_learned(rows, others)]
        if self._content:
            cosines.append(self._content.cosines(rows, others))
        elif self._vocabulary.fields:
            cosines.append((self._field_directions(rows) @ self._field_directions(others).T).toarray())
        return np.mean(cosines, 0) if cosines else np.zeros((len(rows), len(others)))

    def as_learned(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """[rows, others]: the first of the two cosines alone, which is far quicker."""
        if self._directions is None:
            return np.zeros((len(rows), len(others)))
        return self._directions[rows] @ self._directions[others].T

    def to_all(self, rows: list[int]) -> np.ndarray:
        """[items]: each one's mean likeness to these."""
        likeness = np.zeros(len(self._catalogue), np.float32)
        for table in self._all_directions if rows else ():
            likeness += _mean_cosines(table, rows)[: len(likeness)] / len(self._all_directions)
        return likeness

    @cached_property
    def _all_directions(self) -> list[Patched]:
        """A table of all items for each cosine."""
        tables = [] if self._directions is None else [self._directions]
        if self._content:
            tables.append(Patched.of(self._content.matrix))
        elif self._vocabulary.fields:
            tables.append(Patched.of(self._field_directions(np.arange(len(self._catalogue)))))
        return tables

    def _field_directions(self, rows: np.ndarray) -> sparse.csr_array:
        """[rows, the fields' values], each row of length 1."""
        if len(new := np.unique(rows[~self._is_encoded[rows]])):
            items = self._catalogue.cells(new, [codes.field.name for codes in self._vocabulary.fields])
            self._codes[new] = [self._vocabulary.encode(item) for item in items]
            self._is_encoded[new] = True
        is_value = (self._codes[rows] != MISSING).astype(np.float32)
        lengths = np.linalg.norm(is_value, axis=1, keepdims=True) + TINY
        return as_matrix(self._codes[rows], is_value / lengths, self._vocabulary.size)


def _mean_cosines(directions: Patched, rows: list[int]) -> np.ndarray:
    if isinstance(directions.base, np.ndarray):
        mean = directions[rows].sum(0) / len(rows)
        return directions.map(lambda part: part @ mean)
    return products_with_sum(directions, rows, np.full(len(rows), 1 / len(rows), np.float32))


class _Directions:
    """Of a table's rows, standardised first, so that no column, such as a popularity, outweighs the rest."""

    def __init__(self, table: np.ndarray) -> None:
        self._table = table

    @cached_property
    def _standard(self) -> tuple[np.ndarray, np.ndarray]:
        return self._table[:BLANK].mean(0), self._table[:BLANK].std(0) + 1e-6

    @cached_property
    def own(self) -> np.ndarray:
        return self.of(self._table)

    def of(self, vectors: np.ndarray) -> np.ndarray:
        directions = self._standardised(vectors)
        directions /= np.sqrt(np.einsum("ij,ij->i", directions, directions))[:, None] + TINY
        return directions

    def _standardised(self, vectors: np.ndarray) -> np.ndarray:
        centred = vectors - self._standard[0]
        centred /= self._standard[1]
        return centred


class _DirectionsApartFromNovelty(_Directions):
    """All new items point much the same way as BLANK, which would hide where their words place them."""

    def _standardised(self, vectors: np.ndarray) -> np.ndarray:
        standard, blank = super()._standardised(vectors), super()._standardised(self._table[BLANK])
        standard -= np.outer(standard @ blank, blank / (blank @ blank + TINY))
        return standard
