"""What each source lists, what it hides, and the reasons that it gives."""

import pytest

from tests.inference.shop import NOW, RATINGS, stocked


@pytest.fixture(scope="module")
def model(trained):
    return stocked(trained("ctml-plus"))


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
