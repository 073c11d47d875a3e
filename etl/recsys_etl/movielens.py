"""MovieLens (Harper and Konstan, GroupLens): 100K, 1M, 10M, and the editions that come as CSV."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_etl.download import EDITIONS, download
from recsys_etl.files import File, find, named, required
from recsys_etl.sources import Source, read_whole
from recsys_meta.errors import UserError
from recsys_meta.ingest.columns.picking import ColumnNames, Fixed, Named, Picker
from recsys_meta.ingest.items.fields import SideTable, describe
from recsys_meta.schema import ITEM_ID, RATING, TIMESTAMP, TITLE, USER_ID

GENRES_100K = """
    unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror
    Musical Mystery Romance Sci-Fi Thriller War Western
""".split()  # noqa: SIM905
RATINGS = Fixed((USER_ID, ITEM_ID, RATING, TIMESTAMP))
DETAILS = Fixed((ITEM_ID, "", "", "certificate", "", "genres", "directors", "", "actors", "", ""))

# By the name of an edition's ratings file: the name and columns of its other files.
FILMS: dict[str, tuple[str, Picker]] = {
    "u.data": ("u.item", Fixed((ITEM_ID, TITLE, "", "", "", *GENRES_100K))),
    "ratings.dat": ("movies.dat", Fixed((ITEM_ID, TITLE, "genres"))),
    "ratings.csv": ("movies.csv", Named({ITEM_ID: ("movieId",), TITLE: ("title",), "genres": ("genres",)})),
}
PEOPLE = {
    "u.user": Fixed((USER_ID, "age", "gender", "occupation", "zip")),
    "users.dat": Fixed((USER_ID, "gender", "age", "occupation", "zip")),
}
FILM_KINDS = {
    "genres": "multi",
    "year": "numeric",
    "certificate": "single",
    "directors": "multi",
    "actors": "multi",
}


def located(source: str, home: Path) -> str:
    """A path as it is, or that of an edition, which is downloaded the first time."""
    if Path(source).exists() or Path(source).name != source or "." in source:
        return source
    if source not in EDITIONS:
        raise UserError(f"{source} is neither a path nor one of the editions {', '.join(EDITIONS)}")
    return str(download(source, home / "downloads"))


def read(source: str, extra: str | None = None) -> Source:
    """`extra` is the MeLU authors' file of film details for the 1M edition."""
    files = find([source])
    ratings = required(files, "|".join(FILMS), "MovieLens ratings (u.data, ratings.dat or ratings.csv)")
    if len(ratings) > 1:
        raise UserError(f"{source} holds {len(ratings)} MovieLens editions: give the folder or zip of one")
    edition = next(name for name in FILMS if ratings[0].matches(name))
    films_name, columns = FILMS[edition]
    films, notes = read_whole(required(files, films_name, films_name), columns)
    films = _with_year(_with_genres(films))
    if extra:
        details, more = read_whole(find([extra]), DETAILS)
        films, notes = _with_details(films, details), notes + more
    users, more = _people(files)
    pick = ColumnNames() if edition.endswith(".csv") else RATINGS
    return Source(ratings, pick, describe(films, ITEM_ID, FILM_KINDS), users, [*notes, *more])


def _people(files: list[File]) -> tuple[SideTable, list[str]]:
    for name, columns in PEOPLE.items():
        if found := named(files, name):
            people, notes = read_whole(found, columns)
            # The 1M edition gives age groups, and the 100K edition years.
            kinds = dict.fromkeys(columns.names, "single") | ({"age": "numeric"} if name == "u.user" else {})
            return describe(people, USER_ID, kinds), notes
    return SideTable.nothing(USER_ID), []


def _with_genres(films: pa.Table) -> pa.Table:
    if "genres" in films.column_names:
        genres = pc.replace_substring(films["genres"], "(no genres listed)", "")
    else:
        flags = np.column_stack([films[genre].to_numpy() == "1" for genre in GENRES_100K[1:]])
        genres = pa.array(["|".join(np.compress(row, GENRES_100K[1:])) for row in flags])
    return films.select([ITEM_ID, TITLE]).append_column("genres", genres)


def _with_year(films: pa.Table) -> pa.Table:
    found = pc.extract_regex(films[TITLE], r".*\((?P<year>\d{4})\b")
    return films.append_column("year", pc.struct_field(found, "year"))


def _with_details(films: pa.Table, details: pa.Table) -> pa.Table:
    """A film that the details lack keeps the genres that MovieLens gives it."""
    rows = pc.index_in(films[ITEM_ID], details[ITEM_ID].combine_chunks())
    columns = {
        name: pc.replace_substring(details[name].take(rows), ", ", "|") for name in details.column_names[1:]
    }
    genres = pc.if_else(pc.equal(columns["genres"], "N/A"), None, columns["genres"])
    columns["genres"] = pc.coalesce(genres, films["genres"])
    return pa.table({name: films[name] for name in films.column_names} | columns)
