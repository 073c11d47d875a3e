"""The Results, Experiments and Activity views, against events whose sums are known."""

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from recsys_store.renewals import Outcome
from recsys_store.tables import StoredEvent
from tests.page.looking import assert_fit_to_show, confirm, everywhere, press

pytestmark = pytest.mark.slow

USERS, PRICE = 120, 12.5


@pytest.fixture(scope="module")
def traffic(server, trained):
    """By dataset: the titles that `front` pins, of which the last is new, and the size of the arm `bold`.

    All users see the row. Those of that arm click the first item and, in the shop, buy it. One user in five
    clicks the last. The experiment goes on in the shop, and is stopped on the films.
    """
    found = {}
    for kind in "purchases", "stars":
        query, new = f"?dataset={kind}", {"item_id": "fresh", "title": "Fresh"}
        server.put(f"/v1/items{query}", json={"items": [new]})
        items = [*trained[kind][1].search(k=2), new]
        pins = [
            {"type": "pin", "item_id": each["item_id"], "position": at} for at, each in enumerate(items, 1)
        ]
        server.put(f"/v1/placements/front{query}", json={"k": 3, "rules": pins})
        server.put(f"/v1/placements/bold{query}", json={"k": 3, "rules": pins, "diversity": 0.5})
        arms = [{"name": name, "placement": name} for name in ("front", "bold")]
        server.post("/v1/experiments", json={"name": kind, "model": kind, "arms": arms})
        events, bold, front = [], 0, {"placements": ["front"], "dataset": kind}
        for user in range(USERS):
            asked = {"user_id": f"u{user}"}
            [row] = server.post("/v1/lists", json=asked | front).json()["lists"]
            seen = first, _, last = [
                asked | {"item_id": each["item_id"], "list_id": row["list_id"]} for each in items
            ]
            events += [each | {"event": "impression"} for each in seen]
            if user % 5 == 0:
                events.append(last | {"event": "click"})
            if row["experiment"]["arm"] == "bold":
                bold += 1
                events.append(first | {"event": "click"})
                if kind == "purchases":
                    events.append(first | {"event": "purchase", "revenue": PRICE})
        server.post(f"/v1/events{query}", json={"events": events})
        found[kind] = [each["title"] for each in items], bold
    server.post("/v1/experiments/stars/stop")
    yield found
    for kind in found:
        server.delete(f"/v1/items/fresh?dataset={kind}")


def card_of(page, name):
    return page.locator("section").filter(has=page.get_by_role("heading", name=name))


@everywhere
def test_a_manager_reads_results_experiments_and_activity(visit, traffic, trained, kind, screen):
    page, ((first, ignored, new), bold) = visit("results", screen, model=kind), traffic[kind]
    clicks, impressions = bold + USERS // 5, 3 * USERS
    page.get_by_label("Period").select_option("7")
    page.get_by_role("link", name="front").click()
    sales = [f"{bold}", f"{bold * PRICE:.2f}"] if kind == "purchases" else []
    expect(page.locator(".tiles b")).to_have_text([f"{impressions}", f"{clicks / impressions:.1%}", *sales])
    days = page.get_by_role("img", name="Impressions by day").locator("[data-note]")
    expect(days).to_have_count(7)
    expect(page.locator("#best .title")).to_have_text([first])
    expect(page.locator("#worst .title")).to_have_text([ignored, new])  # which has clicks, but too few
    expect(page.locator("#new-items")).to_contain_text(f"New20.0%{USERS // 5} clicks in {USERS}")
    assert_fit_to_show(page)

    page.get_by_role("link", name="Experiments").click()
    experiment = card_of(page, f"{kind} {'running' if kind == 'purchases' else 'stopped'}")
    expect(experiment).to_contain_text("“bold” beats “front” in the share of users with any")
    expect(experiment).to_contain_text(
        "Stop the experiment, and give" if kind == "purchases" else "Next: Give all"
    )
    expect(experiment.locator("tbody tr").last).to_contain_text(f"The placement bold · {bold} users100.0%")
    assert_fit_to_show(page)

    page.get_by_role("link", name="Activity").click()
    expect(page.locator("#attention")).to_contain_text("The experiment purchases can be stopped")
    expect(page.locator("#trending li").first).to_contain_text(first)
    expect(page.locator("#trending .figure").first).to_have_text(f"{bold} from 0")
    expect(page.locator(".tiles")).to_contain_text(f"{clicks + (bold if sales else 0)}in the last hour")
    expect(page.locator("#items .title").first).to_have_text("Fresh")
    backtest = trained[kind][1].card.report["backtest"]
    expect(page.locator("#backtest")).to_contain_text(
        f"trending{backtest['baselines']['trending']['live']:.3f}"
    )
    assert_fit_to_show(page)
    page.go_back()
    page.go_back()
    expect(days).to_have_count(7)


def test_a_winner_is_put_live_and_an_experiment_is_started_and_stopped(visit, server, traffic):
    page = visit("experiments", model="thumbs")
    page.get_by_role("link", name="Review it in front").click()
    expect(page.locator("#unsaved")).to_contain_text("Variety: 0.5, was 0")
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("front live")
    assert server.get("/v1/placements/front?dataset=stars").json()["diversity"] == 0.5

    page.get_by_role("link", name="Experiments").click()
    press(page, "New experiment")
    page.get_by_label("Name").fill("ours")
    confirm(page, "Start")
    expect(card_of(page, "ours running")).to_contain_text("No user has entered it")
    for user in range(20):
        server.get(f"/v1/users/v{user}/recommendations?model=stars")
    page.goto(f"{server.base_url}/#recommend?model=stars&user=7")  # a look enters nobody
    expect(page.locator("#list h2")).to_have_text("Recommended for 7")
    page.go_back()
    press(page, "Stop ours")
    confirm(page, "Stop")
    expect(card_of(page, "ours stopped")).to_contain_text("No clear difference after 20 users")


def test_activity_says_what_needs_a_person(visit, server, home):
    query = "?dataset=halves"
    server.post(f"/v1/events{query}", json={"events": [{"user_id": "ann", "item_id": "5", "rating": 5}]})
    with home.database.session() as session:
        earlier = StoredEvent.received_at - 42 * 3_600
        session.execute(update(StoredEvent).filter_by(dataset="halves").values(received_at=earlier))
    server.patch(f"/v1/items/5{query}", json={"in_stock": True})
    server.put(f"/v1/placements/stocked{query}", json={"where": {"in_stock": True}})
    server.delete(f"/v1/catalogue/attributes/in_stock{query}")
    home.renewals.take_now("halves", force=False).end(
        Outcome(status="held back", reasons=["half the users are gone"])
    )

    page = visit("activity", model="halves")
    for words in (
        "The last event came 42 hours ago",
        "The placement stocked no longer fits the catalogue",
        "held back: half the users are gone",
    ):
        expect(page.locator("#attention")).to_contain_text(words)
    expect(page.locator(".tiles")).to_contain_text("Last renewal")
    expect(page.locator("#renewal li")).to_contain_text(["held back"])
    page.get_by_label("Period").select_option("week")
    page.reload()
    expect(page.locator(".tiles")).to_contain_text("in the last week")
    page.get_by_role("link", name="Mend it").click()
    press(page, "Remove the condition on in stock")
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("stocked live")
    assert server.get(f"/v1/placements/stocked{query}").json()["warnings"] == []
