"""The first stage: a request is checked against the model, and becomes a query."""

from dataclasses import dataclass

import numpy as np

from recsys_meta.errors import UserError
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.history.events import Hiding
from recsys_meta.inference.history.reader import HistoryReader, User
from recsys_meta.inference.lists.batch import Query
from recsys_meta.inference.lists.row import rule_name
from recsys_meta.inference.lists.sources.base import Source, find_source
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.request import Request
from recsys_meta.schema import Manifest

MOST_RATED = 2_000_000  # items that are ordered by predicted rating for one user
MOST_ITEM_IDS = 1_000


@dataclass(frozen=True)
class RequestChecker:
    scorer: Scorer
    catalogue: Catalogue
    dataset: Manifest
    reader: HistoryReader

    def query(self, request: Request, user: User | None = None) -> Query:
        """`user` is that of an earlier row of the same page, whose history need not be read again."""
        request.check()
        catalogue, source = self.catalogue, find_source(request.source)
        items, unknown_items = self._items(request, source)
        if user is None:
            user = self.reader.user(request.ratings, request.profile, request.now)
            if request.item_ids is not None:
                user = self.reader.followed_by(user, items, unknown_items)
        if (hiding := self._hiding(request, source)) != user.hiding:
            user = user._replace(hiding=hiding)
        exclude = [] if request.exclude is None else catalogue.own_ids(request.exclude, "exclude")
        excluded = items + [catalogue.rows[each] for each in exclude if each in catalogue.rows]
        only = None if request.only is None else catalogue.own_ids(request.only, "only")
        allowed = catalogue.allowed(only, request.where)
        by_rating = request.sort == "rating" or self.scorer.items.keys is None
        query = Query(request, source, request.k, user, items, excluded, allowed, by_rating)

        if source.keeps_all:
            self._keep_all(query, only, ruled_out={*exclude, *unknown_items})
        if (rows := source.narrow(query, self.scorer, self.dataset)) is not None:
            mask = np.zeros(len(catalogue), bool)
            mask[rows] = True
            _narrow(query, mask)
        if request.fixed_where or request.rules:
            self._add_placement(query)
        if by_rating:
            self._check_rateable(query)
        return query

    def _hiding(self, request: Request, source: Source) -> Hiding:
        if request.hide is not None:
            return self.reader.hiding(request.hide, request.repeats)
        hide = source.usually_hides(self.dataset) if request.usual_hide is None else request.usual_hide
        return self.reader.hiding(hide, request.repeats, any_kind=True)

    def _items(self, request: Request, source: Source) -> tuple[list[int], list[str]]:
        """The rows of the request's `item_ids`, and the ids that the catalogue lacks."""
        ids = [] if request.item_ids is None else self.catalogue.own_ids(request.item_ids, "item_ids")
        if not ids:
            if source.needs_items:
                raise UserError(f"the source {source.name} needs item_ids: what it goes from", "item_ids")
            return [], []
        if len(ids) > MOST_ITEM_IDS:
            raise UserError(f"give at most {MOST_ITEM_IDS:,} item_ids", "item_ids")
        rows, ids = self.catalogue.rows, list(dict.fromkeys(ids))
        return [rows[each] for each in ids if each in rows], [each for each in ids if each not in rows]

    def _keep_all(self, query: Query, only: list[str] | None, ruled_out: set[str]) -> None:
        """Makes room for all of `only`. The ids that the catalogue lacks come last, unless ruled out."""
        if only is None:
            raise UserError(f"the source {query.source.name} needs `only`: the items to put in order", "only")
        only = list(dict.fromkeys(only))
        query.unranked = [each for each in only if each not in self.catalogue.rows and each not in ruled_out]
        query.k = max(1, sum(each in self.catalogue.rows for each in only))

    def _add_placement(self, query: Query) -> None:
        """If the catalogue has lost what they name, its filter passes no item, and a rule is skipped."""
        request, catalogue = query.request, self.catalogue
        if request.fixed_where:
            try:
                _narrow(query, catalogue.filter.matching(request.fixed_where))
            except UserError as error:
                _narrow(query, np.zeros(len(catalogue), bool))
                query.unranked = []
                query.notes.append(f"where cannot be applied, so no item passes: {error}")
        for number, rule in enumerate(request.rules):
            if rule.holds_at(query.user.now):
                try:
                    rule.check(catalogue)
                    query.rules[number] = rule
                    query.excluded = query.excluded + rule.left_out(query)
                except UserError as error:
                    query.notes.append(f"{rule_name(number, rule)} cannot be applied: {error}")

    def _check_rateable(self, query: Query) -> None:
        if query.request.sort == "rating" and not query.source.scores_by_model:
            raise UserError(f"the source {query.source.name} cannot be sorted by rating", "sort")
        if self.scorer.codebook.scale is None:
            raise UserError("this model learned from purchases or clicks: sort by relevance", "sort")
        count = len(self.catalogue) if query.allowed is None else np.count_nonzero(query.allowed)
        if count > MOST_RATED and query.source.scores_by_model:
            raise UserError(
                f"{count:,} items are too many to order by predicted rating: narrow them to {MOST_RATED:,} "
                "with `where` or `only`, or sort by the ranking head of a method such as ctml-plus",
                "sort",
            )


def _narrow(query: Query, mask: np.ndarray) -> None:
    query.allowed = mask if query.allowed is None else query.allowed & mask
