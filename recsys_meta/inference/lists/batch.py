"""What the stages work on: checked requests, in batches that share a pass through the model."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from recsys_meta.data.arrays import Taste
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.history.reader import Histories, User
from recsys_meta.inference.lists.candidates import Eligible
from recsys_meta.inference.lists.similarity import Similarity
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.request import Request

if TYPE_CHECKING:
    from recsys_meta.inference.lists.sources.base import Source


@dataclass(slots=True)
class Query:
    """A request that has been checked, with its ids turned into catalogue rows."""

    request: Request
    source: "Source"
    user: User
    items: list[int]  # the rows of the request's `item_ids`
    excluded: list[int]  # rows that the request rules out, beside those that the history hides
    allowed: np.ndarray | None  # bool [items]: those on offer that pass the filters; None for all
    by_rating: bool  # whether the model's scores are predicted ratings


@dataclass
class Batch:
    """Queries of one source, with the same `k` and the same kind of score."""

    queries: list[Query]
    histories: Histories
    scorer: Scorer
    catalogue: Catalogue
    similarity: Similarity

    @property
    def by_rating(self) -> bool:
        return self.queries[0].by_rating

    @cached_property
    def taste(self) -> Taste:
        """The model adapts only if a stage asks for this."""
        return self.scorer.adapt(self.histories.support, self.queries[0].request.rehearsed)

    @cached_property
    def eligible(self) -> list[Eligible]:
        return [
            Eligible(np.concatenate([hidden, query.excluded]) if query.excluded else hidden, query.allowed)
            for query, hidden in zip(self.queries, self.histories.hidden, strict=True)
        ]
