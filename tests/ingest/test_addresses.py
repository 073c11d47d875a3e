"""Items' links and pictures: from a table to the public key, and never as a script."""

from urllib.parse import urlsplit

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from recsys_meta.addresses import is_safe
from recsys_meta.ingest.items.address_columns import read_addresses
from recsys_meta.ingest.items.fields import describe_sides
from recsys_meta.ingest.items.side_tables import Side

PIECES = ["javascript", "data", "http", "HTTPS", ":", "//", "/", "?", "#", "\t", "\n", " ", "\x01", "a.jpg"]


def described(columns, kinds=None, ids=("a", "b")):
    table = pa.Table.from_pandas(pd.DataFrame({"id": ids} | columns))
    arranged = Side("item_id", "item_id", pa.array(ids)).arrange(table)
    return describe_sides({"item_id": arranged}, kinds or {})[0]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join))
@example("java\tscript:alert(1)")
@example(" javascript:alert(1)")
def test_a_safe_address_has_no_other_scheme(address):
    [kept] = read_addresses("url", pa.chunked_array([[address]]))[0].to_pylist()
    for safe in filter(None, [kept, address if is_safe(address) else None]):
        assert is_safe(safe) and urlsplit(safe.replace("//", "/")).scheme in ("", "http", "https")


@pytest.mark.parametrize(
    ("link", "picture"), [("link", "image_link"), ("URL", "Image Src"), ("Product URL", "Images")]
)
def test_usual_columns_are_kept_and_are_no_fields(link, picture):
    pictures = ["https://cdn.example/w_9,h_9/a.jpg, https://cdn.example/b.jpg", '["b.png", "c.png"]']
    side = described({link: ["/p/a?x=1", "https://shop.example/b"], picture: pictures})
    assert not side.fields and side.table.to_pylist() == [
        {"item_id": "a", "url": "/p/a?x=1", "image": "https://cdn.example/w_9,h_9/a.jpg"},
        {"item_id": "b", "url": "https://shop.example/b", "image": "b.png"},
    ]


def test_a_column_can_be_named_or_ignored_and_a_name_alone_is_not_enough():
    columns = {"Seite": ["p/a", "javascript:alert(1)"], "link": ["/a", "/b"], "image": ["bold", "calm"]}
    side = described(columns, {"Seite": "url"})
    assert side.table["url"].to_pylist() == ["p/a", None] and "javascript" in side.notes[0]
    assert side.addresses == ["url"] and "image" in [field.name for field in side.fields]
    assert described(columns, {"link": "ignore"}).addresses == []


def test_of_an_items_several_rows_the_first_picture_counts():
    side = described({"image": ["1.jpg", "2.jpg", "3.jpg", "4.jpg"]}, ids=["a", "a", "b", "b"])
    assert side.table["image"].to_pylist() == ["1.jpg", "3.jpg"]
