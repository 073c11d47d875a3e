"""A cleaned and split dataset: four Parquet tables and a manifest."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from recsys_meta import storage
from recsys_meta.data.schema import Manifest

TABLES = ("ratings", "episodes", "items", "users")


@dataclass(frozen=True, repr=False)
class Dataset:
    """Ratings cut into episodes. `user` and `item` are row numbers in `users` and `items`."""

    manifest: Manifest
    # user int32, item int32, rating float32, timestamp, period int8; by user, then time, then file order
    ratings: pa.Table
    # user int32, period int8, start int64, stop int64 (its rows in `ratings`), warm bool; by period, user
    episodes: pa.Table
    items: pa.Table  # item_id, title, and a column per item field
    users: pa.Table  # user_id, and a column per user field

    @staticmethod
    def from_frames(
        ratings: Any,
        items: Any = None,
        users: Any = None,
        *,
        name: str = "dataset",
        min_ratings: int | None = None,
        support: int | None = None,
        scale: tuple[float, float] | None = None,
        liked_from: float | None = None,
        fields: Mapping[str, str] | None = None,
        day_first: bool | None = None,
        seed: int = 0,
    ) -> "Dataset":
        """Clean and split pandas or Arrow tables. `manifest` says what was dropped and what was inferred.

        `ratings` has `user_id`, `item_id`, and maybe `rating` and `timestamp`. `items` has `item_id`, maybe
        `title`, and any features; `users` has `user_id` and any features. Other usual names do too, such as
        `movieId` or `stars`. `fields` overrules the guess of a feature's kind with single, multi, numeric
        or ignore.
        """
        from recsys_meta.data.frames import from_frames  # needs DuckDB, which serving does without
        from recsys_meta.data.settings import Settings

        settings = Settings(name, min_ratings, support, scale, liked_from, day_first, seed)
        return from_frames(ratings, items, users, fields or {}, settings)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        folder = Path(folder)
        storage.verify(folder, "dataset")
        tables = {name: pq.read_table(folder / f"{name}.parquet") for name in TABLES}
        return cls(storage.read_json(folder / "manifest.json", Manifest), **tables)

    def save(self, folder: str | Path) -> None:
        with storage.writing(Path(folder), "dataset") as draft:
            (draft / "manifest.json").write_text(self.manifest.model_dump_json(indent=1), "utf-8")
            for name in TABLES:
                pq.write_table(getattr(self, name), draft / f"{name}.parquet", compression="zstd")
