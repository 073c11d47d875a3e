from datetime import UTC, datetime

import pyarrow as pa
import pytest

from recsys_meta import UserError
from recsys_meta.ingest.columns.values import as_number, as_rating, as_time
from recsys_meta.ingest.engine import connect

MOMENTS = [datetime(2023, 2, 1, 15, 4, 5), datetime(2024, 1, 31, 9, 0, 0)]
SECONDS = [int(moment.replace(tzinfo=UTC).timestamp()) for moment in MOMENTS]
DAYS = [datetime(2023, 2, 1), datetime(2024, 1, 31)]


def times(cells, day_first=None):
    with connect() as database:
        rows = database.from_arrow(pa.table({"cell": cells}))
        return [time for (time,) in rows.select(as_time(rows, "cell", day_first)).fetchall()]


@pytest.mark.parametrize(
    "cells",
    [
        SECONDS,
        [str(second * 1_000) for second in SECONDS],
        [second * 10**9 for second in SECONDS],
        [SECONDS[0], SECONDS[1] * 1_000],
        [second / 86_400 + 25_569 for second in SECONDS],
        [str(second / 86_400 + 25_569).replace(".", ",") for second in SECONDS],
        pa.array(SECONDS, pa.timestamp("s", "Asia/Tokyo")),
        ["2023-02-01T17:04:05+02:00", "2024-01-31T09:00:00.000Z"],
        ["2023-02-01 15:04:05 UTC", " 2024-01-31 09:00 "],
        *(
            [moment.strftime(form) for moment in MOMENTS]
            for form in (
                "%Y-%m-%d %H:%M:%S",
                "%Y%m%d%H%M%S",
                "%d.%m.%Y %H:%M:%S",
                "%m/%d/%Y %I:%M:%S %p",
                "%Y-%m-%d %I:%M:%S %p",
                "%a, %d %b %Y %H:%M:%S GMT",
                "%a, %d %b %Y %H:%M:%S +0000",
                "%a %b %d %H:%M:%S +0000 %Y",
            )
        ),
    ],
)
def test_spellings_of_a_moment(cells):
    assert times(cells) == MOMENTS


@pytest.mark.parametrize(
    "form",
    [
        "%Y/%m/%d",
        "%Y%m%d",
        "%d/%m/%y",
        "%m-%d-%Y",
        "%d-%b-%y",
        "%d %B %Y",
        "%b %d, %Y",
        "%Y年%m月%d日",
        "%Y%m%d0000",
    ],
)
def test_spellings_of_a_day(form):
    assert times([day.strftime(form) for day in DAYS]) == DAYS


def test_day_and_month_are_never_guessed():
    with pytest.raises(UserError, match=r"01/02/2024.*--day-first"):
        times(["01/02/2024", "03/03/2024"])
    with pytest.raises(UserError, match="mix two orders"):
        times(["13/02/2024", "02/13/2024"])
    with pytest.raises(UserError, match="start with the year"):
        times(["24-01-05", "24-02-17", "24-03-30"])
    assert times(["01/02/2024"], day_first=True) == [datetime(2024, 2, 1)]
    assert times(["01/02/2024"], day_first=False) == [datetime(2024, 1, 2)]


def test_what_is_no_time_is_null():
    assert times(["soon", "", "0x", "NaN", "1e999", "2024-02-30"]) == [None] * 6


@pytest.mark.parametrize("day", [20240131, 45_322])
def test_a_zero_among_days_is_no_time(day):
    assert times([day, 0]) == [DAYS[1], None]


def ratings(cells):
    with connect() as database:
        rows = database.from_arrow(pa.table({"cell": cells}))
        return [rating for (rating,) in rows.select(as_rating(rows, "cell")).fetchall()]


@pytest.mark.parametrize(
    "cells",
    [
        {"up": 1, "Down": 0, "thumbs_up": 1, "YES": 1, "no": 0, "Dislike": 0, "👍": 1, "maybe": None},
        {"4 stars": 4, "1 Star": 1, "3,5/5": 3.5, "4.0 out of 5 stars": 4, "★★☆☆☆": 2, "4 - Good": 4},
        {"80%": 80, "4": 4, "yes": None, "4 or 5": None, "4 - 5": None, "1/2/2024": None},
    ],
)
def test_spellings_of_a_rating(cells):
    assert ratings(list(cells)) == list(cells.values())


def test_ratings_out_of_different_tops_are_never_mixed():
    with pytest.raises(UserError, match="out of 10 and some out of 5"):
        ratings(["4/5", "4/10"])
    assert ratings(["4/5"] * 1_000 + ["4/10"])[-2:] == [4, None]


def test_numbers():
    cells = {
        " 4.5 ": 4.5,
        "4,5": 4.5,
        "0,125": 0.125,
        "\u22121": -1,
        "TRUE": 1,
        "1,234": None,
        "about 4": None,
    }
    with connect() as database:
        found = database.from_arrow(pa.table({"cell": list(cells)})).select(as_number("cell")).fetchall()
    assert [number for (number,) in found] == list(cells.values())
