"""Scores lists that another system made, on the cases of a backtest."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.dataset import Dataset
from recsys_meta.errors import UserError
from recsys_meta.metrics.backtest import TOP, Backtest, BacktestReport, Case, ndcg
from recsys_meta.schema import ITEM_ID, USER_ID

FALLBACK = 1_000  # the length of the list for users who have none


class GivenLists:
    """A user without a list gets the rows that name no user or, without any, the items listed most often.

    Args:
        lists: The text columns user_id and item_id, with each user's best item first.
        dataset: Whose users and items they are.

    Example:
        compare(dataset, ["ease"], lists={"today": GivenLists(table, dataset)})
    """

    def __init__(self, lists: pa.Table, dataset: Dataset) -> None:
        if dataset.manifest.cuts is None:
            raise UserError("lists are scored on what users did next, and this dataset has no times", "lists")
        users, items = (
            pc.index_in(lists[name], known[name].combine_chunks()).fill_null(BLANK).to_numpy()
            for name, known in [(USER_ID, dataset.users), (ITEM_ID, dataset.items)]
        )
        for_all = lists[USER_ID].is_null().to_numpy()
        for name, unknown in [(ITEM_ID, items == BLANK), (USER_ID, users[~for_all] == BLANK)]:
            if len(unknown) and unknown.all():
                example = lists[name].drop_null()[:1].to_pylist()
                raise UserError(f"the dataset has no {name} of these lists, such as {example}", "lists")
        order = np.argsort(users, kind="stable")
        self._users = users[order]
        self._items = items[order]
        self._unknown = (items == BLANK).mean()  # the share of listed items that the dataset lacks
        _, self._cut = dataset.manifest.cuts  # where the test period starts
        counts = np.bincount(items[items != BLANK])
        often = np.argsort(-counts, kind="stable")[: min(FALLBACK, np.count_nonzero(counts))]
        self._fallback = items[for_all] if for_all.any() else often

    def ndcg(self, backtest: Backtest, report: BacktestReport) -> dict[str, float]:
        """By group, on the very users of the report."""
        return {
            group: float(
                np.mean([self._score(backtest, group, case) for case in backtest.cases[group][:users]])
            )
            for group, users in report.users.items()
        }

    def notes(self, dataset: Dataset) -> Iterator[str]:
        """What a reader needs, to judge whether the comparison is fair."""
        yield (
            f"These lists must be as they were on {self._cut:%Y-%m-%d %H:%M} UTC. Later ones know the "
            "answers, or leave them out as already bought."
        )
        if self._users[-1] != BLANK and (backtest := Backtest.of(dataset)):
            users = np.unique([case.user for cases in backtest.cases.values() for case in cases])
            own = np.isin(users, self._users).sum()
            yield f"{own:,} of the backtest's {len(users):,} users have a list. The others get a common one."
        if self._unknown:
            yield f"The dataset lacks {self._unknown:.0%} of the listed items. They count as misses."

    def _score(self, backtest: Backtest, group: str, case: Case) -> float:
        """As for a model, items that cannot be hits in this group are taken out before the top is cut."""
        start, stop = self._users.searchsorted([case.user, case.user + 1])
        own = self._items[start:stop]
        items = own if len(own) else self._fallback
        earlier = backtest.log.items[backtest.log.offsets[case.user] : case.stop]
        _, first_places = np.unique(items, return_index=True)
        kept = items == BLANK  # each unknown item takes up a place
        kept[first_places] = True
        if group != "again":
            kept &= ~np.isin(items, earlier)
        if group == "new_items":
            kept &= backtest.is_new[items] & (items != BLANK)
        top = np.r_[items[kept], np.full(TOP, BLANK)][:TOP]
        return ndcg(top[None], [case])[0]
