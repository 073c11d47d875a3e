"""What speaks against new data, beside that which is live. `etl`, `train` and `nightly` ask."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from recsys_meta.data.dataset import Dataset
from recsys_meta.data.posted import doubled
from recsys_meta.data.soundness import breaks, lost_history, shrinkage
from recsys_meta.errors import UserError
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.catalogue.changes import Changes
from recsys_meta.inference.catalogue.filter_check import filter_breaks
from recsys_meta.methods import STARTER
from recsys_meta.schema import Manifest
from recsys_store.home import Home
from recsys_store.tables import ModelVersion


def live_versions(home: Home, dataset: str) -> list[ModelVersion]:
    return [version for version in home.models.all() if version.live and version.dataset == dataset]


def is_starting(version: ModelVersion) -> bool:
    """Whether it is the starter that a dataset began with, which is no measure for new data."""
    return version.method == STARTER and version.name == version.dataset


def against_training(home: Home, data: Dataset, live: Sequence[ModelVersion]) -> list[str]:
    """The measure is what the live versions learned from: the current dataset may be a bad one."""
    reasons: list[str] = []
    for old in _learned_from(home, data, live):
        reasons += shrinkage(data, old)
        if isinstance(old, Dataset):
            reasons += [*breaks(data, old), *doubled(data, old), *against_placements(home, data, old, live)]
        reasons += against_filter(home, data, old if isinstance(old, Dataset) else data)
    return list(dict.fromkeys(reasons))


def against_replacing(home: Home, data: Dataset) -> list[str]:
    """Known users' histories come from the current dataset at once, so it must not lose or double them."""
    reasons: list[str] = []
    for old in _learned_from(home, data, live_versions(home, data.manifest.name)):
        reasons += shrinkage(data, old)
        if isinstance(old, Dataset):
            reasons += [*lost_history(data, old), *doubled(data, old)]
    return list(dict.fromkeys(reasons))


def against_filter(home: Home, data: Dataset, old: Dataset) -> Iterator[str]:
    if home.items.state(data.manifest.name).filter:
        yield from filter_breaks(_offered(home, data), _offered(home, old))


def against_placements(
    home: Home, data: Dataset, old: Dataset, live: Sequence[ModelVersion]
) -> Iterator[str]:
    """A filter that is broken already holds nothing back, since one row must not stop every renewal."""
    models = [None, *(version.name for version in live)]
    filters = {
        each.name: each.stored.where
        for each in home.placements.stored(data.manifest.name)
        if each.stored and each.stored.where and each.stored.model in models
    }
    catalogues = [_offered(home, data), _offered(home, old)] if filters else []
    for name, where in filters.items():
        after, before = (catalogue.changed(Changes(where=where))[0] for catalogue in catalogues)
        if not before.filter_fault:
            yield from (f"in the placement {name}, {reason}" for reason in filter_breaks(after, before))


def _offered(home: Home, data: Dataset) -> Catalogue:
    return home.items.catalogue(data.manifest, Catalogue.of(data.manifest, data.items, data.unlisted))


def _learned_from(home: Home, data: Dataset, live: Sequence[ModelVersion]) -> Iterator[Dataset | Manifest]:
    """Each earlier dataset of the same name, or its manifest if it is gone or damaged."""
    for version in {each.dataset_hash: each for each in live if not is_starting(each)}.values():
        if version.dataset == data.manifest.name and version.dataset_hash != data.manifest.hash:
            old = None
            with suppress(UserError):
                old = home.datasets.trained_on(version)
            yield old or Manifest.model_validate(version.card["dataset"])
