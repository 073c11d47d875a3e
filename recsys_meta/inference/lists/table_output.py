"""Many users' lists as one table, and that table as a CSV or Parquet file."""

import codecs
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from pydantic_core import to_json

from recsys_meta import storage
from recsys_meta.data.arrays import BLANK
from recsys_meta.errors import UserError
from recsys_meta.inference.answer import Answer
from recsys_meta.inference.catalogue.catalogue import Catalogue
from recsys_meta.schema import ITEM_ID, TITLE, USER_ID

FORMATS = ".csv", ".parquet"
TEXTS = ITEM_ID, TITLE
SELDOM_EQUAL = "score", "mean", "p_like"  # to compress them would take longer than all else
# What a spreadsheet would run as a formula, or turn into a number or a date.
NOT_TEXT = r"^\s*[=+\-@]|^[\t\r]|^[\d\s.,:/%$eE+\-]*\d[\d\s.,:/%$+\-]*$"
# Ids must still join, so they change only if they could do harm: many real ones are like "-Ab_9".
HARMFUL = r"^\s*[=@]|^\s*[+\-].*[^\w\-]"


def table_of_rows(
    user_ids: list[str],
    rows: np.ndarray,
    figures: Mapping[str, np.ndarray],
    personalized: np.ndarray,
    catalogue: Catalogue,
) -> pa.Table:
    """A row for each user and listed item. The catalogue rows and each figure are [users, k]."""
    is_item = rows != BLANK
    user, place = is_item.nonzero()
    items = pc.dictionary_encode(rows[is_item])
    columns = {USER_ID: _coded(user, pa.array(user_ids, pa.string())), "rank": place + 1}
    for name in TEXTS:
        texts = pc.dictionary_encode(
            catalogue.columns[name].take(items.dictionary.to_numpy()).cast(pa.string())
        )
        columns[name] = texts.take(items.indices)
    columns |= {name: table[is_item] for name, table in figures.items()}
    return pa.table(columns | {"personalized": personalized[user]})


def _coded(places: np.ndarray, texts: pa.Array) -> pa.DictionaryArray:
    """Texts that recur are held, and written, once."""
    return pa.DictionaryArray.from_arrays(places.astype(np.int32), texts)


def with_plain_text(table: pa.Table) -> pa.Table:
    fields = [
        field.with_type(pa.string()) if field.name in (USER_ID, *TEXTS) else field for field in table.schema
    ]
    return table.cast(pa.schema(fields))


def as_table(answers: Mapping[str, Answer]) -> pa.Table:
    """Likewise, of answers. There must be a user, and all asked with the same options."""
    lengths = np.array([len(answer.array(ITEM_ID)) for answer in answers.values()])
    user = np.arange(len(answers)).repeat(lengths)
    columns = {
        USER_ID: _coded(user, pa.array(answers, pa.string())),
        "rank": np.arange(len(user)) - (lengths.cumsum() - lengths)[user] + 1,
    }
    for name in next(iter(answers.values())).columns:
        if name == "because":
            reasons = (cell for answer in answers.values() for cell in answer.column(name))
            columns[name] = pa.array(map(to_json, reasons), pa.string())
        elif name == "reason":
            texts = (cell["text"] for answer in answers.values() for cell in answer.column(name))
            columns[name] = pa.array(texts, pa.string())
        elif name == "rule":
            columns[name] = pa.array(
                (cell for answer in answers.values() for cell in answer.column(name)), pa.int64()
            )
        else:
            cells = np.concatenate([answer.array(name) for answer in answers.values()])
            is_text = name in TEXTS
            columns[name] = (
                pa.array(cells.tolist(), pa.string()).dictionary_encode() if is_text else cells.astype(float)
            )
    personalized = np.array([answer.personalized for answer in answers.values()])
    return pa.table(columns | {"personalized": personalized[user]})


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in FORMATS or path.is_dir():
        raise UserError(f"cannot write {path}: name a file that ends in {' or '.join(FORMATS)}", "output")
    if not path.parent.is_dir():
        raise UserError(f"cannot write {path}: the folder {path.parent} does not exist", "output")


def write(tables: Iterable[pa.Table], path: Path) -> None:
    """One or more tables, as they come. The file appears whole or not at all."""
    with storage.scratch(path) as work:
        draft = work / "table"
        with draft.open("wb") as file:
            (_write_csv if path.suffix.lower() == ".csv" else _write_parquet)(tables, file)
        draft.replace(path)


def _write_parquet(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    first = next(rest := iter(tables))
    recurring = [name for name in first.column_names if name not in SELDOM_EQUAL]
    # Without Arrow's own schema, the texts are read back as plain ones.
    with pq.ParquetWriter(
        file,
        first.schema,
        use_dictionary=recurring,
        compression={name: "zstd" if name in recurring else "none" for name in first.column_names},
        write_statistics=[USER_ID],
        store_schema=False,
    ) as writer:
        for table in chain([first], rest):
            writer.write_table(table)


def _write_csv(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    file.write(codecs.BOM_UTF8)  # or Excel garbles accents
    for number, table in enumerate(tables):
        for name, pattern in (USER_ID, HARMFUL), (ITEM_ID, HARMFUL), (TITLE, NOT_TEXT):
            if name not in table.column_names:
                continue
            coded = table[name].combine_chunks().dictionary_encode()
            texts = coded.dictionary
            marked = pc.binary_join_element_wise("'", texts, "")
            safe = pc.if_else(pc.match_substring_regex(texts, f"(?s){pattern}"), marked, texts)
            table = table.set_column(table.column_names.index(name), name, safe.take(coded.indices))
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=number == 0))
