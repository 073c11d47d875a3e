"""Links between items that are described alike, against dense arithmetic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pytest import approx
from scipy import sparse

from recsys_meta.data import patched
from recsys_meta.data.arrays import BLANK
from recsys_meta.data.sparse import strongest
from recsys_meta.inference.signals import content
from recsys_meta.inference.signals.base import ItemChange
from recsys_meta.inference.signals.content import LINKS_TO_ANY, LINKS_TO_NEW, TO_ANY, TO_NEW, Content

TRAINED, TERMS, MOST_SHARED = 300, 40, 130


class GivenTerms:
    """An item's cells are its terms' weights."""

    def encode(self, cells):
        return sparse.csr_array(np.array(cells))


def described(random, count):
    """All have the first term, which is thus too common to link any."""
    weights = random.random((count, TERMS), np.float32) * (random.random((count, TERMS)) < 0.1)
    weights[:, 0] = 0.5
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def strengths_between(weights):
    strengths = (weights[:, 1:] @ weights[:, 1:].T) ** 2
    np.fill_diagonal(strengths, 0)
    return strengths


def lists_of(signal, columns):
    places = np.asarray(signal.links.rows)[:BLANK]
    return signal.links.targets[places][:, columns], signal.links.strengths[places][:, columns]


@pytest.fixture
def large(monkeypatch):
    for module in patched, content:
        monkeypatch.setattr(module, "LARGE", 100)
    monkeypatch.setattr(patched, "MOST_PATCHED", 60)
    monkeypatch.setattr(content, "MOST_SHARED", MOST_SHARED)
    weights = described(np.random.default_rng(0), TRAINED)
    counts = np.r_[np.arange(TRAINED) % 2 * 9, 0]
    matrix = sparse.csr_array(np.vstack([weights, np.zeros(TERMS, np.float32)]))
    return Content.build(GivenTerms(), matrix, np.empty(0), counts), weights, counts


small_numbers = st.sampled_from([0, 0, 1, 2, 3, -1])


@given(
    arrays(int, (5, 4), elements=small_numbers),
    arrays(int, (4, 6), elements=small_numbers),
    st.integers(0, 6),
)
def test_the_strongest_entries_are_those_of_the_dense_product(left, right, count):
    product = (left @ right).clip(min=0)
    np.fill_diagonal(product, 0)
    columns, values = strongest(sparse.csr_array(left), sparse.csr_array(right), count)
    assert np.array_equal(values, -np.sort(-product)[:, :count])
    assert np.array_equal(np.where(columns == BLANK, 0, np.take_along_axis(product, columns, 1)), values)
    assert all(len(set(row[row != BLANK])) == np.count_nonzero(row != BLANK) for row in columns)


@pytest.mark.parametrize("sizes", [[200], [1, 50, 2, 100, 47]])
def test_items_added_to_a_large_catalogue_are_linked_as_training_links_new_ones(large, sizes):
    signal, weights, counts = large
    for seed, size in enumerate(sizes, 1):
        added, counts = described(np.random.default_rng(seed), size), np.pad(counts, (0, size))
        signal = signal.with_items(ItemChange(len(weights) + np.arange(size), added, counts))
        weights = np.vstack([weights, added])
    expected = strengths_between(weights) * (counts[:BLANK] == 0)
    targets, strengths = lists_of(signal, TO_NEW)
    assert strengths == approx(-np.sort(-expected)[:, :LINKS_TO_NEW], abs=1e-6)
    assert strengths == approx(np.take_along_axis(expected, targets, 1) * (targets != BLANK), abs=1e-6)


def test_no_link_is_left_of_how_an_item_was_described(large):
    signal, weights, counts = large
    for seed, size in enumerate([1, 30, 3, 80, 2], 1):
        random = np.random.default_rng(seed)
        rows = np.sort(random.choice(TRAINED, size, replace=False))
        weights[rows] = described(random, size)
        signal = signal.with_items(ItemChange(rows, weights[rows], counts))
    expected = strengths_between(weights)
    targets, strengths = lists_of(signal, slice(None))
    assert strengths == approx(np.take_along_axis(expected, targets, 1) * (targets != BLANK), abs=1e-6)
    assert strengths[rows, TO_ANY] == approx(-np.sort(-expected[rows])[:, :LINKS_TO_ANY], abs=1e-6)
