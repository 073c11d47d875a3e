import onnx
import pytest
import torch

from recsys_meta.inference.runtime import Graph
from recsys_meta.meta.clusters import SharpClusters
from recsys_meta.training.export import _graph


@torch.no_grad()
def test_a_simplified_graph_computes_the_same_at_any_size():
    torch.manual_seed(0)
    table, layer, clusters = torch.randn(9, 6), torch.nn.Linear(6, 4), SharpClusters(3, 6)
    table[0] = 0  # an embedding without a direction

    def step(rows):
        vectors = table[rows]
        return (
            layer(vectors).flatten(1),
            vectors @ layer.weight.T,
            vectors.flatten(0, 1),
            clusters(vectors[:, 0]),
        )

    model = _graph(step, {"rows": torch.ones(3, 7, dtype=torch.long)}, {"rows": 2})
    assert not {"GatherND", "Pow"} & {node.op_type for node in onnx.load_from_string(model).graph.node}
    for rows in torch.tensor([[0]]), torch.randint(-1, 9, (5, 2)):
        for found, expected in zip(Graph(model)(rows=rows.numpy()), step(rows), strict=True):
            assert found == pytest.approx(expected.numpy(), abs=1e-5)
