"""A network's exported steps joined into one graph, from a history to the best items and their ratings.

It repeats `Scorer.adapt` and `Scorer.rank`, since on a small catalogue handing arrays from step to step takes
longer than the arithmetic: see docs/speed.md.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper, parser

from recsys_meta.data.arrays import BLANK, Taste
from recsys_meta.data.history import History
from recsys_meta.inference.links import CHANNELS, ITSELF
from recsys_meta.inference.predictions import Predictions
from recsys_meta.inference.ranking import Eligible, Ranked, penalties
from recsys_meta.inference.runtime import Graph, OnnxSteps
from recsys_meta.inference.scorer import Scorer

START = """
fused (float[users, catalogue] penalties, int64[1] k) => (int64[users, top] rows, float[users, top] scores) {
    vectors = Gather(all_vectors, items)
}"""
AS_TRAINED = """
    is_trained = Less(items, trained_count)
    trained_rows = Where(is_trained, items, blank)
"""
FOLLOW = """
    targets = Gather(all_targets, items)
    strengths = Gather(all_strengths, items)
    weights = MatMul(event_weights, of_channel)
    products = Mul(weights, strengths)
    linked = Flatten(targets)
    boosts = Flatten(products)
"""
RANK = "plain = Gemm(query, all_keys, penalties)"
RANK_WITH_TRENDS = """
    lasting, current = Split<axis = 1>(query, widths)
    trending = Gemm(current, trends, penalties)
    plain = Gemm(lasting, all_keys, trending)
"""
# For boosts that are never negative, as a network's are.
BOOST = """
    shape = Shape(plain)
    ones = ConstantOfShape<value = float[1] {1}>(shape)
    totals = ScatterElements<axis = 1, reduction = "add">(ones, linked, boosts)
    lifts = Log(totals)
    ranked = Add(plain, lifts)
"""
NO_BOOST = "ranked = Identity(plain)"
CUT = "scores, rows = TopK(ranked, k)"


class FusedGraph:
    """For a scorer of `OnnxSteps` with a ranking head, and for its copies with other trends."""

    def __init__(self, scorer: Scorer) -> None:
        keys, added = scorer.items.keys, scorer.codebook.added_items
        assert keys is not None and isinstance(scorer.steps, OnnxSteps)
        adapt, score = (onnx.load_from_string(scorer.steps.files[f"{n}.onnx"]) for n in ("adapt", "score"))
        graph, sources, outputs = parser.parse_graph(START), {}, list(Taste._fields)
        tables = {"all_vectors": scorer.items.vectors, "all_keys": keys.T}
        _add_input(graph, "items", onnx.TensorProto.INT64, 2)
        for value in adapt.graph.input:
            if value.name not in ("items", "vectors"):
                shape = value.type.tensor_type
                _add_input(graph, value.name, shape.elem_type, len(shape.shape.dim))
        if added and not scorer.trends:
            tables |= {"trained_count": np.array(scorer.item_count - added), "blank": np.array(BLANK)}
            sources["items"] = "trained_rows"
            _add_text(graph, AS_TRAINED)
        if scorer.trends:
            outputs[2] = "event_weights"
        _add_step(graph, adapt.graph, sources, outputs)
        if scorer.trends:
            tables |= _all_links(scorer)
            _add_text(graph, FOLLOW)
            tables["widths"] = np.array([keys.shape[1], scorer.trends.features.shape[1]])
            _add_input(graph, "trends", onnx.TensorProto.FLOAT, 2)
        _add_text(graph, RANK_WITH_TRENDS if scorer.trends else RANK)
        _add_text(graph, BOOST if len(adapt.graph.output) > 2 else NO_BOOST, CUT)
        if scorer.codebook.scale:
            _add_text(graph, "listed = Gather(all_vectors, rows)")
            _add_step(graph, score.graph, {"vectors": "listed"}, ["output"])
            graph.output.append(helper.make_tensor_value_info("output", onnx.TensorProto.FLOAT, [None] * 3))
        graph.initializer.extend(numpy_helper.from_array(table, name) for name, table in tables.items())
        model = helper.make_model(graph, opset_imports=adapt.opset_import, ir_version=adapt.ir_version)
        self._graph = Graph(model.SerializeToString())

    def __call__(
        self, scorer: Scorer, history: History, eligible: Sequence[Eligible], k: int
    ) -> tuple[Ranked, Predictions | None]:
        """As `ranking.top`, with the listed items' ratings."""
        count, trends = scorer.item_count, scorer.trends
        inputs = (
            trends.timeline(history)._asdict() | {"trends": trends.features.T}
            if trends
            else history._asdict()
        )
        rows, scores, *output = self._graph(
            **inputs, penalties=penalties(eligible, count), k=np.array([min(k, count)])
        )
        return Ranked(rows, scores), scorer.distribution.figures(*output) if output else None


def _all_links(scorer: Scorer) -> dict[str, np.ndarray]:
    """One table of each item's links, the one to itself included."""
    tables, itself = scorer.link_tables, np.arange(scorer.item_count + 1)[:, None]
    channels = np.hstack([ITSELF, *(links.channels for links in tables)])
    return {
        "all_targets": np.hstack([itself, *(links.targets[links.rows] for links in tables)]),
        "all_strengths": np.hstack(
            [itself >= 0, *(links.strengths[links.rows] for links in tables)], dtype="f"
        ),
        "of_channel": np.eye(CHANNELS, dtype=np.float32)[:, channels],
    }


def _add_input(graph: onnx.GraphProto, name: str, element: int, axes: int) -> None:
    graph.input.append(helper.make_tensor_value_info(name, element, [None] * axes))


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
