"""From a dataset to a model that is scored, refitted and exported."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from recsys_meta.data.dataset import Dataset
from recsys_meta.data.episodes import TrainingData
from recsys_meta.errors import UserError
from recsys_meta.inference.model.card import ModelCard
from recsys_meta.inference.model.runtime import OnnxSteps
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.signals.content import Content
from recsys_meta.methods import DEFAULT_METHOD, load_method
from recsys_meta.methods.simple import simple_methods
from recsys_meta.methods.starter import with_starting_signals
from recsys_meta.methods.torch_steps import TorchSteps
from recsys_meta.metrics.report import build_report
from recsys_meta.progress import progress_bar
from recsys_meta.schema import Period
from recsys_meta.training import fitting
from recsys_meta.training.checkpoints import remove_checkpoints


def train(
    dataset: Dataset,
    method: str = DEFAULT_METHOD,
    *,
    refit: bool = True,
    device: str = "auto",
    checkpoints: str | Path | None = None,
    keep_checkpoints: bool = False,
    **settings: Any,
) -> Recommender:
    """Fit a method on the training period, score the test users once, and refit on all ratings.

    Args:
        dataset: What to learn from.
        method: A name in `recsys_meta.methods.METHODS`.
        refit: False serves the weights that were scored, which saw only the training period.
        device: "auto", "cpu", "cuda" or "cuda:N".
        checkpoints: A folder with which the same call goes on where an interrupted one stopped.
        keep_checkpoints: Leave them there afterwards, in case the model cannot be saved.
        settings: The method's own, such as `seed` or `epochs`.

    Returns:
        The exported model. Its `card.report` holds the scores.

    Example:
        model = train(Dataset.from_frames(ratings, items=items), epochs=12)
    """
    kind = load_method(method)
    config = kind.Config.of(settings)
    if getattr(config, "known_users", False):
        raise UserError("known_users is for `compare` only: a served model holds no user ids")
    run = fitting.run_name(dataset, method, config)
    fit_checkpoint = Path(checkpoints, f"{run}.fit") if checkpoints else None
    refit_checkpoint = Path(checkpoints, f"{run}.refit") if checkpoints else None

    fitted = fitting.fit(dataset, method, config, device, fit_checkpoint)
    refitted = fitting.refit(dataset, method, fitted, device, refit_checkpoint) if refit else None
    with progress_bar("Scoring and exporting", None):
        held_out, served = _exported(fitted.scorer, refitted)
        if dataset.manifest.is_posted:  # so it takes over from a starter
            held_out = with_starting_signals(held_out, TrainingData.of(dataset))
            served = (
                with_starting_signals(served, TrainingData.of(dataset, Period.TEST)) if refit else held_out
            )
        report = build_report(
            held_out,
            dataset,
            rehearses=kind.abilities.rehearses,
            baselines=_baselines(dataset),
            simple=simple_methods(dataset, held_out.signal(Content)),
            unexported=fitted.scorer,
        )
        held_out = held_out.with_common_signals(TrainingData.of(dataset))
        served = served.with_common_signals(TrainingData.of(dataset, Period.TEST)) if refit else held_out
    card = ModelCard(
        method=method,
        config=fitted.config.model_dump(mode="json"),
        dataset=dataset.manifest,
        refitted=refit,
        training=fitted.log,
        report=report.model_dump(mode="json"),
    )
    if checkpoints and not keep_checkpoints:
        remove_checkpoints(Path(checkpoints), run)
    return Recommender.build(card, dataset.items, served, held_out, dataset.unlisted)


def _exported(fitted: Scorer, refitted: Scorer | None) -> tuple[Scorer, Scorer]:
    """The scorers to evaluate with and to serve, neither of which needs torch."""
    if not isinstance(fitted.steps, TorchSteps):
        return fitted, refitted or fitted
    from recsys_meta.training.export import convert_steps, export  # slow to import

    templates = convert_steps(fitted.steps.network)
    held_out = replace(fitted, steps=OnnxSteps(export(fitted.steps.network, templates)))
    if refitted is None:
        return held_out, held_out
    assert isinstance(refitted.steps, TorchSteps)
    network = refitted.steps.network
    # A network that started anew has other vocabularies and another mean rating, and so other graphs.
    files = export(network, templates if network.continues else None)
    return held_out, replace(refitted, steps=OnnxSteps(files))


def _baselines(dataset: Dataset) -> dict[str, Scorer]:
    names = ["bias", "popular"] if dataset.manifest.scale else ["popular"]
    return {name: fitting.fit(dataset, name, load_method(name).Config(), "cpu").scorer for name in names}
