"""Clusters and routings follow the set that a task is from."""

import numpy as np
import pytest
import torch
from PIL import Image

from recsys_meta.images.evaluation import describe_routing, trace_paths, unseen_tasks
from recsys_meta.images.methods.encoders import disagreement, halves

LONGER = {"epochs": 1, "epoch_steps": 80, "batch_size": 8, "learning_rate": 0.01, "training_queries": 1}
QUICKER = {"strided": True, "turns": False, "shift": 0, "second_order": False}


@pytest.fixture(scope="module")
def unlike_sources(tmp_path_factory):
    """One set in cyan ink and one in yellow. A class is a pattern of squares."""
    folder, random = tmp_path_factory.mktemp("unlike"), np.random.default_rng(0)
    for name, colour in [("cyan", 0), ("yellow", 2)]:
        for number in range(30):
            (folder / name / str(number)).mkdir(parents=True)
            pixels = np.full((3, 16, 16, 3), 255, np.uint8)
            pattern = np.kron(random.integers(256, size=(4, 4)), np.ones((4, 4)))
            pixels[..., colour] = random.normal(pattern, 10, (3, 16, 16)).clip(0, 255)
            for image, each in enumerate(pixels):
                Image.fromarray(each).save(folder / name / str(number) / f"{image}.png")
    return [folder / "cyan", folder / "yellow"]


def test_halves_that_must_agree_keep_the_source_and_drop_what_varies_by_class():
    encoder = torch.nn.Linear(6, 4, bias=False)
    optimiser = torch.optim.Adam(encoder.parameters(), 0.03)
    for _ in range(150):
        of_source, of_class = torch.randn(16, 1, 1, 2).expand(-1, 5, -1, -1), 3 * torch.randn(16, 5, 1, 4)
        optimiser.zero_grad()
        disagreement(*halves(encoder(torch.cat([of_source, of_class], 3)))).backward()
        optimiser.step()
    assert encoder.weight[:, 2:].norm() < 0.2 * encoder.weight[:, :2].norm()


def test_agreement_teaches_the_path_what_the_features_show(build):
    support = torch.rand(6, 3, 1, 3, 16, 16).double()
    learner = build("ctml", cluster_weight=0, shortcut_weight=0, task_width=8, inner_steps=1).train()
    optimiser = torch.optim.Adam(learner.modulator.parameters(), 0.01)
    for _ in range(15):
        optimiser.zero_grad()
        learner.prepare(support, learner.mode).penalty.backward()
        optimiser.step()
    views = learner.inspect(support)["path_embedding"], learner.encoder(support).mean((1, 2))
    paths, features = (torch.nn.functional.normalize(view - view.mean(0)) for view in views)
    assert (paths @ features.T).argmax(1).tolist() == list(range(6))


def test_routing_by_source_differs_between_sets_and_hardly_within(train_briefly, unlike_sources):
    model = train_briefly("mrm-gb", unlike_sources, route_by="source", grey=False, **LONGER, **QUICKER)
    routing = describe_routing(trace_paths(model.learner, unseen_tasks(model))["routing"])
    assert routing.between_sets > 3 * routing.within_sets


def test_routings_are_compared_channel_by_channel():
    straight, swapped = torch.eye(4), torch.eye(4)[[1, 0, 2, 3]]
    routing = describe_routing(torch.stack([straight, straight, straight, swapped]).view(2, 2, 4, 4))
    assert (routing.distinct, routing.within_sets, routing.between_sets) == (2, 0.25, 0.25)
    assert describe_routing(swapped.expand(1, 3, 4, 4)).between_sets is None
