"""All that an installation keeps: records in a database, and datasets and models in a store."""

import os
import shutil
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Self

from sqlalchemy import URL, select

from recsys_meta.errors import UserError
from recsys_store.archives import Archives
from recsys_store.database import Database
from recsys_store.datasets import Datasets
from recsys_store.earnings import Earnings
from recsys_store.events import Events
from recsys_store.experiments import Experiments
from recsys_store.folders import Folders
from recsys_store.items import ItemChanges
from recsys_store.merges import Merges
from recsys_store.placements import Placements
from recsys_store.renewals import Renewals
from recsys_store.reports import Reports
from recsys_store.schedules import Schedules
from recsys_store.served_lists import ServedLists
from recsys_store.showings import StoredShowings
from recsys_store.store import open_store
from recsys_store.tables import State
from recsys_store.users import Users
from recsys_store.versions import Models
from recsys_store.workers import Workers

VARIABLES = "RECSYS_HOME", "RECSYS_DATABASE_URL", "RECSYS_STORE"  # in the order of a home's `arguments`
CHECKPOINTS_KEPT = timedelta(days=7)


class Home:
    """By default both are in `folder`. Threads may share it; another process opens its own."""

    def __init__(self, folder: str | Path, database_url: str | None = None, store: str | None = None) -> None:
        self.folder = Path(folder).expanduser().resolve()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            os.scandir(self.folder).close()
        except OSError as error:
            message = f"the home {self.folder} cannot be used ({error.strerror})"
            raise UserError(f"{message}: set RECSYS_HOME to a folder of your own") from None
        self.arguments = str(self.folder), database_url, store
        self.store = open_store(store or self.folder)
        self.database = Database(
            database_url or URL.create("sqlite", database=str(self.folder / "recsys.db"))
        )
        folders = Folders(self.database, self.store)
        self.datasets = Datasets(self.database, folders, self.folder / "indexes")
        self.models = Models(self.database, folders)
        self.placements = Placements(self.database, self.models.with_live_items)
        self.experiments = Experiments(self.database, self.models)
        self.reports = Reports(self.database)
        self.lists = ServedLists(self.database)
        self.events = Events(self.database, self.lists)
        self.archives = Archives(self.database, folders)
        self.merges = Merges(self.database)
        self.users = Users(self.database, self.events, self.archives, self.merges)
        self.showings = StoredShowings(self.database)
        self.earnings = Earnings(self.database)
        self.items = ItemChanges(self.database)
        self.workers = Workers(self.database)
        self.renewals = Renewals(self.database, self.users)
        self.schedules = Schedules(self.database, self.datasets, self.renewals)

    def checkpoints(self) -> Path:
        """The folder for unfinished trainings, cleared of those that nobody went on with."""
        folder = self.folder / "checkpoints"
        for path in folder.glob("*"):
            with suppress(FileNotFoundError):  # its run has just ended
                if path.stat().st_mtime < time.time() - CHECKPOINTS_KEPT.total_seconds():
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
        return folder

    def token_secret(self) -> str:
        """Random, and the same for every process that uses the database."""
        with self.database.session() as session:
            return session.scalars(select(State.token_secret)).one()

    @classmethod
    def from_environment(cls) -> Self:
        folder, database_url, store = map(os.getenv, VARIABLES)
        return cls(folder or ".recsys", database_url, store)
