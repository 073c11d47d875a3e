"""Exported graphs agree with PyTorch, or are refused. `methods/test_shared.py` exports the real methods."""

import numpy as np
import pytest
import torch
from torch import nn

from recsys_meta.data.arrays import Items, Taste
from recsys_meta.data.episodes import TrainingData
from recsys_meta.data.history import History
from recsys_meta.inference.model.runtime import Graph, OnnxSteps
from recsys_meta.meta.inner_loop import descend, differentiate
from recsys_meta.methods.network import Network
from recsys_meta.methods.torch_steps import TorchSteps
from recsys_meta.training.export import convert_steps, export
from recsys_meta.training.onnx_graphs import ExportError, Step, convert


def exported(function, takes_gradients=False):
    """The graph of a function of one [users, events] tensor, from an example with 7 events."""
    step = Step("adapt", nn.Module().eval(), lambda x: [function(x)])
    template = convert(step, {"x": torch.ones(3, 7)}, {"x": 2}, takes_gradients)
    return Graph(template.filled(step, probes=[]))


def test_a_window_holds_for_histories_longer_than_the_example():
    graph = exported(lambda x: x[:, -32:].sum())
    assert graph(x=np.ones((1, 100), np.float32)) == [32]
    assert graph(x=np.ones((1, 5), np.float32)) == [5]


def test_a_clamp_between_an_int_and_a_float_exports():
    [clamped] = exported(lambda x: x.clamp(0, 1.5))(x=np.array([[-1, 1, 2]], np.float32))
    assert clamped.tolist() == [[0, 1, 1.5]]


def test_a_step_that_branches_on_values_is_refused():
    with pytest.raises(ExportError, match="adapt cannot be exported"):
        exported(lambda x: x if x.sum() > 0 else -x)


class Attentive(Network):
    """Attention and LayerNorm over the last 32 events. Its widths are sizes that an example could have."""

    def __init__(self, data):
        super().__init__(self.Config(), data)
        self.items = nn.Parameter(torch.randn(len(data.item_fields), 6))
        self.attention = nn.MultiheadAttention(6, 2, batch_first=True)
        self.norm = nn.LayerNorm(6)
        self.register_buffer("mixing", torch.randn(6, 3))

    def encode_items(self, rows, fields):
        return Items(self.items[rows])

    def adapt(self, support, vectors, rehearsed):
        latest = (vectors * support.ratings[..., None])[:, -32:]
        attended, _ = self.attention(latest, latest, latest, need_weights=False)
        return Taste(self.norm(latest + attended).mean(1) @ self.mixing)

    def score(self, state, vectors):
        return vectors @ self.mixing @ state[..., None]


@pytest.fixture(scope="module")
def data(dataset):
    return TrainingData.of(dataset)


@pytest.fixture(scope="module")
def templates(data):
    return convert_steps(Attentive(data))


@pytest.mark.parametrize(("users", "events"), [(1, 1), (5, 20), (2, 300)])
def test_attention_exports_through_the_graphs_of_a_network_with_other_weights(data, templates, users, events):
    network, random = Attentive(data), np.random.default_rng(0)
    ratings = random.integers(1, 6, (users, events)).astype(np.float32)
    support = History.of(random.integers(150, size=ratings.shape), ratings, data.profiles[:users])
    vectors = random.normal(size=(users, events, 6)).astype(np.float32)
    found, expected = (
        steps.score(steps.adapt(support, vectors, False).state, vectors)
        for steps in (OnnxSteps(export(network, templates)), TorchSteps(network))
    )
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_only_graphs_are_stored_and_they_name_no_path(data, templates):
    files = export(Attentive(data), templates)
    assert sorted(files) == ["adapt.onnx", "encode_items.onnx", "score.onnx"]
    assert not any(b"test_export.py" in content for content in files.values())


class ChangesWithLength(Attentive):
    def adapt(self, support, vectors, rehearsed):
        return Taste((vectors.amax(1) if vectors.shape[1] > 500 else vectors.mean(1)) @ self.mixing)


def test_a_step_that_miscompiles_is_refused(data):
    with pytest.raises(ExportError, match=r"adapt differs from PyTorch's on inputs of shape \[2, 1100, 6\]"):
        export(ChangesWithLength(data))


def test_a_step_may_take_gradients():
    def halfway_to_the_mean(x):
        objective = differentiate(lambda guess: (guess - x).square().mean(1))
        return descend(torch.zeros_like(x[:, :1]), objective, rate=0.25, steps=1)

    [guess] = exported(halfway_to_the_mean, takes_gradients=True)(x=np.full((1, 100), 8, np.float32))
    np.testing.assert_allclose(guess, [[4]], rtol=1e-5)
