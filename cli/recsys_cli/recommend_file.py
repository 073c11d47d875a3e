"""`recsys-meta recommend --input` and `--all-users`: many users, on every core or on Ray."""

import gc
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.cluster import on_every_core, spread
from recsys_meta.errors import UserError
from recsys_meta.inference.history.crowd import Crowd, read_crowd
from recsys_meta.inference.lists import table_output
from recsys_meta.inference.lists.crowds import crowd_table, users_a_part
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.request import Request
from recsys_meta.progress import console, progress_bar
from recsys_meta.schema import USER_ID, Dropped
from recsys_store.home import Home
from recsys_store.known_users import StoredUsers
from recsys_store.stream import live_model
from recsys_store.tables import ModelVersion

if TYPE_CHECKING:
    from recsys_etl.histories import Histories
    from recsys_meta.ingest.columns.picking import ColumnNames

PARTS_ON_RAY = 64  # at a time, which bounds the memory

Scored = tuple[pa.Table, Counter[str]]


class Users(NamedTuple):
    crowds: Iterable[Crowd]
    total: int
    dropped: dict[str, Dropped]


def check_destination(destination: Path, sources: list[str]) -> None:
    table_output.check_destination(destination)
    if any(Path(source).resolve() == destination.resolve() for source in sources):
        raise UserError(f"{destination} is the input: choose another --output")


def read_files(
    sources: list[str], model: Recommender, names: "ColumnNames", encoding: str | None, day_first: bool | None
) -> "Histories":
    from recsys_etl.histories import read_histories  # slow to import, and `--all-users` does without it

    scale = model.card.dataset.scale
    histories = read_histories(sources, scale, names=names, encoding=encoding, day_first=day_first)
    if not len(histories.events):
        raise UserError(f"there is no rating in {', '.join(sources)}")
    for reason, dropped in histories.dropped.items():
        console.print(f"Dropped {dropped.rows:,} rows, {reason}: {', '.join(dropped.examples)}")
    return histories


def one_person(histories: "Histories") -> pa.Table:
    if (users := len(histories.events[USER_ID].unique())) > 1:
        raise UserError(f"a file of {users:,} users needs both --input and --output")
    return histories.events


def in_files(histories: "Histories", model: Recommender, request: Request) -> Users:
    crowd = read_crowd(histories.events, model.pipeline.reader.events, model.catalogue)
    return Users(crowd.in_parts(users_a_part(request)), len(crowd), histories.dropped)


def in_home(home: Home, model: Recommender, request: Request) -> Users:
    known = StoredUsers(home, model)
    if not (user_ids := known.user_ids()):
        raise UserError(f"the dataset {model.card.dataset.name} is deleted, and no user has a stored event")
    return Users(known.crowds(user_ids, request), len(user_ids), {})


def write_lists(
    home: Home,
    stored: ModelVersion,
    model: Recommender,
    request: Request,
    users: Users,
    destination: Path,
    ray_address: str | None,
) -> dict[str, Any]:
    """Returns what was read and written."""
    if ray_address:
        state = stored.key, home.items.revisions().get(stored.dataset), home.events.position()
        job = partial(_score_on_worker, (home.arguments, stored.name, stored.version, state), request)
        waves = _batched(zip(users.crowds), PARTS_ON_RAY)
        parts: Iterable[Scored] = chain.from_iterable(spread(job, wave, ray_address) for wave in waves)
    else:
        parts = on_every_core(partial(_score, model, request), users.crowds)
    totals = Counter(users=0, rows=0, unknown_ratings=0, unknown_users=0)

    def tables() -> Iterator[pa.Table]:
        with progress_bar("Recommending", users.total) as update:
            for table, counts in parts:
                totals.update(counts)
                update(completed=totals["users"])
                yield table

    gc.freeze()  # reasons make many small objects and no cycles, so collecting them often is in vain
    gc.set_threshold(100_000)
    table_output.write(tables(), destination)
    if totals["unknown_ratings"]:
        console.print(
            f"{totals['unknown_ratings']:,} ratings are of items that are not in the catalogue. "
            f"{totals['unknown_users']:,} users have no others, and got the list for an unknown user."
        )
    return {**totals, "dropped": {reason: dropped.rows for reason, dropped in users.dropped.items()}}


def _score(model: Recommender, request: Request, crowd: Crowd) -> Scored:
    table = crowd_table(model.pipeline, request, crowd)
    impersonal = table[USER_ID].filter(pc.invert(table["personalized"]))
    return table, Counter(
        users=len(crowd),
        rows=len(table),
        unknown_ratings=int(crowd.unknown_items.sum()),
        unknown_users=len(impersonal.unique()),
    )


def _score_on_worker(address: tuple[Any, ...], request: Request, crowd: Crowd) -> Scored:
    return _score(_load(*address), request, crowd)


@lru_cache(1)
def _load(home_arguments: tuple[Any, ...], name: str, version: int, state: object) -> Recommender:
    """Once a worker, and again when the `state` of its catalogue and events has changed."""
    return live_model(Home(*home_arguments), name, version)


def _batched(values: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(values)
    return iter(lambda: list(islice(remaining, size)), [])
