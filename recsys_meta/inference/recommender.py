"""A trained model that answers by item id."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import pyarrow as pa

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.stream import Stream
from recsys_meta.errors import UserError
from recsys_meta.inference.answer import Answer, Item
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.inference.catalogue.changes import Changes, read_changes, read_removal
from recsys_meta.inference.catalogue.search import search
from recsys_meta.inference.history.crowd import read_crowd
from recsys_meta.inference.history.posted import as_records
from recsys_meta.inference.lists.crowds import users_a_part, whole_table
from recsys_meta.inference.lists.pipeline import Pipeline
from recsys_meta.inference.lists.questions import Interviewer, Strategy
from recsys_meta.inference.lists.reasons import is_new
from recsys_meta.inference.model.card import ModelCard
from recsys_meta.inference.model.folder import read_model, write_model
from recsys_meta.inference.model.indexing import with_index
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.placement import Placement
from recsys_meta.inference.request import (
    ADAPTATIONS,
    MOST_STUDIED,
    Adaptation,
    ItemId,
    ItemIds,
    Ratings,
    Request,
    Time,
    check_choice,
    check_k,
)
from recsys_meta.inference.signals.base import Signal
from recsys_meta.inference.signatures import with_arguments_of
from recsys_meta.schema import ITEM_ID, TITLE


class Recommender:
    """Adapts to a user's ratings on each call and keeps nothing of them, so threads may share it.

    Ratings are {item id: rating}, (item id, rating) pairs of which the last wins, the ids of liked items, or
    events: dicts or a table with `item_id` and any of `rating`, `timestamp`, `event` and `amount`.
    """

    def __init__(
        self, card: ModelCard, catalogue: Catalogue, scorer: Scorer, held_out: Callable[[], Scorer]
    ) -> None:
        self.card, self.catalogue, self.scorer, self._held_out = card, catalogue, scorer, held_out
        self.pipeline = Pipeline(scorer, catalogue, card.dataset)

    def __repr__(self) -> str:
        return f"Recommender({self.card.method} on {self.card.dataset.name}, {len(self.catalogue):,} items)"

    @classmethod
    def build(
        cls, card: ModelCard, items: pa.Table, scorer: Scorer, held_out: Scorer, withdrawn: Iterable[str] = ()
    ) -> Self:
        served = with_index(scorer)
        held_out = served if held_out is scorer else held_out
        return cls(card, Catalogue.of(card.dataset, items, withdrawn), served, lambda: held_out)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Open a model that `save` wrote.

        Raises:
            UserError: The folder is no model, is damaged, or is from a newer release.

        Example:
            model = Recommender.load("my-model")
        """
        return cls(*read_model(Path(folder).resolve()))

    def save(self, folder: str | Path) -> None:
        """Write the model, whole or not at all. Only an earlier model or an empty folder is replaced.

        Example:
            train(dataset).save("my-model")
        """
        write_model(Path(folder), self.card, self.catalogue, self.scorer, self._held_out)

    @property
    def held_out(self) -> Scorer:
        """The scorer that saw only the training period. It is read when first needed."""
        return self._held_out()

    @with_arguments_of(Request)
    def recommend(self, request: Request) -> Answer:
        """The k best items that the user has not taken, or as many as pass the filters.

        It takes the arguments of a `Request`: the user's ratings, in any of the forms that this class
        describes, then `k` and the other options.

        Returns:
            Items with `item_id`, `title` and `score` and, with ratings, the figures of `predict`.

        Example:
            model.recommend({"1": 5, "260": 2}, k=5, where={"genres": ["Comedy"], "year": {"min": 1990}})
        """
        return self.pipeline.answer(request)

    def recommend_many(self, requests: Sequence[Request]) -> list[Answer | UserError]:
        """Lists for many users, in shared passes through the model.

        Args:
            requests: Each holds the arguments of `recommend`.

        Returns:
            An answer for each request, in order. A bad request gets its error in that place.

        Example:
            first, second = model.recommend_many([Request({"1": 5}), Request(["2"], k=3)])
        """
        return self.pipeline.answer_many(requests)

    def recommend_table(self, events: Any, k: int = 10, **options: Any) -> pa.Table:
        """Lists for all users in a table of events, on every core. It is the quickest way for many.

        Args:
            events: A pandas or Arrow table with `user_id`, `item_id`, and any other columns of an event.
            k, options: As for `recommend`, for every user.

        Returns:
            A row for each user and listed item: `user_id`, `rank`, an answer's columns, and `personalized`.

        Example:
            model.recommend_table(ratings, k=5).to_pandas()
        """
        request = Request(k=k, **options)
        request.check()
        crowd = read_crowd(events, self.pipeline.reader.events, self.catalogue)
        return whole_table(self.pipeline, request, crowd.in_parts(users_a_part(request)))

    def lists(
        self, placements: Sequence[Placement | dict[str, Any] | str], ratings: Ratings = (), **options: Any
    ) -> list[Answer]:
        """The rows of one page for one user. No item stands in two of them.

        Args:
            placements: Each is a `Placement`, its JSON as a dict, or the name of a source.
            ratings, options: As for `recommend`, for every row. `item_ids` are what the page is about.

        Returns:
            An answer for each placement, with a `reason` for each item. `rule_notes` say what gave way.

        Raises:
            UserError: A placement names a field or an item that the catalogue lacks.

        Example:
            similar, mine = model.lists(["similar", {"k": 4, "diversity": 0.3}], {"1": 5}, item_ids=["7"])
        """
        recipes = [Placement.of(placement) for placement in placements]
        for recipe in recipes:
            recipe.check(self.catalogue, self.card.dataset)
        # Every row reads the options, and the first would use up an iterator.
        options = {name: list(each) if isinstance(each, Iterator) else each for name, each in options.items()}
        return self.pipeline.answer_page([recipe.request(ratings, **options) for recipe in recipes])

    def predict(
        self,
        ratings: Ratings,
        item_ids: Iterable[ItemId],
        *,
        profile: Mapping[str, Any] | None = None,
        adaptation: Adaptation = "shortcut",
        now: Time | None = None,
    ) -> Answer:
        """The user's rating of each item.

        Args:
            ratings, profile, adaptation, now: As for `recommend`.
            item_ids: The items to rate. An unknown id stands for an item with no information.

        Returns:
            In order: `item_id`, `known`, `mean`, `median`, the 80% interval `low` to `high`, and `p_like`.

        Example:
            model.predict({"1": 5}, ["2", "13"])[0]["mean"]
        """
        if self.card.dataset.scale is None:
            raise UserError(
                "this model learned from purchases or clicks and predicts no rating: use recommend", "model"
            )
        check_choice(adaptation, ADAPTATIONS, "adaptation")
        user = self.pipeline.reader.user(ratings, profile, now)
        support, _, [personalized] = self.pipeline.reader.read([user])
        ids = self.catalogue.own_ids(item_ids, "item_ids")
        rows = np.array([[self.catalogue.rows.get(item_id, BLANK) for item_id in ids] or [BLANK]])
        taste = self.scorer.adapt(support, adaptation == "rehearsed")
        figures = {"known": rows != BLANK, **self.scorer.predict(taste, rows)._asdict()}
        columns = {ITEM_ID: ids} | {name: figure[0, : len(ids)].tolist() for name, figure in figures.items()}
        return Answer(columns, user.history.unknown_items, personalized, user.history.unknown_events)

    def questions(
        self,
        ratings: Ratings = (),
        k: int = 10,
        *,
        skipped: Iterable[ItemId] | None = None,
        among: Iterable[ItemId] | None = None,
        profile: Mapping[str, Any] | None = None,
        strategy: Strategy = "informative",
        now: Time | None = None,
    ) -> Answer:
        """What to ask next: items that the user is likely to know, and whose rating tells most.

        Args:
            ratings, profile, now: As for `recommend`.
            k: The number of questions.
            skipped: Ids that the user said they do not know.
            among: Ask only about these ids, which the user surely knows, such as their purchases.
            strategy: "informative", MeLU's "evidence" candidates, or "popular".

        Example:
            model.questions({"1": 5}, k=5, skipped=["2"]).item_ids
        """
        check_k(k, MOST_STUDIED)
        check_choice(strategy, get_args(Strategy), "strategy")
        user = self.pipeline.reader.user(ratings, profile, now)
        support, [hidden], [personalized] = self.pipeline.reader.read([user])
        unfamiliar = self.catalogue.mask(() if skipped is None else skipped, "skipped")
        allowed = self.catalogue.allowed(None if among is None else self.catalogue.own_ids(among, "among"))
        askable = ~unfamiliar if allowed is None else allowed & ~unfamiliar
        askable[hidden] = False
        skips = np.flatnonzero(unfamiliar) if among is None else None
        rows = Interviewer(self.scorer, self.pipeline.similarity).ask(support, askable, skips, strategy, k)
        return Answer(
            self.catalogue.names(rows), user.history.unknown_items, personalized, user.history.unknown_events
        )

    def search(self, text: str = "", k: int = 10) -> Answer:
        """Find items by title, id or description, the closest matches first.

        Args:
            text: Words to find, whatever their case, accents and punctuation.
            k: The most items to return.

        Example:
            model.search("last wedding")[0]["fields"]
        """
        check_k(k)
        rows = search(self.catalogue, text, self.scorer.counts, k)
        return Answer(self.catalogue.names(rows) | {"fields": self.catalogue.field_values(rows)})

    def item(self, item_id: ItemId) -> Item:
        """One item's `item_id`, `title` and `fields`.

        Raises:
            UserError: The id is unknown or withdrawn.
        """
        rows = np.array([self.catalogue.row(item_id)])
        return Answer(self.catalogue.names(rows) | {"fields": self.catalogue.field_values(rows)})[0]

    def similar(self, item_id: ItemId, k: int = 10, exclude: ItemIds | None = None) -> Answer:
        """The items most like one item, in audience, words and fields.

        Args:
            item_id: The item to compare with.
            k: The length of the list.
            exclude: Items that must not be listed.

        Returns:
            Items whose `score` is 1 for a twin.

        Example:
            model.similar("1", k=5)
        """
        check_k(k, MOST_STUDIED)
        return self._from_item("similar", item_id, k, exclude)

    def together(self, item_id: ItemId, k: int = 10, exclude: ItemIds | None = None) -> Answer:
        """What is taken in the same order or session as one item. Without those, in the same visit.

        Args:
            item_id: The item to go with.
            k: The most items to return. Up to 100 are known.
            exclude: Items that must not be listed.

        Example:
            model.together("1", k=3)
        """
        return self._from_item("companions", item_id, k, exclude)

    def _from_item(self, source: str, item_id: ItemId, k: int, exclude: ItemIds | None) -> Answer:
        self.catalogue.row(item_id)  # which refuses an unknown id
        answer = self.recommend(k=k, exclude=exclude, source=source, item_ids=[item_id], predict=False)
        return Answer(answer.columns)

    def are_new(self, item_ids: Iterable[str]) -> list[bool]:
        """For each of its own ids, whether the item had no event in training. An unknown one is not new."""
        rows = map(self.catalogue.rows.get, item_ids)
        return [row is not None and is_new(self.scorer, row) for row in rows]

    def with_items(
        self,
        items: Mapping[Any, Mapping[str, Any]] | None = None,
        withdrawn: Iterable[ItemId] = (),
        *,
        partial: bool = False,
    ) -> Self:
        """A copy of the model with a changed catalogue. It needs no training.

        A name that is none of the model's fields is an attribute, which `where` can filter by. An attribute
        changes only when it is named, and an item that names only attributes keeps its title and fields.

        Args:
            items: The title, fields and attributes of items to add or replace, by id.
            withdrawn: Ids never to offer again. Ratings of them still count.
            partial: Change only what is named. No item is then added, or offered again.

        Example:
            model.with_items({"new": {"title": "The New Picnic", "genres": ["Comedy"]}}, withdrawn=["13"])
            model.with_items({"1": {"year": 1996, "in_stock": False}}, partial=True)
        """
        return self.with_changes(read_changes(self.catalogue, (items or {}).items(), withdrawn, partial))

    def without_attributes(self, names: Iterable[str]) -> Self:
        """A copy of the model without these attributes. Each can then be set again, with another type.

        Raises:
            UserError: A name is no attribute, or the model's filter needs it.

        Example:
            model.with_items({"1": {"price": "9.50"}}).without_attributes(["price"])
        """
        return self.with_changes(read_removal(self.catalogue, names))

    def with_changes(self, changes: Changes) -> Self:
        """`with_items` for checked changes. Only items whose title or fields differ are encoded again."""
        catalogue, rows = self.catalogue.changed(changes)
        if not len(rows):
            return self._with(catalogue, self.scorer)
        items = catalogue.cells(rows, [ITEM_ID, TITLE, *catalogue.described])
        fields = self.scorer.codebook.item_vocabulary.encode_all(items)
        scorer = with_index(self.scorer.with_items(rows, fields, len(catalogue), items))
        return type(self)(self.card, catalogue, scorer, self._held_out)

    def with_filter(self, where: Mapping[str, Any] | None) -> Self:
        """A copy of the model that offers only the items that pass, now or after later changes.

        Args:
            where: As for `recommend`, whose own `where` narrows it further. None lifts the filter.

        Example:
            model.with_filter({"year": {"min": 1990}})
        """
        return self._with(self.catalogue.with_filter(where), self.scorer)

    def with_events(self, events: Any) -> Self:
        """A copy of the model that also knows what these events have made popular. It needs no training.

        Each user counts once for an item. Events from before the model's newest, from the future, and of
        unknown items change nothing. Only the default method follows events.

        Args:
            events: Dicts or a table, as for `recommend` and each with a `user_id`. No `timestamp` means now.

        Example:
            model.with_events([{"user_id": "ann", "item_id": "1", "event": "purchase"}])
        """
        records = as_records(events)
        users = np.array([hash(str(record["user_id"])) for record in records], np.int64)
        return self.with_stream(users, self.pipeline.reader.records(records, "events"))

    def with_stream(self, users: np.ndarray, events: np.ndarray) -> Self:
        """`with_events` for checked events: a number for the user of each, and their `EVENT` records."""
        counted = (events["item"] != BLANK) & self.scorer.reading.is_shared(events)
        times = np.where(np.isinf(events["time"]), time.time(), events["time"])
        looked = self.scorer.reading.is_look(events)
        stream = Stream(users, events["item"].astype(np.int64), times, looked).select(counted)
        return self._with(self.catalogue, self.scorer.with_events(stream))

    def with_signals(self, signals: Sequence[Signal]) -> Self:
        """With these live signals in place of its own, such as those that it was trained with."""
        return self._with(self.catalogue, self.scorer.with_signals(signals))

    def _with(self, catalogue: Catalogue, scorer: Scorer) -> Self:
        """A copy that shares what its pipeline has prepared: every item must be encoded as it was."""
        model = copy(self)
        model.catalogue, model.scorer = catalogue, scorer
        model.pipeline = self.pipeline.with_parts(scorer, catalogue)
        return model
