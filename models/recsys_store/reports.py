"""Evaluations, comparisons, tuning reports and tests of drafts, and the state of the jobs that make them."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import delete, func, select, update

from recsys_meta.errors import NotFoundError, UserError
from recsys_store.database import Database
from recsys_store.tables import ModelVersion, ReportKind, StoredReport, now
from recsys_store.workers import alive

ABANDONED = "the server stopped before this evaluation ended: start it again"
UNFINISHED = StoredReport.status.in_(["queued", "running"])
IS_DRAFT = StoredReport.kind == "draft"
DRAFTS_KEPT = timedelta(days=30)


class QueueFullError(UserError):
    """Too many jobs wait."""


@dataclass(frozen=True)
class Reports:
    database: Database

    def add(
        self,
        kind: ReportKind,
        dataset: str,
        report: dict[str, Any],
        model: str | None = None,
        version: int | None = None,
    ) -> StoredReport:
        stored = StoredReport(kind=kind, dataset=dataset, model=model, version=version, report=report)
        stored.status, stored.finished_at = "done", now()
        with self.database.session() as session:
            session.add(stored)
        return stored

    def get(self, report_id: int) -> StoredReport:
        with self.database.session() as session:
            if not (found := session.get(StoredReport, report_id)):
                raise NotFoundError(f"there is no report {report_id}", "id")
        return found

    def find(self, limit: int | None = None, offset: int = 0, **filters: Any) -> list[StoredReport]:
        """Newest first. Filters are columns, such as `dataset`, `model`, `kind` and `status`."""
        query = select(StoredReport).where(*_passing(filters)).order_by(StoredReport.id.desc())
        with self.database.session() as session:
            return list(session.scalars(query.limit(limit).offset(offset)))

    def count(self, **filters: Any) -> int:
        with self.database.session() as session:
            return session.scalars(select(func.count(StoredReport.id)).where(*_passing(filters))).one()

    def queue(
        self, version: ModelVersion, dataset: str, worker: str, most: int, kind: ReportKind = "evaluation"
    ) -> StoredReport:
        job = StoredReport(
            kind=kind,
            status="queued",
            dataset=dataset,
            model=version.name,
            version=version.version,
            worker=worker,
        )
        with self.database.locked() as session:
            if session.scalars(select(func.count()).where(UNFINISHED)).one() >= most:
                raise QueueFullError(f"{most} evaluations are waiting or running: try again when one ends")
            session.execute(
                delete(StoredReport).where(IS_DRAFT, StoredReport.created_at < now() - DRAFTS_KEPT)
            )
            session.add(job)
        return job

    def start(self, report_id: int) -> None:
        self._update(StoredReport.id == report_id, status="running")

    def finish(self, report_id: int, report: dict[str, Any]) -> None:
        self._update(StoredReport.id == report_id, status="done", report=report, finished_at=now())

    def fail(self, report_id: int, error: str) -> None:
        self._update(StoredReport.id == report_id, status="failed", error=error, finished_at=now())

    def fail_abandoned(self) -> None:
        """The jobs of servers that have stopped."""
        self._update(StoredReport.worker.not_in(alive()), status="failed", error=ABANDONED, finished_at=now())

    def _update(self, chosen: Any, **columns: Any) -> None:
        with self.database.session() as session:
            session.execute(update(StoredReport).where(UNFINISHED, chosen).values(**columns))


def _passing(filters: dict[str, Any]) -> list[Any]:
    """Tests of drafts are many and soon outdated, so they are listed only when their `kind` is asked for."""
    conditions = [getattr(StoredReport, column) == value for column, value in filters.items()]
    return conditions if "kind" in filters else [*conditions, ~IS_DRAFT]
