"""Places items by their terms alone, so that one without events can be recommended at once.

Terms give a guess at an item's statistics, and links from the items that are described most like it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.sparse import strongest
from recsys_meta.inference.terms import Terms

ANY, COLD = 12, 24  # an item's links to items of any kind, and to those with few events
KINDS = np.eye(2, dtype=np.float32).repeat([ANY, COLD], 1)  # [2, links]: which of the two each link is
FEW_EVENTS = 3
POWER = 2  # a link's strength is the cosine to this power
MOST_SHARED = 1_000  # items: a term that more of the targets have links none of them
MOST_SOURCES = 131_072  # items with links: those with the most events


@dataclass(frozen=True)
class Content:
    terms: Terms
    matrix: sparse.csr_array  # [items + 1, terms]
    ridge: np.ndarray  # float32 [terms, guesses]
    neighbours: np.ndarray  # int32 [items + 1, links]: catalogue rows, or BLANK
    strengths: np.ndarray  # float32 [items + 1, links]

    @classmethod
    def build(
        cls,
        terms: Terms,
        matrix: sparse.csr_array,
        ridge: np.ndarray,
        counts: np.ndarray,
        like: Self | None = None,
    ) -> Self:
        """counts [items + 1] of events. `like` has the same matrix, and lends its links to any item."""
        sources = np.sort(np.argsort(-counts[:BLANK], kind="stable")[:MOST_SOURCES])
        neighbours = np.full((len(counts), ANY + COLD), BLANK, np.int32)
        content = cls(terms, matrix, ridge, neighbours, np.zeros(neighbours.shape, np.float32))
        if like:
            neighbours[:, :ANY], content.strengths[:, :ANY] = (
                like.neighbours[:, :ANY],
                like.strengths[:, :ANY],
            )
        else:
            content._link(sources, sources, slice(ANY))
        content._link(sources, np.flatnonzero(counts[:BLANK] < FEW_EVENTS), slice(ANY, None))
        return content

    def guess(self, rows: np.ndarray) -> np.ndarray:
        """[rows, guesses]"""
        return self.matrix[rows] @ self.ridge

    def links(self, items: np.ndarray, weights: Any) -> tuple[np.ndarray, np.ndarray]:
        """A `Taste`'s further `linked` and `boosts`, from items [users, events] and its `word_weights`."""
        boosts = weights @ KINDS * self.strengths[items]
        return self.neighbours[items].reshape(len(items), -1), boosts.reshape(len(items), -1)

    def cosines(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """[rows, others]"""
        return (self.matrix[rows] @ self.matrix[others].T).toarray()

    def with_items(
        self, rows: np.ndarray, cells: Sequence[Mapping[str, Any]], codes: np.ndarray, counts: np.ndarray
    ) -> Self:
        """A copy in which these rows are described anew. counts [items + 1] are of the new catalogue."""
        before = len(self.neighbours) - 1
        order = np.r_[np.arange(before), np.full(len(counts) - before, before)]
        neighbours, strengths = self.neighbours[order], self.strengths[order]
        outdated = np.isin(neighbours, rows)
        outdated[rows] = True
        neighbours[outdated], strengths[outdated] = BLANK, 0
        order[rows] = before + 1 + np.arange(len(rows))
        matrix = sparse.vstack([self.matrix, self.terms.encode(cells, codes)], "csr")[order]
        content = replace(self, matrix=matrix, neighbours=neighbours, strengths=strengths)
        everything, cold = np.arange(len(counts) - 1), counts[:BLANK] < FEW_EVENTS
        others = np.setdiff1d(everything, rows)
        content._link(rows, everything, slice(ANY))
        content._link(rows, everything[cold], slice(ANY, None))
        content._link(others, rows, slice(ANY))
        content._link(others, rows[cold[rows]], slice(ANY, None))
        return content

    def _link(self, sources: np.ndarray, targets: np.ndarray, columns: slice) -> None:
        """Let the targets into the sources' lists, where they are closer than those there."""
        if not len(targets):
            return
        postings = self.matrix[targets].T.tocsr()
        lengths = np.diff(postings.indptr)
        postings.data[(lengths > MOST_SHARED).repeat(lengths)] = 0
        postings.eliminate_zeros()
        places = np.full(len(self.neighbours), BLANK)
        places[targets] = np.arange(len(targets))
        count = KINDS[:, columns].shape[1]
        found, cosines = strongest(self.matrix[sources], postings, count, places[sources])
        linked = np.c_[self.neighbours[sources, columns], np.where(found == BLANK, BLANK, targets[found])]
        strengths = np.c_[self.strengths[sources, columns], cosines**POWER]
        best = np.arange(len(sources))[:, None], np.argsort(-strengths, kind="stable")[:, :count]
        self.neighbours[sources, columns], self.strengths[sources, columns] = linked[best], strengths[best]

    def tables(self) -> dict[str, np.ndarray]:
        matrix = {"values": self.matrix.data, "columns": self.matrix.indices, "offsets": self.matrix.indptr}
        own = {"ridge": self.ridge, "neighbours": self.neighbours, "strengths": self.strengths}
        return self.terms.tables() | matrix | own

    @classmethod
    def of_tables(cls, **tables: np.ndarray) -> Self:
        entries = tables.pop("values"), tables.pop("columns"), tables.pop("offsets")
        ridge, neighbours, strengths = (tables.pop(name) for name in ("ridge", "neighbours", "strengths"))
        matrix = sparse.csr_array(entries, (len(neighbours), len(ridge)))
        return cls(Terms.of_tables(**tables), matrix, ridge, neighbours, strengths)
