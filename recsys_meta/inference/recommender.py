"""A trained model that answers by item id."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys_meta import storage
from recsys_meta.data.arrays import BLANK
from recsys_meta.errors import UserError
from recsys_meta.inference.answer import Answer
from recsys_meta.inference.card import ModelCard
from recsys_meta.inference.catalogue import Catalogue
from recsys_meta.inference.request import (
    Adaptation,
    ItemId,
    Ratings,
    Request,
    User,
    as_support,
    read_ids,
    read_ratings,
)
from recsys_meta.inference.scorer import Scorer


class Recommender:
    """Adapts to a user's ratings on each call and keeps nothing of them, so threads may share it."""

    def __init__(
        self, card: ModelCard, catalogue: Catalogue, scorer: Scorer, held_out: Callable[[], Scorer]
    ) -> None:
        self.card, self.catalogue, self.scorer, self._held_out = card, catalogue, scorer, held_out

    @classmethod
    def build(cls, card: ModelCard, items: pa.Table, scorer: Scorer, held_out: Scorer) -> Self:
        return cls(card, Catalogue(items, card.dataset.item_fields), scorer, lambda: held_out)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        folder = Path(folder).resolve()
        storage.verify(folder, "model")
        card = storage.read_json(folder / "card.json", ModelCard)
        catalogue = Catalogue(pq.read_table(folder / "items.parquet"), card.dataset.item_fields)
        scorer = Scorer.load(folder / "served")
        held_out = partial(Scorer.load, folder / "held_out") if card.refitted else lambda: scorer
        return cls(card, catalogue, scorer, held_out)

    def save(self, folder: str | Path) -> None:
        with storage.writing(Path(folder), "model") as draft:
            (draft / "card.json").write_text(self.card.model_dump_json(indent=1), "utf-8")
            pq.write_table(self.catalogue.table, draft / "items.parquet", compression="zstd")
            self.scorer.save(draft / "served")
            if self.card.refitted:
                self.held_out.save(draft / "held_out")

    @cached_property
    def held_out(self) -> Scorer:
        """The scorer that saw only the training period."""
        return self._held_out()

    def recommend(self, ratings: Ratings = (), k: int = 10, **options: Any) -> Answer:
        request = Request(ratings, k, **options)
        request.check()
        user = self._read_user(ratings, request.profile)
        taste = self.scorer.adapt(as_support([user]), request.adaptation == "rehearsed")
        scores = self.scorer.rank(taste)[0]
        scores[user.rows] = -np.inf
        rows = np.argsort(-scores, kind="stable")[: min(k, len(scores) - len(user.rows))]
        columns: dict[str, list[Any]] = {
            "item_id": [self.catalogue.ids[row] for row in rows],
            "title": [self.catalogue.titles[row] for row in rows],
            "score": scores[rows].tolist(),
        }
        if self.card.dataset.scale and len(rows):
            figures = self.scorer.predict(taste, rows[None])
            columns |= {name: figure[0].tolist() for name, figure in figures._asdict().items()}
        return Answer(columns, user.unknown_items, bool(user.rows))

    def recommend_many(self, requests: Sequence[Request]) -> list[Answer | UserError]:
        answers: list[Answer | UserError] = []
        for request in requests:
            try:
                answers.append(self.recommend(**{name: getattr(request, name) for name in Request.__slots__}))
            except UserError as error:
                answers.append(error)
        return answers

    def predict(
        self,
        ratings: Ratings,
        item_ids: Iterable[ItemId],
        *,
        profile: Mapping[str, Any] | None = None,
        adaptation: Adaptation = "shortcut",
    ) -> Answer:
        user = self._read_user(ratings, profile)
        ids = read_ids(item_ids, "item_ids")
        rows = np.array([[self.catalogue.rows.get(item_id, BLANK) for item_id in ids]])
        figures = self.scorer.predict(self.scorer.adapt(as_support([user]), adaptation == "rehearsed"), rows)
        columns = {"item_id": ids, "known": (rows[0] != BLANK).tolist()}
        columns |= {name: figure[0].tolist() for name, figure in figures._asdict().items()}
        return Answer(columns, user.unknown_items, bool(user.rows))

    def _read_user(self, ratings: Ratings, profile: Mapping[str, Any] | None) -> User:
        checked, rows = read_ratings(ratings, self.card.dataset.scale), self.catalogue.rows
        known = sorted((rows[item_id], rating) for item_id, rating in checked.items() if item_id in rows)
        return User(
            [row for row, _ in known],
            [rating for _, rating in known],
            self.scorer.codebook.user_vocabulary.encode(profile or {}),
            [item_id for item_id in checked if item_id not in rows],
        )
