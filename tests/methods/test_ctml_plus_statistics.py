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
    return cross_fit(data, Interactions.of(data), CONFIG)


def products(factors):
    """All that is left of factors when their rotation is set aside."""
    return factors.astype(float) @ factors.astype(float).T


def changed(data, tables, own):
    """Which folds' tables change when these events get other items and ratings."""
    items, ratings = data.log.items.copy(), data.log.ratings.copy()
    items[own], ratings[own] = (items[own] + 7) % data.item_count, ratings[own][::-1]
    data = replace(data, log=data.log._replace(items=items, ratings=ratings, liked=ratings >= 4))
    after = cross_fit(data, Interactions.of(data), CONFIG)
    for old, new in zip(
        *([each.whole, *each.by_users, *(cut[0] for cut in each.by_time)] for each in (tables, after)),
        strict=True,
    ):
        same = {
            np.array_equal(old.statistics.priors, new.statistics.priors),
            np.array_equal(old.statistics.summary, new.statistics.summary),
            *(
                np.allclose(products(a), products(b), atol=3e-3)
                for a, b in zip(old.statistics[2:], new.statistics[2:], strict=True)
            ),
            np.array_equal(old.links.targets, new.links.targets),
            np.array_equal(old.links.log_measures, new.links.log_measures),
            np.array_equal(old.trends.settled[:, 0], new.trends.settled[:, 0]),
        }
        yield {frozenset([True]): False, frozenset([False]): True}.get(frozenset(same), "in part")


def test_no_statistic_carries_the_ratings_of_a_folds_users(data, tables):
    own = np.isin(data.log.users, tables.by_users[3].left_out.users)
    assert list(changed(data, tables, own)) == [at != 4 for at in range(9)]


def test_no_statistic_carries_an_event_after_a_folds_cut(data, tables):
    own = data.log.times > tables.by_time[1][0].left_out.after
    assert list(changed(data, tables, own)) == [True] * 7 + [False] * 2


def test_a_batch_reads_the_tables_of_its_fold_and_asks_only_what_that_left_out(data, tables, monkeypatch):
    batches, drawn = CrossFittedBatches(data, Interactions.of(data), tables, CONFIG, torch.device("cpu")), []
    build = batches._batch
    monkeypatch.setattr(batches, "_batch", lambda *given: drawn.append(given[:2]) or build(*given))
    for batch in batches.epoch(0):
        fold, episodes = drawn[-1]
        asked = np.c_[episodes.query, episodes.new_item_query]
        left_out = np.isin(data.log.users[asked], fold.left_out.users) | (
            data.log.times[asked] > fold.left_out.after
        )
        assert left_out[asked >= 0].all()
        table = np.hstack(fold.statistics)
        read = batch.candidates.known.numpy()[:, : table.shape[1]]
        hidden = (read == table[BLANK]).all(1)
        assert hidden.mean() < 0.15 and hidden[fold.left_out.items].all()
        np.testing.assert_array_equal(read[~hidden], table[:BLANK][~hidden])


def test_the_folds_factors_line_up_with_those_served(tables):
    whole, others, _ = tables
    for fold in others:
        assert np.corrcoef(fold.statistics.audience.ravel(), whole.statistics.audience.ravel())[0, 1] > 0.8


def test_plenty_by_users_need_fewer_folds(data, monkeypatch):
    monkeypatch.setattr(folds, "ENOUGH_USERS", 10)
    assert len(cross_fit(data, Interactions.of(data), CONFIG)[1]) == 1


def test_links_reach_two_steps_and_never_the_item_itself(data):
    """Items 0 and 1 share a user, as do 1 and 2. Item 3 has a user to itself."""
    users, items = np.array([0, 0, 1, 1, 2]), np.array([0, 1, 1, 2, 3])
    flags = dict.fromkeys(["liked", "first"], np.ones(5, bool))
    events = replace(
        Interactions.of(data), users=users, items=items, scores=np.ones(5), times=np.arange(5.0), **flags
    )
    links = find_links(events, CtmlPlusConfig(links=3, successors=1), with_successors=True)
    lists = links.targets[links.rows[[0, 2, 3, 4, BLANK]]].tolist()
    assert lists == [[1, 2, BLANK, 1], [1, 0, BLANK, 1], *[[BLANK] * 4] * 3]


@given(
    lengths=st.lists(st.integers(2, 3_000), min_size=1, max_size=20),
    style=st.sampled_from([sampling.FIRST_EVENTS, sampling.LATER_RUN, sampling.SPREAD_OUT]),
    width=st.sampled_from([sampling.SHORT_SUPPORT, sampling.LONG_SUPPORT]),
    seed=st.integers(0, 1_000),
)
def test_support_and_query_share_no_rating(lengths, style, width, seed):
    column = np.array(lengths)[:, None]
    support, query = sampling.split_histories(
        column, 0 * column + style, width, 16, np.random.default_rng(seed)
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
