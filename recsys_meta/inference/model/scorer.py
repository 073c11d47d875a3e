"""A trained method with its item tables. Evaluation and serving both go through it."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy

from recsys_meta import storage
from recsys_meta.data.arrays import BLANK, Items, Taste
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.features import Vocabulary
from recsys_meta.data.history import History
from recsys_meta.data.patched import MOST_PATCHED, grown, patch
from recsys_meta.inference.model import classic
from recsys_meta.inference.model.ivf import IvfIndex, stored_cells
from recsys_meta.inference.model.key_product import KeyProduct
from recsys_meta.inference.model.predictions import Predictions, RatingDistribution
from recsys_meta.inference.model.runtime import OnnxSteps, Steps
from recsys_meta.inference.signals.content import Content
from recsys_meta.inference.signals.links import Links, follow
from recsys_meta.inference.signals.together import Together
from recsys_meta.inference.signals.trends import Stream, Trends
from recsys_meta.schema import Scale

PAIRS_AT_ONCE = 32_768  # user-item pairs, or items, given to a step in one call


class Codebook(storage.Record):
    """How to read a scorer's inputs and outputs."""

    scale: Scale | None
    item_vocabulary: Vocabulary
    user_vocabulary: Vocabulary
    residuals: tuple[float, ...] = (0.0,)  # for methods that predict one number: see `RatingDistribution`
    added_items: int = 0  # the catalogue's last rows, which the steps know only by their fields
    mean_key: tuple[float, ...] = ()  # taken off every key: see `_centred`
    # Whether the steps read times, kinds, amounts and repeats. Times count from the trends' newest event.
    reads_events: bool = False
    doubt_below: float = 0.0  # the `p_like` under which an item counts as disliked: see `liking`


@dataclass(frozen=True)
class Scorer:
    """Knows items by catalogue row, and never changes. Per-item tables end with the BLANK row."""

    steps: Steps
    codebook: Codebook
    items: Items
    counts: np.ndarray  # int64 [items + 1]: how many ratings of each item it learned from
    index: IvfIndex | None = None  # for a large catalogue
    trends: Trends | None = None
    statistics: np.ndarray | None = None  # float16 [items + 1, columns]: what `encode_items` reads of an item
    links: Links | None = None
    content: Content | None = None
    together: Together | None = None
    _product: KeyProduct = field(default_factory=KeyProduct)  # which copies with the same keys share

    @classmethod
    def build(cls, steps: Steps, data: TrainingData) -> Self:
        rows = np.r_[np.arange(data.item_count), BLANK]
        tables: dict[str, Any] = getattr(steps, "tables", dict)()
        doubt_below, known = tables.pop("doubt_below", 0), (tables.get("statistics"), tables.get("content"))
        runs = (rows[at : at + PAIRS_AT_ONCE] for at in range(0, len(rows), PAIRS_AT_ONCE))
        parts = [steps.encode_items(run, data.item_fields[run], *_known(*known, run)) for run in runs]
        items = Items(*(np.concatenate(table) for table in zip(*parts, strict=True) if table[0] is not None))
        mean_key = () if items.keys is None or items.keys.shape[1] == 1 else items.keys.mean(0, float)
        codebook = Codebook(
            scale=data.scale,
            item_vocabulary=data.item_vocabulary,
            user_vocabulary=data.user_vocabulary,
            mean_key=tuple(mean_key),
            reads_events="trends" in tables,
            doubt_below=doubt_below,
        )
        counts = np.bincount(data.items, minlength=len(rows))
        return cls(steps, codebook, _centred(items, codebook), counts, **tables)

    @property
    def item_count(self) -> int:
        return len(self.counts) - 1

    @property
    def link_tables(self) -> list[Links]:
        return [links for links in (self.links, self.content and self.content.links) if links]

    @property
    def trend_features(self) -> np.ndarray:
        """[items + 1 or more, features]. Without trends there are no features."""
        return self.trends.features if self.trends else np.empty((len(self.counts), 0), np.float32)

    @cached_property
    def distribution(self) -> RatingDistribution:
        assert self.codebook.scale is not None, "purchases and clicks have no rating to predict"
        return RatingDistribution(self.codebook.scale, self.codebook.residuals)

    def adapt(self, support: History, rehearsed: bool = False) -> Taste:
        items, vectors = support.items, self.items.vectors.take(support.items, 0)
        if self.trends:
            taste = self.steps.adapt(self.trends.timeline(support), vectors, rehearsed)
            return taste if taste.event_weights is None else taste._replace(linked=items)
        if self.codebook.added_items:
            support = support._replace(items=self._trained_rows(items))
        return self.steps.adapt(support, vectors, rehearsed)

    def predict(self, taste: Taste, items: np.ndarray) -> Predictions:
        """items [users, any number] of catalogue rows. Needs a scale."""
        parts = [self.distribution.figures(output) for output in self._outputs(taste, items)]
        return parts[0] if len(parts) == 1 else Predictions(*map(np.hstack, zip(*parts, strict=True)))

    def chances(self, taste: Taste, items: np.ndarray) -> np.ndarray:
        """[users, items, levels]: the chance of each rating."""
        return np.hstack([self.distribution.chances(output) for output in self._outputs(taste, items)])

    def rate(self, taste: Taste, rows: np.ndarray | None = None) -> np.ndarray:
        """[users, rows]: the expected rating of these catalogue rows, by default all."""
        rows = np.arange(self.item_count) if rows is None else rows
        items = np.broadcast_to(rows, (len(taste.state), len(rows)))
        return np.hstack([self.distribution.rating(output) for output in self._outputs(taste, items)])

    def rank(self, taste: Taste, rows: np.ndarray | None = None) -> np.ndarray:
        """[users, rows]: a score for these ascending catalogue rows, by default all, rated or not."""
        if taste.query is None or self.items.keys is None:
            return self.rate(taste, rows)
        rows_or_blank = None if rows is None else np.concatenate([rows, [BLANK]])
        keys, width = self.items.keys, self.items.keys.shape[1]
        query = taste.query[:, :width]
        scores = self._product(query, keys) if rows is None else query @ keys.take(rows_or_blank, 0).T
        if self.trends:
            features = self.trends.features[slice(len(keys)) if rows_or_blank is None else rows_or_blank]
            scores += taste.query[:, width:] @ features.T
        if taste.linked is not None and taste.boosts is not None:
            _add_signed(scores, _places(taste.linked, rows_or_blank), taste.boosts)
        elif taste.linked is not None:
            # Flat places are far quicker. BLANK lands in the blank column of the user before.
            totals = np.ones(scores.size, np.float32)
            for users, linked, amounts in follow(taste, self.link_tables):
                places = users * scores.shape[1] + _places(linked, rows_or_blank)
                np.add.at(totals, places.ravel(), amounts.ravel())
            scores += np.log(totals, out=totals).reshape(scores.shape)
        return scores[:, :BLANK]

    def boosted(self, taste: Taste) -> list[np.ndarray]:
        """The catalogue rows that these users' events boost. They may repeat, or be BLANK."""
        if taste.linked is None:
            return []
        if taste.boosts is not None:
            return [taste.linked.ravel()]
        return [boosts.rows.ravel() for boosts in follow(taste, self.link_tables)]

    def with_items(
        self, rows: np.ndarray, fields: np.ndarray, item_count: int, cells: Sequence[Any] = ()
    ) -> Self:
        """A copy of `item_count` items in which these rows have these fields [rows, slots] and cells."""
        added, size = item_count - self.item_count, item_count + 1
        counts = np.pad(self.counts, (0, added)) if added else self.counts
        statistics = None if self.statistics is None else grown(self.statistics, size, item_count)
        content = self.content and self.content.with_items(rows, cells or [{}] * len(rows), counts)
        known = _known(statistics, content, rows)
        changed = _centred(self.steps.encode_items(self._trained_rows(rows), fields, *known), self.codebook)
        tables = ((old, new) for old, new in zip(self.items, changed, strict=True) if old is not None)
        items = Items(*(patch(old, rows, new, size, item_count) for old, new in tables))
        codebook = self.codebook.model_copy(update={"added_items": self.codebook.added_items + added})
        index = self.index and self.index.with_strays(rows)
        links = self.links and replace(self.links, rows=grown(self.links.rows, size, item_count))
        scorer = type(self)(
            self.steps, codebook, items, counts, index, self.trends, statistics, links, content, self.together
        )
        return scorer.with_trends(self.trends) if self.trends and len(self.trends.settled) < size else scorer

    def with_events(self, events: Stream) -> Self:
        return self.with_trends(self.trends and self.trends.with_events(events))

    def with_trends(self, trends: Trends | None) -> Self:
        """They may be of the catalogue as it was. With an index they get room for items still to come."""
        if not trends:
            return self
        if len(trends.settled) <= self.item_count:
            trends = trends.with_room(self.item_count + (MOST_PATCHED if self.index else 0))
        features = trends.features  # worked out here, and not in the next request
        return replace(
            self, trends=trends, index=self.index and self.index.following(self.items.keys, features)
        )

    def _trained_rows(self, rows: np.ndarray) -> np.ndarray:
        return np.where(rows < self.item_count - self.codebook.added_items, rows, BLANK)

    def _outputs(self, taste: Taste, items: np.ndarray) -> Iterator[np.ndarray]:
        stride = max(1, PAIRS_AT_ONCE // len(items))
        for at in range(0, items.shape[1], stride):
            yield self.steps.score(taste.state, self.items.vectors.take(items[:, at : at + stride], 0))

    def save(self, folder: Path) -> None:
        assert isinstance(self.steps, OnnxSteps | classic.ClassicSteps), "export a network first"
        (folder / "steps").mkdir(parents=True)
        for name, content in self.steps.files.items():
            (folder / "steps" / name).write_bytes(content)
        (folder / "codebook.json").write_text(self.codebook.model_dump_json(), "utf-8")
        tables = self.items._asdict() | {"counts": self.counts, "statistics": self.statistics}
        parts = {
            "items": {name: table for name, table in tables.items() if table is not None},
            "cells": self.index and {"cells": self.index.cell_numbers(self.item_count)},
            "trends": self.trends and self.trends.tables(),
            "links": self.links and vars(self.links),
            "content": self.content and self.content.tables(),
            "together": self.together and vars(self.together),
        }
        for name, part in parts.items():
            if part:
                _save_tables(part, folder / f"{name}.safetensors")

    @classmethod
    def load(cls, folder: Path) -> Self:
        files = {path.name: path.read_bytes() for path in (folder / "steps").iterdir()}
        steps: Steps = (
            classic.ClassicSteps(**safetensors.numpy.load(files[classic.FILE]))
            if classic.FILE in files
            else OnnxSteps(files)
        )
        tables = safetensors.numpy.load_file(folder / "items.safetensors")
        counts, statistics = tables.pop("counts"), tables.pop("statistics", None)

        def part(name: str, build: Any) -> Any:
            path = folder / f"{name}.safetensors"
            return build(**safetensors.numpy.load_file(path)) if path.exists() else None

        scorer = cls(
            steps=steps,
            codebook=storage.read_json(folder / "codebook.json", Codebook),
            items=Items(**tables),
            counts=counts,
            trends=part("trends", Trends),
            statistics=statistics,
            links=part("links", Links),
            content=part("content", Content.of_tables),
            together=part("together", Together),
        )
        if not (cells := part("cells", dict)):
            return scorer
        index = IvfIndex.of(stored_cells(cells, scorer.item_count), scorer.items.keys, scorer.trend_features)
        return replace(scorer, index=index)


def _known(statistics: np.ndarray | None, content: Content | None, rows: np.ndarray) -> list[np.ndarray]:
    """For a method that reads statistics, a further input of `encode_items`: those, and guesses at them."""
    if statistics is None:
        return []
    return [np.hstack([statistics[rows], *([content.guess(rows)] if content else [])], dtype=np.float32)]


def _centred(items: Items, codebook: Codebook) -> Items:
    """Makes each score a lead over the average item, which changes no list.

    Otherwise a rating that lifts all scores alike would pass for a reason to recommend any of them.
    """
    if items.keys is None or not codebook.mean_key:
        return items
    return items._replace(keys=items.keys - np.array(codebook.mean_key, np.float32))


def _save_tables(tables: dict[str, np.ndarray], path: Path) -> None:
    safetensors.numpy.save_file({name: np.ascontiguousarray(table) for name, table in tables.items()}, path)
    shutil.copymode(path.with_name("codebook.json"), path)  # safetensors lets only the owner read it


def _places(items: np.ndarray, rows_or_blank: np.ndarray | None) -> np.ndarray:
    """Where the items stand among these ascending rows, by default all, or BLANK."""
    if rows_or_blank is None:
        return items
    found = rows_or_blank[:-1].searchsorted(items)
    return np.where(rows_or_blank[found] == items, found, BLANK)


def _add_signed(scores: np.ndarray, places: np.ndarray, boosts: np.ndarray) -> None:
    """To each linked score add log(1 + the sum of its boosts), mirrored for a negative sum."""
    places = (np.arange(0, scores.size, scores.shape[1])[:, None] + places).ravel()
    totals = np.zeros(scores.size, np.float32)
    np.add.at(totals, places, boosts.ravel())
    sums = totals[places]
    scores.ravel()[places] += np.copysign(np.log1p(abs(sums)), sums)
