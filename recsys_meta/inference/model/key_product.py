"""Multiplies queries by the keys of a whole catalogue."""

import numpy as np

from recsys_meta.data.patched import LARGE, Patched
from recsys_meta.inference.model.runtime import Graph

PRODUCT = """
<ir_version: 9, opset_import: ["": 20]>
product (float[users, width] query) => (float[users, items] scores) { scores = MatMul(query, keys) }
"""


class KeyProduct:
    """For several users BLAS first rearranges the keys, which is most of its work for a few.

    ONNX Runtime does that once, so it holds a copy of the keys of a small catalogue.
    """

    def __init__(self) -> None:
        self._held: tuple[np.ndarray, Graph] | None = None

    def __call__(self, query: np.ndarray, keys: np.ndarray | Patched) -> np.ndarray:
        """[users, width] and [items, width] -> [users, items]"""
        if isinstance(keys, Patched):
            return np.ascontiguousarray(keys.map(lambda part: part @ query.T).T)
        if len(query) == 1 or len(keys) > LARGE or not query.dtype == keys.dtype == np.float32:
            return query @ keys.T
        if not (held := self._held) or held[0] is not keys:
            held = self._held = keys, _graph(keys)
        return held[1](query=query)[0]


def _graph(keys: np.ndarray) -> Graph:
    from onnx import numpy_helper, parser  # slow to import

    model = parser.parse_model(PRODUCT)
    model.graph.initializer.append(numpy_helper.from_array(keys.T, "keys"))
    return Graph(model.SerializeToString())
