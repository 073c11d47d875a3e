"""Writes a traced graph of PyTorch's core operators as ONNX, node for node.

PyTorch's own exporter traces such a graph twice more, which takes longer than training on a small dataset,
and adds nodes. For one user, each node costs more than its arithmetic.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import chain, combinations_with_replacement
from math import prod
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import fx

from recsys_meta.training.tracing import BRANCHED, Free

OPSET, IR_VERSION = 20, 9
LAST = 2**62  # as the end of a slice


class Writer:
    """A tensor is named by a string."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.names: dict[fx.Node, Any] = {}
        self.axes: dict[Free, tuple[str, int]] = {}  # an input, and its axis of that size

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> Any:
        """Each input is a traced node, a name, or an array. `outputs=N` gives a list of names."""
        sources = [self.name(each) for each in inputs]
        count = attributes.pop("outputs", None)
        outputs = [f"{operator}_{len(self.nodes)}_{at}" for at in range(count or 1)]
        self.nodes.append(helper.make_node(operator, sources, outputs, **attributes))
        return outputs if count else outputs[0]

    def name(self, value: Any, label: str | None = None) -> str:
        if isinstance(value, Free):
            return self._size(value)
        if isinstance(value, fx.Node | str):
            return self.names[value] if isinstance(value, fx.Node) else value
        self.constants.append(numpy_helper.from_array(np.asarray(value), label or f"c{len(self.constants)}"))
        return self.constants[-1].name

    def cast(self, value: Any, dtype: torch.dtype) -> str:
        """A tensor, a size or a number, as this type."""
        if isinstance(value, Free):
            return self.add("Cast", value, to=element(dtype))
        if not isinstance(value, fx.Node):
            return self.name(torch.tensor(value, dtype=dtype).numpy())
        if result(value).dtype == dtype:
            return self.names[value]
        return self.add("Cast", value, to=element(dtype))

    def sizes(self, sizes: Sequence[Any]) -> str:
        """A list of fixed and free sizes, as one tensor."""
        if not any(isinstance(size, Free) for size in sizes):
            return self.name(np.array(sizes, np.int64))
        return self.add("Concat", *(size if isinstance(size, Free) else [size] for size in sizes), axis=0)

    def _size(self, size: Free) -> str:
        """As a tensor of one number: a whole multiple of a product of the inputs' free sizes."""
        products = (combinations_with_replacement(self.axes, count) for count in (1, 2, 3))
        for axes in chain.from_iterable(products):
            first, second = prod(axis.first for axis in axes), prod(axis.second for axis in axes)
            times = size.first // first
            if size == Free(times * first, times * second):
                places = (self.axes[axis] for axis in axes)
                factors = [self.add("Shape", name, start=at, end=at + 1) for name, at in places]
                return reduce(partial(self.add, "Mul"), factors + [self.name([times])] * (times != 1))
        raise ValueError(BRANCHED)


Rule = Callable[..., Any]  # from the writer, the node and its arguments to the name of its result


def result(node: fx.Node) -> Any:
    return node.meta["val"]


def shape(node: fx.Node) -> list[int | Free]:
    return node.meta["shape"]


def element(dtype: torch.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(torch.empty(0, dtype=dtype).numpy().dtype)


def write(
    traced: fx.GraphModule, inputs: Sequence[str], weights: Mapping[int, str], rules: Mapping[str, Rule]
) -> onnx.ModelProto:
    """`weights` names the initializers, by the `id` of their tensors. Unused inputs are left out."""
    writer, remaining = Writer(), iter(inputs)
    declared, outputs = [], []
    for node in traced.graph.nodes:
        if node.op == "placeholder":
            writer.names[node] = name = next(remaining)
            declared.append(_declared(name, node))
            writer.axes |= {size: (name, at) for at, size in enumerate(shape(node)) if isinstance(size, Free)}
        elif node.op == "get_attr":
            tensor = getattr(traced, node.target)
            name = weights.get(id(tensor), node.target)
            known = any(constant.name == name for constant in writer.constants)
            writer.names[node] = name if known else writer.name(tensor.numpy(force=True), name)
        elif node.op == "output":
            outputs = [_declared(writer.add("Identity", each), each) for each in node.args[0]]
        elif rule := rules.get(name := node.target.__name__.partition(".")[0].rstrip("_")):  # in place too
            writer.names[node] = rule(writer, node, *node.args, **node.kwargs)
        else:
            raise NotImplementedError(f"the operator {name} has no rule in training/operators.py yet")
    used, nodes = {output.name for output in outputs}, []
    for written in reversed(writer.nodes):
        if used.intersection(written.output):
            used.update(written.input)
            nodes.append(written)
    constants = [constant for constant in writer.constants if constant.name in used]
    graph = helper.make_graph(
        nodes[::-1], "step", [each for each in declared if each.name in used], outputs, constants
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)


def _declared(name: str, node: fx.Node) -> onnx.ValueInfoProto:
    sizes = [size if isinstance(size, int) else None for size in shape(node)]
    return helper.make_tensor_value_info(name, element(result(node).dtype), sizes)
