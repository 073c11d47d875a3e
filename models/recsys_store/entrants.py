"""The users of each experiment. A user's arm is that of the first list under any of their ids."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import json

from recsys_meta.visitors import Link
from recsys_store.arms import Arm, Split
from recsys_store.database import Database, Execute, insert_rows

NOT_YET = math.inf  # when a user entered whose arm is only kept for them
KEEP_EARLIEST = """ON CONFLICT (experiment_id, user_id) DO UPDATE
    SET arm = excluded.arm, entered_at = excluded.entered_at
    WHERE excluded.entered_at <= entrants.entered_at"""
# Gives no row for an id that took part in no merge, whose arm follows from itself.
MERGED_ARM = """SELECT aliases.user_id, arm FROM aliases
    LEFT JOIN entrants ON experiment_id = ? AND entrants.user_id = aliases.user_id
    WHERE dataset = ? AND alias = ?"""


class Entry(NamedTuple):
    """A row of `Entrant`."""

    experiment_id: int
    user_id: str
    arm: int
    entered_at: float


def enter(execute: Execute, entries: Iterable[Entry]) -> None:
    """Under the database's `tally_lock`."""
    latest_first = sorted(entries, key=lambda entry: entry.entered_at, reverse=True)
    earliest = {(entry.experiment_id, entry.user_id): entry for entry in latest_first}
    insert_rows(execute, "entrants", Entry._fields, list(earliest.values()), KEEP_EARLIEST)


def hand_over_arms(execute: Execute, dataset: str, merges: Sequence[Link]) -> None:
    """Each customer takes their visitor's arm, unless they entered first. Under both locks."""
    query = """SELECT id, name, CAST(arms AS TEXT) FROM experiments
        WHERE dataset = ? AND final_result IS NULL"""
    for experiment_id, name, arms in execute(query, [dataset]).fetchall():
        split = Split(name, list(map(Arm.model_validate, json.decode(arms))))
        entries = []
        for visitor, customer in merges:
            own = "FROM entrants WHERE experiment_id = ? AND user_id = ?"
            found = execute(f"SELECT arm, entered_at {own}", (experiment_id, visitor)).fetchall()
            execute(f"DELETE {own}", (experiment_id, visitor))
            # Without a row, the visitor's first list may yet wait in some worker's memory.
            arm, entered_at = found[0] if found else (split.arm_of(visitor), NOT_YET)
            entries.append(Entry(experiment_id, customer, arm, entered_at))
        enter(execute, entries)


def arm_of(database: Database, experiment_id: int, dataset: str, split: Split, user_id: str) -> int:
    with database.raw() as (_, execute):
        found = execute(MERGED_ARM, (experiment_id, dataset, user_id)).fetchall()
    customer, arm = found[0] if found else (user_id, None)
    return split.arm_of(customer) if arm is None else arm
