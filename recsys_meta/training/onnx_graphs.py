"""Turns a PyTorch function into an ONNX graph, and checks that the two agree.

Conversion is slow and knows only the shapes of the weights, which stay inputs of the graph. Filling them in
is quick, so networks that differ only in their weights share one conversion.
"""

import logging
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxscript import optimizer, rewriter
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode

from recsys_meta.errors import UserError
from recsys_meta.inference.model.runtime import Graph

Inputs = Mapping[str, Tensor]  # by name, in the order of the graph's inputs

LARGEST_CONSTANT = 2**28  # numbers in a tensor that is computed at export, as it depends on no input
# Of an output's largest number. Rounding stays far below this, and a wrong graph seldom does.
RELATIVE_TOLERANCE = 1e-3
ABSOLUTE_TOLERANCE = 1e-5


class ExportError(UserError):
    """A step cannot be served, since its graph would not compute what PyTorch does."""


class Step(nn.Module):
    """One function of a network, which maps tensors to tensors. Outputs that are None are left out."""

    def __init__(self, name: str, network: nn.Module, function: Callable[..., Iterable[Any]]) -> None:
        super().__init__()
        self.name = name
        self.network = network
        self.function = function

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(output for output in self.function(*inputs) if output is not None)

    def weights(self) -> dict[str, Tensor]:
        """The network's parameters and buffers."""
        named = [*self.named_parameters(), *self.named_buffers()]
        return {name: tensor.detach() for name, tensor in named}


class _WeightsAsInputs(nn.Module):
    def __init__(self, step: Step) -> None:
        super().__init__()
        # In a closure, since the exporter would make constants of a submodule's weights.
        self.call = lambda weights, inputs: torch.func.functional_call(step, weights, inputs)

    def forward(self, weights: dict[str, Tensor], inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        with _FloatBounds():
            return self.call(weights, inputs)


class _FloatBounds(TorchFunctionMode):
    """PyTorch's exporter fails on a clamp between an int and a float, such as `clamp(0, 1e6)`."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.clamp, torch.clamp) and args[0].is_floating_point():
            args = [float(each) if isinstance(each, int) else each for each in args]
        return func(*args, **(kwargs or {}))


@dataclass(frozen=True)
class Template:
    """A step's graph, without the values of its weights."""

    graph: onnx.ModelProto

    def filled(self, step: Step, probes: Iterable[Inputs]) -> bytes:
        """The optimised graph with this step's weights. It must agree with the step on each probe."""
        model = ir.from_proto(self.graph)
        weights = step.weights()
        for value in list(model.graph.inputs):
            if value.name in weights:
                value.const_value = ir.tensor(weights[value.name].numpy(), name=value.name)
                model.graph.inputs.remove(value)
                model.graph.register_initializer(value)
        _optimise(model)
        serialised = ir.to_proto(model).SerializeToString()
        graph = Graph(serialised)
        for inputs in probes:
            _check(graph, step, inputs)
        return serialised


@torch.no_grad()
def convert(
    step: Step, example: Inputs, free_axes: Mapping[str, int], takes_gradients: bool = False
) -> Template:
    """`free_axes` says how many leading axes of each input may have any size."""
    weights = step.weights()
    arguments = weights, tuple(example.values())
    free = tuple(dict.fromkeys(range(free_axes[name]), torch.export.Dim.DYNAMIC) for name in example)
    module: nn.Module = _WeightsAsInputs(step)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns that torchvision is not installed
    try:
        with warnings.catch_warnings(action="ignore"):
            if takes_gradients:  # the exporter cannot follow `torch.func.grad`, which this trace spells out
                module = make_fx(module, tracing_mode="symbolic")(*arguments)
            program = torch.onnx.export(
                module.eval(),
                arguments,
                input_names=[*weights, *example],
                dynamic_shapes=(dict.fromkeys(weights), free),
                optimize=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise ExportError(
            f"the step {step.name} cannot be exported. It may not branch on a tensor's values or sizes, and "
            f"a method that takes gradients in it must set `takes_gradients`. PyTorch says: {error.__cause__}"
        ) from error
    assert program is not None
    return Template(program.model_proto)


def _optimise(model: ir.Model) -> None:
    logging.getLogger("onnxscript").setLevel(logging.ERROR)  # it warns of each node that it leaves unfolded
    optimizer.optimize(model, input_size_limit=LARGEST_CONSTANT, output_size_limit=LARGEST_CONSTANT)
    rewriter.rewrite(model, SHORTER_FORMS)
    for value in list(model.graph.inputs):
        if not value.uses():
            model.graph.inputs.remove(value)
    ClearMetadataAndDocStringPass()(model)  # stack traces, with the paths of the machine that trained
    _forget_free_sizes(model.graph)


def _forget_free_sizes(graph: ir.Graph) -> None:
    """Where free sizes have names, ONNX Runtime plans to reuse buffers, which slows small graphs by 5%."""
    for node in graph:
        for value in node.outputs:
            if not value.is_graph_output():
                value.shape = None
    for value in [*graph.inputs, *graph.outputs]:
        if value.shape is not None:
            value.shape = ir.Shape([size if isinstance(size, int) else None for size in value.shape])


# What the optimiser leaves. For one user, starting a node takes longer than its arithmetic.
SHORTER_FORMS = [
    rewriter.pattern.RewriteRule(
        lambda op, table, rows: op.GatherND(table, op.Unsqueeze(rows, [-1]), batch_dims=0),
        lambda op, table, rows: op.Gather(table, rows),
        remove_nodes=False,  # another look-up may share the Unsqueeze
    ),
    rewriter.pattern.RewriteRule(
        lambda op, values, axes: op.ReduceSum(op.Pow(values, 2.0), axes, keepdims=1, noop_with_empty_axes=0),
        lambda op, values, axes: op.ReduceSumSquare(values, axes, keepdims=1),
    ),
]


@torch.no_grad()
def _check(graph: Graph, step: Step, inputs: Inputs) -> None:
    expected = [output.numpy(force=True) for output in step(*inputs.values())]
    sizes = max((list(tensor.shape) for tensor in inputs.values()), key=len)
    refusal = (
        f"the exported step {step.name} differs from PyTorch's on inputs of shape {sizes}, so it cannot be "
        "served. Look for Python code in it that depends on a tensor's size"
    )
    try:
        found = graph(**{name: tensor.numpy() for name, tensor in inputs.items()})
    except Exception as error:  # ONNX Runtime's errors have no base class of their own
        raise ExportError(f"{refusal}. ONNX Runtime says: {error}") from error
    if not _agree(found, expected):
        raise ExportError(refusal)


def _agree(found: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> bool:
    for output, truth in zip(found, expected, strict=True):
        largest = np.abs(truth[np.isfinite(truth)]).max(initial=0)
        allowed = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * largest
        if output.shape != truth.shape or not np.allclose(output, truth, 0, allowed, equal_nan=True):
            return False
    return True
