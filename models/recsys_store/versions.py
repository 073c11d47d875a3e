"""Models by name: their versions, which one is live, and which model is the default."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Select, delete, func, select
from sqlalchemy.orm import Session, defer

from recsys_meta.errors import NotFoundError, UserError
from recsys_meta.inference.recommender import Recommender
from recsys_store.database import Database
from recsys_store.datasets import drop_unused
from recsys_store.folders import Folders, discard, discard_unrecorded
from recsys_store.items import ItemChanges
from recsys_store.tables import (
    Model,
    ModelVersion,
    PlacementChange,
    State,
    StoredDataset,
    StoredExperiment,
    StoredReport,
    now,
)


@dataclass(frozen=True)
class Models:
    database: Database
    folders: Folders

    def publish(
        self,
        recommender: Recommender,
        name: str,
        go_live: bool = True,
        settings: dict[str, Any] | None = None,
    ) -> ModelVersion:
        """Add the next version, with its report. A model's first version always goes live.

        `settings` are those that it was trained with, for `nightly` to repeat.
        """
        card = recommender.card
        with (
            self.folders.adding("model", name, recommender.save) as key,
            self.database.revising() as (session, state),
        ):
            self.folders.keep(session, key)
            model = session.get(Model, name) or Model(name=name, live_version=1, last_version=0)
            model.last_version += 1
            stored = ModelVersion(
                model=model,
                version=model.last_version,
                key=key,
                method=card.method,
                dataset=card.dataset.name,
                dataset_hash=card.dataset.hash,
                refitted=card.refitted,
                card=card.model_dump(mode="json"),
                settings=settings,
            )
            report = StoredReport(
                kind="evaluation",
                status="done",
                dataset=stored.dataset,
                model=name,
                version=stored.version,
                report=card.report,
                finished_at=now(),
            )
            session.add_all([stored, report])
            state.default_model = state.default_model or name
            if go_live:
                _make_live(model, stored.version)
        return stored

    def all(self) -> list[ModelVersion]:
        """Every version of every model."""
        return self._listed(select(ModelVersion))

    def servable(self) -> list[ModelVersion]:
        """The live versions and those that were live before them, without their cards."""
        wanted = ModelVersion.version.in_([Model.live_version, Model.previous_version])
        return self._listed(select(ModelVersion).join(Model).where(wanted).options(defer(ModelVersion.card)))

    def _listed(self, query: Select[ModelVersion]) -> list[ModelVersion]:
        with self.database.session() as session:
            return list(session.scalars(query.order_by(ModelVersion.name, ModelVersion.version)))

    def default(self) -> str | None:
        with self.database.session() as session:
            return session.get_one(State, 1).default_model

    def live(self, name: str) -> ModelVersion | None:
        try:
            return self.get(name)
        except NotFoundError:
            return None

    def get(self, name: str | None = None, version: int | None = None) -> ModelVersion:
        """By default the live version of the default model."""
        with self.database.session() as session:
            return find_version(session, name, version)

    def of_dataset(self, dataset: str | None, name: str | None = None) -> ModelVersion:
        """The live version of the named model, or else of one of the dataset's, preferring the default."""
        named = self.get(name)
        others = [] if name else [version for version in self.servable() if version.live]
        for version in [named, *others]:
            if dataset in (None, version.dataset):
                return version
        if name:
            raise UserError(f"{name} is a model of {named.dataset}, not of {dataset!r}", "dataset")
        raise NotFoundError(f"no model was trained on a dataset {dataset!r}", "dataset")

    def with_live_items(self, dataset: str | None, name: str | None = None) -> Recommender:
        """The version that `of_dataset` gives, with the changes to its catalogue."""
        return ItemChanges(self.database).apply(self.load(self.of_dataset(dataset, name)))

    def load(self, stored: ModelVersion) -> Recommender:
        """As it was trained: `ItemChanges.apply` adds the live catalogue."""
        return self.folders.store.load(stored.key, Recommender.load)

    def promote(self, name: str, version: int | None = None, default: bool = False) -> ModelVersion:
        """Make a version live, if it loads: by default the newest, but with `default` the live one stays."""
        if version is None and not default:
            self.get(name)
            with self.database.session() as session:
                version = session.scalar(select(func.max(ModelVersion.version)).filter_by(name=name))
        model = ItemChanges(self.database).apply(self.load(self.get(name, version)))
        if fault := model.catalogue.filter_fault:
            raise UserError(
                f"that version cannot apply its dataset's filter, and would offer nothing ({fault}): "
                "change or lift the filter first",
                "version",
            )
        with self.database.revising() as (session, state):
            stored = find_version(session, name, version)
            _make_live(stored.model, stored.version)
            if default:
                state.default_model = name
        return stored

    def all_of(self, name: str) -> list[ModelVersion]:
        self.get(name)
        return self._listed(select(ModelVersion).filter_by(name=name))

    def roll_back(self, name: str) -> ModelVersion:
        """Undo the last change of the live version."""
        previous = self.get(name).model.previous_version
        if previous is None:
            raise UserError(f"{name} has no earlier live version: name one with `models promote`", "model")
        return self.promote(name, previous)

    def prune(self, name: str, keep: int) -> list[int]:
        """Delete all but the newest versions, the live one, the one before it and any in an experiment."""
        versions = self.all_of(name)
        with self.database.session() as session:
            pinned = [number for model, number in _in_experiments(session) if model == name]
        in_use = [versions[0].model.live_version, versions[0].model.previous_version, *pinned]
        unused = [each.version for each in versions[:-keep] if each.version not in in_use]
        for version in unused:
            self.delete(name, version)
        return unused

    def idle_from_before(self, dataset: str, before: datetime) -> list[ModelVersion]:
        """The versions that learned from data older than this, and are neither live nor in an experiment."""
        made = select(StoredDataset.created_at).filter_by(name=dataset, hash=ModelVersion.dataset_hash)
        is_older = func.coalesce(made.scalar_subquery(), ModelVersion.created_at) < before
        with self.database.session() as session:
            pinned = _in_experiments(session)
        older = self._listed(select(ModelVersion).filter_by(dataset=dataset).where(is_older))
        return [each for each in older if not each.live and (each.name, each.version) not in pinned]

    def delete(self, name: str, version: int | None = None) -> None:
        """One version that is not live, or the whole model; their reports go with them."""
        chosen = {} if version is None else {"version": version}
        with self.database.revising() as (session, state):
            model = find_version(session, name, version).model
            if version == model.live_version:
                raise UserError(
                    f"version {version} is live: promote another, or delete all of {name}", "version"
                )
            if experiment := _in_experiments(session).get((name, version)):
                raise UserError(f"the experiment {experiment} uses this model: stop it first", "model")
            naming = select(PlacementChange.name).filter_by(model=name, is_latest=True)
            if version is None and (placement := session.scalar(naming.limit(1))):
                raise UserError(f"the placement {placement} names this model: change it first", "model")
            discard(session, session.scalars(select(ModelVersion.key).filter_by(name=name, **chosen)))
            session.execute(delete(ModelVersion).filter_by(name=name, **chosen))
            session.execute(delete(StoredReport).filter_by(model=name, **chosen))
            if version is None:
                session.delete(model)
                discard_unrecorded(session, "model", name)
                if state.default_model == name:
                    state.default_model = session.scalar(
                        select(Model.name).order_by(Model.created_at).limit(1)
                    )
            elif version == model.previous_version:
                model.previous_version = None
            drop_unused(session)
        self.folders.sweep()


def no_such_model(name: str | None, names: list[str]) -> NotFoundError:
    first = "start empty with POST /v1/datasets or `recsys-meta init`, or make one with `recsys-meta train`"
    fix = f"choose from {', '.join(sorted(names))}" if names else first
    return NotFoundError(f"there is no model {'yet' if name is None else repr(name)}: {fix}", "model")


def find_version(session: Session, name: str | None, version: int | None) -> ModelVersion:
    models = {model.name: model for model in session.scalars(select(Model))}
    wanted = session.get_one(State, 1).default_model if name is None else name
    if wanted not in models:
        raise no_such_model(name, list(models))
    numbers = list(session.scalars(select(ModelVersion.version).filter_by(name=wanted).order_by("version")))
    number = models[wanted].live_version if version is None else version
    if number not in numbers:
        raise NotFoundError(
            f"{wanted} has no version {number}: it has {', '.join(map(str, numbers))}", "version"
        )
    return session.get_one(ModelVersion, (wanted, number))


def _in_experiments(session: Session) -> dict[tuple[str, int | None], str]:
    """A running experiment that uses it, by a model's name and either a version or None."""
    return {
        (arm["model"], version): experiment.name
        for experiment in session.scalars(select(StoredExperiment).filter_by(stopped_at=None))
        for arm in [*experiment.arms, {"model": experiment.model, "version": None}]
        for version in (arm["version"], None)
    }


def _make_live(model: Model, version: int) -> None:
    if version != model.live_version:
        model.previous_version, model.live_version = model.live_version, version
