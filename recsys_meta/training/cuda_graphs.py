"""Replays a training step as a CUDA graph: one launch in place of a thousand small kernels."""

import gc
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from optree import tree_flatten, tree_unflatten
from torch import Tensor

WARM_UP_STEPS = 2


class Capture(NamedTuple):
    """A graph always reads from, and writes to, the same tensors."""

    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    loss: Tensor


class GraphedStep:
    """Keeps one graph for each shape of batch. Capture requires that its first steps run eagerly."""

    def __init__(self, step: Callable[[Any], Tensor]) -> None:
        self.step = step
        self.stream = torch.cuda.Stream()
        self.seen: Counter[tuple[torch.Size, ...]] = Counter()
        self.graphs: dict[tuple[torch.Size, ...], Capture] = {}

    def __call__(self, batch: Any) -> Tensor:
        tensors, structure = tree_flatten(batch)
        shapes = tuple(tensor.shape for tensor in tensors)
        self.seen[shapes] += 1
        if self.seen[shapes] <= WARM_UP_STEPS:
            return self._warm_up(batch)
        if shapes not in self.graphs:
            gc.collect()  # an earlier run's graph, if freed during the capture, would break it
            graph = torch.cuda.CUDAGraph()
            inputs = [tensor.clone() for tensor in tensors]
            with torch.cuda.graph(graph, stream=self.stream):
                loss = self.step(tree_unflatten(structure, inputs))
            self.graphs[shapes] = Capture(graph, inputs, loss)
        graph, inputs, loss = self.graphs[shapes]
        for fixed, tensor in zip(inputs, tensors, strict=True):
            fixed.copy_(tensor)
        graph.replay()
        return loss

    def _warm_up(self, batch: Any) -> Tensor:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            loss = self.step(batch)
        torch.cuda.current_stream().wait_stream(self.stream)
        return loss
