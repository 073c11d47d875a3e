"""`recsys-meta recommend --input`: a file of users, scored chunk by chunk, here or on Ray."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from recsys_etl.histories import read_histories
from recsys_meta.cluster import spread
from recsys_meta.errors import UserError
from recsys_meta.inference import table_output
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.request import Ratings, Request
from recsys_meta.progress import console, progress_bar
from recsys_store.home import Home
from recsys_store.tables import ModelVersion

ROWS_A_CHUNK = 40_000
CHUNKS_ON_RAY = 64  # at a time, which bounds the memory

Chunk = list[tuple[str, Ratings]]  # users, by id
Scored = tuple[pa.Table, Counter[str]]


def recommend_file(
    home: Home,
    stored: ModelVersion,
    model: Recommender,
    options: dict[str, Any],
    sources: list[str],
    reading: dict[str, Any],
    destination: Path,
    ray_address: str | None,
) -> dict[str, Any]:
    """Write the lists, and return what was read and written."""
    table_output.check_destination(destination)
    if any(Path(source).resolve() == destination.resolve() for source in sources):
        raise UserError(f"{destination} is the input: choose another --output")
    histories = read_histories(sources, model.card.dataset.scale, **reading)
    if not len(histories):
        raise UserError(f"there is no rating in {', '.join(sources)}")
    job = partial(_score, model, options)
    if ray_address:
        revision = home.items.revisions().get(stored.dataset)
        job = partial(_score_on_worker, (home.arguments, stored.key, revision), options)
    totals = Counter(users=0, rows=0, unknown_ratings=0, unknown_users=0)

    def tables() -> Iterator[pa.Table]:
        chunks = _batched(histories, ROWS_A_CHUNK // options["k"] + 1)
        with progress_bar("Recommending", len(histories)) as update:
            for wave in _batched(zip(chunks), CHUNKS_ON_RAY if ray_address else 1):
                for table, counts in spread(job, wave, ray_address):
                    totals.update(counts)
                    update(completed=totals["users"])
                    yield table

    table_output.write(tables(), destination)
    for reason, dropped in histories.dropped.items():
        console.print(f"Dropped {dropped.rows:,} rows, {reason}: {', '.join(dropped.examples)}")
    if totals["unknown_ratings"]:
        console.print(
            f"{totals['unknown_ratings']:,} ratings are of items that are not in the catalogue. "
            f"{totals['unknown_users']:,} users have no others, and got the list for an unknown user."
        )
    return {**totals, "dropped": {reason: dropped.rows for reason, dropped in histories.dropped.items()}}


def _score(model: Recommender, options: dict[str, Any], users: Chunk) -> Scored:
    requests = [Request(ratings, **options) for _, ratings in users]
    answers = {}
    for (user_id, _), answer in zip(users, model.recommend_many(requests), strict=True):
        if isinstance(answer, UserError):
            raise UserError(f"user {user_id}: {answer}")
        answers[user_id] = answer
    table = table_output.as_table(answers)
    return table, Counter(
        users=len(users),
        rows=len(table),
        unknown_ratings=sum(len(answer.unknown_items) for answer in answers.values()),
        unknown_users=sum(not answer.personalized for answer in answers.values()),
    )


def _score_on_worker(address: tuple[Any, ...], options: dict[str, Any], users: Chunk) -> Scored:
    return _score(_load(*address), options, users)


@lru_cache(1)
def _load(home_arguments: tuple[Any, ...], key: str, revision: int | None) -> Recommender:
    """Once a worker, and again after the catalogue's `revision` has changed."""
    home = Home(*home_arguments)
    return home.items.apply(home.store.load(key, Recommender.load))


def _batched(values: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(values)
    return iter(lambda: list(islice(remaining, size)), [])
