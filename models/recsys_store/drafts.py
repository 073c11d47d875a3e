"""Tests drafts beside a dataset's live placements."""

from collections.abc import Iterator, Mapping
from functools import cache, partial

from recsys_meta.errors import NotFoundError
from recsys_meta.evaluation.drafts import DraftReport, DraftTester, NoOccasionError
from recsys_meta.inference.placement import Placement
from recsys_store.home import Home
from recsys_store.placements import check


def backtest_drafts(
    home: Home, dataset: str, drafts: Mapping[str, Placement]
) -> Iterator[tuple[str, DraftReport | NoOccasionError]]:
    """Each draft's report by name, as it is ready. One that no user's events suit gets that error instead.

    A name that has no live placement is set beside its source, unconfigured. Nothing is stored.

    Raises:
        UserError: A draft could not be applied, or its model's dataset is deleted or has no times.

    Example:
        dict(backtest_drafts(home, "shop", {"home": Placement.of({"diversity": 0.3})}))
    """
    find_model = cache(partial(home.models.with_live_items, dataset))
    for name, draft in drafts.items():
        check(name, draft, find_model)

    @cache
    def tester(model: str | None) -> DraftTester:
        version = home.models.of_dataset(dataset, model)
        if (trained_on := home.datasets.trained_on(version)) is None:
            raise NotFoundError(
                f"the data that {version.name} was trained on is deleted: train it again", "dataset"
            )
        return DraftTester(find_model(model), trained_on)

    stored = home.placements.all(dataset)
    for name, draft in drafts.items():
        live = stored[name].placement if name in stored else None
        live_model = find_model(live.model) if live and live.model != draft.model else None
        try:
            yield name, tester(draft.model).test(draft, live, live_model)
        except NoOccasionError as error:
            yield name, error
