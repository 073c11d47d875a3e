"""Reads a file of recommendations that another system made."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from recsys_etl.sources import read_whole
from recsys_etl.table import table_files
from recsys_meta.errors import UserError
from recsys_meta.ingest.columns.names import THINGS, fitting, plain
from recsys_meta.ingest.columns.picking import Layout, NoHeaderError, shown
from recsys_meta.ingest.items.field_values import as_ids, as_lists, as_numbers, as_text
from recsys_meta.schema import ITEM_ID, USER_ID

LIST, RANK, SCORE = "list", "rank", "score"
USUAL = {
    ITEM_ID: f"rec(ommended)?({THINGS})(id)?",
    LIST: f"(recommended)?({THINGS})(id)?s|recommendations|recs",
    RANK: "rank(ing)?|position|pos|slot",
    SCORE: "score|relevance|prediction|probability",
}


def read_lists(source: str) -> pa.Table:
    """user_id and item_id, best first: by rank, or else by score, or else as in the file.

    A row holds one item, or a user's whole list. Without a user column, every user_id is null.
    """
    table, _ = read_whole(table_files([source], []), _columns)
    for name, order in [(SCORE, "descending"), (RANK, "ascending")]:  # sorting is stable
        if name in table.column_names:
            table = table.take(
                pc.array_sort_indices(as_numbers(as_text(table[name])).combine_chunks(), order=order)
            )
    users = as_ids(table[USER_ID]) if USER_ID in table.column_names else pa.nulls(len(table), pa.string())
    if ITEM_ID in table.column_names:
        items = table[ITEM_ID]
    else:
        lists = as_lists(as_text(table[LIST]))
        users, items = users.take(pc.list_parent_indices(lists)), pc.list_flatten(lists)
    if not len(items):
        raise UserError(f"{source} holds no recommendations", "lists")
    return pa.table({USER_ID: users, ITEM_ID: as_ids(items)})


def _columns(header: Sequence[str]) -> Layout:
    found = {
        role: [place for place, name in enumerate(header) if re.fullmatch(pattern, plain(name))]
        for role, pattern in USUAL.items()
    }
    found[USER_ID], recommended, usual = fitting(header, USER_ID), found[ITEM_ID], fitting(header, ITEM_ID)
    found[ITEM_ID] = recommended or ([] if found[LIST] else usual)
    if not found[ITEM_ID] + found[LIST]:
        raise NoHeaderError(f"none of {shown(header)} is the column item_id: give user_id, item_id and rank")
    if not found[USER_ID] and len(header) > sum(map(bool, found.values())) + ("title" in map(plain, header)):
        raise NoHeaderError(
            f"none of {shown(header)} is the column user_id. One list for all users has only item_id, "
            "title, rank and score"
        )
    return Layout({role: places[0] for role, places in found.items() if places})
