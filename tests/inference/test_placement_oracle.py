"""Random placements beside a brute-force oracle, with and without the index."""

import math
from collections import Counter

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from recsys_meta import Placement, Recommender, UserError
from recsys_meta.inference.lists import candidates
from recsys_meta.inference.model import indexing, ivf
from tests.inference.shop import NOW, RATINGS, stocked

GENRES = ["Comedy", "Drama", "Horror", "Western"]


@pytest.fixture(scope="module", params=["ctml-plus", "ctml-plus with an index", "mf"])
def shop(request, trained):
    """A model, each item's fields, and each item's plain score."""
    model = stocked(trained(request.param.split()[0]))
    fields = {item["item_id"]: item["fields"] for item in model.search(k=1_000)}
    scores = {item["item_id"]: item["score"] for item in model.recommend(RATINGS, 1_000, now=NOW)}
    with pytest.MonkeyPatch.context() as patch:
        if "index" in request.param:
            patch.setattr(indexing, "LARGE", 100)
            patch.setattr(ivf, "FEWEST_CELLS", 15)
            patch.setattr(candidates, "TOO_FEW", -1_000)
            scorer = indexing.with_index(model.scorer)
            model = Recommender(model.card, model.catalogue, scorer, lambda: scorer)
            assert scorer.index
        yield model, fields, scores


wheres = st.one_of(
    st.builds(lambda values: {"genres": values}, st.lists(st.sampled_from(GENRES), min_size=1, max_size=3)),
    st.builds(lambda brand: {"brand": [brand]}, st.sampled_from(["acme", "Bolt", "nobody"])),
    st.builds(lambda year: {"year": {"min": year}}, st.integers(1950, 2025)),
    st.just({"in_stock": {"not": False}}),
)
spans = st.sampled_from([{}, {}, {}, {"from": "2029-01-01"}, {"until": "2029-01-01"}, {"from": "2031-01-01"}])
rules = st.builds(
    lambda rule, span: rule | span,
    st.one_of(
        st.fixed_dictionaries(
            {"type": st.just("pin"), "item_id": st.integers(1, 30).map(str), "position": st.integers(1, 8)}
        ),
        st.fixed_dictionaries(
            {"type": st.just("boost"), "where": wheres, "factor": st.sampled_from([1e-9, 0.5, 3, 1e9])}
        ),
        st.just({"type": "boost", "field": "margin"}),
        st.fixed_dictionaries(
            {
                "type": st.just("cap"),
                "field": st.sampled_from(["brand", "genres", "year"]),
                "most": st.integers(1, 3),
            }
        ),
        st.fixed_dictionaries({"type": st.just("reserve"), "where": wheres, "slots": st.integers(1, 5)}),
    ),
    spans,
)


def values(cell):
    return {
        str(value).strip().lower()
        for value in (cell if isinstance(cell, list) else [cell])
        if value is not None
    }


def passes(fields, where):
    def holds(cell, wanted):
        if isinstance(wanted, list):
            return values(cell) & values(wanted)
        return cell != wanted["not"] if "not" in wanted else cell >= wanted["min"]

    return all(holds(fields[name], wanted) for name, wanted in (where or {}).items())


def oracle(fields, scores, placement, where):
    """The row by the rules' definitions, from every item's score."""
    k = placement["k"]
    active = [rule for rule in placement["rules"] if rule.get("from", "") < NOW < rule.get("until", "9")]
    by_type = {
        name: [rule for rule in active if rule["type"] == name] for name in ("pin", "boost", "cap", "reserve")
    }
    scores = {
        item: score
        for item, score in scores.items()
        if passes(fields[item], placement["where"]) and passes(fields[item], where)
    }
    for boost, item in ((boost, item) for boost in by_type["boost"] for item in scores):
        if "field" in boost:
            margin = fields[item]["margin"]
            scores[item] += 0 if margin is None else math.log(max(margin / 0.4, 1e-6))
        elif passes(fields[item], boost["where"]):
            scores[item] += math.log(boost["factor"])
    pinned = {rule["position"]: rule["item_id"] for rule in by_type["pin"] if rule["item_id"] in scores}
    chosen = list(pinned.values())

    def within_caps(item):
        for cap in by_type["cap"]:
            counts = Counter(value for other in chosen for value in values(fields[other][cap["field"]]))
            if any(counts[value] >= cap["most"] for value in values(fields[item][cap["field"]])):
                return False
        return True

    for wanted, slots in [*((rule["where"], rule["slots"]) for rule in by_type["reserve"]), (None, k)]:
        for item in sorted(scores, key=scores.get, reverse=True):
            has_room = len(chosen) < k and sum(passes(fields[other], wanted) for other in chosen) < slots
            if has_room and item not in chosen and passes(fields[item], wanted) and within_caps(item):
                chosen.append(item)
    row = sorted(chosen[len(pinned) :], key=scores.get, reverse=True)
    for position, item in sorted(pinned.items()):
        row.insert(position - 1, item)
    return row, [scores[item] for item in row]


@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 25), st.lists(rules, max_size=5), st.none() | wheres, st.none() | wheres)
def test_any_placement_gives_the_oracles_row(shop, k, rules, fixed, asked):
    model, fields, scores = shop
    placement = {"k": k, "rules": rules, "where": fixed}
    try:
        Placement.of(placement)
    except UserError:
        assume(False)
    [row] = model.lists([placement], RATINGS, where=asked, now=NOW)
    item_ids, expected = oracle(fields, scores, placement, asked)
    assert row.item_ids == item_ids
    assert row.column("score") == pytest.approx(expected, abs=1e-3)
    [_, in_batch] = model.recommend_many([Placement.of(placement).request(RATINGS, where=asked, now=NOW)] * 2)
    assert in_batch.item_ids == item_ids
