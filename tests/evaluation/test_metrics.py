import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import mean_absolute_error, ndcg_score, root_mean_squared_error

from recsys_meta.metrics import formulas
from recsys_meta.metrics.averages import bootstrap

scores = st.sampled_from([0.0, 1.0, 2.5]) | st.floats(-5, 5)  # many ties
pairs = st.tuples(scores, st.sampled_from([0.0, 0.5, 1.0, 3.0, 5.0]))
users = st.lists(
    st.integers(2, 45).flatmap(lambda size: st.lists(pairs, min_size=size, max_size=size)),
    min_size=1,
    max_size=4,
)


@given(users)
def test_agree_with_scikit_learn(users):
    predicted, truth = np.concatenate(users).T
    offsets = np.cumsum([0, *map(len, users)])
    each = [np.array(user).T for user in users]
    oracles = {
        formulas.mae: mean_absolute_error,
        formulas.rmse: root_mean_squared_error,
        formulas.ndcg: lambda truth, predicted: ndcg_score([truth], [predicted], k=20),
    }
    for metric, oracle in oracles.items():
        expected = [oracle(own_truth, own_predicted) for own_predicted, own_truth in each]
        assert metric(predicted, truth, offsets) == pytest.approx(expected)


@pytest.mark.parametrize("truth", [[5.0, 1.0], [1.0, 5.0]])
def test_tied_scores_give_one_ndcg_in_either_order(truth):
    assert formulas.ndcg(np.ones(2), np.array(truth), np.array([0, 2])) == pytest.approx([0.869], abs=1e-3)


def test_bootstrap_agrees_with_scipy_and_skips_missing_users():
    values = np.random.default_rng(1).exponential(size=300)
    (found,) = bootstrap(np.r_[values, np.full(100, np.nan)][None])
    expected = stats.bootstrap((values,), np.mean, method="percentile", random_state=0).confidence_interval
    assert (found.mean, found.low, found.high) == pytest.approx((values.mean(), *expected), abs=0.01)


def test_fewer_than_two_users_give_no_interval():
    assert bootstrap(np.array([[1.0, np.nan], [np.nan, np.nan]])) == [None, None]
