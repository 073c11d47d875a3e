"""Cold-start recommendations by meta-learning: `Dataset`, `train` and `Recommender`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recsys_meta.environment import prepare

if TYPE_CHECKING:
    from recsys_meta.data.dataset import Dataset
    from recsys_meta.errors import UserError
    from recsys_meta.inference.recommender import Recommender
    from recsys_meta.inference.request import Request
    from recsys_meta.training.pipeline import train

__all__ = ["Dataset", "Recommender", "Request", "UserError", "train"]

prepare()

# Each name loads on first use, so that serving never imports torch.
_MODULES = {
    "Dataset": "data.dataset",
    "Recommender": "inference.recommender",
    "Request": "inference.request",
    "UserError": "errors",
    "train": "training.pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
