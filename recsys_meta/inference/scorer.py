"""A trained method with its item tables. Evaluation and serving both go through it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from recsys_meta import storage
from recsys_meta.data.arrays import BLANK, Items, Support, Taste
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.features import Vocabulary
from recsys_meta.data.schema import Scale
from recsys_meta.inference import classic
from recsys_meta.inference.predictions import Predictions, from_distribution, from_point
from recsys_meta.inference.steps import OnnxSteps, Steps

PAIRS_AT_ONCE = 32_768  # user-item pairs, or items, given to a step in one call


class Codebook(storage.Record):
    """How to read a scorer's inputs and outputs."""

    scale: Scale | None
    item_vocabulary: Vocabulary
    user_vocabulary: Vocabulary
    residuals: tuple[float, ...] = (0.0,)  # for methods that predict one number: see `from_point`


@dataclass(frozen=True)
class Scorer:
    """Knows items by catalogue row, and never changes. Per-item tables end with the BLANK row."""

    steps: Steps
    codebook: Codebook
    items: Items[np.ndarray]
    counts: np.ndarray  # int64 [items + 1]: how many ratings of each item it learned from

    @classmethod
    def build(cls, steps: Steps, data: TrainingData) -> Self:
        rows = np.r_[np.arange(data.item_count), BLANK]
        parts = [
            steps.encode_items(rows[at : at + PAIRS_AT_ONCE], data.item_fields[at : at + PAIRS_AT_ONCE])
            for at in range(0, len(rows), PAIRS_AT_ONCE)
        ]
        items = Items(*(np.concatenate(table) for table in zip(*parts, strict=True) if table[0] is not None))
        codebook = Codebook(
            scale=data.scale, item_vocabulary=data.item_vocabulary, user_vocabulary=data.user_vocabulary
        )
        return cls(steps, codebook, items, np.bincount(data.items, minlength=len(rows)))

    @property
    def item_count(self) -> int:
        return len(self.counts) - 1

    def adapt(self, support: Support[np.ndarray], rehearsed: bool = False) -> Taste[np.ndarray]:
        return self.steps.adapt(support, self.items.vectors[support.items], rehearsed)

    def predict(self, taste: Taste[np.ndarray], items: np.ndarray) -> Predictions:
        """items [users, any number] of catalogue rows. Needs a scale."""
        scale = self.codebook.scale
        assert scale is not None
        stride = max(1, PAIRS_AT_ONCE // len(items))
        chunks = (items[:, at : at + stride] for at in range(0, items.shape[1], stride))
        output = np.concatenate(
            [self.steps.score(taste.state, self.items.vectors[rows]) for rows in chunks], 1
        )
        if output.shape[-1] > 1:
            return from_distribution(output, scale)
        return from_point(output[..., 0], scale, np.array(self.codebook.residuals))

    def rank(self, taste: Taste[np.ndarray]) -> np.ndarray:
        """[users, items]: a score for each item of the catalogue, rated or not."""
        users = len(taste.state)
        if taste.query is None or self.items.keys is None:
            return self.predict(taste, np.tile(np.arange(self.item_count), (users, 1))).mean
        scores = taste.query @ self.items.keys.T
        if taste.linked is not None and taste.boosts is not None:
            np.add.at(scores, (np.arange(users)[:, None], taste.linked), taste.boosts)
        return scores[:, :BLANK]

    def save(self, folder: Path) -> None:
        (folder / "steps").mkdir(parents=True)
        for name, content in self.steps.files().items():
            (folder / "steps" / name).write_bytes(content)
        (folder / "codebook.json").write_text(self.codebook.model_dump_json(), "utf-8")
        tables = {name: table for name, table in self.items._asdict().items() if table is not None}
        safetensors.numpy.save_file(tables | {"counts": self.counts}, folder / "items.safetensors")

    @classmethod
    def load(cls, folder: Path) -> Self:
        files = {path.name: path.read_bytes() for path in (folder / "steps").iterdir()}
        steps: Steps = (
            classic.ClassicSteps(**safetensors.numpy.load(files[classic.FILE]))
            if classic.FILE in files
            else OnnxSteps(files)
        )
        tables = safetensors.numpy.load_file(folder / "items.safetensors")
        counts = tables.pop("counts")
        return cls(steps, storage.read_json(folder / "codebook.json", Codebook), Items(**tables), counts)
