"""From a dataset to a model that is scored, refitted and exported."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from recsys_meta.data.dataset import Dataset
from recsys_meta.errors import UserError
from recsys_meta.evaluation.report import build_report
from recsys_meta.inference.card import ModelCard
from recsys_meta.inference.recommender import Recommender
from recsys_meta.inference.scorer import Scorer
from recsys_meta.inference.steps import OnnxSteps
from recsys_meta.methods import DEFAULT_METHOD, load_method
from recsys_meta.progress import progress_bar
from recsys_meta.training import fitting
from recsys_meta.training.torch_steps import TorchSteps


def train(
    dataset: Dataset,
    method: str = DEFAULT_METHOD,
    *,
    refit: bool = True,
    device: str = "auto",
    checkpoints: str | Path | None = None,
    **settings: Any,
) -> Recommender:
    """Fit on the training period, score the test users once, and refit on all ratings.

    `settings` are the method's, such as `seed` or `epochs`. With a `checkpoints` folder, the same call
    goes on where an interrupted one stopped.
    """
    kind = load_method(method)
    config = kind.Config.of(settings)
    if getattr(config, "known_users", False):
        raise UserError("known_users is for `compare` only: a served model holds no user ids")
    run = hashlib.sha256(f"{dataset.manifest.hash} {method} {config.model_dump_json()}".encode()).hexdigest()[
        :16
    ]
    first, second = (
        Path(checkpoints, f"{run}.{stage}") if checkpoints else None for stage in ("fit", "refit")
    )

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
    for checkpoint in filter(None, (first, second)):
        checkpoint.unlink(missing_ok=True)
    return Recommender.build(card, dataset.items, served, held_out)


def _exported(scorer: Scorer) -> Scorer:
    return (
        replace(scorer, steps=OnnxSteps(scorer.steps.files()))
        if isinstance(scorer.steps, TorchSteps)
        else scorer
    )


def _baselines(dataset: Dataset) -> dict[str, Scorer]:
    names = ["bias", "popular"] if dataset.manifest.scale else ["popular"]
    return {name: fitting.fit(dataset, name, load_method(name).Config(), "cpu").scorer for name in names}
