"""What a placement refuses, how its rules act, and how the rows of a page go together."""

import numpy as np
import pytest

from recsys_meta import Placement, UserError
from recsys_meta.inference.lists.showings import Showings
from tests.inference.shop import NOW, RATINGS, stocked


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


@pytest.mark.parametrize("form", [iter, np.array])
def test_every_row_reads_ids_in_any_form(model, form):
    best = model.recommend(RATINGS, 4, now=NOW).item_ids
    only, exclude = [*best, "unheard of", "unwanted"], [best[2], "unwanted"]
    placements = [{"k": 1}, "rerank"]
    first, rest = model.lists(placements, RATINGS, only=form(only), exclude=form(exclude), now=NOW)
    assert first.item_ids == best[:1]
    assert ({*rest.item_ids[:2]}, rest.item_ids[2:]) == ({best[1], best[3]}, ["unheard of"])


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
