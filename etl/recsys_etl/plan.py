"""An ETL run as plain data, which its dataset keeps so that the run can be repeated."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self

from pydantic import validate_call

from recsys_etl import job, posted, sql
from recsys_etl.preview import Column, preview
from recsys_etl.sources import Source
from recsys_meta import storage
from recsys_meta.data.dataset import Dataset, read_plan
from recsys_meta.data.empty import POSTED
from recsys_meta.errors import UserError
from recsys_meta.ingest.settings import Settings
from recsys_meta.storage import Record
from recsys_store.home import Home

QUERIES = {"ratings": "query", "items": "items query", "users": "users query"}  # by the option they stand for


class Plan(Record):
    reader: str  # a module of `recsys_etl`
    options: dict[str, Any]  # of its `read`, with absolute paths
    settings: Settings
    with_stored: bool = True
    database: str | None = None  # a SQLAlchemy URL, or env:NAME
    queries: dict[Literal["ratings", "items", "users"], str] = {}

    @classmethod
    def last(cls, home: Home, name: str) -> Self:
        """The plan that made the dataset of this name, less any password."""
        recorded = home.datasets.folders.store.load(home.datasets.get(name).key, read_plan)
        if not recorded:
            raise UserError(
                f"the dataset {name} does not say how it was made: run its `etl` command once more"
            )
        plan = cls.model_validate(recorded)
        return plan.model_copy(update={"settings": replace(plan.settings, name=name)})

    def build(self, home: Home, ray_address: str | None = None) -> Dataset:
        """Read the sources, and leave the stored dataset as it is."""
        if self.reader == POSTED:
            if not self.with_stored:
                raise UserError(f"{self.settings.name} has only stored events: leave --without-stored out")
            return posted.rebuild(home, self.settings)
        with storage.scratch(home.folder / "queries") as folder:
            return job.run_in(home, self.read(folder), self.settings, self.with_stored, ray_address)

    def preview(self) -> list[Column]:
        """Of a team's own tables. It reads only their first rows, and stores nothing."""
        with TemporaryDirectory() as folder:
            return preview(self.read(Path(folder), only_first_rows=True), self.settings)

    def read(self, folder: Path, only_first_rows: bool = False) -> Source:
        """The rows of queries go into `folder`, which must last until the job has run."""
        options, database = dict(self.options), self.database
        if database:
            queries = {QUERIES[key]: query for key, query in self.queries.items()}
            files = sql.export(database, queries, folder, only_first_rows)
            options |= {key: files[QUERIES[key]] for key in self.queries} | {"ratings": [files["query"]]}
        if self.reader == "table":
            options["drop_bad_rows"] = self.settings.drop_bad_rows
            options |= {"day_first": self.settings.day_first, "only_first_rows": only_first_rows}
        source: Source = validate_call(import_module(f"recsys_etl.{self.reader}").read)(**options)
        recorded = self.model_copy(update={"database": database and sql.without_secrets(database)})
        return replace(source, plan=recorded.model_dump(mode="json"))
