"""Pins what this release stores: `python -m tests.formats.write FOLDER`.

Run it when a format changes, with a new folder beside the others. The earlier folders stay as they are.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from recsys_meta import Dataset, train
from recsys_meta.data.generated import generate
from recsys_store.home import Home
from tests.formats.answers import answers

SMALL = {"taste_rank": 4, "audience_rank": 4, "links": 4, "key_width": 8, "user_width": 8}


def fill(home):
    home.datasets.publish(Dataset.from_frames(*generate(users=80, items=90)), "films")
    dataset = home.datasets.load("films")
    home.models.publish(train(dataset, "ease", refit=False), "main")
    home.models.publish(train(dataset, epochs=2, epoch_size=256, **SMALL), "main")
    home.users.rate("films", "007", {"1": 5, "2": 1.5, "new": 4})
    home.users.erase("films", "gone")
    home.items.put("films", "new", {"title": "Café", "genres": ["Comedy"], "year": 2026.0})
    home.items.withdraw("films", "3")


def write(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(Path(scratch, "home"))
        fill(home)
        (folder / "answers.json").write_text(json.dumps(answers(home), indent=1) + "\n")
        home.database.engine.dispose()  # which folds SQLite's log into its file
        shutil.make_archive(str(folder / "home"), "xztar", scratch, "home")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
