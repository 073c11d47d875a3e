"""Stored placements, and the pages that they make."""

import logging

import pytest

from recsys_meta import Dataset, Placement, UserError, train
from recsys_store import placements as store
from recsys_store.home import Home

KEYS = {"public_key": "public-word", "api_key": "api-word", "admin_key": "admin-word"}
API, ADMIN = ({"Authorization": f"Bearer {level}-word"} for level in ("api", "admin"))
RATINGS = [{"item_id": "1", "rating": 5}, {"item_id": "7", "rating": 4}]
HOME = {
    "k": 6,
    "where": {"year": {"min": 1970}},
    "rules": [{"type": "pin", "item_id": "40", "position": 2}, {"type": "cap", "field": "genres", "most": 2}],
}


def put(client, name, recipe, **options):
    return client.put(f"/v1/placements/{name}", json=recipe, **options)


def page(client, *placements, **body):
    return (
        client.post("/v1/lists", json={"placements": placements, **body}).raise_for_status().json()["lists"]
    )


def ids(*lists):
    return [item["item_id"] for each in lists for item in each["items"]]


def test_a_placement_holds_on_another_worker_and_gives_the_librarys_lists(start, personal):
    first = start()
    first.patch("/v1/items/40", json={"year": 1999}).raise_for_status()
    put(first, "home", HOME).raise_for_status()
    client = start()
    lists = page(client, "similar", "home", ratings=RATINGS, item_ids=["3"])
    model = personal.with_items({"40": {"year": 1999}}, partial=True)
    expected = model.lists(["similar", HOME], RATINGS, item_ids=["3"])
    assert [each["items"] for each in lists] == [answer.items for answer in expected]
    assert [each["placement"] for each in lists] == ["similar", "home"]
    assert lists[1]["items"][1]["item_id"] == "40"
    assert all(None not in item["reason"].values() for each in lists for item in each["items"])

    assert len(ids(*page(client, "home", k=None, hide=None))) == 6
    assert page(client, "home", k=1)[0]["rule_notes"] == [
        "rules.0 (pin) gave way: position 2 is beyond a row of 1"
    ]
    narrowed = ids(*page(client, "home", k=3, where={"year": {"max": 1980}}))
    assert len(narrowed) == 3
    assert all(1970 <= model.item(each)["fields"]["year"] <= 1980 for each in narrowed)


def test_no_item_stands_twice_across_models_and_pages(client, home, personal):
    home.models.publish(personal, "twin")
    client.app.state.service.spread_changes()
    put(client, "other", {"model": "twin"}).raise_for_status()
    plain = client.get("/v1/users/5/recommendations?k=40").json()
    first = page(client, "for_you", "other", "for_you", user_id=5)
    assert [each["model"] for each in first] == ["main", "twin", "main"]
    second = page(client, "for_you", user_id="5", after=[each["list_id"] for each in first])
    assert ids(*first, *second) == ids(plain)
    assert page(client, "other", model="main")[0]["model"] == "main"

    [recorded] = home.lists.read([first[1]["list_id"]]).values()
    assert (recorded.placement, recorded.user_id, recorded.item_ids) == ("other", "5", ids(first[1]))
    with pytest.raises(UserError, match="the placement other names this model"):
        home.models.delete("twin")
    client.delete("/v1/placements/other").raise_for_status()
    home.models.delete("twin")


def test_rerank_loses_no_id_and_lists_none_twice(client):
    ratings = [*RATINGS, {"item_id": "x", "rating": 3}]
    first, second = page(client, "rerank", "rerank", ratings=ratings, only=["x", "1", "2", "y", "3"], k=1)
    assert (sorted(ids(first)[:3]), ids(first)[3:], ids(second)) == (["1", "2", "3"], ["x", "y"], [])


def test_a_kind_that_the_dataset_has_lost_stays_hidden(personal):
    best = personal.recommend(RATINGS, 1).item_ids[0]
    events = [*RATINGS, {"item_id": best, "event": "sneeze"}]
    for hide, is_listed in ([], True), (["sneeze"], False):
        [row] = personal.pipeline.answer_page([Placement(k=150, hide=hide).request(events)])
        assert (best in row.item_ids) == is_listed


def test_what_names_something_unknown_is_refused(client):
    for recipe, field in [
        ({"where": {"colour": ["red"]}}, "where"),
        ({"hide": ["sneeze"]}, "hide"),
        ({"model": "nonesuch"}, "model"),
        ({"rules": [{"type": "pin", "item_id": "nonesuch"}]}, "rules.0"),
        ({"rules": [HOME["rules"][0], {"type": "cap", "field": "colour", "most": 1}]}, "rules.1"),
        ({"k": 1, "rules": HOME["rules"]}, "body"),
        ({"where": {"genres": ["x" * 100] * 400}}, "placement"),
        ({"name": "another"}, "name"),
    ]:
        reply = put(client, "home", recipe)
        assert (reply.status_code, reply.json()["field"]) == (422, field)
    assert client.get("/v1/placements/home").status_code == 404
    for body, status, field in [
        ({"placements": ["home"]}, 404, "placements"),
        ({"placements": ["similar"]}, 422, "item_ids"),
        ({"placements": ["for_you"], "after": ["nonesuch"]}, 422, "after"),
        ({"placements": ["for_you"], "user_id": "a\0"}, 422, "user_id"),
        ({"placements": ["for_you"] * 21}, 422, "placements"),
        ({"placements": [{"where": {"colour": ["red"]}}]}, 422, "where"),
    ]:
        reply = client.post("/v1/lists", json=body)
        assert (reply.status_code, reply.json()["field"]) == (status, field)


def test_two_editors_do_not_overwrite_each_other(client):
    assert put(client, "home", {"k": 3}, headers={"If-Match": '"0"'}).is_success
    assert put(client, "home", {"k": 9}, headers={"If-Match": '"0"'}).status_code == 412
    read = client.get("/v1/placements/home")
    as_read = {"If-Match": read.headers["ETag"]}
    assert put(client, "home", read.json() | {"k": 4}).json()["revision"] == 2
    assert put(client, "home", read.json() | {"k": 5}).status_code == 412
    assert put(client, "home", {"k": 5}, headers=as_read).status_code == 412
    assert client.delete("/v1/placements/home", headers=as_read).status_code == 412
    assert client.post("/v1/placements/home/undo", headers=as_read).status_code == 412
    assert client.get("/v1/placements/home").json()["k"] == 4


def test_a_stored_placement_replaces_its_source_and_each_change_can_be_undone(client):
    def length_after(method, path="", **body):
        client.request(method, f"/v1/placements/trending{path}", json=body or None).raise_for_status()
        return len(ids(*page(client, "trending")))

    assert client.delete("/v1/placements/trending").status_code == 404
    assert [length_after("PUT", source="trending", k=k) for k in (3, 4)] == [3, 4]
    assert length_after("DELETE") == 10
    assert [length_after("POST", "/undo") for _ in range(3)] == [4, 3, 10]
    assert client.post("/v1/placements/trending/undo").status_code == 422
    assert length_after("POST", "/undo", to=2) == 4
    changes = client.get("/v1/placements/trending/history").json()["changes"][::-1]
    assert [each["action"] for each in changes] == ["put", "put", "delete", *["undo"] * 4]
    assert [each["changed_at"] for each in changes] == sorted(each["changed_at"] for each in changes)
    listed = client.get("/v1/placements").json()["placements"]
    assert [each["name"] for each in listed if each["stored"]] == ["trending"]
    assert len(listed) == 7


def test_the_store_keeps_within_its_limits(tmp_path, database_url, personal, monkeypatch):
    monkeypatch.setattr(store, "MOST_PLACEMENTS", 2)
    monkeypatch.setattr(store, "REVISIONS_KEPT", 3)
    placements = store.Placements(Home(tmp_path, database_url).database, lambda *_: personal)
    for k in range(1, 6):
        placements.put("films", "a", Placement(k=k))
    assert [each.number for each in placements.history("films", "a")] == [5, 4, 3]
    with pytest.raises(UserError, match="no revision 1"):
        placements.undo("films", "a", to=1)
    with pytest.raises(UserError, match="may have 2"):
        placements.apply("films", {name: Placement() for name in "abc"})
    assert placements.apply("films", {"b": Placement()}, dry_run=True)
    assert [(each.name, each.stored.k) for each in placements.stored()] == [("a", 5)]
    for name in "bcd":
        placements.put("films", name, Placement())
        placements.delete("films", name)
    assert placements.undo("films", "c").stored
    with pytest.raises(UserError, match="never had"):
        placements.undo("films", "b")


def test_one_that_a_later_version_breaks_lists_nothing_and_says_so(client, home, frames, caplog):
    put(client, "home", {"where": HOME["where"]}).raise_for_status()
    put(client, "capped", {"rules": [{"type": "cap", "field": "year", "most": 1}]}).raise_for_status()
    later = Dataset.from_frames(frames.ratings, frames.items.drop_columns("year"), name="films")
    home.models.publish(train(later, "popular", refit=False), "main")
    with caplog.at_level(logging.ERROR):
        for title in "ab":  # each is a new catalogue
            client.patch("/v1/items/1", json={"title": title}).raise_for_status()
    closed, capped = page(client, "home", "capped")
    assert (len(ids(closed)), len(ids(capped))) == (0, 10)
    assert "no field 'year'" in closed["rule_notes"][0]
    assert capped["rule_notes"][0].startswith("rules.0 (cap) cannot be applied")
    assert "no field 'year'" in client.get("/v1/placements/home").json()["warnings"][0]
    assert 'recsys_placement_faults{dataset="films",placement="home"} 1.0' in client.get("/metrics").text
    assert caplog.text.count("the placement home of films needs mending") == 1


def test_a_preview_needs_the_admin_key_and_is_not_recorded(start):
    client = start(**KEYS)
    body = {"placements": ["for_you", {"k": 2}], "user_id": "5"}
    assert client.post("/v1/lists", json=body, headers=API).status_code == 403
    lists = client.post("/v1/lists", json=body, headers=ADMIN).json()["lists"]
    assert [(each["list_id"], len(each["items"])) for each in lists] == [(None, 10), (None, 2)]


def test_a_page_takes_part_in_an_experiment(client):
    arms = [{"name": "ours", "external": True}, {"name": "old", "model": "main", "version": 1}]
    client.post("/v1/experiments", json={"name": "trial", "arms": arms}).raise_for_status()
    seen = set()
    for user_id in range(1, 13):
        [row] = page(client, "for_you", user_id=user_id)
        plain = client.get(f"/v1/users/{user_id}/recommendations").json()
        assert (row["experiment"], row["version"], ids(row)) == (
            plain["experiment"],
            plain["version"],
            ids(plain),
        )
        seen.add((row["experiment"]["arm"], len(ids(row))))
    assert seen == {("ours", 0), ("old", 10)}
    page(client, "for_you", user_id="only-here")
    assert "experiment" not in page(client, "for_you", user_id="apart", experiment=False)[0]
    assert "experiment" not in page(client, {"k": 1}, user_id="apart")[0]
    assert sum(arm["users"] for arm in client.get("/v1/experiments/trial").json()["result"]["arms"]) == 13


@pytest.mark.parametrize("route", ["similar", "together"])
def test_an_items_neighbours_obey_exclude(client, route):
    usual = ids(client.get(f"/v1/items/1/{route}?k=4").json())
    assert len(usual) == 4
    assert ids(client.get(f"/v1/items/1/{route}", params={"k": 2, "exclude": usual[:2]}).json()) == usual[2:]
