"""What a reader hands to the job: where the ratings are, and what is known of items and users."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import pyarrow as pa

from recsys_etl.files import File
from recsys_etl.tables import read_table
from recsys_meta.errors import UserError
from recsys_meta.ingest.columns.picking import ColumnNames, Picker
from recsys_meta.ingest.events.cleaning import EXAMPLES, HEADER, is_many
from recsys_meta.ingest.items.fields import SideTable
from recsys_meta.ingest.survey import Findings
from recsys_meta.progress import progress_bar
from recsys_meta.schema import ITEM_ID, USER_ID


@dataclass(frozen=True)
class Source:
    ratings: Sequence[File]
    pick: Picker = field(default_factory=ColumnNames)
    items: SideTable = field(default_factory=lambda: SideTable.nothing(ITEM_ID))
    users: SideTable = field(default_factory=lambda: SideTable.nothing(USER_ID))
    notes: Sequence[str] = ()
    encoding: str | None = None
    plan: Mapping[str, Any] = field(default_factory=dict)  # how it was asked for
    own_files: bool = False  # a publisher's data has known columns, and keeps the paper's threshold
    findings: Findings = field(default_factory=Findings)
    seen: Mapping[str, pa.Table] = field(default_factory=dict)  # first rows: of "ratings", and by id column


def read_whole(
    files: Sequence[File],
    pick: Picker,
    encoding: str | None = None,
    drop_bad_rows: bool = False,
    only_first_rows: bool = False,
) -> tuple[pa.Table, list[str]]:
    """An item or user table, and a note on any rows that could not be used."""
    tables, bad = [], []
    with progress_bar(f"Reading {files[0].name}", sum(file.size for file in files)) as update:
        for file in files[: 1 if only_first_rows else None]:
            batches = read_table(file, pick, encoding, lambda size: update(advance=size))
            for batch in islice(batches, 1 if only_first_rows else None):
                problems = batch.problems
                tables.append(batch.table.filter(problems.is_null()))
                lines = batch.lines[problems.is_valid().to_numpy(zero_copy_only=False)]
                for line, problem in zip(lines, problems.drop_null().to_pylist(), strict=True):
                    if problem != HEADER:
                        bad.append(f"{file.name} {batch.header.unit} {line} ({problem})")
    try:
        whole = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise UserError(f"{files[0].name} and the files beside it hold different types ({error})") from None
    report = f"rows that cannot be used: {len(bad):,}, at {', '.join(bad[:EXAMPLES])}"
    if is_many(len(bad), len(whole)) and not drop_bad_rows:
        raise UserError(f"too many {report}. Mend them, or give --drop-bad-rows")
    return whole, [f"Left out {report}."] if bad else []
