"""What `ctml-plus` counts before training, and how it draws its batches."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recsys_meta.data.arrays import BLANK
from recsys_meta.data.episodes import TrainingData
from recsys_meta.methods.ctml_plus import folds, sampling
from recsys_meta.methods.ctml_plus.batches import CrossFittedBatches
from recsys_meta.methods.ctml_plus.config import CtmlPlusConfig
from recsys_meta.methods.ctml_plus.folds import cross_fit
from recsys_meta.methods.ctml_plus.interactions import Interactions
from recsys_meta.methods.ctml_plus.links import find_links

CONFIG = CtmlPlusConfig(links=8, taste_rank=6, audience_rank=6)


@pytest.fixture(scope="module")
def data(dataset):
    return TrainingData.of(dataset)


@pytest.fixture(scope="module")
def tables(data):
    return cross_fit(Interactions.of(data), CONFIG)


def products(factors):
    """All that is left of factors when their rotation is set aside."""
    return factors.astype(float) @ factors.astype(float).T


@pytest.mark.parametrize("number", [0, 3])
def test_no_statistic_carries_an_episodes_own_ratings(data, tables, number):
    """A fold's users swap all their items and ratings. Every table changes, except those they train on."""
    own = np.isin(data.users, tables[1][number].users)
    items, ratings = data.items.copy(), data.ratings.copy()
    items[own], ratings[own] = (items[own] + 7) % data.item_count, ratings[own][::-1]
    whole, after = cross_fit(Interactions.of(replace(data, items=items, ratings=ratings)), CONFIG)

    for at, (old, new) in enumerate(zip([*tables[1], tables[0]], [*after, whole], strict=True)):
        same = [
            np.array_equal(old.statistics.priors, new.statistics.priors),
            np.array_equal(old.statistics.summary, new.statistics.summary),
            np.allclose(products(old.statistics.taste), products(new.statistics.taste), atol=2e-3),
            np.allclose(products(old.statistics.audience), products(new.statistics.audience), atol=2e-3),
            np.array_equal(old.links.targets, new.links.targets),
            np.array_equal(old.links.measures, new.links.measures),
        ]
        assert same == [at == number] * len(same)


def test_a_batch_reads_the_tables_of_its_users_fold(data, tables):
    batches = CrossFittedBatches(data, Interactions.of(data), tables[1], CONFIG, torch.device("cpu"))
    for batch in batches.epoch(0):
        (fold,) = (fold for fold in tables[1] if np.isin(batch.support.user, fold.users).any())
        assert np.isin(batch.support.user, fold.users).all()
        for read, table in zip(batch.candidates.statistics, fold.statistics, strict=True):
            hidden = (read.numpy() == table[BLANK]).all(1)
            assert hidden.mean() < 0.1
            np.testing.assert_array_equal(read[~hidden], table[:BLANK][~hidden])
        shown = batch.support.mask.numpy() > 0
        link_rows = fold.links.rows[batch.support.items.numpy()[shown]]
        np.testing.assert_array_equal(batch.measures.numpy()[shown], fold.links.measures[link_rows])


def test_the_folds_factors_line_up_with_those_served(tables):
    whole, others = tables
    for fold in others:
        assert np.corrcoef(fold.statistics.audience.ravel(), whole.statistics.audience.ravel())[0, 1] > 0.8


def test_plenty_of_users_need_fewer_folds(data, monkeypatch):
    monkeypatch.setattr(folds, "ENOUGH_USERS", 10)
    assert len(cross_fit(Interactions.of(data), CONFIG)[1]) == 1


def test_links_reach_two_steps_and_never_the_item_itself(data):
    """Items 0 and 1 share a user, as do 1 and 2. Item 3 has a user to itself."""
    users, items = np.array([0, 0, 1, 1, 2]), np.array([0, 1, 1, 2, 3])
    events = replace(Interactions.of(data), users=users, items=items, liked=np.ones(5, bool))
    links = find_links(events, 3)
    lists = links.targets[links.rows[[0, 2, 3, 4, BLANK]]].tolist()
    assert lists == [[1, 2, BLANK], [1, 0, BLANK], *[[BLANK] * 3] * 3]


@given(
    lengths=st.lists(st.integers(2, 3_000), min_size=1, max_size=20),
    kind=st.sampled_from([sampling.FIRST, sampling.RUN, sampling.SPREAD]),
    width=st.sampled_from([sampling.SHORT, sampling.LONG]),
    seed=st.integers(0, 1_000),
)
def test_support_and_query_share_no_rating(lengths, kind, width, seed):
    column = np.array(lengths)[:, None]
    support, query = sampling.split_histories(
        column, 0 * column + kind, width, 16, np.random.default_rng(seed)
    )
    for user, length in enumerate(lengths):
        used = [*support.places[user, support.mask[user]], *query.places[user, query.mask[user]]]
        assert len(set(used)) == len(used) > 0
        assert min(used) >= 0
        assert max(used) < length


@pytest.mark.parametrize("size", [20_000, 500_000])
def test_a_sample_stands_in_for_a_catalogue_of_any_size(size):
    random = np.random.default_rng(0)
    counts = random.zipf(2, size).clip(max=1_000)
    sampler, weights = sampling.CatalogueSampler(counts), counts * random.random(size)
    needed, totals = np.r_[np.arange(300), BLANK], []
    for _ in range(30):
        rows, log_chances = sampler.sample(needed, random)
        assert len(rows) == 3 * sampling.SAMPLE_STEP
        assert np.isin(needed[:-1], rows).all()
        totals.append(weights[rows] @ np.exp(-log_chances))
    assert np.mean(totals) == pytest.approx(weights.sum(), rel=0.02)
