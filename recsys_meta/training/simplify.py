"""Takes needless nodes out of an exported graph. For one user, each node costs more than its arithmetic."""

from typing import Any

import onnx_ir as ir
from onnxscript import optimizer, rewriter
from onnxscript.rewriter.pattern import RewriteRule

LARGEST_CONSTANT = 2**28  # numbers: what depends on no input is computed now, not at each load


def simplify(model: ir.Model) -> None:
    rewriter.rewrite(model, RULES)
    optimizer.optimize(model, input_size_limit=LARGEST_CONSTANT, output_size_limit=LARGEST_CONSTANT)
    for unused in [value for value in model.graph.inputs if not value.uses() and not value.is_graph_output()]:
        model.graph.inputs.remove(unused)


def _keeps_leading_axes(context: Any, rows: ir.Value, weights: ir.Value, product: ir.Value, **_: Any) -> bool:
    if rows.shape is None or weights.shape is None or product.shape is None:
        return False
    return product.shape[:] == (*rows.shape[:-1], weights.shape[1]) and rows.shape[-1] == weights.shape[0]


def _keeps_first_axis(context: Any, values: ir.Value, flat: ir.Value) -> bool:
    if values.shape is None or flat.shape is None or values.shape.has_unknown_dim():
        return False
    return len(flat.shape) == 2 and flat.shape[:1] == values.shape[:1]


def _is_linear(context: Any, **values: Any) -> bool:
    gemm = next(node for node in context.nodes if node.op_type == "Gemm")
    plain = all(gemm.attributes.get_float(name, 1.0) == 1 for name in ("alpha", "beta"))
    plain &= not any(gemm.attributes.get_int(name, 0) for name in ("transA", "transB"))
    bias = values["bias"].shape
    return plain and bias is not None and len(bias) == 1 and _keeps_leading_axes(context, **values)


RULES = [
    # table[rows]
    RewriteRule(
        lambda op, table, rows: op.GatherND(table, op.Unsqueeze(rows, [-1]), batch_dims=0),
        lambda op, table, rows: op.Gather(table, rows),
        remove_nodes=False,  # another look-up may share the Unsqueeze
    ),
    RewriteRule(
        lambda op, values, axes: op.ReduceSum(op.Pow(values, 2.0), axes, keepdims=1, noop_with_empty_axes=0),
        lambda op, values, axes: op.ReduceSumSquare(values, axes, keepdims=1),
    ),
    # flatten(1), without the nodes that work out its shape
    RewriteRule(
        lambda op, values: op.Reshape(values, op.Concat(_allow_other_inputs=True), _outputs=["flat"]),
        lambda op, values, **_: op.Flatten(values, axis=1),
        _keeps_first_axis,
        remove_nodes=False,
    ),
    # PyTorch flattens the leading axes for a product with a matrix. ONNX need not.
    RewriteRule(
        lambda op, rows, flat, weights, shape: op.Reshape(
            op.MatMul(op.Reshape(rows, flat), weights), shape, _outputs=["product"]
        ),
        lambda op, rows, weights, **_: op.MatMul(rows, weights),
        _keeps_leading_axes,
    ),
    RewriteRule(
        lambda op, rows, flat, weights, bias, shape: op.Reshape(
            op.Gemm(op.Reshape(rows, flat), weights, bias), shape, _outputs=["product"]
        ),
        lambda op, rows, weights, bias, **_: op.Add(op.MatMul(rows, weights), bias),
        _is_linear,
    ),
]
