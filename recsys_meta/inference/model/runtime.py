"""The three steps that every method comes down to, and their ONNX form."""

from collections.abc import Mapping
from functools import cached_property
from typing import Protocol

import numpy as np
import onnxruntime

from recsys_meta.data.arrays import Items, Taste
from recsys_meta.data.history import History

# For a program that loaded ONNX Runtime before `recsys_meta.environment` could turn its telemetry off.
onnxruntime.disable_telemetry_events()


class Steps(Protocol):
    def encode_items(self, rows: np.ndarray, fields: np.ndarray, *known: np.ndarray) -> Items:
        """rows [items], BLANK for an item that training never saw; fields [items, slots]."""

    def adapt(self, support: History, vectors: np.ndarray, rehearsed: bool) -> Taste:
        """vectors [users, support, width] are those of the support items."""

    def score(self, state: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """vectors [users, items, width] -> [users, items, 1] ratings or [users, items, levels] chances."""


class Graph:
    """One ONNX graph, called with named arrays. Those that it has no use for are passed over."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the graphs are small: threads cost more than they save
        self.session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self.inputs = [node.name for node in self.session.get_inputs()]
        self.outputs = [node.name for node in self.session.get_outputs()]

    def __call__(self, **arrays: np.ndarray) -> list[np.ndarray]:
        return self.session.run(self.outputs, {name: arrays[name] for name in self.inputs})


class OnnxSteps:
    """An exported network: `encode_items.onnx`, `adapt.onnx`, `score.onnx` and perhaps `rehearse.onnx`."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.files = dict(files)
        self._encode, self._adapt, self._score = (
            Graph(files[f"{step}.onnx"]) for step in ("encode_items", "adapt", "score")
        )

    @cached_property
    def _rehearse(self) -> Graph:
        """Few requests ask for it, so it is opened when one does."""
        return Graph(self.files["rehearse.onnx"]) if "rehearse.onnx" in self.files else self._adapt

    def encode_items(self, rows: np.ndarray, fields: np.ndarray, *known: np.ndarray) -> Items:
        signals = {"known": known[0]} if known else {}
        return Items(*self._encode(rows=rows, fields=fields, **signals))

    def adapt(self, support: History, vectors: np.ndarray, rehearsed: bool) -> Taste:
        graph = self._rehearse if rehearsed else self._adapt
        outputs = graph(**support._asdict(), vectors=vectors)
        if len(outputs) == 3:  # a graph's outputs are those parts of a `Taste` that the method gives
            state, query, event_weights = outputs
            return Taste(state, query, event_weights=event_weights)
        return Taste(*outputs)

    def score(self, state: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return self._score(state=state, vectors=vectors)[0]
