"""The Models view, its reports, and the description of the API."""

import pytest
from playwright.sync_api import expect

from tests.page.looking import assert_fit_to_show, assert_fits, contrast

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("screen", ["desktop", "dark phone"])
def test_models_show_their_figures_and_their_reports(visit, home, trained, screen):
    page = visit("models", screen)
    for kind in "purchases", "stars":
        card = page.locator("#versions section").filter(has=page.get_by_role("heading", name=kind))
        figure = card.get_by_text(f"{trained[kind][1].card.report['metrics']['cold']['top_ndcg']:.4f}")
        card.scroll_into_view_if_needed()
        expect(figure).to_be_in_viewport(ratio=1)
        assert ("RMSE" in card.text_content()) == (kind == "stars")
    assert_fit_to_show(page)

    kind = "purchases" if screen == "desktop" else "stars"
    page.get_by_role(
        "link", name=f"Open evaluation {home.reports.find(model=kind)[-1].id}", exact=True
    ).click()
    expect(page.frame_locator("#report").locator("h1")).to_have_text(f"{kind}, version 1, on {kind}")
    page.get_by_role("link", name="All models").press("Enter")
    expect(page.get_by_role("main")).to_be_focused()
    page.go_back()
    expect(page.frame_locator("#report").locator("main")).to_contain_text(f"trained on the dataset {kind}")


def test_the_list_of_reports_is_paged_and_follows_a_job(visit, home, trained):
    report = trained["stars"][1].card.report
    for _ in range(20):
        home.reports.add("evaluation", "stars", report, "stars", 1)
    job = home.reports.queue(home.models.get("stars"), "stars", None, 16)
    page = visit("models")
    rows = page.locator("#reports li")
    expect(rows.first).to_contain_text("queued")
    home.reports.finish(job.id, report)
    expect(rows.first).to_contain_text("Open")
    page.get_by_role("link", name="Older").click()
    expect(rows.locator("small")).to_contain_text(
        [f"evaluation {each.id} on" for each in home.reports.find(offset=20)]
    )


def test_a_report_is_readable_on_a_phone(browser, server):
    page = browser.new_page(viewport={"width": 320, "height": 640})
    page.goto(f"{server.base_url}/v1/evaluations/1/report.html")
    labels = page.locator("svg:visible text")
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        sheet = page.evaluate("() => getComputedStyle(document.body).backgroundColor")
        assert (contrast(sheet, "rgb(0, 0, 0)") < 2) == (scheme == "dark")
        inks = labels.evaluate_all("all => all.map(one => getComputedStyle(one).fill)")
        assert min(contrast(sheet, ink) for ink in inks) > 4.5
    assert_fits(page)
    table = page.locator(".wide").nth(1)
    table.scroll_into_view_if_needed()
    assert table.evaluate("table => (table.scrollLeft = 9999, table.scrollLeft)") > 0
    expect(table.get_by_role("rowheader").first).to_be_in_viewport(ratio=0.99)
    page.close()


def test_the_description_of_the_api_loads_nothing_from_another_host(browser, server):
    page = browser.new_page()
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
    page.close()
