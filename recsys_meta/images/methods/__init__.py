"""The image methods, by name. Naming them imports no torch."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from recsys_meta.errors import NotFoundError

if TYPE_CHECKING:
    from recsys_meta.images.methods.base import Learner

DEFAULT_METHOD = "protonet"
METHODS = {
    "ctml": "ctml:Ctml",
    "ctml-feat": "ctml:CtmlFeat",
    "ctml-path": "ctml:CtmlPath",
    "mrm-gb": "mrm:MrmBenes",
    "mrm-gs": "mrm:MrmSinkhorn",
    "maml": "maml:Maml",
    "fo-maml": "maml:FirstOrderMaml",
    "protonet": "protonet:ProtoNet",
    "mmaml": "mmaml:Mmaml",
    "l2f": "l2f:L2f",
    "hsml": "hsml:Hsml",
    "arml": "arml:Arml",
    "url": "url:Url",
    "finetune": "finetune:Finetune",
    "finetune-distance": "finetune:FinetuneDistance",
    "finetune-distill": "finetune:FinetuneDistill",
}


def load_method(name: str) -> type["Learner"]:
    if name not in METHODS:
        raise NotFoundError(f"unknown image method {name!r}: choose from {', '.join(METHODS)}")
    return resolve_name(f"{__name__}.{METHODS[name]}")
