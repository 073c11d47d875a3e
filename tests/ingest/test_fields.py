import pyarrow as pa
import pytest

from recsys_meta.ingest.items.fields import describe

ROWS = range(24)


def described(name, cells, kinds=None):
    column = list(cells) * (len(ROWS) // len(cells))
    return describe(pa.table({"item_id": ROWS, name: column}), "item_id", kinds)


@pytest.mark.parametrize(
    ("name", "cells", "kind", "values"),
    [
        ("colour", ["red", "N/A", " Cafe\u0301 "], "single", ["red", None, "Café"]),
        ("zip", ["48067", "70072"], "single", ["48067", "70072"]),
        ("area", ["007", "120"], "single", ["007", "120"]),
        ("brand_id", [3, 4], "single", ["3", "4"]),
        ("maker", ["Smith, Inc.", "Jones"], "single", ["Smith, Inc.", "Jones"]),
        ("rating", ["PG", "R"], "single", ["PG", "R"]),
        ("in_stock", [True, False], "single", ["true", "false"]),
        ("genres", ["a|b", "c", ""], "multi", [["a", "b"], ["c"], None]),
        ("genres", ["a, b", "b, c", "a, c"], "multi", [["a", "b"], ["b", "c"], ["a", "c"]]),
        ("genres", [["a", "b|é"], []], "multi", [["a", "b|é"], None]),
        ("genres", ["['a', \"b's\"]", '[["c"], ["d"]]'], "multi", [["a", "b's"], ["c", "d"]]),
        ("price", ["$1,299", "4.50", "(3.5)"], "numeric", [1299, 4.5, -3.5]),
        ("price", ["1.299", "4,50 €", "2 000,125"], "numeric", [1299, 4.5, 2000.125]),
        ("released", ["2001-03-04", "5 Jan 1999"], "numeric", [2001, 1999]),
        ("story", ["A man walks into a bar and then he walks out"], "text", []),
        ("description", [f"第{row}章の物語" for row in ROWS], "text", ["第0章の物語"]),
        ("embedding", [[0.5, -1.0], None, [2.0, 0.25]], "vector", [[0.5, -1], None, [2, 0.25]]),
        ("embedding", ["[0.5, -1e0]", "", "[ 2.  0.25\n]"], "vector", [[0.5, -1], None, [2, 0.25]]),
        ("shelves", ["[1, 2]", "[2, 3]"], "multi", [["1", "2"], ["2", "3"]]),
    ],
)
def test_kinds(name, cells, kind, values):
    table, (field,), *_ = described(name, cells)
    assert (field.kind, table[name].to_pylist()[: len(values)]) == (kind, values)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("trailer", ["https://example.org/a", "b.jpg"], "links"),
        ("sku", [f"X{row}" for row in ROWS], "differs in every row"),
        ("index", ROWS, "row number"),
        ("average_rating", [3.5, 4.1], "leak"),
        ("units_sold", [3, 40], "leak"),
        ("numVotes", [3, 40], "leak"),
        ("picture", [b"\xff\xd8"], "empty"),
    ],
)
def test_what_is_no_feature_is_left_out_and_named(name, cells, reason):
    table, fields, (note,), *_ = described(name, cells)
    assert (table.column_names, fields) == (["item_id"], ())
    assert name in note and reason in note


def test_a_number_that_cannot_be_read_is_reported():
    table, _, (note,), *_ = described("year", [*map(str, range(1990, 2013)), "soon"])
    assert table["year"].null_count == 1
    assert "'soon'" in note


def test_the_guess_can_be_overruled():
    assert described("size", [1, 2], {"size": "single"}).table["size"][0].as_py() == "1"
    assert described("size", [1, 2], {"size": "ignore"}).fields == ()
    assert described("tags", ["a;b", "c"], {"tags": "multi"}).table["tags"][0].as_py() == ["a", "b"]
