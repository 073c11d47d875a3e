"""`mf` and `ease` against their definitions, and how their settings are chosen."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from recsys_meta.data.episodes import Episodes, TrainingData
from recsys_meta.methods.ease import Ease, EaseConfig
from recsys_meta.methods.matrices import leading_directions
from recsys_meta.methods.mf import Mf, MfConfig, factorise
from recsys_meta.methods.selection import ValidatedSetting
from recsys_meta.schema import Period


@pytest.fixture(scope="module")
def data(dataset):
    return TrainingData.of(dataset)


@pytest.fixture(scope="module")
def validation(dataset, data):
    return Episodes.of(dataset, Period.VALIDATION, data.user_vocabulary)


def test_ease_weights_are_each_items_ridge_regression_on_the_others(data):
    steps = Ease.fit(EaseConfig(penalty=1.5), data)
    likes = np.zeros((data.user_count, data.item_count))
    likes[data.users[data.liked], data.items[data.liked]] = 1
    likes = likes[:, steps.head]
    for item in (0, 17):
        ridge = Ridge(1.5 * likes.sum(0).max(), fit_intercept=False)
        expected = ridge.fit(np.delete(likes, item, 1), likes[:, item]).coef_
        np.testing.assert_allclose(steps.weights[:-1, item], np.insert(expected, item, 0), atol=1e-5)


def test_ease_keeps_weights_for_the_most_liked_items_only(data):
    steps = Ease.fit(EaseConfig(head=10), data)
    likes = np.bincount(data.items[data.liked], minlength=data.item_count)
    assert steps.weights.shape == (11, 10)
    assert likes[steps.head].min() >= np.delete(likes, steps.head).max()


def test_factors_recover_a_planted_taste():
    random = np.random.default_rng(0)
    planted, offsets = random.normal(0, 0.5, (60, 2)), random.normal(0, 0.4, 60)
    ratings = offsets + random.normal(size=(800, 2)) @ planted.T + random.normal(0, 0.5, (800, 60))
    found_offsets, factors = factorise(sparse.coo_array(ratings * (random.random(ratings.shape) < 0.5)), 6)
    assert np.corrcoef(found_offsets, offsets)[0, 1] > 0.98
    assert np.corrcoef((factors @ factors.T).ravel(), (planted @ planted.T).ravel())[0, 1] > 0.95


@pytest.mark.parametrize("shape", [(40, 30), (2, 30), (40, 2)])
def test_leading_directions_agree_with_a_full_svd(shape):
    matrix = np.random.default_rng(0).normal(size=shape) * 0.7 ** np.arange(shape[1])
    found = leading_directions(sparse.csr_array(matrix.astype(np.float32)), 4, power=1)
    _, values, directions = np.linalg.svd(matrix, full_matrices=False)
    expected = directions[:4].T * values[:4]
    assert found.shape == (shape[1], 4)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-3)


def test_a_setting_beats_the_default_only_with_enough_validation_users(data, validation):
    choice = ValidatedSetting("penalty", (1e6, 12.0, 1e7), "rmse")
    assert choice.settle(MfConfig(), Mf.fit, data, validation).penalty == 12
    assert choice.settle(MfConfig(), Mf.fit, data, validation.select(np.arange(5))).penalty == 1e6
    assert choice.settle(MfConfig(penalty=3), Mf.fit, data, validation).penalty == 3
