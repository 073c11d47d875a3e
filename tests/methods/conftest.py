import pytest
import torch
from optree import tree_map

from recsys_meta.data.episodes import TrainingData
from recsys_meta.methods import load_method


@pytest.fixture(scope="session")
def fresh(dataset):
    """Makes an untrained float64 network in evaluation mode, and a batch of five users for it."""
    data = TrainingData.of(dataset)

    def build(method, **settings):
        torch.manual_seed(0)
        kind = load_method(method)
        network = kind(kind.Config.of({"query_size": 12} | settings), data).double().eval()
        batches = network.batches(data, torch.device("cpu"))
        torch.manual_seed(1)
        batch = batches.draw(batches.users[:5])
        return network, tree_map(lambda part: part.double() if part.is_floating_point() else part, batch)

    return build


@pytest.fixture(scope="session")
def predict():
    """A network's ratings of a batch's query items: [users, query]."""

    def ratings(network, batch):
        support_vectors, query_vectors = network.look_up(batch)
        return network.score(network.adapt(batch.support, support_vectors, True).state, query_vectors)[..., 0]

    return ratings
