"""Files of users to recommend to."""

import pytest

from recsys_etl.histories import read_histories
from recsys_meta import UserError
from recsys_meta.ingest.columns.picking import ColumnNames
from recsys_meta.schema import Scale
from tests.etl.test_table import HEADER, written

STARS = Scale(levels=(0, 5), liked_from=4)


def test_histories_of_a_file_of_users(put):
    path = put("r.csv", "user,item,rating,time\nb,x,5,2\na,x,0.1,1\nb,y,9,1\nb,x,2,1\n")
    histories, event = read_histories([path], STARS), ("item_id", "rating", "timestamp")
    assert list(histories) == [
        (user, [dict(zip(event, cells, strict=True)) for cells in events])
        for user, events in [("b", [("x", 2, 1), ("x", 5, 2)]), ("a", [("x", 0.1, 1)])]
    ]
    assert histories.dropped["rating off the scale"].examples == ("r.csv line 4",)
    with pytest.raises(UserError, match="no rating column"):
        read_histories([put("likes.csv", "user,item\na,x\n")], STARS)


def test_a_file_without_users_is_one_person_unless_it_looks_like_many(put):
    path = put("r.csv", "Const,Stars,Action,Qty\nx,3,buy,2\ny,4,,\n")
    assert list(read_histories([path], None, names=ColumnNames(item="Const"))) == [
        ("", [{"item_id": "x", "event": "buy", "amount": 2}, {"item_id": "y"}])
    ]
    many = put("many.csv", written(header=["who", *HEADER[1:]]))
    with pytest.raises(UserError, match="--user-col none"):
        read_histories([many], STARS)
    assert len(read_histories([many], STARS, names=ColumnNames(user="none"))) == 1
