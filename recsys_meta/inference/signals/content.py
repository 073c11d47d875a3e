"""Places items by their terms alone, so that one without events can be recommended at once.

Terms give a guess at an item's statistics, and links from the items that are described most like it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.patched import LARGE, Patched, grown, patch
from recsys_meta.data.sparse import strongest
from recsys_meta.inference.signals.links import ALIKE, NEW_ALIKE, Links
from recsys_meta.inference.signals.terms import Terms

ANY, NEW = 12, 40  # an item's links to items of any kind, and to those with few events
FEW_EVENTS = 3
POWER = 2  # a link's strength is the cosine to this power
MOST_SHARED = 1_000  # items: a term that more of the targets have links none of them
MOST_SOURCES = 131_072  # items with links: those with the most events
NEIGHBOURS = 200  # of a changed item in a large catalogue: no others' links are looked at


class Lists(NamedTuple):
    """Some items' links. Each is [items, ANY + NEW]."""

    targets: np.ndarray
    strengths: np.ndarray

    def admit(
        self, matrix: sparse.csr_array, sources: np.ndarray, targets: np.ndarray, columns: slice
    ) -> None:
        """Let the ascending targets into these columns, where they are closer than those there."""
        if not len(targets):
            return
        count, places = self.targets[:, columns].shape[1], targets[:-1].searchsorted(sources)
        itself = np.where(targets[places] == sources, places, BLANK)
        found, cosines = strongest(matrix[sources], _postings(matrix[targets]), count, itself)
        linked = np.c_[self.targets[:, columns], np.where(found == BLANK, BLANK, targets[found])]
        strengths = np.c_[self.strengths[:, columns], cosines**POWER]
        best = np.arange(len(sources))[:, None], np.argsort(-strengths, kind="stable")[:, :count]
        self.targets[:, columns], self.strengths[:, columns] = linked[best], strengths[best]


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
        count, links, encoded = len(counts) - 1, self.links, self.terms.encode(cells)
        before = Patched.of(self.matrix)
        near = np.union1d(rows, _neighbours(before, rows, encoded) if count > LARGE else np.arange(count))
        matrix, places = patch(before, rows, encoded, count + 1, count), grown(links.rows, count + 1, count)
        others = np.setdiff1d(near[places[near] != BLANK], rows)
        own = Lists(*(table[np.full(len(rows), BLANK)] for table in (links.targets, links.strengths)))
        old = Lists(links.targets[places[others]], links.strengths[places[others]])
        outdated = np.isin(old.targets, rows)
        theirs = Lists(np.where(outdated, BLANK, old.targets), np.where(outdated, 0, old.strengths))
        is_new = counts[rows] < FEW_EVENTS
        own.admit(matrix, rows, np.union1d(others, rows), slice(ANY))
        own.admit(matrix, rows, near[counts[near] < FEW_EVENTS], slice(ANY, None))
        theirs.admit(matrix, others, np.sort(rows[~is_new]), slice(ANY))
        theirs.admit(matrix, others, np.sort(rows[is_new]), slice(ANY, None))

        own_places, differ = places[rows], ((theirs.targets != old.targets) | outdated).any(1)
        fresh = int(np.count_nonzero(own_places == BLANK))
        own_places[own_places == BLANK] = len(links.targets) - 1 + np.arange(fresh)
        changed, size = np.r_[own_places, places[others[differ]]], len(links.targets) + fresh
        targets, strengths = (
            patch(table, changed, np.vstack([first, second[differ]]), size, count)
            for table, first, second in zip((links.targets, links.strengths), own, theirs, strict=True)
        )
        places = patch(places, rows, own_places, count + 1, count)
        return replace(self, matrix=matrix, links=Links(places, targets, strengths, links.channels))

    def _link(self, sources: np.ndarray, targets: np.ndarray, columns: slice) -> None:
        links, places = self.links, self.links.rows[sources]
        lists = Lists(links.targets[places], links.strengths[places])
        lists.admit(self.matrix, sources, targets, columns)
        links.targets[places], links.strengths[places] = lists

    def tables(self) -> dict[str, np.ndarray]:
        whole = Patched.of(self.matrix).whole()
        matrix = {"values": whole.data, "columns": whole.indices, "offsets": whole.indptr}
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


def _postings(matrix: sparse.csr_array) -> sparse.csr_array:
    """[terms, items], without the terms that too many share."""
    postings = matrix.T.tocsr()
    lengths = np.diff(postings.indptr)
    postings.data[(lengths > MOST_SHARED).repeat(lengths)] = 0
    postings.eliminate_zeros()
    return postings


def _neighbours(matrix: Patched, rows: np.ndarray, encoded: sparse.csr_array) -> np.ndarray:
    """The items closest to how these rows were described, and to how they are now."""
    described = sparse.vstack([matrix[rows[rows < len(matrix)]], encoded], "csr")
    none = np.full(described.shape[0], BLANK)
    first, since = (strongest(described, part, NEIGHBOURS, none)[0] for part in matrix.prepared(_postings))
    return np.r_[first[first != BLANK], matrix.rows[since[since != BLANK]]]


def _with_rows(links: Links, sources: np.ndarray, size: int) -> Links:
    """A copy for `size` items and BLANK in which these sources have empty lists."""
    rows = np.pad(links.rows, (0, size - len(links.rows)), constant_values=BLANK).astype(np.int32)
    fresh, kept = sources[rows[sources] == BLANK], len(links.targets) - 1
    rows[fresh] = kept + np.arange(len(fresh))
    order = np.r_[np.arange(kept), np.full(len(fresh) + 1, kept)]
    order[rows[sources]] = kept
    return Links(rows, links.targets[order], links.strengths[order], links.channels)
