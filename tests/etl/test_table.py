"""A team's own files, saved as people save them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import pickle
import tarfile
import zipfile
from datetime import UTC, datetime, timedelta

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_etl import job, shards, table
from recsys_etl.files import find
from recsys_etl.tables import read_table
from recsys_meta import Dataset, UserError
from recsys_meta.ingest.columns.picking import ColumnNames, Named
from recsys_meta.ingest.settings import Settings

HEADER = ["user_id", "item_id", "rating", "timestamp"]
ITEMS = ["007", "7", "12345678901234567890", "thé", "b", "c"]
ROWS = [
    [user, item, 1 + (3 * row + place) % 9 / 2, datetime(2024, 1, 1) + timedelta(days=17 * place + row)]
    for row, user in enumerate(["ann", "zoë", "3"])
    for place, item in enumerate(ITEMS)
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def written(rows=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *rows] if header else rows)
    return text.getvalue()


def saved(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


CLEAN = written()
PARQUET = saved(lambda file: pq.write_table(pa.Table.from_pylist(RECORDS), file))
JSON_LINES = "".join(json.dumps(record, default=str) + "\n" for record in RECORDS)
IN_SECONDS = written([[*row[:3], int(row[3].replace(tzinfo=UTC).timestamp())] for row in ROWS])
FORMS = {
    "clean.csv": CLEAN,
    "seconds.csv": IN_SECONDS.rstrip(),
    "tabs.tsv": written(delimiter="\t"),
    "german.csv": written(
        [[*row[:2], str(row[2]).replace(".", ","), f"{row[3]:%d.%m.%Y}"] for row in ROWS], delimiter=";"
    ),
    "quoted.csv": written(quoting=csv.QUOTE_ALL),
    "spaced.csv": CLEAN.replace(",", " , "),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf-16.txt": written(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "windows.CSV": written(lineterminator="\r\n").encode("cp1252"),
    "mac.csv": written(lineterminator="\r"),
    "titled.csv": "sep=,\nRatings; all shops,,,\n\n" + CLEAN,
    "gaps.csv": CLEAN.replace("\nzoë", "\n\n,,,\n  \nzoë") + ",,,\n",
    "renamed.csv": written(header=["Customer ID", "PRODUCT_ID ", "Stars (1-5)", "Review Date"]),
    "extra.csv": written([['say "hi",\nthen go', *row[::-1]] for row in ROWS], ["text", *HEADER[::-1]]),
    "stray-quote.tsv": written([[*row, "x"] for row in ROWS], [*HEADER, "text"], delimiter="\t").replace(
        "\tx\n", '\t"12 inch\n', 1
    ),
    "stray-quotes.csv": written([[*row, "x"] for row in ROWS], [*HEADER, "text"])
    .replace(",x\n", ',"Great\n', 1)
    .removesuffix("x\n")
    + '12"\n',
    "spaces.txt": IN_SECONDS.replace(",", " "),
    "deutsch.csv": written(header=["Kundennummer", "Artikel-Nr.", "Bewertung", "Datum"]),
    "survey.csv": written(header=["Patron ID", "Book", "Rating 1-5", "Submitted at"]),
    "lines.jsonl": JSON_LINES.replace('"12345678901234567890"', "12345678901234567890"),
    "array.json": json.dumps(RECORDS, default=str, indent=1),
    "table.parquet": PARQUET,
    "book.xlsx": workbook(About=[["Exported today"]], Ratings=[["Ratings"], [], HEADER, *ROWS]),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.csv.bz2": bz2.compress(CLEAN.encode()),
    "packed.jsonl.xz": lzma.compress(JSON_LINES.encode()),
    "packed.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "packed.parquet.gz": gzip.compress(PARQUET),
    "packed.zip": zipped({"export/r.csv": CLEAN, "__MACOSX/._r.csv": "\0", "README.txt": "Hello"}),
}


def run(*ratings, **options):
    return job.run(table.read(ratings, **options), Settings("test"))


@pytest.fixture(scope="module")
def expected():
    return Dataset.from_frames(pa.Table.from_pylist(RECORDS)).manifest.hash


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_dataset(put, expected, name):
    manifest = run(put(name, FORMS[name])).manifest
    assert (manifest.hash, manifest.rows_read, manifest.dropped) == (expected, len(ROWS), {})


def test_shards_give_the_same_dataset_as_one_file(put, expected, tmp_path, monkeypatch):
    paths = [
        put("parts [1]/part-2.csv", written(ROWS[:5])),
        put(
            "parts [1]/part-3.parquet",
            saved(lambda file: pq.write_table(pa.Table.from_pylist(RECORDS[5:9]), file)),
        ),
        put("parts [1]/part-10.csv", written(ROWS[9:], delimiter=";")),
        put("parts [1]/part-11.csv", written([])),
    ]
    put("parts [1]/_SUCCESS", "")
    assert [str(file.path) for file in find([tmp_path / "parts [1]"])] == paths
    for sources in paths, [str(tmp_path / "parts [1]")], [f"{tmp_path}/*/part-*"]:
        assert run(*sources).manifest.hash == expected

    def elsewhere(function, arguments, _address):
        return [pickle.loads(pickle.dumps(function))(*pickle.loads(pickle.dumps(each))) for each in arguments]

    monkeypatch.setattr(shards, "spread", elsewhere)
    assert job.run(table.read(paths), Settings("test"), ray_address="cluster").manifest.hash == expected
    monkeypatch.undo()
    with pytest.raises(UserError, match="has a timestamp column"):
        run(paths[0], put("untimed.csv", written([row[:3] for row in ROWS], HEADER[:3])))


def test_bad_rows_are_counted_at_their_lines(put):
    good = [[f"u{row}", "a", 1 + row % 5, 1_700_000_000 + row, "two\nlines"] for row in range(200)]
    bad = "\nv,a,,1,\nv,b,NaN,1,\nv,c,55,1,\n,d,4,1,\nv,,4,1,\nv,e,4,infinity,\nv,f,4,5,1,x\nu0,a,5,1.71e9,\n"
    header = [*HEADER, "text"]
    manifest = run(put("r.csv", written(good, header) + bad + written([], header))).manifest
    assert {
        reason: [int(at.split()[-1]) for at in found.examples] for reason, found in manifest.dropped.items()
    } == {
        "missing or unreadable rating": [403, 404],
        "rating off the scale": [405],
        "missing user": [406],
        "missing item": [407],
        "missing or unreadable time": [408],
        "too many columns": [409],
        "repeated header": [411],
    }
    assert (manifest.rows_read, manifest.ratings, manifest.scale.high) == (209, 201, 5)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("r.csv", "", "r.csv: it is empty"),
        ("r.csv", written([]), "no ratings"),
        ("r.csv", written(header=["who", "what", "rating", "when"]), "'who'.*--user-col"),
        ("r.csv", written(header=["user", "item", "rating", "Rating"]), "could each be the rating"),
        (
            "r.csv",
            written([[*row[:2], "good", row[3]] for row in ROWS]),
            "unreadable rating: 18 .r.csv line 2",
        ),
        ("r.csv", "user,item,date\na,b,01/02/2024\n", "day and month"),
        ("r.csv", IN_SECONDS[:-5], "cut off in line 19"),
        ("r.csv", CLEAN[:-23], "cut off in line 19"),
        ("r.csv", bytes(range(256)), "not text|not UTF-8"),
        ("r.csv.gz", gzip.compress(CLEAN.encode())[:-20], "cut off or damaged"),
        ("r.jsonl", JSON_LINES[:-9], "cut off in line 18"),
        ("r.json", json.dumps({"user_id": {"0": "a"}, "item_id": {"0": "b"}}), "one record a line"),
        ("r.json", json.dumps({"ratings": [1]}, indent=1), "one record a line"),
        ("r.json", json.dumps({"data": RECORDS}, default=str), "one record a line"),
        ("r.parquet", PARQUET[:-9], "cut off or damaged"),
        ("r.zip", FORMS["packed.zip"][:-40], "cut off or damaged"),
        ("r.xlsx", FORMS["book.xlsx"][:-40], "as a spreadsheet"),
        ("r.xlsx", workbook(A=[HEADER, *ROWS], B=[HEADER, *ROWS]), "r.xlsx#A"),
        ("r.xlsx", workbook(A=[HEADER, ["u", 12345678901234567890, 4, 1]]), "rounded"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_cannot_be_trusted_is_refused_with_its_cause(put, name, content, cause):
    with pytest.raises(UserError, match=cause):
        run(put(name, content))


def tarred(content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        entry = tarfile.TarInfo("r.csv")
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("r.csv.gz", gzip.compress),
        ("r.tar.gz", tarred),
        ("r.zip", lambda content: zipped({"r.csv": content})),
        ("r.xlsx", lambda content: zipped({"xl/sheet.xml": content})),
    ],
)
def test_a_file_that_unpacks_beyond_reason_is_refused(put, monkeypatch, name, pack):
    monkeypatch.setattr("recsys_etl.files.FREE_GROWTH", 0)
    with pytest.raises(UserError, match="unpacks to over 250 times"):
        run(put(name, pack(b"user,item\n" + b"a,b\n" * 500_000)))


def test_what_only_looks_like_a_rating_a_time_or_a_user_is_not_one(put):
    rows = [[*row[:2], 6 * (place % 3), 30 + place] for place, row in enumerate(ROWS)]
    content = written([*rows, ["Total", 18, 0, 693]], ["user", "video", "age_rating", "watch_time"])
    manifest = run(put("r.csv", content)).manifest
    assert (manifest.scale, manifest.cuts, manifest.users) == (None, None, 3)
    assert manifest.dropped["footer"].examples == ("r.csv line 20",)


def test_sheets_that_are_not_read_are_named(put):
    manifest = run(put("r.xlsx", workbook(Jan=[HEADER, *ROWS[:9]], Feb=ROWS[9:]))).manifest
    assert any(note.endswith("gave no ratings: Feb.") for note in manifest.notes)


@pytest.mark.parametrize(
    ("in_ratings", "header"),
    [
        ("song_id", ["artist_id", "id", "name"]),
        ("product_id", ["sku", "id", "name"]),
        ("sku", ["product_id", "sku", "name"]),
        ("movie", ["id", "movie", "name"]),
    ],
)
def test_an_item_table_is_joined_by_its_own_id(put, in_ratings, header):
    ratings = put("r.csv", f"user,{in_ratings}\na,1\na,2\n")
    dataset = run(ratings, items=put("items.csv", written([[2, 1, "One"], [1, 2, "Two"]], header)))
    assert dataset.items["title"].to_pylist() == ["One", "Two"]


def test_an_item_table_that_matches_nothing_is_refused(put):
    with pytest.raises(UserError, match="its ids are like 'P7'"):
        run(put("r.csv", CLEAN), items=put("items.csv", "id,name\nP7,Tea\n"))


def test_an_encoding_that_shows_late_is_asked_for(put):
    path = put("r.csv", ("user,item\n" + f"{'u' * 100},a\n" * 11_000 + "é,b\n").encode("cp1252"))
    with pytest.raises(UserError, match=r"line 11002 is not UTF-8.*--encoding"):
        run(path)
    assert "é" in run(path, encoding="windows-1252").users["user_id"].to_pylist()


def test_columns_by_name_or_number(put, expected):
    odd = put("odd.csv", written(header=["Wer", "Was", "Note", "Wann"]))
    assert run(odd, names=ColumnNames("wer", "Was", "Note", "Wann")).manifest.hash == expected
    assert run(put("bare.csv", written(header=None)), names=ColumnNames(*"1234")).manifest.hash == expected
    unrated = run(put("r.csv", CLEAN), names=ColumnNames(rating="none", time="none")).manifest
    assert (unrated.scale, unrated.cuts) == (None, None)
    assert any("ignored" in note and "rating, timestamp" in note for note in unrated.notes)


def test_item_and_user_tables(put):
    items = [
        ["ID", "Name", "Genres", "Release Year"],
        ["007", "Café", "a|b", 1999],
        ["x", "Unrated", "b", 2001],
        ["Total"],
    ]
    book = put("all.xlsx", workbook(Ratings=[HEADER, *ROWS], Items=items))
    users = put("users.jsonl", '{"userId": 3, "age": 30, "likes": ["a"]}\n')
    dataset = run(f"{book}#Ratings", items=f"{book}#Items", users=users, kinds={"Age": "single"})
    by_id = {row.pop("item_id"): row for row in dataset.items.to_pylist()}
    assert by_id.keys() == {*ITEMS, "x"}
    assert by_id["007"] == {"title": "Café", "genres": ["a", "b"], "release_year": 1999}
    assert dataset.users.to_pylist()[0] == {"user_id": "3", "age": "30", "likes": ["a"]}
    assert any("all.xlsx row 4 (footer)" in note for note in dataset.manifest.notes)


@given(
    rows=st.lists(
        st.tuples(st.text('ab",;é\n ', max_size=6).map("k{}".format), st.text('a",é\n', max_size=4))
    ),
    block=st.integers(20, 60),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_cells_and_lines_survive_any_cut_into_blocks(tmp_path_factory, rows, block, ending):
    path = tmp_path_factory.getbasetemp() / "blocks.csv"
    path.write_bytes(written(rows, ["item_id", "text"], lineterminator=ending).encode())
    batches = list(
        read_table(find([path])[0], Named({"item_id": ("item_id",), "text": ("text",)}), block=block)
    )
    assert [tuple(row.values()) for batch in batches for row in batch.table.to_pylist()] == rows
    starts = [2 + place + "".join(map("".join, rows[:place])).count("\n") for place in range(len(rows))]
    assert [line for batch in batches for line in batch.lines] == starts


@settings(max_examples=40)
@given(
    name=st.sampled_from(sorted(FORMS)),
    at=st.floats(0, 1),
    cut=st.integers(0, 30),
    junk=st.binary(max_size=6),
)
def test_a_damaged_file_gives_a_dataset_or_a_message(tmp_path_factory, name, at, cut, junk):
    content = FORMS[name].encode() if isinstance(FORMS[name], str) else FORMS[name]
    place = int(at * len(content))
    (path := tmp_path_factory.getbasetemp() / name).write_bytes(
        content[:place] + junk + content[place + cut :]
    )
    try:
        assert 0 < run(str(path)).manifest.ratings <= len(ROWS) + 1
    except UserError as error:
        assert "\n" not in str(error)
