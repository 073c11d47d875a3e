"""Exports a network's steps as ONNX graphs, so that serving needs no torch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import onnx
import safetensors.torch
import torch
from onnx import numpy_helper
from torch import Tensor
from torch._decomp import core_aten_decompositions
from torch.fx.experimental.proxy_tensor import make_fx

from recsys_meta.data.history import History
from recsys_meta.methods.network import Network
from recsys_meta.training.operators import RULES
from recsys_meta.training.to_onnx import write

# The trace takes axes of equal size for one, so the example's free axes get sizes that no other has.
SIZES = 3, 7, 11, 13, 17, 19, 23, 29


def export(network: Network, graphs: dict[str, onnx.ModelProto] | None = None) -> dict[str, bytes]:
    """The graphs and the weights, by file name. `graphs` may be a twin's, whose weights are replaced."""
    files, weights = {}, dict(network.cpu().named_parameters())
    for name, model in (graphs or trace(network)).items():
        for constant in model.graph.initializer:
            if constant.name in weights:
                constant.CopyFrom(
                    numpy_helper.from_array(weights[constant.name].numpy(force=True), constant.name)
                )
        files[name] = model.SerializeToString()
    return files | {"weights.safetensors": safetensors.torch.save(network.state_dict())}


@torch.no_grad()
def trace(network: Network) -> dict[str, onnx.ModelProto]:
    """Each step's graph, by file name. The network moves to the CPU."""
    network.cpu().eval()
    item, adapted = _item_inputs(network, 1), _user_inputs(network, 1, 1)

    def adapt(rehearsed: bool) -> Callable[..., Any]:
        return lambda *tensors: network.adapt(History(*tensors[:-1]), tensors[-1], rehearsed)

    vector, state = adapted["vectors"], adapt(False)(*adapted.values()).state
    taken = {tensor.shape[-1] for tensor in (*item.values(), adapted["profile"], vector, state)}
    users, events, count, *_ = (size for size in SIZES if size not in taken)
    items, rated = _item_inputs(network, count), _user_inputs(network, users, events)
    asked = {"state": state.repeat(users, 1), "vectors": vector.repeat(users, count, 1)}
    graph = partial(_graph, {id(weight): name for name, weight in network.named_parameters()})
    files = {
        "encode_items.onnx": graph(network.encode_items, items),
        "adapt.onnx": graph(adapt(False), rated),
        "score.onnx": graph(lambda *tensors: [network.score(*tensors)], asked),
    }
    if network.abilities.rehearses:
        files["rehearse.onnx"] = graph(adapt(True), rated)
    return files


def _item_inputs(network: Network, count: int) -> dict[str, Tensor]:
    rows = torch.zeros(count, dtype=torch.long)
    known = {"known": torch.zeros(count, network.known_width)} if network.known_width else {}
    return {"rows": rows, "fields": network.item_fields[rows], **known}


def _user_inputs(network: Network, users: int, events: int) -> dict[str, Tensor]:
    items, profile = (
        torch.zeros(users, width, dtype=torch.long) for width in (events, network.profile_slots)
    )
    vectors = network.encode_items(**_item_inputs(network, 1)).vectors.repeat(users, events, 1)
    return History.of(items, torch.ones(users, events), profile)._asdict() | {"vectors": vectors}


def _graph(weights: dict[int, str], step: Callable[..., Any], inputs: dict[str, Tensor]) -> onnx.ModelProto:
    def outputs(*tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(output for output in step(*tensors) if output is not None)

    # The trace spells `torch.func.grad` out as plain operations, and keeps every size that it can free.
    plain_forms: Any = dict(core_aten_decompositions())
    del plain_forms[torch.ops.aten.triu.default]
    traced = make_fx(outputs, plain_forms, tracing_mode="symbolic", _allow_non_fake_inputs=True)(
        *inputs.values()
    )
    return write(traced, list(inputs), weights, RULES)
