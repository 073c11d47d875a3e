"""The recommenders, one to a file. To add one, write the file and name its class here."""

from importlib import import_module
from typing import TYPE_CHECKING

from recsys_meta.errors import UserError

if TYPE_CHECKING:
    from recsys_meta.methods.base import Method

DEFAULT_METHOD = "ctml-plus"
STARTER = "starter"  # serves a dataset until the default method does better

METHODS = {
    "ctml-plus": "ctml_plus.model.CtmlPlus",
    "ctml": "ctml.Ctml",
    "ctml-feat": "ctml.CtmlFeat",
    "ctml-path": "ctml.CtmlPath",
    "melu": "melu.Melu",
    "mamo": "mamo.Mamo",
    "paml": "paml.Paml",
    "metahin": "metahin.MetaHin",
    "tanp": "tanp.Tanp",
    "mrm-gb": "mrm.MrmGb",
    "mrm-gs": "mrm.MrmGs",
    "bias": "bias.Bias",
    "mf": "mf.Mf",
    "ease": "ease.Ease",
    "popular": "popular.Popular",
    "starter": "starter.Starter",
}


def load_method(name: str) -> "type[Method]":
    if name not in METHODS:
        raise UserError(f"unknown method {name!r}: choose from {', '.join(METHODS)}", "method")
    module, _, attribute = METHODS[name].rpartition(".")
    return getattr(import_module(f"{__name__}.{module}"), attribute)
