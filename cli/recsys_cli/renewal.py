"""One run of `nightly`. Nothing that is served changes until the data and every model have passed."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel

from recsys_cli.training import settings_of, trained, worse
from recsys_etl.plan import Plan
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.soundness import breaks, shrinkage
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
            live, started = self._live_versions(), now()
            outcome = self._renew(plan.build(self.home), live)
            self.home.workers.wait()
            outcome.deleted_versions = {
                version.name: self.home.models.prune(version.name, retention.versions) for version in live
            }
            self.home.items.fold(self.dataset)
            taken_in = self.with_stored and outcome.status != "held back"
            outcome.archived_events = retention.apply(self.home, self.dataset, started if taken_in else None)
        return outcome

    def _live_versions(self) -> list[ModelVersion]:
        own = {
            each.name: each for each in self.home.models.all() if each.live and each.dataset == self.dataset
        }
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
        reasons = list(dict.fromkeys(self._against(data, live)))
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
        return Outcome(
            status="live" if go_live else "held back", events=events, reasons=reasons, versions=versions
        )

    def _against(self, data: Dataset, live: list[ModelVersion]) -> Iterator[str]:
        """The measure is what the live versions learned from: the current dataset may be a bad one."""
        datasets = self.home.datasets
        for version in {each.dataset_hash: each for each in live}.values():
            old = datasets.trained_on(version) or datasets.load(self.dataset)
            yield from shrinkage(data, old)
            yield from breaks(data, old)
        if (current := datasets.get(self.dataset)).hash not in [each.dataset_hash for each in live]:
            yield from shrinkage(data, Manifest.model_validate(current.manifest))
