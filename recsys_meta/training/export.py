"""Exports a network's steps as ONNX graphs, so that serving needs no torch."""

import logging
import warnings
from collections.abc import Callable
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch._decomp import core_aten_decompositions
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx

from recsys_meta.data.history import History
from recsys_meta.methods.network import Network
from recsys_meta.training.simplify import simplify

# Sizes of the traced example. They are odd and differ, so that none is mistaken for a constant or another.
USERS, SUPPORT, ITEMS = 3, 7, 11


@torch.no_grad()
def export(network: Network) -> dict[str, bytes]:
    """The graphs and the weights, by file name. The network moves to the CPU."""
    network.cpu().eval()
    rows = torch.zeros(ITEMS, dtype=torch.long)
    items = {"rows": rows, "fields": network.item_fields[rows]}
    vector = network.encode_items(**items).vectors[0]
    support = History.of(
        items=torch.zeros(USERS, SUPPORT, dtype=torch.long),
        ratings=torch.ones(USERS, SUPPORT),
        profile=torch.zeros(USERS, network.profile_slots, dtype=torch.long),
    )
    rated = support._asdict() | {"vectors": vector.repeat(USERS, SUPPORT, 1)}

    def adapt(rehearsed: bool) -> Callable[..., Any]:
        return lambda *tensors: network.adapt(History(*tensors[:-1]), tensors[-1], rehearsed)

    asked = {"state": adapt(False)(*rated.values()).state.clone(), "vectors": vector.repeat(USERS, ITEMS, 1)}
    per_rating = {name: 1 if name in ("profile", "user") else 2 for name in rated}
    files = {
        "encode_items.onnx": _graph(network.encode_items, items, {"rows": 1, "fields": 1}),
        "adapt.onnx": _graph(adapt(False), rated, per_rating),
        "score.onnx": _graph(lambda *tensors: [network.score(*tensors)], asked, {"state": 1, "vectors": 2}),
        "weights.safetensors": safetensors.torch.save(network.state_dict()),
    }
    if network.abilities.rehearses:
        files["rehearse.onnx"] = _graph(adapt(True), rated, per_rating)
    return files


def _graph(step: Callable[..., Any], inputs: dict[str, Tensor], free_axes: dict[str, int]) -> bytes:
    """`free_axes` says how many leading axes of each input may have any size."""
    example = tuple(inputs.values())

    def outputs(*tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(output for output in step(*tensors) if output is not None)

    # The exporter cannot follow `torch.func.grad`. A first trace spells gradients out as plain operations.
    plain_forms: Any = core_aten_decompositions()
    trace = make_fx(outputs, plain_forms, tracing_mode="symbolic", _allow_non_fake_inputs=True)
    shapes = tuple(dict.fromkeys(range(free_axes[name]), Dim.DYNAMIC) for name in inputs)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        traced: nn.Module = trace(*example)
        program = torch.onnx.export(
            traced.eval(), example, input_names=list(inputs), dynamic_shapes=shapes, verbose=False
        )
    assert program is not None
    simplify(program.model)
    return program.model_proto.SerializeToString()
