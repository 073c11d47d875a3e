"""Exported graphs agree with PyTorch, whatever the sizes of the data."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from recsys_meta import Dataset
from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.inference.model.runtime import OnnxSteps
from recsys_meta.inference.model.scorer import Scorer
from recsys_meta.methods import load_method
from recsys_meta.methods.torch_steps import TorchSteps
from recsys_meta.schema import Period
from recsys_meta.training import fitting
from recsys_meta.training.export import export, trace
from recsys_meta.training.tracing import trace_twice


def assert_agree(scorer, files, data, support):
    steps = OnnxSteps(files)
    steps.tables = scorer.steps.tables
    exported = replace(Scorer.build(steps, data), codebook=scorer.codebook)
    for step in (Scorer.rank, Scorer.rate):
        np.testing.assert_allclose(
            *(step(each, each.adapt(support)) for each in (scorer, exported)), atol=1e-3
        )


@settings(max_examples=4)
@given(st.sampled_from(["ctml-plus", "melu"]), *(st.sampled_from([2, 3, 7, 11, 13]) for _ in range(4)))
@example("ctml-plus", 11, 3, 7, 11)
@example("melu", 11, 7, 3, 3)
def test_any_numbers_of_fields_levels_and_items_export(method, item_fields, user_fields, levels, count):
    random = np.random.default_rng(0)
    user, item = np.divmod(np.arange(40 * count), count)
    ratings = pd.DataFrame({"user_id": user, "item_id": item, "rating": 1 + (user + item) % levels})

    def side(key, rows, fields):
        return pd.DataFrame(
            {key: range(rows)} | {f"f{at}": random.choice(["a", "b"], rows) for at in range(fields)}
        )

    dataset = Dataset.from_frames(
        ratings, side("item_id", count, item_fields), side("user_id", 40, user_fields)
    )
    data, kind = TrainingData.of(dataset), load_method(method)
    network = kind(kind.Config(inner_steps=1), data).eval()
    support = Episodes.of(dataset, Period.TEST, data.user_vocabulary).support
    assert_agree(Scorer.build(TorchSteps(network), data), export(network), data, support)


def test_a_refitted_network_is_exported_through_the_first_ones_graphs(dataset):
    fitted = fitting.fit(
        dataset, "ctml-plus", load_method("ctml-plus").Config(epochs=1, epoch_size=256), "cpu"
    )
    refitted, data = fitting.refit(dataset, "ctml-plus", fitted, "cpu"), TrainingData.of(dataset)
    support = Episodes.of(dataset, Period.TEST, data.user_vocabulary).support
    graphs = trace(fitted.network)
    assert_agree(refitted, export(refitted.steps.network, graphs), data, support)
    with pytest.raises(AssertionError):
        assert_agree(refitted, export(fitted.network, graphs), data, support)


@pytest.mark.parametrize("step", [lambda x: [x / 2 if len(x) > 2 else x + 2], lambda x: [x / len(x) ** 0.5]])
def test_a_step_that_would_hold_only_for_the_examples_sizes_is_refused(step):
    with pytest.raises(ValueError, match="sizes"):
        trace_twice(step, [torch.ones(2)], [torch.ones(3)])
