"""What a placement would cost: a draft is set beside the live one, in the backtest of a model's dataset."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

import numpy as np

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.dataset import Dataset
from recsys_meta.errors import UserError
from recsys_meta.inference.history.reading import TAKEN
from recsys_meta.inference.lists.sources.base import find_source
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.placement import Placement
from recsys_meta.inference.recommender import Recommender
from recsys_meta.metrics import occasions
from recsys_meta.metrics.averages import Interval, bootstrap
from recsys_meta.metrics.backtest import Backtest
from recsys_meta.metrics.occasions import Occasion
from recsys_meta.metrics.per_user import most_ranked
from recsys_meta.schema import TITLE
from recsys_meta.storage import Record

DECOYS = 50  # beside the hits, for `rerank`; or twice its k

Recipe = Placement | dict[str, Any] | str


class NoOccasionError(UserError):
    """Nothing in the test period suits a placement's source."""


class RowFigures(Record):
    ndcg: float
    coverage: float  # the share of the items on offer that stood in any row
    short: float  # the share of the rows with fewer than k items


class RuleEffect(Record):
    """Of one rule, against the same placement without it."""

    rule: int  # its place in the draft's `rules`
    type: str
    changed: float  # the share of the slots that it filled with another item, or emptied
    ndcg_difference: Interval | None


class DraftReport(Record):
    cut: datetime
    users: int
    k: int  # of the NDCG: that of the longer row
    live: RowFigures
    draft: RowFigures
    ndcg_difference: Interval | None  # the draft's less the live one's, paired by user. None for one user
    changed: float  # the share of the slots in which the two differ
    rules: list[RuleEffect]
    notes: list[str]


class DraftTester:
    """Replays a dataset's test period, with the weights that learned from its training period alone.

    Args:
        model: As it is served. The attributes, filter and withdrawals of its catalogue apply.
        dataset: The very one that it was trained on.

    Raises:
        UserError: The dataset is another, or is not split in time.

    Example:
        DraftTester(model, dataset).test({"rules": [{"type": "cap", "field": "brand", "most": 2}]})
    """

    def __init__(self, model: Recommender, dataset: Dataset) -> None:
        if (backtest := Backtest.of(dataset)) is None:
            raise UserError(
                f"testing a placement replays what users did next, and the dataset {dataset.manifest.name} "
                "is not split in time: make it from events with times",
                "dataset",
            )
        self._backtest, self._catalogue, self._dataset = backtest, model.catalogue, dataset.manifest
        self._reader = model.pipeline.reader
        self._scorer = self._held_out(model)
        offered = model.catalogue.allowed()
        self._offered = np.ones(len(model.catalogue), bool) if offered is None else offered

    def test(
        self, draft: Recipe, live: Recipe | None = None, live_model: Recommender | None = None
    ) -> DraftReport:
        """Both rows for the same users at the same moments. Every rule counts as in force.

        Args:
            draft: A `Placement`, or its JSON as a dict.
            live: By default the draft's source with the draft's `k`, and nothing else.
            live_model: The one that answers for `live`, if that is another of the same dataset.

        Raises:
            UserError: The draft names what the catalogue lacks, or no user of the test period suits it.
        """
        new = Placement.of(draft)
        old = Placement(source=new.source, k=new.k) if live is None else Placement.of(live)
        for fault in new.faults(self._catalogue, self._dataset):
            raise fault
        live_scorer = self._held_out(live_model) if live_model else self._scorer
        asked = self._occasions([new, old])
        k = max(new.k, old.k)
        ndcg = partial(_ndcg, asked=asked, k=k)

        @cache
        def rows_with(rules: tuple[int, ...]) -> np.ndarray:
            placement = new.model_copy(update={"rules": [new.rules[at] for at in rules]})
            return self._rows(placement, self._scorer, asked)

        effects = []
        for number, rule in enumerate(new.rules):
            beside = tuple(at for at, other in enumerate(new.rules) if other.overlaps(rule))
            with_it, without = rows_with(beside), rows_with(tuple(at for at in beside if at != number))
            changed, difference = _changed(with_it, without), _interval(ndcg(with_it) - ndcg(without))
            effects.append(
                RuleEffect(rule=number, type=rule.type, changed=changed, ndcg_difference=difference)
            )

        new_rows = rows_with(tuple(range(len(new.rules))))
        old_rows = self._rows(old, live_scorer, asked)
        return DraftReport(
            cut=datetime.fromtimestamp(self._backtest.cut, UTC),
            users=len(asked),
            k=k,
            live=self._figures(old_rows, ndcg(old_rows)),
            draft=self._figures(new_rows, ndcg(new_rows)),
            ndcg_difference=_interval(ndcg(new_rows) - ndcg(old_rows)),
            changed=_changed(new_rows, old_rows),
            rules=effects,
            notes=list(self._notes(new, old, asked)),
        )

    def _held_out(self, model: Recommender) -> Scorer:
        """With the items that were added since, so that a rule can name one."""
        if model.card.dataset.hash != self._dataset.hash:
            raise UserError("a model can be tested only on the very dataset that it was trained on", "model")
        trained, today = self._backtest.catalogue, self._catalogue
        added = np.arange(len(trained), len(today))
        described = dict(
            zip(today.ids.take(added), today.cells(added, [TITLE, *today.described]), strict=True)
        )
        scorer = model.held_out
        return Recommender(model.card, trained, scorer, lambda: scorer).with_items(described).scorer

    def _occasions(self, placements: Sequence[Placement]) -> list[Occasion]:
        """Those that suit all of them. Only what is on offer today is a hit."""
        sources = [placement.source for placement in placements]
        found = occasions.suiting(sources, self._backtest, any(map(self._lists_taken_items, placements)))
        asked = []
        for occasion in found[: most_ranked(self._scorer)]:
            if len(hits := occasion.case.hits[self._offered[occasion.case.hits]]):
                asked.append(occasion._replace(case=occasion.case._replace(hits=hits)))
        if not asked:
            raise NoOccasionError(
                f"the source {sources[0]} cannot be tested: in the test period no user did what it "
                "predicts, or too few took an item again",
                "source",
            )
        if any(find_source(source).keeps_all for source in sources):
            decoys = max(DECOYS, *(2 * placement.k for placement in placements))
            return occasions.among_decoys(self._backtest, asked, decoys, self._offered)
        return asked

    def _lists_taken_items(self, placement: Placement) -> bool:
        usual = find_source(placement.source).usually_hides(self._dataset)
        hiding = self._reader.hiding(usual if placement.hide is None else placement.hide, repeats=False)
        return not hiding.roles & TAKEN and not hiding.labels

    def _rows(self, placement: Placement, scorer: Scorer, asked: list[Occasion]) -> np.ndarray:
        """[occasions, its k] of catalogue rows or BLANK."""
        timeless = [rule.model_copy(update={"starts": None, "until": None}) for rule in placement.rules]
        recipe, ids = placement.model_copy(update={"rules": timeless}), self._catalogue.ids
        requests = []
        for case, items, only in asked:
            moment = self._backtest.request(case, scorer)
            request = recipe.request(
                moment.ratings,
                profile=moment.profile,
                now=moment.now,
                item_ids=ids.take(items).tolist() or None,
                only=None if only is None else ids.take(only).tolist(),
                predict=False,
                reasons=False,
            )
            request.k = max(request.k, recipe.k)
            requests.append(request)
        cases = [occasion.case for occasion in asked]
        return self._backtest.replay(scorer, self._catalogue, cases, requests, live=True)[:, : recipe.k]

    def _figures(self, rows: np.ndarray, ndcg: np.ndarray) -> RowFigures:
        return RowFigures(
            ndcg=ndcg.mean(),
            coverage=len(np.unique(rows[rows != BLANK])) / self._catalogue.offered,
            short=(rows == BLANK).any(1).mean(),
        )

    def _notes(self, new: Placement, old: Placement, asked: list[Occasion]) -> Iterator[str]:
        broken = list(old.faults(self._catalogue, self._dataset))
        for fault in broken:
            yield f"The live placement no longer fits the catalogue: {fault}"
        hits = np.concatenate([occasion.case.hits for occasion in asked])
        for name, where in ("draft", new.where), ("live placement", None if broken else old.where):
            if where:
                ruled_out = 1 - self._catalogue.filter.matching(where)[hits].mean()
                yield (
                    f"The {name}'s filter rules out {ruled_out:.0%} of what users took. It reads today's "
                    "values: an item that is out of stock now was on sale then, so such a filter costs "
                    "more here than it will live."
                )
        if gone := len(self._offered) - self._catalogue.offered:
            yield f"Items that are withdrawn or filtered out today are neither listed nor hits: {gone:,}."
        if added := len(self._offered) - len(self._backtest.is_new):
            yield f"Items added since the dataset can take a slot, but are no hits: {added:,}."
        rules = [*new.rules, *old.rules]
        if any(rule.impression_days for rule in rules):
            yield "A dataset holds no impressions, so what `fatigue` costs is not measured."
        if any(rule.reads_showings for rule in rules):
            yield "`explore` is tested as on its first day: this is what its slots cost, not what they find."
        if any(rule.starts or rule.until for rule in rules):
            yield "Rules with `from` or `until` were tested as if in force."


def _ndcg(rows: np.ndarray, asked: list[Occasion], k: int) -> np.ndarray:
    """[occasions]: the NDCG@k of rows of up to k items."""
    discounts = 1 / np.log2(np.arange(k) + 2)
    hits = [occasion.case.hits for occasion in asked]
    is_hit = np.array([np.isin(row, own) for row, own in zip(rows, hits, strict=True)])
    best = discounts.cumsum()[[min(len(own), k) - 1 for own in hits]]
    return is_hit @ discounts[: rows.shape[1]] / best


def _changed(first: np.ndarray, second: np.ndarray) -> float:
    """The share of the slots whose item the other row lacks. An item that only moved changes none."""
    changed = 0
    for one, other in zip(first.tolist(), second.tolist(), strict=True):
        ours, theirs = set(one) - {BLANK}, set(other) - {BLANK}
        changed += max(len(ours - theirs), len(theirs - ours))
    return changed / max(first.size, second.size)


def _interval(differences: np.ndarray) -> Interval | None:
    return bootstrap(differences[None])[0]
