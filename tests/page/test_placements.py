"""Editing placements, against the library's own rows; and that nobody else can."""

import json
import re

import pytest
from playwright.sync_api import expect

from recsys_meta.inference.known_users import KnownUsers
from recsys_meta.inference.placement import Placement
from recsys_store.drafts import backtest_drafts
from tests.page.looking import (
    Site,
    assert_fit_to_show,
    confirm,
    everywhere,
    expect_list,
    pick,
    press,
    stop_background_loads,
)

pytestmark = pytest.mark.slow

# A user, an item that is not theirs, a field, and one of its values.
SUBJECTS = {"purchases": ("c3", "p12", "kind", "Clock"), "stars": ("7", "100", "genres", "Western")}
CAP = {"type": "cap", "field": "kind", "most": 2}


def stored(server, name, dataset="purchases"):
    return server.get(f"/v1/placements/{name}?dataset={dataset}").json()


@everywhere
def test_a_placement_is_made_seen_saved_and_undone(visit, server, trained, kind, screen):
    page, (data, model) = visit("placements", screen, model=kind), trained[kind]
    name = screen.replace(" ", "-")
    user_id, item_id, field, value = SUBJECTS[kind]
    press(page, "New placement")
    page.get_by_label("Name").fill(name)
    confirm(page, "Continue")
    page.get_by_label("Length").fill("5")
    page.get_by_label("A user's id").fill(user_id)
    page.keyboard.press("Enter")
    press(page, "Add a rule: boost")
    press(page, "Add a rule: pin")
    pick(page, "Find the item to pin", model.item(item_id)["title"])
    page.get_by_label("at position").fill("2")
    rows = page.locator("#preview li")
    expect(rows.nth(1)).to_contain_text("Pinned by rule 2")  # though the first is not filled in yet
    expect(page.get_by_role("button", name="Save")).to_have_count(0)
    pick(page, "Add a condition", field)
    pick(page, f"Choose {field}", value)
    page.get_by_label("Factor", exact=True).fill("50")

    rules = [
        {"type": "boost", "where": {field: [value]}, "factor": 50},
        {"type": "pin", "item_id": item_id, "position": 2},
    ]
    [row] = KnownUsers(model, data).lists(user_id, [{"k": 5, "rules": rules}])
    expect_list(page, row, "#preview")
    causes = {None: "", 0: "Boosted by rule 1", 1: "Pinned by rule 2"}
    assert 0 in row.columns["rule"]
    expect(rows.locator(".marks")).to_have_text([causes[item["rule"]] for item in row])
    if kind == "purchases":
        rows.first.scroll_into_view_if_needed()
        expect(rows.locator("img").first).to_have_js_property("naturalWidth", 8)
    assert_fit_to_show(page)
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{name} live")
    assert stored(server, name, kind)["rules"] == rules

    press(page, "Remove rule 2")
    expect(page.locator("#preview .dropped")).to_contain_text(model.item(item_id)["title"])
    press(page, "Save")
    press(page, "Undo")
    confirm(page, "Undo")
    expect(rows.nth(1)).to_contain_text("Pinned by rule 2")
    assert (stored(server, name, kind)["revision"], stored(server, name, kind)["rules"]) == (3, rules)
    report = server.get(f"/v1/placements/{name}/report?dataset={kind}").json()
    assert not report["lists"]  # previews leave no trace


def test_a_slow_search_undoes_no_later_edit(visit, trained):
    page, held = visit("placements", model="purchases", name="for_you"), []
    press(page, "Add a rule: pin")
    page.route("**/v1/items?*q=*", lambda route: held.append(route))
    pick(page, "Find the item to pin", trained["purchases"][1].item("p12")["title"])
    page.get_by_label("at position").fill("3")
    expect(page).to_have_url(re.compile("position%22%3A3"))
    for route in held:
        route.continue_()
    expect(page.locator("#preview li").nth(2)).to_contain_text("Pinned by rule 1")


def test_a_draft_is_backtested_and_tried_in_an_experiment(visit, server, home, trained):
    live = {
        "source": "together",
        "k": 4,
        "hide": ["purchase"],
        "rules": [CAP | {"until": "2099-01-01T08:30:00Z"}],
    }
    server.put("/v1/placements/basket?dataset=purchases", json=live)
    page, model = visit("placements", model="purchases"), trained["purchases"][1]
    expect(page.locator("#stored")).to_contain_text("At most 2 items of one kind, until Jan 1, 2099")
    assert_fit_to_show(page)
    page.get_by_role("link", name="basket").click()
    pick(page, "Add a product on the page", model.item("p7")["title"])
    page.get_by_label("At most").fill("0")
    expect(page.get_by_role("alert")).to_have_text(
        "Rule 1, most: Input should be greater than or equal to 1."
    )
    page.get_by_label("At most").fill("1")
    draft = live | {"rules": [live["rules"][0] | {"most": 1}]}
    expect_list(page, model.lists([draft], item_ids=["p7"])[0], "#preview")

    press(page, "Run the backtest")
    [(_, result)] = backtest_drafts(home, "purchases", {"basket": Placement.of(draft)})
    figures = f"Accuracy (NDCG@4){result.live.ndcg:.4f}{result.draft.ndcg:.4f}"
    expect(page.locator("#backtest")).to_contain_text(figures, timeout=90_000)
    page.reload()
    expect(page.locator("#backtest")).to_contain_text(f"It changes {result.changed:.0%} of the slots")

    press(page, "Try in an experiment")
    page.get_by_label("Name").fill("one-of-a-kind")
    page.get_by_label("The new arm gets").select_option("20")
    confirm(page, "Start")
    expect(page.get_by_role("main")).to_contain_text("one-of-a-kind running")
    arms = server.post("/v1/experiments/one-of-a-kind/stop").json()["arms"]
    assert [(arm["placement"], arm["weight"]) for arm in arms] == [("basket", 80), ("one-of-a-kind", 20)]
    assert stored(server, "one-of-a-kind").items() >= draft.items()  # with what the form has no control for
    assert stored(server, "basket").items() >= live.items()


def test_two_editors_do_not_overwrite_each_other(visit, server):
    address = "/v1/placements/shared?dataset=purchases"
    server.put(address, json={"k": 6})
    page = visit("placements", model="purchases", name="shared")
    stop_background_loads(page)  # so it hears of no change
    page.get_by_label("Length").fill("4")
    press(page, "Add a rule: explore")
    server.put(address, json={"k": 6, "rules": [CAP]})
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Their change:Added: At most 2 items of one kind")
    assert stored(server, "shared")["revision"] == 2
    press(page, "Combine both")
    press(page, "Save")
    press(page, "Undo")
    combined = stored(server, "shared")
    assert (combined["k"], combined["rules"]) == (4, [CAP, {"type": "explore", "slots": 1}])

    server.put(address, json={"k": 9})
    press(page.get_by_role("dialog"), "Undo")
    expect(page.get_by_role("dialog")).to_contain_text("is at revision 4, not 3")
    assert stored(server, "shared")["k"] == 9


def test_no_other_site_changes_anything(browser, server, site):
    """The server has no keys, and even allows this site to show rows."""
    base, route = server.base_url, f"{server.base_url}/v1/placements/guarded"
    server.put(route, json={"k": 6})
    draft = json.dumps({"k": 1})
    Site.page = f"""<iframe src="{base}/"></iframe><iframe src="{base}/static/index.html"></iframe>
        <form method=post action="{route}/undo" target=sink></form><iframe name=sink></iframe>"""
    page = browser.new_page()
    page.goto(site)
    assert [frame.url for frame in page.frames[1:3]] == ["chrome-error://chromewebdata/"] * 2
    with page.expect_response(f"{route}/undo") as posted:
        page.locator("form").evaluate("form => form.submit()")
    assert posted.value.status == 403
    attempts = """([route, body]) => Promise.allSettled([
        fetch(route, {method: "PUT", body}), fetch(`${route}/undo`, {method: "POST", mode: "no-cors"})])"""
    page.evaluate(attempts, [route, draft])

    with page.context.expect_page() as opening:
        page.evaluate(
            "link => void (window.opened = open(link))", f"{base}/#placements?name=guarded&draft={draft}"
        )
    expect(opening.value.locator("#unsaved")).to_contain_text("Length: 1 item, was 6 items")
    assert page.evaluate("() => opened.closed")  # it has no hold on that window
    assert server.get(route).json()["revision"] == 1
    opening.value.goto(f'{base}/#placements?name=guarded&draft={{"rules":7}}')
    expect(opening.value.get_by_role("main")).to_contain_text("This address cannot be shown")
    page.close()
