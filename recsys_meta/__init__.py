"""Cold-start recommendations by meta-learning. All of the public API is here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recsys_meta.environment import prepare

if TYPE_CHECKING:
    from recsys_meta.data.dataset import Dataset
    from recsys_meta.data.generated import generate
    from recsys_meta.data.generated_shop import generate_shop
    from recsys_meta.errors import NotFoundError, UserError
    from recsys_meta.evaluation.comparing import compare
    from recsys_meta.evaluation.drafts import DraftTester
    from recsys_meta.evaluation.page import comparison_page
    from recsys_meta.evaluation.tuning import tune
    from recsys_meta.inference.answer import Answer
    from recsys_meta.inference.known_users import KnownUsers
    from recsys_meta.inference.placement import Placement
    from recsys_meta.inference.recommender import Recommender
    from recsys_meta.inference.request import Request
    from recsys_meta.metrics.given_lists import GivenLists
    from recsys_meta.training.pipeline import train

__all__ = [
    "Answer",
    "Dataset",
    "DraftTester",
    "GivenLists",
    "KnownUsers",
    "NotFoundError",
    "Placement",
    "Recommender",
    "Request",
    "UserError",
    "compare",
    "comparison_page",
    "generate",
    "generate_shop",
    "train",
    "tune",
]

prepare()

# Each name loads on first use, so that serving never imports torch.
_MODULES = {
    "Answer": "inference.answer",
    "Dataset": "data.dataset",
    "DraftTester": "evaluation.drafts",
    "GivenLists": "metrics.given_lists",
    "KnownUsers": "inference.known_users",
    "NotFoundError": "errors",
    "Placement": "inference.placement",
    "Recommender": "inference.recommender",
    "Request": "inference.request",
    "UserError": "errors",
    "compare": "evaluation.comparing",
    "comparison_page": "evaluation.page",
    "generate": "data.generated",
    "generate_shop": "data.generated_shop",
    "train": "training.pipeline",
    "tune": "evaluation.tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
