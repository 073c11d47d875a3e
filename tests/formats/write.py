"""Pins what this release stores: `python -m tests.formats.write FOLDER [films] [shop]`.

Run it when a format changes, with a new folder beside the others. It replaces nothing.
"""

import json
import lzma
import sqlite3
import sys
import tarfile
import tempfile
import time
from contextlib import closing
from pathlib import Path

from recsys_meta import Dataset, train
from recsys_meta.data.generated import generate
from recsys_store.home import Home
from tests.formats import shop
from tests.formats.answers import answers

SMALL = {"taste_rank": 4, "audience_rank": 4, "links": 4, "key_width": 8, "user_width": 8}


def fill_with_films(home):
    home.datasets.publish(Dataset.from_frames(*generate(users=80, items=90)), "films")
    dataset = home.datasets.load("films")
    home.models.publish(train(dataset, "ease", refit=False), "main")
    home.models.publish(train(dataset, epochs=2, epoch_size=256, **SMALL), "main")
    home.users.rate("films", "007", {"1": 5, "2": 1.5, "new": 4})
    home.users.erase("films", "gone")
    home.items.put("films", "new", {"title": "Café", "genres": ["Comedy"], "year": 2026.0})
    home.items.withdraw("films", "3")


def write_films(home, folder):
    fill_with_films(home)
    _record(answers(home), folder / "answers.json")
    _pack(home, folder / "home.tar.xz")


def write_shop(home, folder):
    """A dataset names its files by absolute paths, so the record says where they were."""
    sources = home.folder.with_name("sources")
    shop.fill(home, sources)
    now = int(time.time()) + 60
    record = {"sources": str(sources), "now": now, "answers": shop.answers(home, now)}
    _record(record, folder / "shop.json", indent=None)
    _pack(home, folder / "shop.tar.xz")


def _record(content, path, indent=1):
    with path.open("x") as file:
        file.write(json.dumps(content, indent=indent) + "\n")


def _pack(home, path):
    """The home and all beside it."""

    def without_owner(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with closing(sqlite3.connect(home.folder / "recsys.db")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with tarfile.open(path, "x:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
        for part in sorted(home.folder.parent.iterdir()):
            archive.add(part, part.name, filter=without_owner)


WRITERS = {"films": write_films, "shop": write_shop}

if __name__ == "__main__":
    release = Path(sys.argv[1])
    release.mkdir(exist_ok=True)
    for name in sys.argv[2:] or WRITERS:
        with tempfile.TemporaryDirectory() as scratch:
            WRITERS[name](Home(Path(scratch, "home")), release)
