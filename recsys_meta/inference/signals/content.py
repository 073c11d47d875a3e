"""Places items by their terms alone, so that one without events can be recommended at once.

Terms give a guess at an item's statistics, and links from the items that are described most like it.
"""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from recsys_meta.compiled import compiled
from recsys_meta.data.arrays import BLANK
from recsys_meta.data.patched import LARGE, Patched, grown, patch
from recsys_meta.data.postings import holders, only_terms, postings_of
from recsys_meta.data.sparse import keep_strongest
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


class LinkLists(NamedTuple):
    """Some items' links. Each is [items, LINK_COUNT]."""

    targets: np.ndarray
    strengths: np.ndarray

    def admit(
        self,
        columns: slice,
        described: sparse.csr_array,
        postings: sparse.csr_array,
        skipped: np.ndarray,
        targets: np.ndarray | None = None,
    ) -> None:
        """Let targets into these columns, where they are closer than those there.

        Args:
            described: [items, terms], of the items whose lists these are.
            postings: [terms, targets].
            skipped: [items]: their own catalogue rows if they are among the targets, as none links to itself.
            targets: The catalogue rows of the postings' columns, unless that is what those are.
        """
        linked, cosines = self.targets[:, columns].copy(), self.strengths[:, columns] ** (1 / COSINE_POWER)
        keep_strongest(linked, cosines, described, postings, skipped, targets)
        self.targets[:, columns], self.strengths[:, columns] = linked, cosines**COSINE_POWER


class Offer(NamedTuple):
    """Changed items, as targets for some columns of the other items' lists."""

    columns: slice
    postings: sparse.csr_array  # [terms, targets]
    targets: np.ndarray  # catalogue rows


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
        changed, item_count = change.rows, change.item_count
        encoded = self.terms.encode(change.cells)
        matrix = patch(self.matrix, changed, encoded, item_count + 1, item_count)
        searched = Patched.of(matrix)
        places = grown(self.links.rows, item_count + 1, item_count)  # of each item's links in the tables
        is_source = np.asarray(places) != BLANK
        is_source[changed] = True
        is_new = change.counts < FEW_EVENTS
        is_used = np.bincount(encoded.indices, minlength=encoded.shape[1]) > 0  # [terms]

        own, offers = self._lists_at(np.full(len(changed), BLANK)), []
        for columns, is_target, is_offered in (
            (TO_ANY, is_source, ~is_new[changed]),
            (TO_NEW, is_new, is_new[changed]),
        ):
            of_targets = _without_common(holders(searched, is_used, is_target, MOST_SHARED + 1))
            own.admit(columns, encoded, of_targets, changed)
            of_offered = _without_common(postings_of(encoded[is_offered]))
            if item_count > LARGE:  # a term that is common in the catalogue would lead to most of it
                of_offered = only_terms(of_offered, np.diff(of_targets.indptr) > 0)
            offers.append(Offer(columns, of_offered, changed[is_offered]))
        their_places, theirs = self._revised_lists(searched, np.asarray(places), changed, offers)

        own_places = places[changed]
        lack_place = own_places == BLANK
        own_places[lack_place] = len(self.links.targets) - 1 + np.arange(np.count_nonzero(lack_place))
        size = len(self.links.targets) + int(np.count_nonzero(lack_place))
        rewritten = np.r_[own_places, their_places]
        targets = np.vstack([own.targets, theirs.targets])
        strengths = np.vstack([own.strengths, theirs.strengths])
        links = Links(
            rows=patch(places, changed, own_places, item_count + 1, item_count),
            targets=patch(self.links.targets, rewritten, targets, size, item_count),
            strengths=patch(self.links.strengths, rewritten, strengths, size, item_count),
            channels=self.links.channels,
        )
        return replace(self, matrix=matrix, links=links)

    def _revised_lists(
        self, matrix: Patched, places: np.ndarray, changed: np.ndarray, offers: list[Offer]
    ) -> tuple[np.ndarray, LinkLists]:
        """The places and lists of the other items that gain or lose a link to a changed one."""
        is_changed = np.zeros(len(places), bool)
        is_changed[changed] = True
        is_offered = np.any([np.diff(offer.postings.indptr) for offer in offers], 0)  # [terms]
        sharing = holders(matrix, is_offered, (places != BLANK) & ~is_changed, len(places))
        shape = sharing.shape[0], len(self.links.targets)
        by_place = sparse.csr_array((sharing.data, places[sharing.indices], sharing.indptr), shape).T.tocsr()

        is_affected = np.diff(by_place.indptr) > 0
        is_affected |= Patched.of(self.links.targets).map(lambda part: _holds_any(part, is_changed))
        is_affected[places[changed]] = False
        affected = np.flatnonzero(is_affected)

        old = self._lists_at(affected)
        outdated = is_changed[old.targets]
        new = LinkLists(np.where(outdated, BLANK, old.targets), np.where(outdated, 0, old.strengths))
        described, none = by_place[affected], np.full(len(affected), BLANK)
        for offer in offers:
            new.admit(offer.columns, described, offer.postings, none, offer.targets)
        differ = ((new.targets != old.targets) | outdated).any(1)
        return affected[differ], LinkLists(new.targets[differ], new.strengths[differ])

    def _lists_at(self, places: np.ndarray) -> LinkLists:
        return LinkLists(self.links.targets[places], self.links.strengths[places])

    def _link(self, sources: np.ndarray, targets: np.ndarray, columns: slice) -> None:
        links, places = self.links, self.links.rows[sources]
        lists, postings = self._lists_at(places), _without_common(postings_of(self.matrix[targets]))
        lists.admit(columns, self.matrix[sources], postings, sources, targets)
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


def _without_common(postings: sparse.csr_array) -> sparse.csr_array:
    return only_terms(postings, np.diff(postings.indptr) <= MOST_SHARED)


@compiled
def _holds_any(targets: np.ndarray, is_sought: np.ndarray) -> np.ndarray:
    """bool [lists]"""
    found = np.zeros(len(targets), np.bool_)
    for place in range(len(targets)):
        for target in targets[place]:
            found[place] |= is_sought[target]
    return found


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
