"""One run of `nightly`. Nothing that is served changes until the data and every model have passed."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel

from recsys_cli.checks import against_training, live_versions
from recsys_cli.training import settings_of, trained, worse
from recsys_etl.plan import Plan
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.posted import stopped
from recsys_meta.data.soundness import shrinkage
from recsys_meta.errors import UserError
from recsys_meta.schema import Manifest
from recsys_store.home import Home
from recsys_store.retention import Retention
from recsys_store.tables import ModelVersion, now

STALE_AFTER = timedelta(days=3)  # without any new data


class Outcome(BaseModel):
    status: Literal["live", "unchanged", "held back"]
    events: int  # in tonight's data
    reasons: list[str] = []  # against it
    item_changes: list[str] = []  # that went live
    versions: dict[str, int] = {}  # the new ones, by model
    archived_events: int = 0
    deleted_versions: dict[str, list[int]] = {}


@dataclass(frozen=True)
class Night:
    home: Home
    dataset: str
    models: Sequence[str]  # none for all of the dataset's
    with_stored: bool
    force: bool
    device: str

    def run(self, retention: Retention) -> Outcome:
        plan = Plan.last(self.home, self.dataset).model_copy(update={"with_stored": self.with_stored})
        try:
            lock = FileLock(self.home.folder / f"nightly-{self.dataset}.lock").acquire(blocking=False)
        except Timeout:
            raise UserError(f"another nightly run of {self.dataset} has not ended yet") from None
        with lock:
            started = now()
            try:
                live = self._live_versions()
                outcome = self._renew(plan.build(self.home), live)
                self.home.workers.wait()
            except Exception:  # a broken export must not hold up what is due to be deleted
                retention.apply(self.home, self.dataset, renewed=[], taken_in=None)
                raise
            taken_in = started if self.with_stored and outcome.status != "held back" else None
            cleared = retention.apply(self.home, self.dataset, [version.name for version in live], taken_in)
            outcome.archived_events = cleared.archived_events
            outcome.deleted_versions = cleared.deleted_versions
        return outcome

    def _live_versions(self) -> list[ModelVersion]:
        own = {version.name: version for version in live_versions(self.home, self.dataset)}
        if not own:
            raise UserError(
                f"{self.dataset} has no model yet: make one with `recsys-meta train {self.dataset}`"
            )
        if others := [name for name in self.models if name not in own]:
            raise UserError(f"{others[0]} is no model of {self.dataset}: choose from {', '.join(own)}")
        return [own[name] for name in own if name in self.models or not self.models]

    def _renew(self, data: Dataset, live: list[ModelVersion]) -> Outcome:
        current, events = self.home.datasets.get(self.dataset), data.manifest.ratings
        if not self.force and {current.hash, *(each.dataset_hash for each in live)} == {data.manifest.hash}:
            if now() - current.created_at < STALE_AFTER:
                return Outcome(status="unchanged", events=events)
            stale = f"nothing has changed since {current.created_at:%Y-%m-%d}, so the export may have stopped"
            return Outcome(status="held back", events=events, reasons=[stale])
        reasons = against_training(self.home, data, live)
        if current.hash not in [each.dataset_hash for each in live]:
            reasons += shrinkage(data, Manifest.model_validate(current.manifest))
        if standstill := _standstill(data):
            data = _with_final_export(data)  # which is published only if the night is forced
        reasons = list(dict.fromkeys(reasons + standstill))
        if reasons and not self.force:
            return Outcome(status="held back", events=events, reasons=reasons)
        with ExitStack() as stack:
            models = [
                stack.enter_context(
                    trained(self.home, data, old.method, settings_of(old), old.refitted, self.device)
                )
                for old in live
            ]
            pairs = list(zip(models, live, strict=True))
            reasons += [f"{old.name}: {why}" for model, old in pairs if (why := worse(model, old))]
            if go_live := self.force or not reasons:
                self.home.datasets.publish(data, self.dataset)
            added = [self.home.models.publish(model, old.name, go_live, old.settings) for model, old in pairs]
        versions = {each.name: each.version for each in added}
        if not go_live:
            return Outcome(status="held back", events=events, reasons=reasons, versions=versions)
        changes = list(data.provenance.item_changes) if data.provenance else []
        return Outcome(status="live", events=events, reasons=reasons, item_changes=changes, versions=versions)


def _standstill(data: Dataset) -> list[str]:
    export = data.provenance.export if data.provenance else None
    if not export or not export.unchanged_since or export.is_final:
        return []
    is_stale = now() - export.unchanged_since >= STALE_AFTER
    return list(stopped(data, export.unchanged_since, now())) if is_stale else []


def _with_final_export(data: Dataset) -> Dataset:
    assert data.provenance and data.provenance.export
    export = data.provenance.export.model_copy(update={"is_final": True})
    return replace(data, provenance=data.provenance.model_copy(update={"export": export}))
