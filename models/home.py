"""All that an installation keeps: records in a database, and datasets and models in a store."""

import os
from pathlib import Path
from typing import Self

from sqlalchemy import URL

from models.database import Database
from models.datasets import Datasets
from models.items import ItemChanges
from models.reports import Reports
from models.store import open_store
from models.users import Users
from models.versions import Models
from models.workers import Workers

VARIABLES = "RECSYS_HOME", "RECSYS_DATABASE_URL", "RECSYS_STORE"  # in the order of a home's `arguments`


class Home:
    """By default both are in `folder`. Threads may share it; another process opens its own."""

    def __init__(self, folder: str | Path, database_url: str | None = None, store: str | None = None) -> None:
        self.folder = Path(folder).expanduser().resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.arguments = str(self.folder), database_url, store
        self.store = open_store(store or self.folder)
        self.database = Database(
            database_url or URL.create("sqlite", database=str(self.folder / "recsys.db"))
        )
        self.datasets = Datasets(self.database, self.store)
        self.models = Models(self.database, self.store)
        self.reports = Reports(self.database)
        self.users = Users(self.database)
        self.items = ItemChanges(self.database)
        self.workers = Workers(self.database)

    @classmethod
    def from_environment(cls) -> Self:
        folder, database_url, store = map(os.getenv, VARIABLES)
        return cls(folder or ".recsys", database_url, store)
