"""What the stages work on: checked requests, in batches that share a pass through the model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from recsys_meta.data.arrays import Taste
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.history.reader import Histories, User
from recsys_meta.inference.history.recorded import is_impression
from recsys_meta.inference.lists.candidates import Eligibility
from recsys_meta.inference.lists.deeds import Deeds
from recsys_meta.inference.lists.kept_tastes import tastes_of
from recsys_meta.inference.lists.similarity import Similarity
from recsys_meta.inference.model.bounds import Bounds
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.request import Request
from recsys_meta.once import once
from recsys_meta.schema import Manifest

if TYPE_CHECKING:
    from recsys_meta.inference.lists.rules.base import Rule
    from recsys_meta.inference.lists.sources.base import Source


@dataclass(slots=True)
class Query:
    """A request that has been checked, with its ids turned into catalogue rows."""

    request: Request
    source: "Source"
    k: int
    user: User  # their history ends with an event for each of `items`
    items: list[int]  # the rows of the request's `item_ids`
    excluded: list[int]  # rows that the request rules out, beside those that the history hides
    allowed: np.ndarray | None  # bool [items]: those on offer that pass the filters; None for all
    by_rating: bool  # whether the model's scores are predicted ratings
    # The rules that hold now, by their place in the request.
    rules: dict[int, "Rule"] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # on filters and rules that could not be applied
    # For `rerank`: the ids in `only` that the catalogue lacks. They are listed last.
    unranked: list[str] = field(default_factory=list)

    @property
    def has_history(self) -> bool:
        """Whether any event counts, beside those for the request's `item_ids`."""
        counts = self.user.has_happened & ~is_impression(self.user.history.events)
        return int(np.count_nonzero(counts)) > len(self.items)


@dataclass
class AdaptedUsers:
    """The model's work for some users, done when a stage first asks for it. The rows of a page share it."""

    scorer: Scorer
    histories: Histories
    users: Sequence[User]  # whose histories they are; none for those of a crowd
    rehearsed: bool
    is_shared: bool = False  # by the rows of a page: then scores are kept, and each row gets a copy
    deeds: dict[int, Deeds] = field(default_factory=dict)  # by user, of those whose reasons needed them

    @once
    def taste(self) -> Taste:
        return tastes_of(self.scorer, self.users, self.histories.support, self.rehearsed)

    def bounds(self) -> Bounds:
        """Of the model's score of every item, in an array that the caller may change."""
        return self._bounds.copy() if self.is_shared else self.scorer.bounds(self.taste)

    def ratings(self) -> np.ndarray:
        """[users, items]: likewise, the predicted ratings."""
        return self._ratings.copy() if self.is_shared else self.scorer.rate(self.taste)

    @once
    def _bounds(self) -> Bounds:
        return self.scorer.bounds(self.taste)

    @once
    def _ratings(self) -> np.ndarray:
        return self.scorer.rate(self.taste)


@dataclass
class Batch:
    """Queries of one source, with the same `k` and the same kind of score."""

    queries: list[Query]
    users: AdaptedUsers
    catalogue: Catalogue
    dataset: Manifest
    similarity: Similarity

    @property
    def scorer(self) -> Scorer:
        return self.users.scorer

    @property
    def histories(self) -> Histories:
        return self.users.histories

    @property
    def taste(self) -> Taste:
        return self.users.taste

    @property
    def by_rating(self) -> bool:
        return self.queries[0].by_rating

    @once
    def eligible(self) -> Eligibility:
        hidden = self.histories.hidden.extended([query.excluded for query in self.queries])
        return Eligibility(hidden, [query.allowed for query in self.queries])
