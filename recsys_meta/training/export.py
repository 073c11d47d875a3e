"""Exports a network's steps as ONNX graphs, so that serving needs no torch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import onnx
import safetensors.torch
import torch
from onnx import numpy_helper
from torch import Tensor

from recsys_meta.data.history import History
from recsys_meta.methods.network import Network
from recsys_meta.training.operators import RULES
from recsys_meta.training.to_onnx import write
from recsys_meta.training.tracing import trace_twice

SIZES = (2, 7), (3, 11)  # of users and of items in the two examples: no product of them has another's ratio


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

    def adapt(rehearsed: bool) -> Callable[..., Any]:
        return lambda *tensors: network.adapt(History(*tensors[:-1]), tensors[-1], rehearsed)

    items = [_item_inputs(network, count) for _, count in SIZES]
    rated = [_user_inputs(network, *sizes) for sizes in SIZES]
    asked = [{"state": adapt(False)(*each.values()).state, "vectors": each["vectors"]} for each in rated]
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


def _graph(
    weights: dict[int, str], step: Callable[..., Any], examples: list[dict[str, Tensor]]
) -> onnx.ModelProto:
    return write(trace_twice(step, *(each.values() for each in examples)), list(examples[0]), weights, RULES)
