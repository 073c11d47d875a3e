"""From a dataset to a model that is scored, refitted and exported."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from recsys_meta.data.dataset import Dataset
from recsys_meta.errors import UserError
from recsys_meta.inference.card import ModelCard
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.runtime import OnnxSteps
from recsys_meta.inference.scorer import Scorer
from recsys_meta.methods import DEFAULT_METHOD, load_method
from recsys_meta.metrics.report import build_report
from recsys_meta.progress import progress_bar
from recsys_meta.training import fitting
from recsys_meta.training.export import export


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
    first, second = (Path(checkpoints, f"{run}.{end}") if checkpoints else None for end in ("fit", "refit"))

    fitted = fitting.fit(dataset, method, config, device, first)
    refitted = fitting.refit(dataset, method, fitted, device, second) if refit else None
    with progress_bar("Scoring and exporting", None):
        held_out = _exported(fitted.scorer)
        served = _exported(refitted) if refitted else held_out
        report = build_report(
            held_out,
            dataset,
            rehearses=kind.abilities.rehearses,
            baselines=_baselines(dataset),
            unexported=fitted.scorer,
        )
    card = ModelCard(
        method=method,
        config=fitted.config.model_dump(mode="json"),
        dataset=dataset.manifest,
        refitted=refit,
        training=fitted.log,
        report=report.model_dump(mode="json"),
    )
    for checkpoint in filter(None, () if keep_checkpoints else (first, second)):
        checkpoint.unlink(missing_ok=True)
    return Recommender.build(card, dataset.items, served, held_out)


def _exported(scorer: Scorer) -> Scorer:
    network = getattr(scorer.steps, "network", None)
    return replace(scorer, steps=OnnxSteps(export(network))) if network else scorer


def _baselines(dataset: Dataset) -> dict[str, Scorer]:
    names = ["bias", "popular"] if dataset.manifest.scale else ["popular"]
    return {name: fitting.fit(dataset, name, load_method(name).Config(), "cpu").scorer for name in names}
