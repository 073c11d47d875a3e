"""Named placements. They belong to a dataset's name, and each change to one is kept as a revision."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache, partial
from typing import Literal, NamedTuple

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from recsys_meta.errors import ConflictError, NotFoundError, UserError
from recsys_meta.inference.placement import SOURCES, Placement
from recsys_meta.inference.recommender import Recommender
from recsys_store.database import Database
from recsys_store.store import check_name
from recsys_store.tables import Model, PlacementChange, StoredExperiment, now

MOST_PLACEMENTS = 200  # of a dataset. As many deleted ones keep their history
MOST_BYTES = 32_768  # of one, as JSON
REVISIONS_KEPT = 100  # of one

Action = Literal["put", "apply", "delete", "undo"]
# Gives a dataset's live model of a name, or its usual one for None.
ModelFinder = Callable[[str, str | None], Recommender]


class StaleError(ConflictError):
    """Somebody else has changed a placement since it was read."""


class Revision(NamedTuple):
    """A placement after one change. Before the first, its number is 0."""

    dataset: str
    name: str
    number: int = 0
    stored: Placement | None = None  # None if it is deleted
    action: str | None = None
    changed_at: datetime | None = None

    @property
    def placement(self) -> Placement | None:
        """What answers to its name: the stored one, or else an unconfigured source."""
        return self.stored or UNCONFIGURED.get(self.name)


class Difference(NamedTuple):
    name: str
    before: Placement | None
    after: Placement | None


UNCONFIGURED = {name: Placement.of(name) for name in SOURCES}


@dataclass(frozen=True)
class Placements:
    """A change that is given a `revision` is refused unless that is still the latest."""

    database: Database
    find_model: ModelFinder

    def stored(self, dataset: str | None = None) -> list[Revision]:
        """Those of one dataset or of all, by name."""
        query = select(PlacementChange).where(PlacementChange.is_latest, PlacementChange.recipe.is_not(None))
        if dataset is not None:
            query = query.filter_by(dataset=dataset)
        with self.database.session() as session:
            return list(map(_revision, session.scalars(query.order_by(PlacementChange.name))))

    def all(self, dataset: str) -> dict[str, Revision]:
        """The stored ones, and then the unconfigured sources, by name."""
        with self.database.session() as session:
            latest = {name: _revision(change) for name, change in _latest(session, dataset).items()}
        names = [*(name for name in sorted(latest) if latest[name].stored), *UNCONFIGURED]
        return {name: latest.get(name, Revision(dataset, name)) for name in names}

    def names(self, dataset: str) -> list[str]:
        """Of all that may have served lists: also the deleted ones."""
        with self.database.session() as session:
            changed = session.scalars(select(PlacementChange.name).filter_by(dataset=dataset, is_latest=True))
            return sorted({*changed, *UNCONFIGURED})

    def get(self, dataset: str, name: str) -> Placement:
        """The stored placement of this name, or else the unconfigured source.

        Example:
            home.placements.get("shop", "home").rules
        """
        placement = self.latest(dataset, name).placement
        assert placement
        return placement

    def latest(self, dataset: str, name: str) -> Revision:
        found = self.all(dataset)
        if name not in found:
            raise no_such_placement(dataset, name, list(found))
        return found[name]

    def history(self, dataset: str, name: str) -> list[Revision]:
        """Newest first, also of one that is deleted."""
        query = select(PlacementChange).filter_by(dataset=dataset, name=name)
        with self.database.session() as session:
            changes = session.scalars(query.order_by(PlacementChange.revision.desc())).all()
        if not changes:
            self.latest(dataset, name)  # which refuses an unknown name
        return list(map(_revision, changes))

    def faults(self, dataset: str) -> dict[str, list[str]]:
        """What is wrong with each stored placement, on today's catalogue."""
        find_model = cache(partial(self.find_model, dataset))
        return {each.name: faults_of(each.stored, find_model) for each in self.stored(dataset) if each.stored}

    def put(self, dataset: str, name: str, placement: Placement, revision: int | None = None) -> Revision:
        """Store a placement. Every running server follows from its next look at the database on.

        Raises:
            UserError: It names a field, an item, a kind or a model that the dataset lacks.

        Example:
            home.placements.put("shop", "home", Placement.of({"k": 8, "where": {"in_stock": True}}))
        """
        check(name, placement, partial(self.find_model, dataset))
        with self.database.revising() as (session, _):
            latest = _expected(session, dataset, name, revision)
            if latest and _placement(latest) == placement:
                return _revision(latest)
            change = _add(session, dataset, name, latest, placement, "put")
            _keep_within_limits(session, dataset)
        return _revision(change)

    def delete(self, dataset: str, name: str, revision: int | None = None) -> None:
        with self.database.revising() as (session, _):
            latest = _expected(session, dataset, name, revision)
            if not latest or latest.recipe is None:
                raise NotFoundError(f"{dataset} has no stored placement {name!r}", "name")
            _add(session, dataset, name, latest, None, "delete")
            _keep_within_limits(session, dataset)

    def undo(self, dataset: str, name: str, to: int | None = None, revision: int | None = None) -> Revision:
        """Go back one change, and one more with each call. Or go `to` any revision that is kept."""
        with self.database.session() as session:
            if not (latest := _expected(session, dataset, name, revision)):
                raise NotFoundError(f"{dataset} has never had a stored placement {name!r}", "name")
            wanted = latest.undone_by if to is None else to
            restored = session.get(PlacementChange, (dataset, name, wanted)) if wanted else None
        if wanted is None:
            raise UserError(f"every change to {name} is undone: choose a revision from its history", "to")
        if wanted and not restored:
            raise UserError(f"{name} has no revision {wanted}, or no longer: see its history", "to")
        if placement := _placement(restored) if restored else None:
            check(name, placement, partial(self.find_model, dataset))
        with self.database.revising() as (session, _):
            latest = _expected(session, dataset, name, latest.revision)
            change = _add(session, dataset, name, latest, placement, "undo")
            if to is None:
                change.undone_by = restored.undone_by if restored else None
            _keep_within_limits(session, dataset)
        return _revision(change)

    def apply(
        self,
        dataset: str,
        drafts: Mapping[str, Placement],
        prune: bool = False,
        overwrite: bool = False,
        dry_run: bool = False,
    ) -> list[Difference]:
        """Store a file's placements, all or none. With `prune`, delete those that it lacks.

        One that was changed in another way since it last agreed with a file needs `overwrite`.
        """
        find_model = cache(partial(self.find_model, dataset))
        stored = {each.name: each.stored for each in self.stored(dataset)}
        for name, draft in drafts.items():
            if draft != stored.get(name):
                check(name, draft, find_model)
        with self.database.revising() as (session, _):
            latest = _latest(session, dataset)
            differences = []
            for name in sorted({*drafts, *latest} if prune else drafts):
                change = latest.get(name)
                difference = Difference(name, _placement(change) if change else None, drafts.get(name))
                if difference.before != difference.after:
                    if change and not overwrite:
                        _check_no_edit_is_lost(session, change)
                    change = _add(session, dataset, name, change, difference.after, "apply")
                    differences.append(difference)
                if change:
                    change.is_in_file = True
            _keep_within_limits(session, dataset)
            if dry_run:
                session.rollback()
        return differences


def check(name: str, placement: Placement, find_model: Callable[[str | None], Recommender]) -> None:
    """Refuse what could not be stored under this name, or served."""
    check_name(name, "placement")
    try:
        model = find_model(placement.model)
    except UserError as error:
        raise UserError(f"{name}: model: {error}", "model") from None
    for fault in placement.faults(model.catalogue, model.card.dataset):
        raise UserError(f"{name}: {fault}", fault.field)
    if len(_recipe(placement).encode()) > MOST_BYTES:
        raise UserError(f"{name}: a placement may take {MOST_BYTES:,} bytes as JSON", "placement")


def faults_of(placement: Placement, find_model: Callable[[str | None], Recommender]) -> list[str]:
    """In words for the team. Each begins with the part at fault."""
    try:
        model = find_model(placement.model)
    except UserError as error:
        return [f"model: {error}"]
    return placement.described_faults(model.catalogue, model.card.dataset)


def no_such_placement(dataset: str, name: str, names: list[str], field: str = "name") -> NotFoundError:
    return NotFoundError(f"{dataset} has no placement {name!r}: choose from {', '.join(names)}", field)


def _recipe(placement: Placement) -> str:
    return placement.model_dump_json(exclude_none=True)


_read_recipe = lru_cache(4 * MOST_PLACEMENTS)(Placement.model_validate_json)  # servers read them often


def _placement(change: PlacementChange) -> Placement | None:
    return None if change.recipe is None else _read_recipe(change.recipe)


def _revision(change: PlacementChange) -> Revision:
    stored = _placement(change)
    return Revision(change.dataset, change.name, change.revision, stored, change.action, change.changed_at)


def _latest(session: Session, dataset: str) -> dict[str, PlacementChange]:
    changes = session.scalars(select(PlacementChange).filter_by(dataset=dataset, is_latest=True))
    return {change.name: change for change in changes}


def _expected(session: Session, dataset: str, name: str, revision: int | None) -> PlacementChange | None:
    """The latest change. Revision 0 expects that nothing is stored."""
    latest = session.scalar(select(PlacementChange).filter_by(dataset=dataset, name=name, is_latest=True))
    number = latest.revision if latest else 0
    is_stored = latest is not None and latest.recipe is not None
    if revision not in (None, number) and (revision or is_stored):
        message = f"{name} is at revision {number}, not {revision}: read it again, and redo your change"
        raise StaleError(message, "revision")
    return latest


def _check_no_edit_is_lost(session: Session, latest: PlacementChange) -> None:
    in_file = select(PlacementChange).filter_by(dataset=latest.dataset, name=latest.name, is_in_file=True)
    if not latest.is_in_file and session.scalar(in_file.limit(1)):
        raise ConflictError(
            f"{latest.name} was changed on {latest.changed_at:%Y-%m-%d at %H:%M} UTC, after its file was "
            "last applied: take that change into the file, or give --overwrite",
            "overwrite",
        )


def _add(
    session: Session,
    dataset: str,
    name: str,
    latest: PlacementChange | None,
    placement: Placement | None,
    action: Action,
) -> PlacementChange:
    model = placement.model if placement else None
    if model and not session.get(Model, model):
        raise UserError(f"{name}: model: {model} has just been deleted", "model")
    if placement is None and name not in UNCONFIGURED:
        _check_in_no_experiment(session, dataset, name)
    previous = latest.revision if latest else 0
    if latest:
        latest.is_latest = False
    change = PlacementChange(
        dataset=dataset,
        name=name,
        revision=previous + 1,
        recipe=_recipe(placement) if placement else None,
        model=model,
        action=action,
        undone_by=previous,
        is_latest=True,
        is_in_file=False,
        changed_at=now(),
    )
    session.add(change)
    is_old = PlacementChange.revision <= change.revision - REVISIONS_KEPT
    session.execute(delete(PlacementChange).filter_by(dataset=dataset, name=name).where(is_old))
    return change


def _check_in_no_experiment(session: Session, dataset: str, name: str) -> None:
    for experiment in session.scalars(select(StoredExperiment).filter_by(dataset=dataset, stopped_at=None)):
        if name in (experiment.placement, *(arm.get("placement") for arm in experiment.arms)):
            raise UserError(f"the experiment {experiment.name} uses {name}: stop it first", "name")


def _keep_within_limits(session: Session, dataset: str) -> None:
    names = select(PlacementChange.name).filter_by(dataset=dataset, is_latest=True)
    stored = names.where(PlacementChange.recipe.is_not(None))
    if session.execute(select(func.count()).select_from(stored.subquery())).scalar_one() > MOST_PLACEMENTS:
        raise UserError(f"a dataset may have {MOST_PLACEMENTS} placements: delete one first", "name")
    deleted = names.where(PlacementChange.recipe.is_(None)).order_by(PlacementChange.changed_at.desc())
    forgotten = session.scalars(deleted.offset(MOST_PLACEMENTS)).all()
    session.execute(
        delete(PlacementChange).filter_by(dataset=dataset).where(PlacementChange.name.in_(forgotten))
    )
