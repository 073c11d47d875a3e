"""Places items by their terms alone, so that one without events can be recommended at once.

Terms give a guess at an item's statistics, and links from the items that are described most like it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.sparse import strongest
from recsys_meta.inference.links import ALIKE, NEW_ALIKE, Links
from recsys_meta.inference.terms import Terms

ANY, NEW = 12, 24  # an item's links to items of any kind, and to those with few events
FEW_EVENTS = 3
POWER = 2  # a link's strength is the cosine to this power
MOST_SHARED = 1_000  # items: a term that more of the targets have links none of them
MOST_SOURCES = 131_072  # items with links: those with the most events


@dataclass(frozen=True)
class Content:
    terms: Terms
    matrix: sparse.csr_array  # [items + 1, terms]
    ridge: np.ndarray  # float32 [terms, guesses]
    links: Links

    @classmethod
    def build(
        cls,
        terms: Terms,
        matrix: sparse.csr_array,
        ridge: np.ndarray,
        counts: np.ndarray,
        like: Self | None = None,
    ) -> Self:
        """counts [items + 1] of users. `like` has the same matrix, and lends its links to any item."""
        if like:
            targets, strengths = like.links.targets.copy(), like.links.strengths.copy()
            targets[:, ANY:], strengths[:, ANY:] = BLANK, 0
            content = cls(terms, matrix, ridge, replace(like.links, targets=targets, strengths=strengths))
            sources = np.flatnonzero(like.links.rows != BLANK)
        else:
            sources = np.sort(np.argsort(-counts[:BLANK], kind="stable")[:MOST_SOURCES])
            none = np.full((1, ANY + NEW), BLANK, np.int32), np.zeros((1, ANY + NEW), np.float32)
            channels = np.repeat([ALIKE, NEW_ALIKE], [ANY, NEW])
            content = cls(
                terms,
                matrix,
                ridge,
                _with_rows(Links(np.array([BLANK]), *none, channels), sources, len(counts)),
            )
            content._link(sources, sources, slice(ANY))
        content._link(sources, np.flatnonzero(counts[:BLANK] < FEW_EVENTS), slice(ANY, None))
        return content

    def guess(self, rows: np.ndarray) -> np.ndarray:
        """[rows, guesses]"""
        return self.matrix[rows] @ self.ridge

    def alike(self, row: int, allowed: np.ndarray | None) -> list[int]:
        """The allowed items that one links to."""
        rows = self.links.targets[self.links.rows[row]]
        return [other for other in rows.tolist() if other != BLANK and (allowed is None or allowed[other])]

    def cosines(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """[rows, others]"""
        return (self.matrix[rows] @ self.matrix[others].T).toarray()

    def with_items(self, rows: np.ndarray, cells: Sequence[Mapping[str, Any]], counts: np.ndarray) -> Self:
        """A copy in which these rows are described anew. counts [items + 1] are of the new catalogue."""
        before = self.matrix.shape[0] - 1
        order = np.r_[np.arange(before), np.full(len(counts) - before, before)]
        order[rows] = before + 1 + np.arange(len(rows))
        matrix = sparse.vstack([self.matrix, self.terms.encode(cells)], "csr")[order]
        links = _with_rows(self.links, rows, len(counts))
        outdated = np.isin(links.targets, rows)
        links.targets[outdated], links.strengths[outdated] = BLANK, 0
        content, is_new = replace(self, matrix=matrix, links=links), counts[:BLANK] < FEW_EVENTS
        sources = np.flatnonzero(links.rows != BLANK)
        others = np.setdiff1d(sources, rows)
        content._link(rows, sources, slice(ANY))
        content._link(rows, np.flatnonzero(is_new), slice(ANY, None))
        content._link(others, rows[~is_new[rows]], slice(ANY))
        content._link(others, rows[is_new[rows]], slice(ANY, None))
        return content

    def _link(self, sources: np.ndarray, targets: np.ndarray, columns: slice) -> None:
        """Let the targets into the sources' lists, where they are closer than those there."""
        if not len(targets):
            return
        postings = self.matrix[targets].T.tocsr()
        lengths = np.diff(postings.indptr)
        postings.data[(lengths > MOST_SHARED).repeat(lengths)] = 0
        postings.eliminate_zeros()
        links, places = self.links, np.full(len(self.links.rows), BLANK)
        places[targets] = np.arange(len(targets))
        own, count = (links.rows[sources], columns), len(links.channels[columns])
        found, cosines = strongest(self.matrix[sources], postings, count, places[sources])
        linked = np.c_[links.targets[own], np.where(found == BLANK, BLANK, targets[found])]
        strengths = np.c_[links.strengths[own], cosines**POWER]
        best = np.arange(len(sources))[:, None], np.argsort(-strengths, kind="stable")[:, :count]
        links.targets[own], links.strengths[own] = linked[best], strengths[best]

    def tables(self) -> dict[str, np.ndarray]:
        matrix = {"values": self.matrix.data, "columns": self.matrix.indices, "offsets": self.matrix.indptr}
        return self.terms.tables() | matrix | {"ridge": self.ridge} | vars(self.links)

    @classmethod
    def of_tables(cls, **tables: np.ndarray) -> Self:
        entries, ridge = (
            (tables.pop("values"), tables.pop("columns"), tables.pop("offsets")),
            tables.pop("ridge"),
        )
        links = Links(*(tables.pop(field.name) for field in fields(Links)))
        return cls(
            Terms.of_tables(**tables), sparse.csr_array(entries, (len(links.rows), len(ridge))), ridge, links
        )


def _with_rows(links: Links, sources: np.ndarray, size: int) -> Links:
    """A copy for `size` items and BLANK in which these sources have empty lists."""
    rows = np.pad(links.rows, (0, size - len(links.rows)), constant_values=BLANK).astype(np.int32)
    fresh, kept = sources[rows[sources] == BLANK], len(links.targets) - 1
    rows[fresh] = kept + np.arange(len(fresh))
    order = np.r_[np.arange(kept), np.full(len(fresh) + 1, kept)]
    order[rows[sources]] = kept
    return Links(rows, links.targets[order], links.strengths[order], links.channels)
