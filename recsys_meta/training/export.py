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

from recsys_meta.data.history import PADDING, History
from recsys_meta.methods.network import Network
from recsys_meta.training.simplify import simplify

# The trace takes axes of equal size for one, so the example's free axes get sizes that no other has.
SIZES = 3, 7, 11, 13, 17, 19, 23, 29


@torch.no_grad()
def export(network: Network) -> dict[str, bytes]:
    """The graphs and the weights, by file name. The network moves to the CPU."""
    network.cpu().eval()
    item, adapted = _item_inputs(network, 1), _user_inputs(network, 1, 1)

    def adapt(rehearsed: bool) -> Callable[..., Any]:
        return lambda *tensors: network.adapt(History(*tensors[:-1]), tensors[-1], rehearsed)

    vector, state = adapted["vectors"], adapt(False)(*adapted.values()).state
    taken = {tensor.shape[-1] for tensor in (*item.values(), adapted["profile"], vector, state)}
    users, events, count, *_ = (size for size in SIZES if size not in taken)
    items, rated = _item_inputs(network, count), _user_inputs(network, users, events)
    asked = {"state": state.repeat(users, 1), "vectors": vector.repeat(users, count, 1)}
    per_rating = {name: 2 if name in (*PADDING, "vectors") else 1 for name in rated}
    files = {
        "encode_items.onnx": _graph(network.encode_items, items, dict.fromkeys(items, 1)),
        "adapt.onnx": _graph(adapt(False), rated, per_rating),
        "score.onnx": _graph(lambda *tensors: [network.score(*tensors)], asked, {"state": 1, "vectors": 2}),
        "weights.safetensors": safetensors.torch.save(network.state_dict()),
    }
    if network.abilities.rehearses:
        files["rehearse.onnx"] = _graph(adapt(True), rated, per_rating)
    return files


def _item_inputs(network: Network, count: int) -> dict[str, Tensor]:
    rows = torch.zeros(count, dtype=torch.long)
    guesses = {"guesses": torch.from_numpy(network.content.guess(rows.numpy()))} if network.content else {}
    return {"rows": rows, "fields": network.item_fields[rows], **guesses}


def _user_inputs(network: Network, users: int, events: int) -> dict[str, Tensor]:
    items, profile = (
        torch.zeros(users, width, dtype=torch.long) for width in (events, network.profile_slots)
    )
    vectors = network.encode_items(**_item_inputs(network, 1)).vectors.repeat(users, events, 1)
    return History.of(items, torch.ones(users, events), profile)._asdict() | {"vectors": vectors}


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
