"""A network's exported steps joined into one graph, from ratings to the best items and their distributions.

On a small catalogue, handing arrays from step to step takes longer than the arithmetic.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper, parser

from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.data.history import History
from recsys_meta.inference.ranking import Ranked
from recsys_meta.inference.runtime import Graph, OnnxSteps
from recsys_meta.inference.scorer import Scorer

START = """
one_pass (
    int64[users, support] items, float[users, support] ratings, float[users, support] mask,
    int64[users, slots] profile, int64[users] user, float[users, catalogue] penalties, int64[1] k
) => (int64[users, top] rows, float[users, top] scores, float[users, top, levels] output) {
    vectors = Gather(all_vectors, items)
}"""
# The rest is `Scorer.rank`, for boosts that are never negative, as a network's are.
RANK = "plain = Gemm(query, all_keys, penalties)"
BOOST = """
    shape = Shape(plain)
    ones = ConstantOfShape<value = float[1] {1}>(shape)
    totals = ScatterElements<axis = 1, reduction = "add">(ones, linked, boosts)
    sums = GatherElements<axis = 1>(totals, linked)
    lifts = Log(sums)
    before = GatherElements<axis = 1>(plain, linked)
    after = Add(before, lifts)
    ranked = ScatterElements<axis = 1, reduction = "max">(plain, linked, after)
"""
NO_BOOST = "ranked = Identity(plain)"
CUT = """
    scores, rows = TopK(ranked, k)
    listed = Gather(all_vectors, rows)
"""
AS_TRAINED = """
    is_trained = Less(items, trained_count)
    trained_rows = Where(is_trained, items, blank)
"""


class FusedGraph:
    """For a scorer of `OnnxSteps` with a ranking head."""

    def __init__(self, scorer: Scorer) -> None:
        assert scorer.items.keys is not None and isinstance(scorer.steps, OnnxSteps)
        adapt, score = (
            onnx.load_from_string(scorer.steps.files[f"{name}.onnx"]) for name in ("adapt", "score")
        )
        graph, added = parser.parse_graph(START), scorer.codebook.added_items
        tables = {"all_vectors": scorer.items.vectors, "all_keys": scorer.items.keys.T}
        if added:
            tables |= {"trained_count": np.array(scorer.item_count - added), "blank": np.array(BLANK)}
            _add_text(graph, AS_TRAINED)
        _add_step(graph, adapt.graph, {"items": "trained_rows"} if added else {}, Taste._fields)
        _add_text(graph, RANK, BOOST if len(adapt.graph.output) > 2 else NO_BOOST, CUT)
        _add_step(graph, score.graph, {"vectors": "listed"}, ["output"])
        graph.initializer.extend(numpy_helper.from_array(table, name) for name, table in tables.items())
        model = helper.make_model(graph, opset_imports=adapt.opset_import, ir_version=adapt.ir_version)
        self._item_count = scorer.item_count
        self._graph = Graph(model.SerializeToString())

    def __call__(self, support: History, penalties: np.ndarray, k: int) -> tuple[Ranked, np.ndarray]:
        """As `ranking.top`, with `score`'s output for the listed items. penalties [users, items + 1]"""
        rows, scores, output = self._graph.run([*support, penalties, np.array([min(k, self._item_count)])])
        return Ranked(rows, scores), output


def _add_text(graph: onnx.GraphProto, *lines: str) -> None:
    graph.node.extend(parser.parse_graph(f"part () => () {{ {' '.join(lines)} }}").node)


def _add_step(
    graph: onnx.GraphProto, step: onnx.GraphProto, sources: Mapping[str, str], outputs: Iterable[str]
) -> None:
    """Each input reads the value of its own name, unless `sources` names another."""
    prefix = f"{len(graph.node)}/"
    for name in (value.name for value in step.input):
        graph.node.append(helper.make_node("Identity", [sources.get(name, name)], [prefix + name]))
    step = compose.add_prefix_graph(step, prefix)
    graph.node.extend(step.node)
    graph.initializer.extend(step.initializer)
    for value, name in zip(step.output, outputs, strict=False):
        graph.node.append(helper.make_node("Identity", [value.name], [name]))
