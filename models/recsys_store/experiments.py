"""Experiments by name: starting, stopping and reading them."""

from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from typing import get_args

from pydantic import BaseModel, Field
from sqlalchemy import select, text
from sqlalchemy.orm import Session

from recsys_meta.errors import NotFoundError, UserError
from recsys_meta.metrics.experiments import Metric, Result, analyse
from recsys_meta.schema import kind_name
from recsys_store.arms import Arm, Design
from recsys_store.conversions import Conversions
from recsys_store.database import Database
from recsys_store.kinds import current_manifest, kinds_of, posted_kinds, shown_among
from recsys_store.placements import UNCONFIGURED, no_such_placement
from recsys_store.tables import (
    Entrant,
    Exposure,
    ModelVersion,
    PlacementChange,
    StoredDataset,
    StoredExperiment,
    now,
)
from recsys_store.versions import Models, find_version

# Goals that may be named before the first such event.
USUAL_GOALS = {
    *("purchase", "order", "order_completed", "transaction", "buy", "checkout", "begin_checkout"),
    *("add_to_cart", "cart", "add_to_wishlist", "wishlist", "like", "save", "share", "follow", "review"),
    *("subscribe", "sign_up", "signup", "book", "booking", "apply", "download", "install"),
    *("click", "select_item", "view", "view_item", "read", "play", "watch", "listen", "complete"),
}
RECORDS: tuple[type[Exposure | Entrant], ...] = Exposure, Entrant
COUNTED_BEFORE_ROLES = "event that is not negative"  # in a result that release 0.2.0 settled


class Experiment(BaseModel, from_attributes=True):
    id: int = Field(0, exclude=True)
    name: str
    dataset: str
    model: str = Field(description="Whose requests are split, unless a placement's are.")
    placement: str | None = Field(description="Whose requests are split, if it names one.")
    arms: list[Arm]
    goal: str | None
    metric: Metric
    running: bool
    started_at: datetime
    stopped_at: datetime | None


class ExperimentReport(Experiment):
    counted: list[str] = Field(description="The events by which a user converts.")
    result: Result


@dataclass(frozen=True)
class Experiments:
    database: Database
    models: Models

    def start(self, design: Design) -> Experiment:
        """Every running server splits the users from its next look at the database on.

        Args:
            design: Its name, arms, goal and metric.

        Example:
            arms = [Arm(name="ours", external=True), Arm(name="new", model="shop-ease")]
            home.experiments.start(Design(name="spring", arms=arms, goal="purchase"))
        """
        for arm in design.arms:
            if arm.version:  # as before a promotion, it must load
                self.models.load(self.models.get(arm.model, arm.version))
        if design.goal:
            self._check_goal(design, design.goal)
        with self.database.revising() as (session, _):
            split, *versions = _versions(session, design)
            _check_alike([split, *versions])
            _check_placements(session, split.dataset, design.placements)
            if session.scalar(select(StoredExperiment.id).filter_by(name=design.name)):
                raise UserError(f"there is an experiment {design.name} already: choose another name", "name")
            stored = StoredExperiment(**design.model_dump(exclude={"model", "new_goal"}))
            stored.dataset, stored.model = split.dataset, split.name
            stored.placement = next(iter(design.placements), None)
            _check_not_split(session, stored)
            session.add(stored)
        return Experiment.model_validate(stored)

    def stop(self, name: str) -> None:
        """For good. Events from before this moment still count if they are posted later."""
        with self.database.revising() as (session, _):
            stored = _find(session, name)
            stored.stopped_at = stored.stopped_at or now()

    def all(self) -> list[Experiment]:
        """Newest first."""
        with self.database.session() as session:
            found = session.scalars(select(StoredExperiment).order_by(StoredExperiment.id.desc()))
            return list(map(Experiment.model_validate, found))

    def report(self, name: str, metric: Metric | None = None) -> ExperimentReport:
        """Judged by its own metric, unless another is given.

        Example:
            home.experiments.report("spring", "clicks").result.arms[1].verdict
        """
        with self.database.session() as session:
            stored = _find(session, name)
            experiment = Experiment.model_validate(stored)
            metric = metric or experiment.metric
            if stored.final_result:
                if metric != experiment.metric:
                    raise UserError(f"only the result by {experiment.metric} is kept of {name}", "metric")
                final = dict(stored.final_result)
                counted = final.pop("counted", [stored.goal or COUNTED_BEFORE_ROLES])
                return ExperimentReport(
                    **dict(experiment), counted=counted, result=Result.model_validate(final)
                )
            arms, conversions = experiment.arms, Conversions(session, stored)
            counts = [
                found._replace(converted_on_shown=None) if arm.external else found
                for arm, found in zip(arms, conversions.by_arm(), strict=True)
            ]
            amounts = conversions.amounts_by_arm(metric)
        names, weights = [arm.name for arm in arms], [arm.weight for arm in arms]
        result = analyse(names, weights, counts, experiment.running, amounts)
        result.notes.extend(conversions.notes(result, metric))
        if metric != experiment.metric:
            result.notes.append(
                f"It was to be judged by {experiment.metric}. Each further metric is another chance to err."
            )
        return ExperimentReport(
            **dict(experiment, metric=metric), counted=conversions.goal.names, result=result
        )

    def settle(self, dataset: str, stopped_before: datetime) -> datetime | None:
        """Keep only the results of old experiments. Returns since when the others need stored events."""
        unsettled = []
        for experiment in (each for each in self.all() if each.dataset == dataset):
            if experiment.stopped_at and experiment.stopped_at < stopped_before:
                report = self.report(experiment.name)
                result = report.result.model_dump(mode="json") | {"counted": report.counted}
                with self.database.session() as session:
                    _find(session, experiment.name).final_result = result
                self._delete_records(experiment.id)
            else:
                unsettled.append(experiment.started_at)
        return min(unsettled, default=None)

    def delete(self, name: str) -> None:
        """Its records go first, so that a kill leaves none that erasure would miss."""
        with self.database.session() as session:
            stored = _find(session, name)
        if stored.running:
            raise UserError(f"the experiment {name} is running: stop it first", "name")
        self._delete_records(stored.id)
        with self.database.locked() as session:
            session.execute(text(self.database.tally_lock))  # under which workers write their records
            for table in RECORDS:
                session.query(table).filter_by(experiment_id=stored.id).delete()
            session.query(StoredExperiment).filter_by(id=stored.id).delete()

    def _delete_records(self, experiment_id: int) -> None:
        for table in RECORDS:
            self.database.delete_gradually(table, table.experiment_id == experiment_id)

    def _check_goal(self, design: Design, goal: str) -> None:
        """With a misspelt goal nobody would ever convert, and with one that is merely shown, everybody."""
        with self.database.session() as session:
            dataset = _versions(session, design)[0].dataset
            if shown_among([goal], kinds_of(current_manifest(session, dataset))):
                message = f"{goal!r} says only that an item was shown: choose something that users do"
                raise UserError(message, "goal")
            if design.new_goal or kind_name(goal) in USUAL_GOALS:
                return
            manifests = session.scalars(select(StoredDataset.manifest).filter_by(name=dataset))
            kinds = {kind["name"] for manifest in manifests for kind in manifest.get("kinds", ())}
            kinds |= {kind_name(kind) for kind in posted_kinds(session, dataset) if kind}
        if kind_name(goal) not in kinds:
            if goal in get_args(Metric):
                raise UserError(f"a goal is a kind of event: give {goal} as the metric", "goal")
            similar = get_close_matches(kind_name(goal), kinds | USUAL_GOALS, 1)
            guess = f" Did you mean {similar[0]}?" if similar else ""
            raise UserError(
                f"no event of {dataset} is of the kind {goal!r}; its kinds are: "
                f"{', '.join(sorted(kinds)[:20]) or 'none'}.{guess} "
                "For a kind that you have yet to post, give --new-goal (over HTTP, new_goal)",
                "goal",
            )


def _find(session: Session, name: str) -> StoredExperiment:
    if stored := session.scalar(select(StoredExperiment).filter_by(name=name)):
        return stored
    raise NotFoundError(f"there is no experiment {name!r}: `recsys-meta experiments list` shows them", "name")


def _versions(session: Session, design: Design) -> list[ModelVersion]:
    """That of the model whose requests are split, and then those that the arms name."""
    named = [find_version(session, arm.model, arm.version) for arm in design.arms if arm.model]
    split = find_version(session, design.model, None)
    if design.model is None and named and split.dataset != named[0].dataset:
        split = named[0]
    return [split, *named]


def _check_placements(session: Session, dataset: str, names: list[str]) -> None:
    stored = select(PlacementChange.name).filter_by(dataset=dataset, is_latest=True)
    known = [*session.scalars(stored.where(PlacementChange.recipe.is_not(None))), *UNCONFIGURED]
    for name in names:
        if name not in known:
            raise no_such_placement(dataset, name, list(dict.fromkeys(known)), "placement")


def _check_not_split(session: Session, new: StoredExperiment) -> None:
    running = select(StoredExperiment.name).filter_by(
        dataset=new.dataset, placement=new.placement, stopped_at=None
    )
    if other := session.scalar(running if new.placement else running.filter_by(model=new.model)):
        message = f"the experiment {other} splits the users of {new.placement or new.model}: stop it"
        raise UserError(message, "placement" if new.placement else "model")


def _check_alike(versions: list[ModelVersion]) -> None:
    """Any of them may get the same request."""
    kinds = [(each.dataset, (each.card["dataset"]["scale"] or {}).get("levels", [])) for each in versions]
    ends = [(dataset, levels[:1], levels[-1:]) for dataset, levels in kinds]
    for other, own in zip(versions, ends, strict=True):
        if own != ends[0]:
            pair = " and ".join(f"{each.name}:{each.version}" for each in (versions[0], other))
            raise UserError(
                f"{pair} differ in their dataset or its scale, so they cannot share users", "arms"
            )
