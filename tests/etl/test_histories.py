"""Files of users to recommend to."""

from datetime import datetime

import pytest

from recsys_etl.histories import read_histories
from recsys_meta import UserError
from recsys_meta.ingest.columns.picking import ColumnNames
from recsys_meta.schema import Scale
from tests.etl.test_table import HEADER, written

STARS = Scale(levels=(0, 5), liked_from=4)


def test_histories_of_a_file_of_users(put):
    path = put("r.csv", "user,item,rating,time\nb,x,5,2\na,x,0.1,1\nb,y,9,1\nb,x,2,1\n")
    histories = read_histories([path], STARS)
    assert [tuple(row.values()) for row in histories.events.to_pylist()] == [
        (user, item, rating, datetime(1970, 1, 1, 0, 0, second))
        for user, item, rating, second in [("b", "x", 2, 1), ("b", "x", 5, 2), ("a", "x", 0.1, 1)]
    ]
    assert histories.dropped["rating off the scale"].examples == ("r.csv line 4",)
    with pytest.raises(UserError, match="no rating column"):
        read_histories([put("likes.csv", "user,item\na,x\n")], STARS)


def test_a_file_without_users_is_one_person_unless_it_looks_like_many(put):
    path = put("r.csv", "Const,Stars,Action,Qty\nx,3,buy,2\ny,4,,\n")
    events = read_histories([path], None, names=ColumnNames(item="Const")).events
    assert not events["rating"].drop_null()
    assert events.drop_columns(["rating", "timestamp"]).to_pylist() == [
        {"user_id": "", "item_id": "x", "event": "buy", "amount": 2},
        {"user_id": "", "item_id": "y", "event": None, "amount": None},
    ]
    many = put("many.csv", written(header=["who", *HEADER[1:]]))
    with pytest.raises(UserError, match="--user-col none"):
        read_histories([many], STARS)
    assert len(read_histories([many], STARS, names=ColumnNames(user="none")).events["user_id"].unique()) == 1
