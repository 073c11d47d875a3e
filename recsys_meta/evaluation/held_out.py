"""Scores a stored model on other data, leaving out whatever it has seen.

A model's held-out scorer learned from its dataset's training period and was stopped and calibrated on the
validation period. So an episode counts only if its query is dated after both, or if its user is named
and that dataset shows that they rated none of its query's items in them. Where both can be checked, both are.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ConfigDict, Field, FiniteFloat

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.episodes import Episodes
from recsys_meta.data.features import Vocabulary
from recsys_meta.data.history import History
from recsys_meta.errors import UserError
from recsys_meta.inference.history.reader import HistoryReader, User
from recsys_meta.inference.recommender import Recommender
from recsys_meta.metrics.formulas import owners
from recsys_meta.metrics.report import NO_USERS, Report, report_on
from recsys_meta.schema import ITEM_ID, TIMESTAMP, USER_ID, Period, Scale, field_name
from recsys_meta.storage import Record

MOST_SUPPORT = 1_000  # ratings in one posted episode


class PostedRating(Record):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    item_id: str
    rating: FiniteFloat | None = None  # left out for purchases or clicks
    timestamp: datetime | None = None  # UTC unless it names a zone


class PostedEpisode(Record):
    """The model adapts to the support and is scored on the query."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    user_id: str | None = None
    profile: dict[str, Any] = {}
    support: list[PostedRating] = Field([], max_length=MOST_SUPPORT, fail_fast=True)
    query: list[PostedRating] = Field(min_length=1, fail_fast=True)


class Origin(NamedTuple):
    """What is known of where episodes come from."""

    user_ids: pa.Array  # [episodes]; null where unknown
    starts: np.ndarray  # datetime64 [episodes]: of the earliest query rating; NaT where unknown


def evaluate_dataset(model: Recommender, dataset: Dataset, trained_on: Dataset | None = None) -> Report:
    """On the dataset's test users. `trained_on` is the model's own dataset, if it is still at hand."""
    own = model.card.dataset
    if dataset.manifest.hash == own.hash:
        return Report.model_validate(model.card.report)
    if (theirs := _ends(dataset.manifest.scale)) != (ours := _ends(own.scale)):
        raise UserError(f"the model knows {ours}, and this dataset has {theirs}", "dataset")
    table = dataset.episodes.filter(dataset.episodes["period"].to_numpy() == Period.TEST)
    users = dataset.users.take(table["user"])
    episodes = Episodes.of(dataset, Period.TEST, Vocabulary())
    rows = np.array([model.catalogue.rows.get(item, BLANK) for item in dataset.items[ITEM_ID].to_pylist()])
    items, vocabulary = rows[episodes.support.items], model.held_out.codebook.user_vocabulary
    profiles = np.array([_profile(vocabulary, user) for user in users.to_pylist()], np.int64)
    support = History.of(items, episodes.support.ratings, profiles)
    episodes = Episodes(
        support, rows[episodes.query_items], episodes.query_ratings, episodes.offsets, episodes.warm
    )
    starts = dataset.ratings[TIMESTAMP].to_numpy()[table["start"].to_numpy() + dataset.manifest.support]
    return _evaluate(model, episodes, Origin(users[USER_ID].combine_chunks(), starts), trained_on, "dataset")


def evaluate_episodes(
    model: Recommender, episodes: Sequence[PostedEpisode], trained_on: Dataset | None = None
) -> Report:
    """`trained_on` is the model's own dataset, if it is still at hand."""
    if not episodes:
        raise UserError("give at least one episode", "episodes")
    scorer = model.held_out
    reader = HistoryReader(
        model.card.dataset, model.catalogue, scorer.codebook.user_vocabulary, scorer.reading
    )
    users, queries = zip(
        *(_read(model, reader, episode, at) for at, episode in enumerate(episodes)), strict=True
    )
    arrays = Episodes(
        support=reader.read(users).support,
        query_items=np.array([model.catalogue.rows.get(item, BLANK) for query in queries for item in query]),
        query_ratings=np.array([rating for query in queries for rating in query.values()], np.float32),
        offsets=np.cumsum([0, *map(len, queries)]),
        warm=np.zeros(len(episodes), bool),
    )
    starts = [np.min([_instant(rating.timestamp) for rating in episode.query]) for episode in episodes]
    origin = Origin(pa.array([episode.user_id for episode in episodes], pa.string()), np.array(starts))
    return _evaluate(model, arrays, origin, trained_on, "episodes")


def _read(
    model: Recommender, reader: HistoryReader, episode: PostedEpisode, at: int
) -> tuple[User, dict[str, float]]:
    try:
        support, query = (
            {
                model.catalogue.own_id(item_id, "episodes"): rating
                for item_id, rating, *_ in reader.events.read([(r.item_id, r.rating) for r in ratings])[0]
            }
            for ratings in (episode.support, episode.query)
        )
    except UserError as error:
        raise UserError(f"episode {at}: {error}", "episodes") from None
    if both := sorted(support.keys() & query.keys()):
        raise UserError(
            f"episode {at} has item {both[0]!r} in its support and its query: keep one", "episodes"
        )
    profile = np.array(_profile(model.held_out.codebook.user_vocabulary, episode.profile), np.int64)
    return reader.user(support)._replace(profile=profile), query


def _profile(vocabulary: Vocabulary, given: dict[str, Any]) -> list[int]:
    """Fields that the model lacks are passed over."""
    names = {field_name(codes.field.name): codes.field.name for codes in vocabulary.fields}
    return vocabulary.encode({names.get(field_name(name), name): value for name, value in given.items()})


def _evaluate(
    model: Recommender, episodes: Episodes, origin: Origin, trained_on: Dataset | None, field: str
) -> Report:
    own = model.card.dataset
    if not len(episodes):
        raise UserError(NO_USERS.format("test"), field)
    if (episodes.query_items == BLANK).all():
        raise UserError("the model knows none of the queries' items: use the item ids of its dataset", field)
    cut = _instant(own.cuts[1] if own.cuts else None)
    dated, seen = ~np.isnat(origin.starts) & ~np.isnat(cut), origin.starts <= cut
    named = np.zeros(len(episodes), bool)
    if trained_on is not None and trained_on.manifest.hash == own.hash:
        users = pc.index_in(origin.user_ids, trained_on.users[USER_ID]).fill_null(-1).to_numpy()
        named, seen = np.array(origin.user_ids.is_valid()), seen | _rated_before(trained_on, users, episodes)
        trained = trained_on.episodes["period"].to_numpy() == Period.TRAIN
        episodes = replace(episodes, warm=np.isin(users, trained_on.episodes["user"].to_numpy()[trained]))
    if not (dated | named).all():
        raise UserError(_cannot_know(model), field)
    if seen.all():
        raise UserError(f"the model may have seen every one of these queries: {_seen_means(model)}", field)

    episodes = episodes.select(np.flatnonzero(~seen))
    notes = []
    if seen.any():
        notes.append(f"{seen.sum():,} of {len(seen):,} episodes were left out: {_seen_means(model)}.")
    if not (dated & named).all():
        notes.append(
            "Some episodes could be checked by date only, or by user id only: "
            "ratings that the model saw under another date or id would go unnoticed."
        )
    if unknown := (episodes.query_items == BLANK).sum():
        notes.append(
            f"{unknown:,} of {len(episodes.query_items):,} query ratings are of items unknown to the model."
        )
    report, _ = report_on(model.held_out, episodes, rehearses=model.card.report.get("rehearsed") is not None)
    return report.model_copy(update={"notes": (*report.notes, *notes)})


def _rated_before(trained_on: Dataset, users: np.ndarray, episodes: Episodes) -> np.ndarray:
    """bool [episodes]: the user, a row of `trained_on` or -1, rated a query item before the test period."""
    user, item, period = (trained_on.ratings[name].to_numpy() for name in ("user", "item", "period"))
    early = (period < Period.TEST) & np.isin(user, users)
    owner = owners(episodes.offsets)
    span = len(trained_on.items) + 1  # makes one number of a user and an item
    asked = users[owner].astype(np.int64) * span + episodes.query_items
    repeated = np.isin(asked, user[early].astype(np.int64) * span + item[early])
    return np.bincount(owner, repeated) > 0


def _instant(time: datetime | None) -> np.datetime64:
    if time is None:
        return np.datetime64("NaT", "us")
    offset = np.timedelta64(time.utcoffset() or 0, "us")
    return np.datetime64(time.replace(tzinfo=None), "us") - offset


def _ends(scale: Scale | None) -> str:
    return f"ratings from {scale.low:g} to {scale.high:g}" if scale else "only likes"


def _seen_means(model: Recommender) -> str:
    cuts = model.card.dataset.cuts
    early = (
        f"is dated up to {cuts[1]:%Y-%m-%d %H:%M:%S} UTC, where its test period starts, or " if cuts else ""
    )
    return f"each has a rating that {early}repeats a user and item that it learned from"


def _cannot_know(model: Recommender) -> str:
    own = model.card.dataset
    by_date = "give every query rating a timestamp, or " if own.cuts else ""
    return (
        f"it cannot be known whether the model was trained on these ratings: {by_date}give every episode "
        f"a user_id, to be looked up in the dataset {own.name!r}, which must be stored as it was in training"
    )
