"""Traces a step into PyTorch's core operators, and finds which of its sizes follow those of its inputs.

PyTorch can trace with symbolic sizes, but that takes three times as long as comparing two plain traces.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch._decomp import core_aten_decompositions
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_map

BRANCHED = "a step may not branch on a tensor's sizes or values, nor compute with its sizes"


@dataclass(frozen=True)
class Free:
    """A size that is not fixed, by its value in each trace."""

    first: int
    second: int


def trace_twice(step: Callable[..., Any], *examples: Iterable[Tensor]) -> fx.GraphModule:
    """From two examples of unequal sizes. Arguments and each `meta["shape"]` hold ints and `Free`."""

    def outputs(*tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(output for output in step(*tensors) if output is not None)

    plain_forms: Any = dict(core_aten_decompositions())  # a trace also spells `torch.func.grad` out
    del plain_forms[torch.ops.aten.triu.default]
    first, second = (make_fx(outputs, plain_forms)(*inputs) for inputs in examples)
    if [node.target for node in first.graph.nodes] != [node.target for node in second.graph.nodes]:
        raise ValueError(BRANCHED)
    for node, twin in zip(first.graph.nodes, second.graph.nodes, strict=True):
        node.args = tree_map(_merged, node.args, twin.args)
        if isinstance(value := node.meta.get("val"), Tensor):
            node.meta["shape"] = list(map(_merged, value.shape, twin.meta["val"].shape))
    return first


def _merged(first: Any, second: Any) -> Any:
    if isinstance(first, fx.Node) or repr(first) == repr(second):
        return first
    if not isinstance(first, int):
        raise ValueError(BRANCHED)
    return Free(first, second)
