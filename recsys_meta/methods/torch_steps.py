"""A PyTorch network behind the NumPy interface of `Scorer`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from optree import tree_map

from recsys_meta.data.arrays import Items, Taste
from recsys_meta.data.history import History
from recsys_meta.methods.network import Network


class TorchSteps:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.signals = network.signals
        self.weighs_looks = network.weighs_looks
        self.dislike_below = network.dislike_below

    def encode_items(self, rows: np.ndarray, fields: np.ndarray, *known: np.ndarray) -> Items[np.ndarray]:
        return self._call(self.network.encode_items, rows, fields, *known)

    def adapt(self, support: History[np.ndarray], vectors: np.ndarray, rehearsed: bool) -> Taste[np.ndarray]:
        return self._call(self.network.adapt, support, vectors, rehearsed)

    def score(self, state: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return self._call(self.network.score, state, vectors)

    def inspect(self, support: History[np.ndarray], vectors: np.ndarray) -> dict[str, np.ndarray]:
        return self._call(self.network.inspect, support, vectors)

    @torch.no_grad()
    def _call(self, step: Callable[..., Any], *arguments: Any) -> Any:
        device = self.network.item_fields.device

        def to_tensor(argument: Any) -> Any:
            return torch.tensor(argument, device=device) if isinstance(argument, np.ndarray) else argument

        results = step(*(tree_map(to_tensor, argument) for argument in arguments))
        return tree_map(lambda tensor: tensor.numpy(force=True), results)
