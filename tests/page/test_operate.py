"""The Activity and Models views, and the description of the API."""

import pytest
from playwright.sync_api import expect

from tests.page.looking import assert_fits, contrast, hold


def test_activity_shows_events_trends_the_backtest_and_an_experiment(visit, server, trained):
    page, model = visit("stars", path="#activity"), trained["stars"][1]
    expect(page.locator("#experiments")).to_contain_text("None is running")
    arms = [{"name": "old", "model": "stars"}, {"name": "new", "model": "stars", "version": 1}]
    server.post("/v1/experiments", json={"name": "spring", "arms": arms}).raise_for_status()
    for user in range(40):
        server.get(f"/v1/users/u{user}/recommendations").raise_for_status()
    events = [{"user_id": f"u{user}", "item_id": "9", "rating": 5} for user in range(12)]
    server.post("/v1/events", json={"events": events}).raise_for_status()

    expect(page.locator("#trending li")).to_have_text([f"{model.item('9')['title']}12 from 0"])
    expect(page.locator("#tiles")).to_contain_text("12in the last hour")
    expect(page.locator(".columns [title$=': 12 events']")).to_be_visible()
    backtest = model.card.report["backtest"]
    for name, figures in {"mf": backtest["ndcg"], **backtest["baselines"]}.items():
        expect(page.locator("#backtest")).to_contain_text(f"{name}{figures['visitor']:.3f}")
    arms = server.get("/v1/experiments/spring").json()["result"]["arms"]
    expect(page.locator(".arm")).to_contain_text(
        [f"{a['rate']['low']:.1%} to {a['rate']['high']:.1%}" for a in arms]
    )
    page.set_viewport_size({"width": 320, "height": 640})
    assert_fits(page)

    page.get_by_role("link", name="Recommend").click()
    page.get_by_label("A known user's id").fill("7")
    page.keyboard.press("Enter")
    expect(page.locator("#list-heading")).to_have_text("Recommended for user 7")
    assert (
        sum(arm["users"] for arm in server.post("/v1/experiments/spring/stop").json()["result"]["arms"]) == 40
    )


def test_the_list_of_reports_stays_whole_and_follows_a_job(visit, home, trained):
    report = trained["stars"][1].card.report
    for _ in range(45):
        home.reports.add("evaluation", "stars", report, "stars", 1)
    page, rows = visit(path="#models"), "#reports li"
    page.get_by_role("button", name="Show older").dblclick()
    expect(page.locator(rows)).to_have_count(40)
    job = home.reports.queue(home.models.get("stars"), "stars", None, 16)
    page.get_by_role("button", name="Show older").click()
    expect(page.locator(rows)).to_contain_text([f"evaluation {each.id} on" for each in home.reports.find()])
    expect(page.locator(rows)).to_have_count(home.reports.count())
    expect(page.locator(rows).first).to_contain_text("queued")
    home.reports.finish(job.id, report)
    expect(page.locator(rows).first).to_contain_text("done")

    held = hold(page, "**/report.html")
    page.get_by_role("button", name="Open evaluation 1", exact=True).click()
    page.get_by_role("button", name="Open evaluation 2", exact=True).click()
    expect(page.frame_locator("#report").locator("h1")).to_have_text("thumbs, version 1, on thumbs")
    held[0].continue_()
    page.wait_for_timeout(500)
    expect(page.frame_locator("#report").locator("main")).to_contain_text(
        "The method mf, trained on the dataset thumbs"
    )


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_report_is_readable_on_a_phone(visit, scheme):
    page = visit(size="phone", path="v1/evaluations/1/report.html", color_scheme=scheme)
    sheet = page.evaluate("() => getComputedStyle(document.body).backgroundColor")
    assert (contrast(sheet, "rgb(0, 0, 0)") < 2) == (scheme == "dark")
    labels = page.locator("svg:visible text")
    assert all(
        contrast(sheet, ink) > 4.5
        for ink in labels.evaluate_all("all => all.map(one => getComputedStyle(one).fill)")
    )
    assert_fits(page)
    table = page.locator(".wide").nth(1)
    table.scroll_into_view_if_needed()
    assert table.evaluate("table => (table.scrollLeft = 9999, table.scrollLeft)") > 0
    expect(table.get_by_role("rowheader").first).to_be_in_viewport(ratio=0.99)


def test_the_description_of_the_api_loads_nothing_from_another_host(visit, server):
    page = visit(path="healthz").context.new_page()  # the first tab may yet complain that it has no icon
    others, complaints = [], []
    page.route(
        lambda url: not url.startswith(str(server.base_url)),
        lambda route: (others.append(route), route.abort()),
    )
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.goto(f"{server.base_url}/docs")
    page.get_by_text("/v1/recommendations", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"personalized": true')
    assert others == complaints == []
