"""What `train` and `nightly` share: training in a home, and judging the result beside the live version."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from recsys_meta import devices
from recsys_meta.data.dataset import Dataset
from recsys_meta.inference.recommender import Recommender
from recsys_meta.methods import load_method
from recsys_meta.metrics.report import Report, clearly_worse
from recsys_meta.training import fitting, pipeline
from recsys_meta.training.checkpoints import remove_checkpoints
from recsys_store.home import Home
from recsys_store.tables import ModelVersion


@contextmanager
def trained(
    home: Home, data: Dataset, method: str, settings: dict[str, Any], refit: bool, device: str
) -> Iterator[Recommender]:
    """Publish the model within the block. If that fails, the checkpoints stay for the same call to resume."""
    checkpoints = home.checkpoints()
    model = pipeline.train(
        data, method, refit=refit, device=device, checkpoints=checkpoints, keep_checkpoints=True, **settings
    )
    if devices.process_rank() > 0:  # under torchrun, the first process publishes
        raise SystemExit
    yield model
    remove_checkpoints(checkpoints, fitting.run_name(data, method, load_method(method).Config.of(settings)))


def settings_of(version: ModelVersion) -> dict[str, Any]:
    """Those that it was given or else those that it ended with, as far as its method still has them."""
    given = version.card["config"] if version.settings is None else version.settings
    return load_method(version.method).Config.still_known(given)


def worse(model: Recommender, live: ModelVersion) -> str | None:
    return clearly_worse(*map(Report.model_validate, [model.card.report, live.card["report"]]))
