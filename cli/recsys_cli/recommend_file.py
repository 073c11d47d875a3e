"""`recsys-meta recommend --input` and `--all-users`: many users, scored chunk by chunk, here or on Ray."""

import gc
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from recsys_etl.histories import read_histories
from recsys_meta.cluster import spread
from recsys_meta.errors import UserError
from recsys_meta.inference.lists import table_output
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.request import Ratings, Request
from recsys_meta.ingest.columns.picking import ColumnNames
from recsys_meta.progress import console, progress_bar
from recsys_meta.schema import Dropped
from recsys_store.home import Home
from recsys_store.known_users import StoredUsers
from recsys_store.stream import live_model
from recsys_store.tables import ModelVersion

ROWS_A_CHUNK = 40_000
CHUNKS_ON_RAY = 64  # at a time, which bounds the memory

Chunk = list[tuple[str, Ratings]]  # users, by id
Scored = tuple[pa.Table, Counter[str]]


class Users(NamedTuple):
    histories: Iterable[tuple[str, Ratings]]  # by id
    total: int
    dropped: dict[str, Dropped]


def check_destination(destination: Path, sources: list[str]) -> None:
    table_output.check_destination(destination)
    if any(Path(source).resolve() == destination.resolve() for source in sources):
        raise UserError(f"{destination} is the input: choose another --output")


def in_files(
    sources: list[str], model: Recommender, names: ColumnNames, encoding: str | None, day_first: bool | None
) -> Users:
    scale = model.card.dataset.scale
    histories = read_histories(sources, scale, names=names, encoding=encoding, day_first=day_first)
    if not len(histories):
        raise UserError(f"there is no rating in {', '.join(sources)}")
    for reason, dropped in histories.dropped.items():
        console.print(f"Dropped {dropped.rows:,} rows, {reason}: {', '.join(dropped.examples)}")
    return Users(histories, len(histories), histories.dropped)


def in_home(home: Home, model: Recommender, request: Request) -> Users:
    known = StoredUsers(home, model)
    if not (user_ids := known.user_ids()):
        raise UserError(f"the dataset {model.card.dataset.name} is deleted, and no user has a stored event")
    return Users(((each, known.history_for(each, request)) for each in user_ids), len(user_ids), {})


def one_person(users: Users) -> Ratings:
    if users.total > 1:
        raise UserError(f"a file of {users.total:,} users needs both --input and --output")
    [(_, events)] = users.histories
    return events


def write_lists(
    home: Home,
    stored: ModelVersion,
    model: Recommender,
    options: dict[str, Any],
    users: Users,
    destination: Path,
    ray_address: str | None,
) -> dict[str, Any]:
    """Returns what was read and written."""
    job = partial(_score, model, options)
    if ray_address:
        state = stored.key, home.items.revisions().get(stored.dataset), home.events.position()
        job = partial(_score_on_worker, (home.arguments, stored.name, stored.version, state), options)
    totals = Counter(users=0, rows=0, unknown_ratings=0, unknown_users=0)

    def tables() -> Iterator[pa.Table]:
        chunks = _batched(users.histories, ROWS_A_CHUNK // options["k"] + 1)
        with progress_bar("Recommending", users.total) as update:
            for wave in _batched(zip(chunks), CHUNKS_ON_RAY if ray_address else 1):
                for table, counts in spread(job, wave, ray_address):
                    totals.update(counts)
                    update(completed=totals["users"])
                    yield table

    gc.freeze()  # a chunk makes many small objects and no cycles, so collecting them often is in vain
    gc.set_threshold(100_000)
    table_output.write(tables(), destination)
    if totals["unknown_ratings"]:
        console.print(
            f"{totals['unknown_ratings']:,} ratings are of items that are not in the catalogue. "
            f"{totals['unknown_users']:,} users have no others, and got the list for an unknown user."
        )
    return {**totals, "dropped": {reason: dropped.rows for reason, dropped in users.dropped.items()}}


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
def _load(home_arguments: tuple[Any, ...], name: str, version: int, state: object) -> Recommender:
    """Once a worker, and again when the `state` of its catalogue and events has changed."""
    return live_model(Home(*home_arguments), name, version)


def _batched(values: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(values)
    return iter(lambda: list(islice(remaining, size)), [])
