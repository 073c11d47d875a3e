"""A cleaned and split dataset: four Parquet tables and a manifest."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from recsys_meta import storage
from recsys_meta.data import impressions
from recsys_meta.data.provenance import Provenance
from recsys_meta.schema import Manifest

TABLES = ("ratings", "episodes", "items", "users")
UNLISTED, PLAN, PROVENANCE = "unlisted.json", "plan.json", "provenance.json"


@dataclass(frozen=True, repr=False)
class Dataset:
    """Events cut into episodes. `user` and `item` are row numbers in `users` and `items`."""

    manifest: Manifest
    # Every event, by user, then time, then file order: user int32, item int32, rating float32, timestamp,
    # period int8 and, where the source has them, event int16, amount float32 and session int32
    ratings: pa.Table
    # user int32, period int8, start int64, stop int64 (its events in `ratings`), warm bool; by period, user
    episodes: pa.Table
    items: pa.Table  # item_id, title, and a column per item field
    users: pa.Table  # user_id, and a column per user field
    unlisted: list[str] = field(default_factory=list)  # items with events that the given item table lacks
    plan: dict[str, Any] = field(default_factory=dict)  # the ETL run that made it, if one did
    provenance: Provenance | None = None  # what that run noted for the next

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
        time_unit: str | None = None,
        seed: int = 0,
        negative: Sequence[str] = (),
        goal: Sequence[str] = (),
        roles: Mapping[str, str] | None = None,
        not_products: Sequence[str] = (),
        products: Sequence[str] = (),
        not_rated: Sequence[float] = (),
        drop_bad_rows: bool = False,
        columns: Mapping[str, str] | None = None,
    ) -> "Dataset":
        """Clean and split pandas or Arrow tables, as `etl table` does with files.

        Args:
            ratings: `user_id`, `item_id`, and maybe `rating`, `timestamp`, `event`, `amount` and `session`.
                Other usual names do too.
            items: `item_id`, maybe `title`, and any features.
            users: `user_id` and any features.
            name: The dataset's name.
            min_ratings: The ratings in a period that make a user an episode: 30, or fewer on sparse data.
            support: How many of an episode's first ratings a method adapts to: 10.
            scale: The lowest and highest rating, in place of those inferred.
            liked_from: The lowest rating that is a like: 80% of the highest.
            fields: By column, "single", "multi", "numeric", "text", "vector", "url", "image" or "ignore".
            day_first: Whether 01/02/2024 is the first of February, if no date shows it.
            time_unit: What the times count, if they are plain numbers such as "days".
            seed: Seeds the split by user and each user's order, for ratings without times.
            negative: Kinds of event that speak against an item, beyond the usual ones.
            goal: Kinds of event that lists aim at: all that are neither negative nor only shown.
            roles: By kind of event, "shown", "interest", "taken" or "negative", in place of the usual role.
            not_products: Ids of lines that are no products, beyond those named like postage or a fee.
            products: Ids of products that are named so.
            not_rated: Values in the rating column that are no rating, such as 0.
            drop_bad_rows: Go on however many rows cannot be read.
            columns: By "user", "item", "rating", "time", "event", "amount", "session", "cancelled",
                "visitor" or "title", the column of `ratings` that holds it, or "none".

        Returns:
            The dataset. Its `manifest` says what was dropped and what was inferred.

        Example:
            dataset = Dataset.from_frames(ratings, items=items, fields={"tags": "multi"})
        """
        from recsys_meta.ingest.frames import from_frames  # needs DuckDB, which serving does without
        from recsys_meta.ingest.settings import Settings

        settings = Settings(
            name,
            min_ratings,
            support,
            scale,
            liked_from,
            day_first,
            seed,
            negative=tuple(negative),
            goal=tuple(goal),
            roles=dict(roles or {}),
            not_products=tuple(not_products),
            products=tuple(products),
            time_unit=time_unit,
            not_rated=tuple(not_rated),
            drop_bad_rows=drop_bad_rows,
        )
        return Dataset(*from_frames(ratings, items, users, fields or {}, columns or {}, settings))

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        dataset = cls._read(Path(folder), TABLES)
        if not impressions.holds_impressions(dataset.manifest):
            return dataset
        manifest, events, episodes = impressions.upgraded(dataset.manifest, dataset.ratings, dataset.plan)
        return replace(dataset, manifest=manifest, ratings=events, episodes=episodes)

    @classmethod
    def load_without_events(cls, folder: Path) -> Self:
        """Of its tables only `items` is read, and the others are empty."""
        return cls._read(folder, ["items"])

    @classmethod
    def _read(cls, folder: Path, names: Sequence[str]) -> Self:
        storage.verify(folder, "dataset")
        tables = dict.fromkeys(TABLES, pa.table({}))
        tables |= {name: pq.read_table(folder / f"{name}.parquet") for name in names}
        noted = folder / PROVENANCE
        unlisted = storage.read_json(folder / UNLISTED, list[str]) if (folder / UNLISTED).exists() else []
        return cls(
            storage.read_json(folder / "manifest.json", Manifest),
            **tables,
            unlisted=unlisted,
            plan=read_plan(folder),
            provenance=storage.read_json(noted, Provenance) if noted.exists() else None,
        )

    def save(self, folder: str | Path) -> None:
        with storage.writing(Path(folder), "dataset") as draft:
            (draft / "manifest.json").write_text(self.manifest.model_dump_json(indent=1), "utf-8")
            (draft / UNLISTED).write_text(json.dumps(self.unlisted))
            if self.plan:
                (draft / PLAN).write_text(json.dumps(self.plan, indent=1))
            if self.provenance:
                (draft / PROVENANCE).write_text(self.provenance.model_dump_json(), "utf-8")
            for name in TABLES:
                pq.write_table(getattr(self, name), draft / f"{name}.parquet", compression="zstd")


def read_plan(folder: Path) -> dict[str, Any]:
    """A stored dataset's `plan`, without its tables."""
    return storage.read_json(folder / PLAN, dict[str, Any]) if (folder / PLAN).exists() else {}
