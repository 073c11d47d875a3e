"""What each release stored, this one opens. `write.py` makes the folders; they are never made again."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from recsys_meta import Dataset, Recommender, UserError, storage
from recsys_meta.evaluation.page import page
from recsys_store.home import Home
from tests.formats.answers import answers

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json"))


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request, tmp_path):
    """A folder of `answers.json` and `home`."""
    shutil.copy(request.param / "answers.json", tmp_path)
    with tarfile.open(request.param / "home.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_the_current_format_is_pinned():
    pinned = set()
    for release in RELEASES:
        with tarfile.open(release / "home.tar.xz") as archive:
            seals = [archive.extractfile(name) for name in archive.getnames() if name.endswith(storage.SEAL)]
            pinned |= {json.load(seal)["format_version"] for seal in seals}
    assert storage.FORMAT_VERSION in pinned


def test_a_home_answers_as_it_did(release):
    recorded, found = json.loads((release / "answers.json").read_text()), answers(Home(release / "home"))
    for question, answer in recorded.items():
        assert found[question] == pytest.approx(answer, abs=1e-3), question


def test_its_reports_show_and_its_versions_roll_back(release):
    home = Home(release / "home")
    for stored in home.reports.find():
        assert f"{stored.metrics['all']['mae']:.4f}" in page(stored.kind, "title", stored.report)
    assert home.models.roll_back("main").version == 1


@pytest.mark.parametrize(("kind", "load"), [("datasets", Dataset.load), ("models", Recommender.load)])
def test_a_folder_in_a_newer_format_is_refused(release, kind, load):
    folder = next((release / "home" / kind).iterdir())
    newer = {"format_version": storage.FORMAT_VERSION + 1, "files": ["in another shape"]}
    (folder / storage.SEAL).write_text(json.dumps(newer))
    with pytest.raises(UserError, match=r"is in format \d+.*upgrade recsys-meta"):
        load(folder)


def test_a_newer_database_is_refused_and_left_as_it_is(release):
    path = release / "home/recsys.db"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    before = path.read_bytes()
    with pytest.raises(UserError, match=r"newer release.*upgrade recsys-meta"):
        Home(release / "home")
    assert path.read_bytes() == before
