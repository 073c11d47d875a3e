"""Placements beside a brute-force oracle, with and without the index, and what each source lists."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from recsys_meta import Placement, Recommender, UserError
from recsys_meta.inference.lists import candidates
from recsys_meta.inference.lists.showings import Showings
from recsys_meta.inference.model import indexing, ivf

NOW = "2030-01-01T00:00:00Z"
GENRES = ["Comedy", "Drama", "Horror", "Western"]
BRANDS = ["Acme", "ACME ", "Bolt", "Crux", None]
RATINGS = {"1": 5, "7": 4, "3": 1, "20": 5}


def stocked(model):
    """With brands, margins and stock levels, and one item withdrawn."""
    random = np.random.default_rng(0)
    attributes = {
        item_id: {
            "brand": BRANDS[random.integers(len(BRANDS))],
            "margin": [None, -1, 0.1, 0.4, 2.0][random.integers(5)],
            "in_stock": bool(random.random() < 0.8),
        }
        for item_id in model.catalogue.ids
    }
    return model.with_items(attributes, withdrawn=["9"], partial=True)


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


@pytest.fixture(scope="module")
def model(trained):
    return stocked(trained("ctml-plus"))


@pytest.mark.parametrize(
    ("placement", "message"),
    [
        ({"source": "companions"}, "source"),
        ({"where": {"colour": ["red"]}}, "where: items have no field 'colour'"),
        ({"hide": ["purchse"]}, "no role, and no known kind"),
        ({"rules": [{"type": "cap", "field": "brnd", "most": 1}]}, "rules.0: items have no field 'brnd'"),
        ({"rules": [{"type": "boost", "field": "brand"}]}, "not numeric"),
        ({"rules": [{"type": "boost", "where": {"year": 1990}, "factor": 0}]}, "greater than 0"),
        ({"rules": [{"type": "pin", "item_id": "nothing"}]}, "not in the catalogue"),
        ({"k": 3, "rules": [{"type": "pin", "item_id": "5", "position": 4}]}, "beyond a row of 3"),
        (
            {"rules": [{"type": "pin", "item_id": "5"}, {"type": "pin", "item_id": "6"}]},
            "rules.1 .pin. cannot hold",
        ),
        (
            {"rules": [{"type": "pin", "item_id": 5, "from": "2030-02-01", "until": "2030-01-01"}]},
            "before `until`",
        ),
        ({"rules": [{"type": "shuffle"}]}, "'pin'"),
        ("similar", "needs item_ids"),
        ("rerank", "needs `only`"),
    ],
)
def test_a_placement_that_cannot_hold_is_refused(model, placement, message):
    with pytest.raises(UserError, match=message):
        model.lists([placement])


def test_a_rule_that_gives_way_says_so(model):
    acme = model.recommend(k=2, where={"brand": "acme"}).item_ids
    rules = [
        {"type": "cap", "field": "brand", "most": 1},
        *({"type": "pin", "item_id": item, "position": at} for at, item in enumerate([*acme, "9"], 1)),
        {"type": "reserve", "where": {"brand": "Bolt"}, "slots": 2},
    ]
    [row] = model.lists([{"rules": rules, "where": {"brand": ["Acme", "Bolt"]}}])
    assert (
        row.column("rule") == [1, 2, 4] and [item["reason"]["type"] for item in row[:2]] == ["promoted"] * 2
    )
    assert [note.partition(":")[0] for note in row.rule_notes] == [
        "rules.0 (cap) gave way to rules.2 (pin)",
        "rules.3 (pin) gave way",
        "rules.4 (reserve) gave way",
        "rules.0 (cap) left the row short",
    ]


def test_a_later_catalogue_closes_a_filter_and_lapses_a_rule(trained):
    model, cap = trained("mf"), {"type": "cap", "field": "brand", "most": 1}
    closed, lapsed = model.recommend_many(
        [Placement.of(each).request() for each in ({"where": {"brand": "Acme"}}, {"rules": [cap]})]
    )
    assert not closed.item_ids and "no item passes" in closed.rule_notes[0]
    assert (
        lapsed.item_ids == model.recommend().item_ids
        and "rules.0 (cap) cannot be applied" in lapsed.rule_notes[0]
    )


def test_a_page_repeats_nothing_and_adapts_once(model, monkeypatch):
    calls, adapt = [], type(model.scorer).adapt
    monkeypatch.setattr(type(model.scorer), "adapt", lambda *given: calls.append(1) or adapt(*given))
    sources, options = ["similar", "together", "for_you", "trending"], {"item_ids": ["13", "14"], "now": NOW}
    page, listed = model.lists(sources, RATINGS, **options), []
    assert len(calls) == 1
    for source, row in zip(sources, page, strict=True):
        assert len(row) == 10 and row == model.lists([source], RATINGS, exclude=listed, **options)[0]
        listed += row.item_ids
    assert not {"13", "14", "9", *RATINGS} & set(listed)


def test_item_ids_count_as_the_newest_events(model):
    events = [{"item_id": "1", "rating": 5, "timestamp": "2029-12-31T23:00:00Z"}]
    newest = {"item_id": "13", "rating": 5, "timestamp": NOW}
    [row] = model.lists(["for_you"], events, item_ids=["13", "unheard of"], now=NOW)
    assert row.item_ids == model.recommend([*events, newest], now=NOW).item_ids
    assert row.unknown_items == ["unheard of"]


def test_similar_suits_the_user_among_the_alternatives(model):
    alike = model.similar("13", 60).item_ids
    assert model.lists(["similar"], item_ids=["13"])[0].item_ids == alike[:10]
    rows = [model.lists(["similar"], {item: 5}, item_ids=["13"])[0] for item in ("1", "2", "3", "4")]
    assert len({tuple(row.item_ids) for row in rows}) > 1
    assert all(set(row.item_ids) < set(alike) and row[0]["reason"]["item_id"] == "13" for row in rows)


def test_similar_to_an_unknown_item_is_an_empty_row(model):
    similar, own = model.lists(["similar", "for_you"], RATINGS, item_ids=["unheard of"])
    assert (similar.item_ids, similar.unknown_items, len(own)) == ([], ["unheard of"], 10)


@pytest.mark.parametrize("event", [{"event": "impression"}, {"rating": 5, "timestamp": "2031-01-01"}])
def test_an_event_that_does_not_count_leaves_similar_as_it_is(model, event):
    [plain] = model.lists(["similar"], item_ids=["13"], now=NOW)
    [row] = model.lists(["similar"], [{"item_id": "5", **event}], item_ids=["13"], now=NOW)
    assert row.column("score") == plain.column("score")


@pytest.mark.parametrize("form", [iter, np.array])
def test_every_row_reads_ids_in_any_form(model, form):
    best = model.recommend(RATINGS, 4, now=NOW).item_ids
    only, exclude = [*best, "unheard of", "unwanted"], [best[2], "unwanted"]
    placements = [{"k": 1}, "rerank"]
    first, rest = model.lists(placements, RATINGS, only=form(only), exclude=form(exclude), now=NOW)
    assert first.item_ids == best[:1]
    assert ({*rest.item_ids[:2]}, rest.item_ids[2:]) == ({best[1], best[3]}, ["unheard of"])


def test_a_caller_may_change_the_reason_of_an_unknown_id(model):
    [row] = model.lists(["rerank"], only=["unheard of", "also unheard of"])
    row[0]["reason"]["text"] = "changed"
    assert row[1]["reason"]["text"] == ""


def test_rerank_loses_nothing(model):
    only = ["unheard of", *map(str, range(1, 9)), *map(str, range(10, 25)), "1"]
    cap = {"type": "cap", "field": "genres", "most": 1}
    plain, capped = (
        model.lists([{"source": "rerank", "rules": rules}], RATINGS, only=only)[0] for rules in ([], [cap])
    )
    assert sorted(plain.item_ids) == sorted(capped.item_ids) == sorted(set(only))
    assert plain.item_ids[-1] == "unheard of" and plain.item_ids != capped.item_ids
    assert plain.column("score")[:-1] == sorted(plain.column("score")[:-1], reverse=True)


def test_trending_follows_posted_events(model):
    last = model.lists([{"source": "trending", "k": 149}])[0].item_ids[-1]
    live = model.with_events([{"user_id": user, "item_id": last, "rating": 5} for user in range(40)])
    top = live.lists(["trending"])[0][0]
    assert (top["item_id"], top["reason"]["type"]) == (last, "popular")


@pytest.fixture(scope="module")
def purchases(trained):
    """The film model's items, as if it had learned from purchases."""
    model = trained("ease")
    dataset = model.card.dataset.model_copy(update={"has_purchases": True})
    scorer = model.scorer
    return Recommender(
        model.card.model_copy(update={"dataset": dataset}), model.catalogue, scorer, lambda: scorer
    )


VISIT = [
    {"item_id": item, "event": kind, "amount": amount, "timestamp": 1_800_000_000 + at}
    for at, (item, kind, amount) in enumerate(
        [
            ("1", "purchase", 324), ("2", "purchase", 1), ("3", "view", None), ("4", "add_to_cart", None),
            ("5", "view", None), ("1", "return", -7), ("2", "return", -1), ("5", "purchase", 1),
            ("3", "view", None), ("6", "impression", None),
        ]
    )
]  # fmt: skip


def test_again_and_recent_list_the_users_own_items(purchases):
    [again], [recent] = (purchases.lists([source], VISIT) for source in ("again", "recent"))
    assert sorted(again.item_ids) == ["1", "5"] and {item["reason"]["text"] for item in again} == {
        "Bought before"
    }
    assert [(item["item_id"], item["reason"]["text"]) for item in recent] == [
        ("3", "You viewed this"),
        ("4", "You put this in your cart"),
    ]


@pytest.mark.parametrize(
    ("options", "hidden"),
    [
        ({}, "125"),
        ({"repeats": True}, "2"),
        ({"hide": []}, ""),
        ({"hide": ["interest", "shown"]}, "3456"),
        ({"hide": ["Add to cart", "negative"]}, "24"),
    ],
)
def test_hide_names_roles_or_kinds(purchases, options, hidden):
    assert set("123456") - set(purchases.recommend(VISIT, 150, **options).item_ids) == set(hidden)


def test_where_nothing_is_bought_a_view_hides_its_item(trained):
    assert set("123456") - set(trained("ease").recommend(VISIT, 150).item_ids) == set("12345")


@pytest.mark.parametrize("repeats", [False, True])
def test_every_explained_row_has_a_true_reason(model, repeats):
    live = model.with_items({"new": {"title": "Zyx"}})
    ratings = RATINGS | {"8": 1, "14": 1}
    answer = live.recommend(ratings, 150, explain=True, repeats=repeats)
    for item in answer:
        reason = item["reason"]
        if reason["type"] == "history":
            assert ratings[reason["item_id"]] >= 4 and reason["item_id"] != item["item_id"]
            assert (
                reason["text"] == f"Because you rated {reason['title']} {ratings[reason['item_id']]} out of 5"
            )
        assert (reason["type"] == "repeat") == (item["item_id"] in ratings)
        for cause in item["because"]:
            assert cause["item_id"] != item["item_id"] and (
                ratings[cause["item_id"]] >= 4 or cause["effect"] < 0
            )
    assert {item["reason"]["type"] for item in answer[:10]} <= {"history", "popular", "repeat"}
    assert live.recommend(only=["new"], explain=True)[0]["reason"]["type"] == "new"
    assert {item["reason"]["text"] for item in live.recommend(k=3, explain=True)} == {"Popular now"}


def test_fatigue_rests_what_was_shown_often_without_a_click(purchases):
    first, second, third, fourth = purchases.recommend(k=4).item_ids
    day, now = 86_400, 1_800_000_000
    shown = {first: [1, 2, 3], second: [1, 2], third: [1, 2, 9], fourth: [2, 3, 4]}  # so many days ago
    events = [
        {"item_id": item, "event": "impression", "timestamp": now - ago * day}
        for item, days in shown.items()
        for ago in days
    ]
    events.append({"item_id": fourth, "event": "click", "timestamp": now - day})
    [row] = purchases.lists(
        [{"k": 150, "rules": [{"type": "fatigue", "impressions": 3, "days": 7}]}], events, now=now
    )
    assert set(shown) - set(row.item_ids) == {first}


def test_explore_tries_new_items_on_whom_they_suit_for_as_long_as_they_promise(model):
    live = model.with_items({genre: {"title": "Zyx", "genres": [genre]} for genre in ("Comedy", "Horror")})
    fans = {genre: model.recommend(k=6, where={"genres": genre}).item_ids for genre in ("Comedy", "Horror")}

    def last(genre, **counts):
        showings = Showings.of(live.catalogue, {"1": (10_000, 300)} | counts)
        [row] = live.lists(
            [{"k": 5, "rules": [{"type": "explore"}]}], fans[genre], showings=showings, now=NOW
        )
        assert row.item_ids[:4] == live.recommend(fans[genre], 4, now=NOW).item_ids
        assert row.column("rule") == [None, None, None, None, 0]
        return row.item_ids[-1]

    assert (last("Comedy"), last("Horror")) == ("Comedy", "Horror")
    assert last("Comedy", Comedy=(300, 0)) == "Horror"
    assert last("Comedy", Comedy=(300, 15)) == last("Comedy", Comedy=(3_000, 150)) == "Comedy"
    assert last("Comedy", Comedy=(300, 0), Horror=(3_000, 30)) not in ("Comedy", "Horror")
