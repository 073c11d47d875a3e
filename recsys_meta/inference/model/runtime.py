"""The three steps that every method comes down to, and their ONNX form."""

from collections.abc import Mapping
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
        self._rehearse = Graph(files["rehearse.onnx"]) if "rehearse.onnx" in files else self._adapt

    def encode_items(self, rows: np.ndarray, fields: np.ndarray, *known: np.ndarray) -> Items:
        return Items(*self._encode(rows=rows, fields=fields, **dict(zip(["known"], known, strict=False))))

    def adapt(self, support: History, vectors: np.ndarray, rehearsed: bool) -> Taste:
        graph = self._rehearse if rehearsed else self._adapt
        outputs = graph(**support._asdict(), vectors=vectors)
        return (
            Taste(*outputs[:2])._replace(event_weights=outputs[2]) if len(outputs) == 3 else Taste(*outputs)
        )

    def score(self, state: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return self._score(state=state, vectors=vectors)[0]
