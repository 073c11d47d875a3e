"""One renewal, by `nightly` or a trainer. What is served changes only if the data and all models pass."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, NamedTuple

from recsys_cli.checks import against_training, is_starting, live_versions
from recsys_cli.common import cause_of
from recsys_etl.plan import Plan
from recsys_meta.data.dataset import Dataset
from recsys_meta.data.empty import POSTED
from recsys_meta.data.posted import stopped
from recsys_meta.data.soundness import shrinkage
from recsys_meta.errors import NoEventsError, UserError
from recsys_meta.inference.recommender import Recommender
from recsys_meta.methods import DEFAULT_METHOD
from recsys_meta.methods.starter import starter
from recsys_meta.metrics.report import Report
from recsys_meta.metrics.takeover import behind_starter, too_little_data
from recsys_meta.schema import Manifest
from recsys_store.database import DatabaseError
from recsys_store.home import Home
from recsys_store.renewals import STOPPED, Lease, Outcome
from recsys_store.retention import Retention
from recsys_store.tables import ModelVersion, now

STALE_AFTER = timedelta(days=3)  # without any new data

Live = dict[str, ModelVersion | None]  # by model; None for a first model that is yet to be made


class Successor(NamedTuple):
    """A model's next version."""

    model: Recommender
    settings: dict[str, Any] | None
    objection: str | None = None  # why it should not go live
    shortfall: str | None = None  # why it is a starter again


@dataclass(frozen=True)
class Night:
    home: Home
    lease: Lease
    dataset: str
    with_stored: bool
    force: bool
    models: Sequence[str] = ()  # none for all of the dataset's
    device: str = "auto"

    def run(self, retention: Retention | None) -> Outcome:
        """It ends the lease with its outcome, or with the error that it raises."""
        try:
            outcome = self._run(retention)
        except BaseException as error:
            with suppress(DatabaseError):  # the lease then lapses
                self.lease.end(_failure(error))
            raise
        self.lease.end(outcome)
        return outcome

    def _run(self, retention: Retention | None) -> Outcome:
        plan = Plan.last(self.home, self.dataset).model_copy(update={"with_stored": self.with_stored})
        started = now()
        try:
            live = self._live_versions(is_posted=plan.reader == POSTED)
            outcome = self._build_and_renew(plan, live)
            self.home.workers.wait()
        except Exception:  # a broken export must not hold up what is due to be deleted
            if retention:
                retention.apply(self.home, self.dataset, renewed=[], taken_in=None)
            raise
        if retention:
            has_taken_in = self.with_stored and outcome.events and outcome.status != "held back"
            renewed = [name for name, version in live.items() if version]
            cleared = retention.apply(self.home, self.dataset, renewed, started if has_taken_in else None)
            outcome.archived_events = cleared.archived_events
            outcome.deleted_versions = cleared.deleted_versions
        return outcome

    def _live_versions(self, is_posted: bool) -> Live:
        own: Live = {version.name: version for version in live_versions(self.home, self.dataset)}
        if not own and is_posted and not self.home.models.live(self.dataset):
            own = {self.dataset: None}
        if not own:
            raise UserError(
                f"{self.dataset} has no model yet: make one with `recsys-meta train {self.dataset}`"
            )
        if others := [name for name in self.models if name not in own]:
            raise UserError(f"{others[0]} is no model of {self.dataset}: choose from {', '.join(own)}")
        return {name: own[name] for name in own if name in self.models or not self.models}

    def _build_and_renew(self, plan: Plan, live: Live) -> Outcome:
        try:
            data = plan.build(self.home)
        except NoEventsError:
            if plan.reader != POSTED:
                raise
            return Outcome(status="too little data", events=0, reasons=[self._why_no_events(plan)])
        current = self.home.datasets.get(self.dataset)
        hashes = {current.hash, *(version and version.dataset_hash for version in live.values())}
        trained = [version for version in live.values() if version and not is_starting(version)]
        if self.force or hashes != {data.manifest.hash}:
            reasons = against_training(self.home, data, trained)
            if trained and current.hash not in [version.dataset_hash for version in trained]:
                reasons += shrinkage(data, Manifest.model_validate(current.manifest))
            return self._renew(data, live, reasons)
        if not trained or now() - current.created_at < STALE_AFTER:
            return Outcome(status="unchanged", events=data.manifest.ratings)
        source = "posting" if data.manifest.is_posted else "the export"
        stale = f"nothing has changed since {current.created_at:%Y-%m-%d}, so {source} may have stopped"
        return Outcome(status="held back", events=data.manifest.ratings, reasons=[stale])

    def _why_no_events(self, plan: Plan) -> str:
        if not self.home.users.count(self.dataset):
            return "no event has been posted yet"
        needed = "a rating" if plan.settings.scale else "a like"
        return f"no event so far is {needed} of an item in the catalogue"

    def _renew(self, data: Dataset, live: Live, reasons: list[str]) -> Outcome:
        """`reasons` speak against the data."""
        events = data.manifest.ratings
        if standstill := _standstill(data):
            data = _with_final_export(data)  # which is published only if the night is forced
        reasons = list(dict.fromkeys(reasons + standstill))
        if reasons and not self.force:
            return Outcome(status="held back", events=events, reasons=reasons)
        versions = {}
        with ExitStack() as stack:
            successors = {name: self._successor(stack, data, old) for name, old in live.items()}
            reasons += [f"{name}: {each.objection}" for name, each in successors.items() if each.objection]
            if go_live := self.force or not reasons:
                self.lease.confirm()
                self.home.datasets.publish(data, self.dataset)
            for name, each in successors.items():
                self.lease.confirm()
                versions[name] = self.home.models.publish(each.model, name, go_live, each.settings).version
        if not go_live:
            return Outcome(status="held back", events=events, reasons=reasons, versions=versions)
        shortfalls = [each.shortfall for each in successors.values() if each.shortfall]
        if len(shortfalls) == len(successors):
            return Outcome(status="too little data", events=events, reasons=shortfalls, versions=versions)
        changes = list(data.provenance.item_changes) if data.provenance else []
        return Outcome(status="live", events=events, reasons=reasons, item_changes=changes, versions=versions)

    def _successor(self, stack: ExitStack, data: Dataset, old: ModelVersion | None) -> Successor:
        """A starter gives way to the default method once that does better, or else is counted anew."""
        is_takeover = old is None or is_starting(old)
        if is_takeover and not self.force and (shortfall := too_little_data(data.manifest)):
            return Successor(starter(data), {}, shortfall=shortfall)
        from recsys_cli.training import settings_of, trained, worse  # which take seconds to import

        if old and not is_takeover:
            training = trained(self.home, data, old.method, settings_of(old), old.refitted, self.device)
            model = stack.enter_context(training)
            return Successor(model, old.settings, objection=worse(model, old))
        model = stack.enter_context(trained(self.home, data, DEFAULT_METHOD, {}, True, self.device))
        if not self.force and (lead := behind_starter(Report.model_validate(model.card.report))):
            shortfall = f"{DEFAULT_METHOD} does not take over yet, since {lead}"
            return Successor(starter(data), {}, shortfall=shortfall)
        return Successor(model, {})


def _failure(error: BaseException) -> Outcome:
    if not isinstance(error, Exception):
        return STOPPED
    cause = cause_of(error) or f"it ended with a {type(error).__name__}: its log has the details"
    return Outcome(status="failed", reasons=[cause])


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
