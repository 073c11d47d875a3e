"""A trained model that answers by item id."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_json

from recsys_meta import storage
from recsys_meta.data.arrays import BLANK
from recsys_meta.data.schema import ITEM_ID
from recsys_meta.errors import UserError
from recsys_meta.inference.answer import Answer, Item
from recsys_meta.inference.card import ModelCard
from recsys_meta.inference.catalogue import Catalogue
from recsys_meta.inference.listing import POOL, Lister
from recsys_meta.inference.questions import Interviewer, Strategy
from recsys_meta.inference.request import (
    ADAPTATIONS,
    MOST_STUDIED,
    Adaptation,
    ItemId,
    Ratings,
    Request,
    Sort,
    as_support,
    check_choice,
    check_k,
    read_id,
    read_ids,
    read_user,
)
from recsys_meta.inference.scorer import Scorer
from recsys_meta.inference.shortlist import with_cells


class Recommender:
    """Adapts to a user's ratings on each call and keeps nothing of them, so threads may share it.

    Ratings are {item id: rating}, (item id, rating) pairs of which the last wins, or the ids of liked items.
    """

    def __init__(
        self, card: ModelCard, catalogue: Catalogue, scorer: Scorer, held_out: Callable[[], Scorer]
    ) -> None:
        self.card, self.catalogue, self.scorer, self._held_out = card, catalogue, scorer, held_out
        self._lister = Lister(scorer, catalogue)

    def __repr__(self) -> str:
        return f"Recommender({self.card.method} on {self.card.dataset.name}, {len(self.catalogue):,} items)"

    @classmethod
    def build(cls, card: ModelCard, items: pa.Table, scorer: Scorer, held_out: Scorer) -> Self:
        served = with_cells(scorer)
        held_out = served if held_out is scorer else held_out
        return cls(card, Catalogue(items, card.dataset.item_fields), served, lambda: held_out)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        folder = Path(folder).resolve()
        storage.verify(folder, "model")
        card = storage.read_json(folder / "card.json", ModelCard)
        listed = folder / "withdrawn.json"
        withdrawn = storage.read_json(listed, list[str]) if listed.exists() else []
        catalogue = Catalogue(pq.read_table(folder / "items.parquet"), card.dataset.item_fields, withdrawn)
        scorer = Scorer.load(folder / "served")
        if not (folder / "held_out").exists():
            return cls(card, catalogue, scorer, lambda: scorer)
        return cls(card, catalogue, scorer, cache(partial(_load_held_out, folder, card)))

    def save(self, folder: str | Path) -> None:
        with storage.writing(Path(folder), "model") as draft:
            (draft / "card.json").write_text(self.card.model_dump_json(indent=1), "utf-8")
            if self.catalogue.withdrawn:
                (draft / "withdrawn.json").write_bytes(to_json(sorted(self.catalogue.withdrawn)))
            pq.write_table(self.catalogue.table, draft / "items.parquet", compression="zstd")
            self.scorer.save(draft / "served")
            if self.held_out is not self.scorer:
                self.held_out.save(draft / "held_out")

    @property
    def held_out(self) -> Scorer:
        """The scorer that saw only the training period. It is read when first needed."""
        return self._held_out()

    def recommend(
        self,
        ratings: Ratings = (),
        k: int = 10,
        *,
        profile: Mapping[str, Any] | None = None,
        exclude: Iterable[ItemId] | None = None,
        only: Iterable[ItemId] | None = None,
        where: Mapping[str, Any] | None = None,
        sort: Sort = "relevance",
        diversity: float = 0.0,
        explain: bool = False,
        adaptation: Adaptation = "shortcut",
    ) -> Answer:
        """The k best items that the user has not rated, or as many as pass the filters.

        `where` is such as {"genres": ["Comedy", "Drama"], "year": {"min": 1990}}. `diversity`, from 0 to 1,
        trades score for variety. `explain` adds the ratings that moved each item most.
        """
        request = Request(ratings, k, profile, exclude, only, where, sort, diversity, explain, adaptation)
        return self._lister.answer_one(request)

    def recommend_many(self, requests: Sequence[Request]) -> list[Answer | UserError]:
        """Many users in one pass, in order. A bad request gets its error in place of an answer."""
        return self._lister.answer_many(requests)

    def predict(
        self,
        ratings: Ratings,
        item_ids: Iterable[ItemId],
        *,
        profile: Mapping[str, Any] | None = None,
        adaptation: Adaptation = "shortcut",
    ) -> Answer:
        """The user's rating of each item, in order. An unknown id stands for an item with no information."""
        if self.card.dataset.scale is None:
            raise UserError(
                "this model learned from purchases or clicks and predicts no rating: use recommend", "model"
            )
        check_choice(adaptation, ADAPTATIONS, "adaptation")
        user = read_user(ratings, profile, self.catalogue.rows, self.scorer.codebook)
        ids = read_ids(item_ids, "item_ids")
        rows = np.array([self.catalogue.rows.get(item_id, BLANK) for item_id in ids] or [BLANK])
        taste = self.scorer.adapt(as_support([user]), adaptation == "rehearsed")
        figures = {"known": rows[None] != BLANK, **self.scorer.predict(taste, rows[None])._asdict()}
        columns = {ITEM_ID: ids} | {name: figure[0, : len(ids)].tolist() for name, figure in figures.items()}
        return Answer(columns, user.unknown_items, bool(user.rows))

    def questions(
        self,
        ratings: Ratings = (),
        k: int = 10,
        *,
        skipped: Iterable[ItemId] | None = None,
        among: Iterable[ItemId] | None = None,
        profile: Mapping[str, Any] | None = None,
        strategy: Strategy = "informative",
    ) -> Answer:
        """What to ask next: items that the user is likely to know, and whose rating tells most.

        `among` limits the questions to items that the user surely knows, such as their purchases.
        """
        check_k(k, MOST_STUDIED)
        check_choice(strategy, get_args(Strategy), "strategy")
        user = read_user(ratings, profile, self.catalogue.rows, self.scorer.codebook)
        unfamiliar = self.catalogue.mask(read_ids(() if skipped is None else skipped, "skipped"))
        allowed = self.catalogue.allowed(None if among is None else read_ids(among, "among"))
        askable = ~unfamiliar if allowed is None else allowed & ~unfamiliar
        askable[user.rows] = False
        skips = np.flatnonzero(unfamiliar) if among is None else None
        rows = Interviewer(self.scorer, self._lister.similarity).ask(user, askable, skips, strategy, k)
        return Answer(self.catalogue.names(rows), user.unknown_items, bool(user.rows))

    def search(self, text: str = "", k: int = 10) -> Answer:
        """Items whose title holds every word of `text`, whatever the case and accents; most rated first."""
        check_k(k)
        rows = self.catalogue.search(text, self.scorer.counts, k)
        return Answer(self.catalogue.names(rows) | {"fields": self.catalogue.field_values(rows)})

    def item(self, item_id: ItemId) -> Item:
        rows = np.array([self.catalogue.row(read_id(item_id, ITEM_ID))])
        return Answer(self.catalogue.names(rows) | {"fields": self.catalogue.field_values(rows)})[0]

    def similar(self, item_id: ItemId, k: int = 10) -> Answer:
        """The items most like this one in audience and fields. `score` is 1 for its twin."""
        check_k(k, MOST_STUDIED)
        row, similarity = self.catalogue.row(read_id(item_id, ITEM_ID)), self._lister.similarity
        liked_too = [self.catalogue.rows[other] for other in self.recommend([item_id], k + POOL).item_ids]
        nearest = similarity.nearest(row, self.catalogue.allowed(), k + POOL).tolist()
        rows = np.array([other for other in dict.fromkeys(liked_too + nearest) if other != row], int)
        scores = similarity.between(np.array([row]), rows)[0]
        order = np.argsort(-scores, kind="stable")[:k]
        return Answer(self.catalogue.names(rows[order]) | {"score": scores[order].tolist()})

    def with_items(
        self, items: Mapping[Any, Mapping[str, Any]] | None = None, withdrawn: Iterable[ItemId] = ()
    ) -> Self:
        """A copy with {id: {"title": ..., field: value}} added or replaced, and other items withdrawn."""
        given = {read_id(item_id, ITEM_ID): cells for item_id, cells in (items or {}).items()}
        checked = [self.catalogue.read_item(item_id, cells) for item_id, cells in given.items()]
        catalogue, scorer = self.catalogue.changed(checked, read_ids(withdrawn, "withdrawn")), self.scorer
        if checked:
            rows = np.array([catalogue.rows[item_id] for item_id in given])
            fields = np.array([scorer.codebook.item_vocabulary.encode(item) for item in checked])
            scorer = scorer.with_items(rows, fields, len(catalogue))
        return type(self)(self.card, catalogue, scorer, self._held_out)


def _load_held_out(folder: Path, card: ModelCard) -> Scorer:
    storage.verify(folder, "model")
    if storage.read_json(folder / "card.json", ModelCard).training != card.training:
        raise UserError(f"{folder} now holds another model: load it again")
    return Scorer.load(folder / "held_out")
