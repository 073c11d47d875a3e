"""Models are rebuilt from their settings and weights, and those of 0.1.0 answer as they did.

released.json has, from that release, each method's card, the shapes of its weights, and its logits with the
weights and images that `pattern` gives.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from recsys_meta import storage
from recsys_meta.images.methods.base import Mode
from recsys_meta.images.model import KIND, ImageModel

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())


def pattern(name, shape):
    """NumPy keeps `RandomState`'s numbers the same in every version."""
    if name.endswith("temperature"):
        return torch.ones(shape)
    scale = np.prod(shape[1:]) ** -0.5
    return torch.tensor(np.random.RandomState(zlib.crc32(name.encode())).normal(0, scale, shape)).float()


@torch.no_grad()
def logits(learner):
    support, query = (20 * pattern(name, (1, 3, 1, 1, 16, 16)) for name in ("support", "query"))
    modes = Mode(), Mode(shortcut=True)
    return [
        x for mode in modes for x in learner.adapt(support, mode).classify(query[:, :, 0]).flatten().tolist()
    ]


@pytest.mark.parametrize("method", RELEASED)
def test_a_released_model_answers_as_it_did(method, tmp_path):
    stored = RELEASED[method]
    weights = {name: pattern(name, shape) for name, shape in stored["shapes"].items()}
    with storage.writing(tmp_path / "model", KIND) as draft:
        (draft / "card.json").write_text(json.dumps(stored["card"]))
        (draft / "weights.safetensors").write_bytes(safetensors.torch.save(weights))
    assert logits(ImageModel.load(tmp_path / "model", "cpu").learner) == pytest.approx(
        stored["logits"], abs=1e-4
    )
