"""A shop's export also lists the products that it does not offer: drafts, and archived ones."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from recsys_meta.errors import UserError
from recsys_meta.ingest.columns.names import plain
from recsys_meta.ingest.items.field_values import known_text
from recsys_meta.schema import ITEM_ID

_STATES = ("draft", "archived", "unpublished", "inactive", "disabled", "deleted", "trash", "discontinued")
_FALSE = ("false", "no", "0", "-1")
NOT_OFFERED = {
    "status": _STATES,
    "productstatus": _STATES,
    "poststatus": _STATES,
    "published": _FALSE,
    "ispublished": _FALSE,
}


def without_drafts(items: pa.Table, asked: Collection[str]) -> tuple[pa.Table, list[str]]:
    """Of an arranged item table; and notes. A column that was `asked` for by name is a plain field."""
    notes = []
    for name in items.column_names:
        if name in asked or plain(name) not in NOT_OFFERED:
            continue
        cells = pc.utf8_lower(known_text(items[name]))
        is_draft = pc.is_in(cells, pa.array(NOT_OFFERED[plain(name)]))
        is_year = len(cells.unique().drop_null()) > 3 and NOT_OFFERED[plain(name)] is _FALSE
        if is_year or not (drafts := items[ITEM_ID].filter(is_draft).unique().drop_null()):
            continue
        items = items.filter(pc.invert(is_draft))
        if not len(items):
            raise UserError(
                f"by its column {name}, the item table offers nothing: export the active products"
            )
        notes.append(f"Items that the column {name} says are not offered: {len(drafts):,}.")
    return items, notes
