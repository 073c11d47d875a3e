"""How each of PyTorch's core operators is written in ONNX. A method that needs another adds it to `RULES`."""

from typing import Any

import numpy as np
import torch
from torch.fx import Node

from recsys_meta.training.to_onnx import LAST, Rule, Writer, result, shape
from recsys_meta.training.tracing import Free

SAME_TYPE = {
    **{name: name.title() for name in ("abs", "exp", "log", "neg", "pow", "relu", "sigmoid", "sqrt", "tanh")},
    **{
        "reciprocal": "Reciprocal",
        "mul": "Mul",
        "div": "Div",
        "floordiv": "Div",
        "minimum": "Min",
        "maximum": "Max",
    },
    **{
        "bmm": "MatMul",
        "mm": "MatMul",
        "bitwise_not": "Not",
        "logical_not": "Not",
        "bitwise_and": "And",
        "bitwise_or": "Or",
        "logical_and": "And",
        "round": "Round",
    },
}
COMPARISONS = {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}
REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "amax": "ReduceMax", "amin": "ReduceMin"}


def _typed(w: Writer, node: Node, *values: Any) -> list[str]:
    return [w.cast(value, result(node).dtype) for value in values]


def _elementwise(operator: str) -> Rule:
    return lambda w, node, *values: w.add(operator, *_typed(w, node, *values))


def _sum_of_two(operator: str) -> Rule:
    def rule(w: Writer, node: Node, first: Any, second: Any, alpha: float = 1) -> str:
        first, second, factor = _typed(w, node, first, second, alpha)
        return w.add(operator, first, second if alpha == 1 else w.add("Mul", second, factor))

    return rule


def _comparison(operator: str) -> Rule:
    def rule(w: Writer, _: Node, *values: Any) -> str:
        dtype = torch.result_type(*(result(value) if isinstance(value, Node) else value for value in values))
        return w.add(operator, *(w.cast(value, dtype) for value in values))

    return rule


def _reduction(operator: str) -> Rule:
    def rule(w: Writer, node: Node, values: Node, axes: Any = None, keepdim: bool = False, **_: Any) -> str:
        return w.add(operator, *_typed(w, node, values), w.sizes(axes or []), keepdims=int(keepdim))

    return rule


def _same(w: Writer, node: Node, values: Node, *_: Any, **__: Any) -> str:
    return w.cast(values, result(node).dtype)


def _clamp(w: Writer, node: Node, values: Node, low: Any = None, high: Any = None) -> str:
    return w.add(
        "Clip", *(w.cast(x, result(node).dtype) if x is not None else "" for x in (values, low, high))
    )


def _view(w: Writer, node: Node, values: Node, sizes: list[Any]) -> str:
    wanted = shape(node)
    # PyTorch flattens the leading axes for a product with a matrix. ONNX need not.
    is_product = _is(values, "mm", "addmm") and not values.kwargs and _is(_argument(values, -2), "view")
    if is_product and shape(rows := _argument(_argument(values, -2), 0))[:-1] == wanted[:-1]:
        product = w.add("MatMul", rows, _argument(values, -1))
        return w.add("Add", product, _argument(values, 0)) if _is(values, "addmm") else product
    if wanted == (given := shape(values)):
        return w.name(values)
    # 0 keeps an axis as it is, and -1 takes what is left. Both save working the size out.
    plain = [
        0 if size == given[at : at + 1] else size[0] for at, size in enumerate([each] for each in wanted)
    ]
    if sum(isinstance(size, Free) for size in plain) <= 1:
        sizes = [-1 if isinstance(size, Free) else size for size in plain]
    return w.add("Reshape", values, w.sizes(sizes))


def _expand(w: Writer, node: Node, values: Node, sizes: list[Any], **_: Any) -> str:
    if (wanted := shape(node)) == (given := shape(values)):
        return w.name(values)
    given = [1] * (len(wanted) - len(given)) + given
    grown = [1 if old == new else size for old, new, size in zip(given, wanted, sizes, strict=True)]
    return w.add("Expand", values, w.sizes(grown))


def _addmm(w: Writer, _: Node, bias: Node, left: Node, right: Node, beta: float = 1, alpha: float = 1) -> str:
    return w.add("Gemm", left, right, bias, alpha=float(alpha), beta=float(beta))


def _slice(
    w: Writer, node: Node, values: Node, axis: int = 0, start: Any = 0, end: Any = None, step: int = 1
) -> str:
    if shape(node) == shape(values):
        return w.name(values)
    bounds = start or 0, LAST if end is None else end, axis, step
    return w.add("Slice", values, *(w.sizes([bound]) for bound in bounds))


def _slice_scatter(
    w: Writer,
    node: Node,
    base: Node,
    part: Node,
    axis: int = 0,
    start: int = 0,
    end: int = LAST,
    step: int = 1,
) -> str:
    assert step == 1
    before, after = (_slice(w, part, base, axis, *ends) for ends in ((0, start), (end, LAST)))
    return w.name(part) if shape(part) == shape(node) else w.add("Concat", before, part, after, axis=axis)


def _index(w: Writer, _: Node, values: Node, indices: list[Node | None]) -> str:
    [(axis, places)] = [(axis, places) for axis, places in enumerate(indices) if places is not None]
    return w.add("Gather", values, places, axis=axis)


def _pad(w: Writer, node: Node, values: Node, ends: list[int], fill: float = 0) -> str:
    axes = [-1 - at for at in range(len(ends) // 2)]
    return w.add("Pad", values, w.sizes(ends[::2] + ends[1::2]), *_typed(w, node, fill), w.sizes(axes))


def _arange(w: Writer, node: Node, start: Any, end: Any, step: Any = 1, **_: Any) -> str:
    return w.add("Range", *(w.add("Squeeze", bound) for bound in _typed(w, node, start, end, step)))


def _norm(w: Writer, node: Node, values: Node, order: float = 2, *over: Any) -> str:
    return _reduction({1: "ReduceL1", 2: "ReduceL2"}[int(order)])(w, node, values, *over)


def _squeeze(w: Writer, _: Node, values: Node, axes: Any) -> str:
    axes = [axis for axis in np.ravel(axes) if shape(values)[axis] == 1]
    return w.add("Squeeze", values, w.sizes(axes)) if axes else w.name(values)


def _topk(
    w: Writer, _: Node, values: Node, k: int, axis: int = -1, largest: bool = True, *__: Any
) -> list[str]:
    return w.add("TopK", values, w.sizes([k]), axis=axis, largest=int(largest), outputs=2)


def _is(node: Node, *names: str) -> bool:
    return getattr(node.target, "__name__", "").partition(".")[0] in names


def _argument(node: Node, place: int) -> Any:
    return node.args[place]


RULES: dict[str, Rule] = {
    **{name: _elementwise(operator) for name, operator in SAME_TYPE.items()},
    **{name: _comparison(operator) for name, operator in COMPARISONS.items()},
    **{name: _reduction(operator) for name, operator in REDUCTIONS.items()},
    **dict.fromkeys(["_to_copy", "alias", "clone", "detach", "lift_fresh_copy"], _same),
    "add": _sum_of_two("Add"),
    "sub": _sum_of_two("Sub"),
    "ne": lambda *given: given[0].add("Not", _comparison("Equal")(*given)),
    "isnan": lambda w, _, values: w.add("IsNaN", values),
    "log1p": lambda w, node, values: w.add("Log", w.add("Add", *_typed(w, node, values, 1))),
    "where": lambda w, node, test, *values: w.add("Where", test, *_typed(w, node, *values)),
    "clamp": _clamp,
    "addmm": _addmm,
    "baddbmm": lambda w, _, bias, left, right: w.add("Add", bias, w.add("MatMul", left, right)),
    "_softmax": lambda w, _, values, axis, half: w.add("Softmax", values, axis=axis),
    "_log_softmax": lambda w, _, values, axis, half: w.add("LogSoftmax", values, axis=axis),
    "cumsum": lambda w, _, values, axis: w.add("CumSum", values, np.int64(axis)),
    "triu": lambda w, _, values, diagonal=0: w.add("Trilu", values, np.int64(diagonal)),
    "topk": _topk,
    "leaky_relu": lambda w, _, values, slope=0.01: w.add("LeakyRelu", values, alpha=slope),
    "linalg_vector_norm": _norm,
    "view": _view,
    "expand": _expand,
    "permute": lambda w, _, values, axes: w.add(
        "Transpose", values, perm=[axis % len(axes) for axis in axes]
    ),
    "unsqueeze": lambda w, _, values, axis: w.add("Unsqueeze", values, w.sizes([axis])),
    "squeeze": _squeeze,
    "cat": lambda w, node, parts, axis=0: w.add("Concat", *_typed(w, node, *parts), axis=axis),
    "split_with_sizes": lambda w, _, values, sizes, axis=0: w.add(
        "Split", values, w.sizes(sizes), axis=axis, outputs=len(sizes)
    ),
    "getitem": lambda w, _, parts, place: w.names[parts][place],
    "slice": _slice,
    "slice_scatter": _slice_scatter,
    "constant_pad_nd": _pad,
    "select": lambda w, _, values, axis, place: w.add("Gather", values, np.int64(place), axis=axis),
    "index": _index,
    "index_select": lambda w, _, values, axis, places: w.add("Gather", values, places, axis=axis),
    "embedding": lambda w, _, table, rows, *__: w.add("Gather", table, rows),
    "gather": lambda w, _, values, axis, places: w.add("GatherElements", values, places, axis=axis),
    "scatter_add": lambda w, _, base, axis, *given: w.add(
        "ScatterElements", base, *given, axis=axis, reduction="add"
    ),
    "scalar_tensor": lambda w, node, value, **_: w.cast(value, result(node).dtype),
    "full": lambda w, node, sizes, value, **_: w.add("Expand", *_typed(w, node, value), w.sizes(sizes)),
    "full_like": lambda w, node, like, value, **_: w.add(
        "Expand", *_typed(w, node, value), w.add("Shape", like)
    ),
    "arange": _arange,
}
