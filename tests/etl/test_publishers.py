"""MovieLens, Yelp and Amazon: made-up files in their layouts, and the real ones where they are at hand."""

import gzip
import json
import shutil
from datetime import datetime
from pathlib import Path

import pytest

from recsys_etl import amazon, job, movielens, yelp
from recsys_meta import UserError
from recsys_meta.ingest.settings import Settings


def folder_of(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        content = content if isinstance(content, bytes) else content.encode()
        (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return str(folder)


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def run(source):
    return job.run(source, Settings("test"))


def first_rating(dataset):
    row = dataset.ratings.to_pylist()[0]
    ids = dataset.users["user_id"][row["user"]].as_py(), dataset.items["item_id"][row["item"]].as_py()
    return *ids, row["rating"], row["timestamp"]


RATINGS = "1::1::4::1000000000\n1::2::2::1000000001\n"
FILM = '"Été", Le (1995)'
EDITIONS = {
    "100k": {
        "u.data": RATINGS.replace("::", "\t"),
        "u.item": f"1|{FILM}|01-Jan-1995||http://example.org|0|1|0|0|0|1{'|0' * 13}\n".encode("latin-1"),
        "u.user": "1|24|M|writer|01234\n",
    },
    "1m": {
        "ratings.dat": RATINGS,
        "movies.dat": f"1::{FILM}::Action|Comedy\n".encode("latin-1"),
        "users.dat": "1::M::18::20::01234\n",
    },
    "10m": {"ratings.dat": RATINGS, "movies.dat": f"1::{FILM}::Action|Comedy\n", "tags.dat": "1::1::x::1\n"},
    "csv": {
        "ratings.csv": "userId,movieId,rating,timestamp\r\n" + RATINGS.replace("::", ","),
        "movies.csv": 'movieId,title,genres\n1,"""Été"", Le (1995)",Action|Comedy\n2,B,(no genres listed)\n',
    },
}
PROFILES = {
    "100k": {"age": 24, "gender": "M", "occupation": "writer", "zip": "01234"},
    "1m": {"age": "18", "gender": "M", "occupation": "20", "zip": "01234"},
}


@pytest.mark.parametrize("edition", EDITIONS)
def test_movielens_editions(tmp_path, edition):
    folder = folder_of(tmp_path / "ml", EDITIONS[edition])
    dataset = run(movielens.read(shutil.make_archive(folder, "zip", tmp_path, "ml")))
    assert first_rating(dataset) == ("1", "1", 4, datetime(2001, 9, 9, 1, 46, 40))
    film, other = dataset.items.to_pylist()
    assert film == {"item_id": "1", "title": FILM, "genres": ["Action", "Comedy"], "year": 1995}
    assert other["genres"] is None
    assert dataset.users.to_pylist() == [{"user_id": "1"} | PROFILES.get(edition, {})]


def test_movielens_details(tmp_path):
    details = "2::B::1990::PG::1 Jan 1990::Drama, War::N/A::W::A One, B Two::A plot.::poster.jpg\r\n"
    files = EDITIONS["10m"] | {"movies.dat": "1::A::Action\n2::B::Comedy\n", "extra.dat.gz": details}
    items = run(movielens.read(folder_of(tmp_path, files), str(tmp_path / "extra.dat.gz"))).items
    assert items.drop_columns(["item_id", "title"]).to_pydict() == {
        "genres": [["Action"], ["Drama", "War"]],
        "certificate": [None, "PG"],
        "actors": [None, ["A One", "B Two"]],
    }


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"ratings.dat": RATINGS}, "no movies.dat"),
        ({"notes.txt": "x"}, "no MovieLens ratings"),
        (EDITIONS["1m"] | EDITIONS["csv"], "2 MovieLens editions"),
        (EDITIONS["1m"] | {"ratings.dat": RATINGS[:-4]}, "cut off in line 2"),
    ],
)
def test_movielens_mistakes(tmp_path, files, cause):
    with pytest.raises(UserError, match=cause):
        run(movielens.read(folder_of(tmp_path, files)))


@pytest.mark.parametrize(
    ("categories", "ending", "archives"),
    [(["Bars", "Food"], ".gz", []), ("Bars, Food", "", ["gztar"]), ("Bars, Food", "", ["tar", "zip"])],
)
def test_yelp_layouts(tmp_path, categories, ending, archives):
    business = {"business_id": "b", "name": "Café", "city": "Reno", "stars": 4.5, "categories": categories}
    review = {"user_id": "u", "business_id": "b", "stars": 4, "text": "a\nb", "date": "2018-07-07"}
    files = {
        f"yelp_academic_dataset_business.json{ending}": json_lines(
            business, {"business_id": "c", "categories": None}
        ),
        f"yelp_academic_dataset_review.json{ending}": json_lines(
            review, review | {"business_id": "c", "stars": 1.0}
        ),
        "yelp_academic_dataset_user.json": json_lines({"user_id": "u", "average_stars": 2.5}),
    }
    source = Path(folder_of(tmp_path / "yelp", files))
    for kind in archives:
        source = Path(shutil.make_archive(str(tmp_path / kind), kind, tmp_path, source.name))
    dataset = run(yelp.read([str(source)]))
    assert first_rating(dataset) == ("u", "b", 4, datetime(2018, 7, 7))
    assert dataset.items.to_pylist()[0] == {
        "item_id": "b",
        "title": "Café",
        "city": "Reno",
        "categories": ["Bars", "Food"],
    }
    assert dataset.manifest.user_fields == ()


USER, ASIN = "A1B2C3D4E5F6G", "0001048791"
META = {
    2014: repr(
        {"asin": ASIN, "title": "Tom &amp; Jo's", "brand": "X", "categories": [["CDs", "R&B"], ["CDs"]]}
    ),
    2018: json.dumps({"asin": ASIN, "title": "Tom &amp; Jo's", "brand": "X", "category": ["CDs", "R&amp;B"]}),
    2023: json.dumps(
        {"parent_asin": ASIN, "title": "Tom & Jo's", "store": "X", "categories": ["CDs", "R&B"]}
    ),
}


@pytest.mark.parametrize(
    ("year", "name", "line"),
    [
        (2014, "ratings_CDs.csv", f"{USER},{ASIN},4.0,1000000000"),
        (2018, "CDs.csv.gz", f"{ASIN},{USER},4.0,1000000000"),
        (2023, "CDs.csv", f"user_id,parent_asin,rating,timestamp\n{USER},{ASIN},4.0,1000000000000"),
        (
            2014,
            "reviews_CDs.json",
            json.dumps(
                {
                    "reviewerID": USER,
                    "asin": ASIN,
                    "overall": 4,
                    "reviewTime": "09 9, 2001",
                    "unixReviewTime": 10**9,
                }
            ),
        ),
        (
            2023,
            "CDs.jsonl",
            json.dumps(
                {"rating": 4, "asin": "B0VARIANT1", "parent_asin": ASIN, "user_id": USER, "timestamp": 10**12}
            ),
        ),
    ],
)
def test_amazon_releases(tmp_path, year, name, line):
    source = amazon.read([folder_of(tmp_path, {name: line + "\n", "meta_CDs.json.gz": META[year] + "\n"})])
    dataset = job.run(source, Settings("test", scale=(1, 5)))
    assert first_rating(dataset) == (USER, ASIN, 4, datetime(2001, 9, 9, 1, 46, 40))
    assert dataset.items.to_pylist() == [
        {"item_id": ASIN, "title": "Tom & Jo's", "brand": "X", "category": ["CDs", "R&B"]}
    ]


def test_amazon_metadata_is_never_run(tmp_path):
    code = f"{{'asin': open({str(tmp_path / 'ran')!r}, 'w').name}}"
    source = amazon.read([folder_of(tmp_path, {"r.csv": "", "meta_CDs.json": f"{META[2014]}\n{code}\n"})])
    assert not (tmp_path / "ran").exists()
    assert "line 2 (unreadable line)" in source.notes[0]


@pytest.mark.parametrize(
    ("read", "episodes"),
    [
        (
            lambda data: movielens.read(str(data / "ml-1m.zip"), str(data / "movies_extrainfos.dat.gz")),
            [4119, 621, 1229],
        ),
        (lambda data: amazon.read([str(data / "amazon")]), [1177, 122, 247]),
        (lambda data: yelp.read([str(data / "yelp")]), [790, 26, 127]),
    ],
)
def test_real_episodes(real_data, read, episodes):
    assert list(run(read(real_data)).manifest.episodes.values()) == episodes


@pytest.mark.parametrize("name", ["amazon-2014", "amazon-2018", "amazon-2023", "yelp-old", "yelp-new"])
def test_every_real_line_parses(real_data, name):
    folder = real_data / "formats" / name
    source = (amazon if "amazon" in name else yelp).read([str(folder)])
    manifest = run(source).manifest
    lines = sum(len(gzip.decompress(path.read_bytes()).splitlines()) for path in folder.iterdir())
    assert manifest.rows_read + len(source.items.table) == lines
    assert "unreadable line" not in manifest.dropped
