from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from safetensors.numpy import save_file

from recsys_meta import Recommender
from recsys_meta.data.arrays import BLANK, Items, Taste
from recsys_meta.data.features import Vocabulary
from recsys_meta.data.top_k import top_k
from recsys_meta.inference.lists import candidates
from recsys_meta.inference.lists.ranking import rank_by_model
from recsys_meta.inference.model import indexing, ivf
from recsys_meta.inference.model.predictions import RatingDistribution
from recsys_meta.inference.model.scorer import Codebook, Scorer
from recsys_meta.inference.model.scorer_files import SIGNALS, load_scorer, save_scorer
from recsys_meta.schema import Scale

ITEMS, WIDTH, TOPICS = 60_000, 16, 100


class Topics:
    """A user's query is the sum of their items' keys."""

    def encode_items(self, rows, fields):
        return Items(fields, fields)

    def adapt(self, support, vectors, rehearsed):
        query = (vectors * support.mask[..., None]).sum(1)
        return Taste(query, query)


def search(scorer, taste, k, allowed=None, hidden=None):
    hidden = np.empty((len(taste.state), 0), int) if hidden is None else hidden
    return rank_by_model(scorer, taste, [candidates.Eligible(rows, allowed) for rows in hidden], k).best(k)


@pytest.fixture(scope="module")
def large():
    random = np.random.default_rng(0)
    keys = random.normal(size=(TOPICS, WIDTH))[np.arange(ITEMS + 1) % TOPICS]
    keys = (keys + random.normal(0, 0.4, keys.shape)).astype(np.float32)
    codebook = Codebook(scale=None, item_vocabulary=Vocabulary(), user_vocabulary=Vocabulary())
    return indexing.with_index(
        Scorer(Topics(), codebook, Items(keys, keys), random.integers(9, size=ITEMS + 1))
    )


@given(
    arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2, max_side=40),
        elements=st.sampled_from([0, 1, 2, 3, -np.inf]),
    ),
    st.integers(1, 50),
)
def test_top_k_is_a_stable_sort(scores, k):
    expected = np.argsort(-scores, kind="stable")[:, :k]
    places, found = top_k(scores, k)
    assert np.array_equal(found, np.take_along_axis(scores, expected, 1))
    assert np.array_equal(places, np.where(found > -np.inf, expected, BLANK))


@pytest.mark.parametrize("k", [1, 20, 3_000])
@pytest.mark.parametrize("decay", [0, 1], ids=["no main directions", "a few"])
def test_bounds_give_the_exact_list(k, decay):
    random = np.random.default_rng(k)
    keys = (random.normal(size=(2_001, 80)) / np.arange(1, 81) ** decay).astype(np.float32)
    codebook = Codebook(scale=None, item_vocabulary=Vocabulary(), user_vocabulary=Vocabulary())
    scorer = Scorer(Topics(), codebook, Items(keys, keys), np.ones(len(keys), int))
    query = random.normal(size=(9, 80)).astype(np.float32)
    linked, boosts = random.integers(2_000, size=(9, 1)), np.full((9, 1), 50, np.float32)
    allowed, hidden = random.random(2_000) < 0.7, random.integers(2_000, size=(9, 300))
    exact = query.astype(float) @ keys[:BLANK].T + np.log(51) * (np.arange(2_000) == linked)
    taste = Taste(query, query, linked, boosts)
    assert (scorer.bounds(taste).scores > exact + 0.01).mean() > 0.9
    exact[:, ~allowed] = -np.inf
    np.put_along_axis(exact, hidden, -np.inf, 1)
    found = search(scorer, taste, k, allowed, hidden)
    assert np.allclose(found.scores, -np.sort(-exact)[:, :k], atol=1e-4)
    assert np.allclose(
        np.take_along_axis(np.c_[exact, np.full(9, -np.inf)], found.rows, 1), found.scores, atol=1e-4
    )


def test_boosts_are_summed_then_damped(large):
    linked = np.array([[5, 5, BLANK, 0], [BLANK, ITEMS - 1, 7, 7]])
    boosts = np.float32([[1, 2, 9, 4], [9, 1, 1, -3]])
    taste = Taste(np.zeros((2, 1)), np.zeros((2, WIDTH), np.float32), linked, boosts)
    expected = np.zeros((2, ITEMS))
    expected[0, [5, 0]], expected[1, [-1, 7]] = np.log([4, 5]), [np.log(2), -np.log(3)]
    assert np.allclose(large.rank(taste), expected)
    rows = np.array([1, 5, 7])
    assert np.allclose(large.rank(taste, rows), expected[:, rows])


@pytest.mark.parametrize(
    "allowed", [None, np.arange(ITEMS) % 7 == 0, np.arange(ITEMS) % 10 == 0, np.arange(ITEMS) < 12]
)
def test_cells_find_the_exact_best_from_few_scores(large, allowed, monkeypatch):
    liked = np.random.default_rng(1).integers(ITEMS, size=(40, 3))
    query = large.items.keys[liked].sum(1)
    taste = Taste(query, query)
    exact = search(replace(large, index=None), taste, 20, allowed, liked)
    scored, rank = [], Scorer.rank
    monkeypatch.setattr(Scorer, "rank", lambda *given: scored.append(rank(*given)) or scored[-1])
    found = search(large, taste, 20, allowed, liked)
    assert np.isclose(found.scores, exact.scores, atol=1e-4).mean() > 0.97
    assert sum(map(np.size, scored)) < 0.2 * ITEMS * len(liked)
    for rows, scores, own in zip(found.rows, found.scores, liked, strict=True):
        listed = rows[scores > -np.inf]
        assert len(set(listed) - set(own)) == len(listed) and (allowed is None or allowed[listed].all())


def test_cells_find_linked_added_and_changed_items(large):
    query = large.items.keys[:1]
    scorer = large.with_items(np.array([1, ITEMS]), query * np.float32([[3], [4]]), ITEMS + 1)
    taste = Taste(query, query, np.array([[2, BLANK]]), np.float32([[1e38, 1]]))
    assert set(search(scorer, taste, 3).rows[0]) == {1, 2, ITEMS}


def test_cells_are_stored_with_the_scorer(trained, tmp_path, monkeypatch):
    plain = trained("ease").scorer
    monkeypatch.setattr(indexing, "LARGE", 100)
    scorer = indexing.with_index(plain)
    save_scorer(scorer, tmp_path)
    assert np.array_equal(load_scorer(tmp_path).index.cells, scorer.index.cells)
    members = {
        "members": np.arange(149)[::-1].copy(),
        "starts": np.array([0, 9, 149]),
        "strays": np.array([0, 149]),
    }
    save_file(members | {"reach": np.ones(2)}, tmp_path / "cells.safetensors")  # as format 1 has them
    (tmp_path / SIGNALS).unlink()
    assert load_scorer(tmp_path).index.cells.tolist() == [-1, *[1] * 139, *[0] * 9, -1]


def test_cells_follow_the_default_model_and_find_what_events_made_hot(trained, ratings, monkeypatch):
    exact = trained("ctml-plus")
    monkeypatch.setattr(indexing, "LARGE", 100)
    for name, value in {"TOO_FEW": -1_000, "SPARE": 0}.items():
        monkeypatch.setattr(candidates, name, value)
    for name, value in {"FEWEST_CELLS": 15, "MOST_HOT": 3}.items():
        monkeypatch.setattr(ivf, name, value)
    indexed = Recommender.build(exact.card, exact.catalogue.table, exact.scorer, exact.scorer)
    assert indexed.scorer.index.cells.max() > 5
    assert indexed.recommend(ratings, 3).item_ids == exact.recommend(ratings, 3).item_ids

    last = exact.catalogue.rows_of(exact.recommend(k=150).item_ids[-8:], "last")
    events = [{"user_id": user, "item_id": item} for user in range(50) for item in exact.catalogue.ids[last]]
    scorer = indexed.with_events([event | {"rating": 5} for event in events]).scorer
    query = np.r_[np.zeros(scorer.items.keys.shape[1]), 0, 1, 0, 0, 0, 1].astype(np.float32)[None]
    without_penalty = replace(scorer, codebook=scorer.codebook.model_copy(update={"dislike_below": 0}))
    found = search(without_penalty, Taste(query, query), 8)
    assert set(found.rows[0]) == set(last) > set(scorer.index.hot)


def test_many_changed_items_get_cells_of_their_own(large):
    rows = np.arange(ITEMS - 2_000, ITEMS + 2_000)
    keys = -large.items.keys[:4_000]
    scorer = indexing.with_index(large.with_items(rows, keys, ITEMS + 2_000))
    assert not len(scorer.index.unindexed) and (scorer.index.cells >= 0).sum() == ITEMS + 2_000
    taste = Taste(keys[:40], keys[:40])
    found, exact = (search(each, taste, 10).rows for each in (scorer, replace(scorer, index=None)))
    assert (found == exact).mean() > 0.97 and np.isin(found, rows).mean() > 0.5


def test_figures_of_a_distribution():
    reader = RatingDistribution(Scale(levels=(1, 2, 3, 4, 5), liked_from=4), (0.0,))
    figures = reader.figures(np.float32([[[0.05, 0.1, 0.25, 0.55, 0.05], [1, 0, 0, 0, 0]]]))
    assert np.allclose(np.array(figures)[:, 0].T, [[3.45, 4, 2, 4, 0.6], [1, 1, 1, 1, 0]])


def test_figures_of_one_number_come_from_its_residuals():
    reader = RatingDistribution(Scale(levels=(1, 2, 3, 4, 5), liked_from=4), tuple(np.linspace(-1, 1, 1000)))
    output = np.float32([[[3.2], [7]]])
    assert np.allclose(
        np.array(reader.figures(output))[:, 0].T, [[3.2, 3, 2, 4, 0.35], [5, 5, 4, 5, 1]], atol=2e-3
    )
    assert np.allclose(reader.chances(output)[0, 0], [0, 0.15, 0.5, 0.35, 0], atol=2e-3)


def test_a_feed_lists_only_its_own_items_anew_and_each_is_found_where_it_now_is(large):
    random, scorer = np.random.default_rng(1), large
    for request in range(1, 7):  # each adds items, and moves half of those that the last one added
        rows = np.arange(scorer.item_count - 700, scorer.item_count + 1_400)
        keys = -large.items.keys[random.integers(ITEMS, size=len(rows))]
        scorer = indexing.with_index(scorer.with_items(rows, keys, rows[-1] + 1))
        parts = scorer.index.parts
        assert (parts[0].lists is large.index.parts[0].lists) == (request < 5) and len(parts) <= 2
        members = [np.flatnonzero(np.unpackbits(part.is_member, bitorder="little")) for part in parts]
        assert np.array_equal(np.sort(np.concatenate(members)), np.arange(scorer.item_count))
        queries = np.vstack([keys[:20], large.items.keys[:20]])
        found, exact = (
            search(each, Taste(queries, queries), 10) for each in (scorer, replace(scorer, index=None))
        )
        assert found.scores == pytest.approx(exact.scores, rel=0.02)
