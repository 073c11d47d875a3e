"""Places items by their terms alone, so that one without events can be recommended at once.

Terms give a guess at an item's statistics, and links from the items that are described most like it.
"""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.patched import LARGE, Patched, grown, patch
from recsys_meta.data.sparse import strongest
from recsys_meta.inference.signals.base import ItemChange, Signal
from recsys_meta.inference.signals.links import ALIKE, NEW_ALIKE, Links
from recsys_meta.inference.signals.terms import Terms

FEW_EVENTS = 3  # an item with fewer counts as new
LINKS_TO_ANY = 12  # each item's links to items of any kind
LINKS_TO_NEW = 40  # and to new ones
LINK_COUNT = LINKS_TO_ANY + LINKS_TO_NEW
TO_ANY = slice(LINKS_TO_ANY)  # their columns
TO_NEW = slice(LINKS_TO_ANY, None)
COSINE_POWER = 2  # a link's strength is the cosine to this power
MOST_SHARED = 1_000  # items: a term that more of the targets have links none of them
MOST_SOURCES = 131_072  # items with links: those with the most events
NEIGHBOURS = 200  # of a changed item in a large catalogue: no others' links are looked at


class LinkLists(NamedTuple):
    """Some items' links. Each is [items, LINK_COUNT]."""

    targets: np.ndarray
    strengths: np.ndarray

    def admit(
        self, matrix: sparse.csr_array, sources: np.ndarray, targets: np.ndarray, columns: slice
    ) -> None:
        """Let the ascending targets into these columns, where they are closer than those there."""
        if not len(targets):
            return
        count = self.targets[:, columns].shape[1]
        places = targets[:-1].searchsorted(sources)
        itself = np.where(targets[places] == sources, places, BLANK)  # no item links to itself
        found, cosines = strongest(matrix[sources], _postings(matrix[targets]), count, itself)
        linked = np.c_[self.targets[:, columns], np.where(found == BLANK, BLANK, targets[found])]
        strengths = np.c_[self.strengths[:, columns], cosines**COSINE_POWER]
        best = np.arange(len(sources))[:, None], np.argsort(-strengths, kind="stable")[:, :count]
        self.targets[:, columns], self.strengths[:, columns] = linked[best], strengths[best]


@dataclass(frozen=True)
class Content(Signal):
    terms: Terms
    matrix: sparse.csr_array  # [items + 1, terms]
    ridge: np.ndarray  # float32 [terms, guesses]
    links: Links

    name = "content"

    @property
    def link_table(self) -> Links:
        return self.links

    def item_inputs(self, rows: np.ndarray) -> np.ndarray:
        return self.guess(rows)

    @classmethod
    def build(
        cls,
        terms: Terms,
        matrix: sparse.csr_array,
        ridge: np.ndarray,
        counts: np.ndarray,
        like: Self | None = None,
    ) -> Self:
        """counts [items + 1] of users. `like` has the same matrix, so its `TO_ANY` links are used again."""
        if like:
            targets, strengths = like.links.targets.copy(), like.links.strengths.copy()
            targets[:, TO_NEW] = BLANK
            strengths[:, TO_NEW] = 0
            content = cls(terms, matrix, ridge, replace(like.links, targets=targets, strengths=strengths))
            sources = np.flatnonzero(like.links.rows != BLANK)
        else:
            sources = np.sort(np.argsort(-counts[:BLANK], kind="stable")[:MOST_SOURCES])
            content = cls(terms, matrix, ridge, _empty_links(sources, len(counts)))
            content._link(sources, sources, TO_ANY)
        content._link(sources, np.flatnonzero(counts[:BLANK] < FEW_EVENTS), TO_NEW)
        return content

    def guess(self, rows: np.ndarray) -> np.ndarray:
        """[rows, guesses]"""
        return self.matrix[rows] @ self.ridge

    def cosines(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """[rows, others]"""
        return (self.matrix[rows] @ self.matrix[others].T).toarray()

    def with_items(self, change: ItemChange) -> Self:
        """The changed items get new terms and links, and so do the others that should now link to them."""
        changed, counts, item_count = change.rows, change.counts, change.item_count
        encoded, before = self.terms.encode(change.cells), Patched.of(self.matrix)
        matrix = patch(before, changed, encoded, item_count + 1, item_count)
        near = _neighbours(before, changed, encoded) if item_count > LARGE else np.arange(item_count)
        near = np.union1d(changed, near)
        places = grown(self.links.rows, item_count + 1, item_count)  # of each item's links in the tables
        others = np.setdiff1d(near[places[near] != BLANK], changed)

        own = self._lists_at(np.full(len(changed), BLANK))
        own.admit(matrix, changed, np.union1d(others, changed), TO_ANY)
        own.admit(matrix, changed, near[counts[near] < FEW_EVENTS], TO_NEW)

        old = self._lists_at(places[others])
        outdated = np.isin(old.targets, changed)
        theirs = LinkLists(np.where(outdated, BLANK, old.targets), np.where(outdated, 0, old.strengths))
        is_new = counts[changed] < FEW_EVENTS
        theirs.admit(matrix, others, np.sort(changed[~is_new]), TO_ANY)
        theirs.admit(matrix, others, np.sort(changed[is_new]), TO_NEW)
        differ = ((theirs.targets != old.targets) | outdated).any(1)

        own_places = places[changed]
        lack_place = own_places == BLANK
        own_places[lack_place] = len(self.links.targets) - 1 + np.arange(np.count_nonzero(lack_place))
        size = len(self.links.targets) + int(np.count_nonzero(lack_place))
        rewritten = np.r_[own_places, places[others[differ]]]
        targets = np.vstack([own.targets, theirs.targets[differ]])
        strengths = np.vstack([own.strengths, theirs.strengths[differ]])
        links = Links(
            rows=patch(places, changed, own_places, item_count + 1, item_count),
            targets=patch(self.links.targets, rewritten, targets, size, item_count),
            strengths=patch(self.links.strengths, rewritten, strengths, size, item_count),
            channels=self.links.channels,
        )
        return replace(self, matrix=matrix, links=links)

    def _lists_at(self, places: np.ndarray) -> LinkLists:
        return LinkLists(self.links.targets[places], self.links.strengths[places])

    def _link(self, sources: np.ndarray, targets: np.ndarray, columns: slice) -> None:
        links, places = self.links, self.links.rows[sources]
        lists = self._lists_at(places)
        lists.admit(self.matrix, sources, targets, columns)
        links.targets[places], links.strengths[places] = lists

    def tables(self) -> dict[str, np.ndarray]:
        whole = Patched.of(self.matrix).whole()
        matrix = {"values": whole.data, "columns": whole.indices, "offsets": whole.indptr}
        return self.terms.tables() | matrix | {"ridge": self.ridge} | self.links.tables()

    @classmethod
    def of_tables(cls, **tables: np.ndarray) -> Self:
        entries = tables.pop("values"), tables.pop("columns"), tables.pop("offsets")
        ridge = tables.pop("ridge")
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


def _empty_links(sources: np.ndarray, size: int) -> Links:
    """With room for the links of these sources. `size` counts the items and BLANK."""
    rows = np.full(size, BLANK, np.int32)
    rows[sources] = np.arange(len(sources))
    shape = len(sources) + 1, LINK_COUNT
    return Links(
        rows=rows,
        targets=np.full(shape, BLANK, np.int32),
        strengths=np.zeros(shape, np.float32),
        channels=np.repeat([ALIKE, NEW_ALIKE], [LINKS_TO_ANY, LINKS_TO_NEW]),
    )
