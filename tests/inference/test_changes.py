"""Attributes, partial changes, the standing filter, and the patches that keep a change cheap."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse

from recsys_meta import Recommender, UserError
from recsys_meta.data import patched
from recsys_meta.data.patched import Patched
from recsys_meta.inference.catalogue import catalogue
from recsys_meta.inference.model import indexing
from recsys_meta.inference.signals import content

STOCK = {
    "1": {"In Stock": True, "price": 5, "tags": ["Sale"], "shop": "North"},
    "2": {"in_stock": False, "price": 9.5, "tags": "new", "shop": "South"},
}


def passing(model, **where):
    return set(model.recommend(k=200, where=where).item_ids)


def test_attributes_filter_at_once_and_change_nothing_else(trained, tmp_path):
    model = trained("mf")
    stocked = model.with_items(STOCK)
    assert stocked.scorer is model.scorer and stocked.item("1")["title"] == model.item("1")["title"]
    stocked.with_items({"1": {"title": "Renamed"}}).save(tmp_path / "model")
    for each in stocked, Recommender.load(tmp_path / "model"):
        assert each.item("1")["fields"]["in_stock"] is True
        for where in {"in_stock": True}, {"in_stock": "Yes"}, {"price": {"max": 6}}, {"tags": "sale"}:
            assert passing(each, **where) == {"1"}
        assert (
            passing(each, shop=["south"]) == passing(each) - passing(each, in_stock={"not": False}) == {"2"}
        )
    with pytest.raises(UserError, match="item '2': in_stock: expected true or false"):
        stocked.with_items({"2": {"in_stock": "soon"}})
    with pytest.raises(UserError, match="no field 'in_stock'"):
        passing(model, in_stock=True)
    with pytest.raises(UserError, match="100 attributes"):
        model.with_items({"1": {f"a{at}": 1 for at in range(101)}})


def test_a_removed_attribute_can_take_another_type(trained):
    texts = trained("mf").with_items({"1": {"price": "9.50"}, "2": {"price": "3"}})
    numbers = texts.without_attributes(["Price"]).with_items({"1": {"price": 9.5}})
    assert numbers.recommend(where={"price": {"max": 10}}).item_ids == ["1"]
    assert texts.item("2")["fields"]["price"] == "3"


def test_a_partial_change_adds_nothing_and_brings_nothing_back(trained):
    model = trained("mf").with_items(withdrawn=["2"])
    changed = model.with_items({item: {"year": 1066} for item in ("1", "2", "new")}, partial=True)
    assert changed.item("1") == model.item("1") | {"fields": model.item("1")["fields"] | {"year": 1066}}
    assert passing(changed, year=1066) == {"1"} and len(changed.catalogue) == 150


def test_a_standing_filter_holds_for_every_list_and_follows_changes(trained, ratings, tmp_path):
    trained("ease").with_items(STOCK).with_filter({"in_stock": True}).save(tmp_path / "model")
    model = Recommender.load(tmp_path / "model")
    for answer in model.recommend(), model.similar("2"), model.questions(), model.search():
        assert answer.item_ids == ["1"]
    assert not model.recommend(where={"in_stock": False}) and model.item("2")
    assert passing(model.with_items({"2": {"in_stock": True}})) == {"1", "2"}
    assert len(passing(model.with_filter(None))) == 150


@pytest.mark.parametrize(
    ("make", "plain"),
    [
        (lambda cells: np.array(cells, int), lambda table: table.tolist()),
        (lambda cells: pa.array(cells, pa.int64()), lambda table: table.to_pylist()),
        (lambda cells: sparse.csr_array(np.c_[cells]), lambda table: table.toarray()[:, 0].tolist()),
    ],
)
@given(st.lists(st.dictionaries(st.integers(0, 20), st.integers(0, 99), min_size=1), max_size=6))
def test_a_patched_table_reads_as_a_changed_list_and_earlier_ones_stay(make, plain, steps):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(patched, "MOST_PATCHED", 7)
        tables, lists = [Patched.of(make([5, 6, 0]))], [[5, 6, 0]]
        for step in steps:
            size = max(max(step) + 2, len(lists[-1]))
            tables.append(tables[-1].with_rows(np.array([*step]), make([*step.values()]), size))
            lists.append([step.get(row, cell) for row, cell in enumerate((lists[-1] + [0] * size)[:size])])
    for table, expected in zip(tables, lists, strict=True):
        assert plain(table.whole()) == plain(table.take(np.arange(len(table))[::-1]))[::-1] == expected


def test_a_large_catalogue_shares_its_tables_and_answers_as_a_copied_one(
    model, ratings, monkeypatch, tmp_path
):
    def changed(model):
        for at in range(4):
            item = {"title": f"Last Wedding {at}", "genres": ["Comedy"], "year": 2030 + at, "sale": at > 1}
            model = model.with_items({f"new{at}": item, str(at + 1): item}, withdrawn=[str(at + 20)])
        return model

    copied = changed(model)
    for module in patched, catalogue, content, indexing:
        monkeypatch.setattr(module, "LARGE", 100)
    shared = changed(model)
    assert shared.scorer.items.vectors.base is model.scorer.items.vectors
    shared.save(tmp_path / "model")
    for other in shared, Recommender.load(tmp_path / "model"):
        for options in {}, {"where": {"sale": True}}, {"sort": "rating"}, {"only": ["new1", "2", "20"]}:
            ours, theirs = (each.recommend(ratings | {"new0": 5}, 30, **options) for each in (other, copied))
            assert ours.columns["score"] == approx(theirs.columns["score"], abs=1e-4)
            assert set(ours.columns["title"]) == set(theirs.columns["title"])
        assert other.search("wedding 2") == copied.search("wedding 2")
        assert "new3" in other.similar("new2", 8).item_ids
        assert other.recommend({"new0": 5}, diversity=0.5, explain=True) and other.questions({"new0": 5})
