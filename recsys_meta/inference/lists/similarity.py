"""How alike items are."""

from functools import cached_property

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.features import MISSING
from recsys_meta.data.patched import Patched
from recsys_meta.data.top_k import top_k
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.signals.content import Content

NARROWEST = 3  # narrower vectors hold a bias or a popularity, and no taste
TINY = 1e-12


class Similarity:
    """The mean of two cosines: of what the model learned about two items, and of their terms or fields."""

    def __init__(self, scorer: Scorer, catalogue: Catalogue) -> None:
        self._catalogue, self._vocabulary = catalogue, scorer.codebook.item_vocabulary
        self._content = scorer.signal(Content)
        wide = [table for table in scorer.items if table is not None and table.shape[1] >= NARROWEST]
        self._learned = Patched.of(wide[-1]) if wide else None  # the keys, or else the vectors
        # Fields are encoded when first needed. Threads that do so at once write the same values.
        self._codes = np.zeros((len(catalogue), self._vocabulary.slots), np.int32)
        self._is_encoded = np.zeros(len(catalogue), bool)

    @cached_property
    def _directions(self) -> Patched | None:
        if (learned := self._learned) is None:
            return None
        base = learned.prepared(_DirectionsApartFromNovelty if self._content else _Directions)[0]
        return Patched(base.own, len(learned), learned.rows, base.of(learned.values))

    def neighbours(self, row: int, allowed: np.ndarray | None, k: int) -> np.ndarray:
        """Up to k allowed rows by the learned cosine alone, and those that the item's words link it to."""
        found = [np.array(self._content.alike(row, allowed) if self._content else [], np.int64)]
        if self._directions is not None:
            direction = self._directions[[row]][0]
            cosines = self._directions.map(lambda part: part @ direction)[:BLANK]
            if allowed is not None:
                cosines = np.where(allowed, cosines, -np.inf)
            [nearest], _ = top_k(cosines[None], k)
            found.insert(0, nearest[nearest != BLANK])
        return np.concatenate(found)

    def between(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """[rows, others]"""
        cosines = []
        if self._directions is not None:
            cosines.append(self._directions[rows] @ self._directions[others].T)
        if self._content:
            cosines.append(self._content.cosines(rows, others))
        elif self._vocabulary.fields:
            fields = self._field_directions(np.r_[rows, others])
            cosines.append(fields[: len(rows)] @ fields[len(rows) :].T)
        return np.mean(cosines, 0) if cosines else np.zeros((len(rows), len(others)))

    def _field_directions(self, rows: np.ndarray) -> np.ndarray:
        if len(new := np.unique(rows[~self._is_encoded[rows]])):
            items = self._catalogue.cells(new, [codes.field.name for codes in self._vocabulary.fields])
            self._codes[new] = [self._vocabulary.encode(item) for item in items]
            self._is_encoded[new] = True
        codes = self._codes[rows]
        values, columns = np.unique(codes, return_inverse=True)
        present = np.zeros((len(rows), len(values)), np.float32)
        present[np.arange(len(rows))[:, None], columns] = codes != MISSING
        return present / (np.linalg.norm(present, axis=1, keepdims=True) + TINY)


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
