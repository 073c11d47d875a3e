"""The web page, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import needs, serving

MARKUP = '<img src=x onerror="document.title=1"><b>Bold</b>'

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = needs(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def titles(page, list_id):
    return page.locator(f"#{list_id} .title").all_text_contents()


def test_rating_ten_items_by_keyboard_changes_the_list(browser, home, personal):
    home.items.put("films", "markup", {"title": MARKUP})
    with serving(home) as server, browser.new_page() as page:
        requests, faults = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(str(server.base_url))
        expect(page.locator("#list-heading")).to_have_text("For a newcomer")
        before, ratings = titles(page, "recommendations"), {}

        question = page.locator("#questions li").first
        question.get_by_role("button", name="5 of 5").focus()
        for _ in range(10):
            ratings[item_id := question.get_attribute("data-id")] = 5
            page.keyboard.press("Enter")  # the focus stays in place, on the next question
            expect(question).not_to_have_attribute("data-id", item_id)
        expected = home.items.apply(personal).recommend(ratings).columns["title"]
        expect(page.locator("#recommendations .title")).to_have_text(expected)
        assert len(ratings) == 10 and expected != before
        expect(page.locator("#recommendations li").first).to_contain_text("Because you liked")

        page.get_by_label("genres").select_option("western")
        westerns = home.items.apply(personal).recommend(ratings, where={"genres": ["Western"]})
        expect(page.locator("#recommendations .title")).to_have_text(westerns.columns["title"])

        page.get_by_role("searchbox").fill("bold")
        expect(page.locator("#questions .title")).to_have_text([MARKUP])
        question.get_by_role("button", name="1 of 5").click()
        page.reload()
        expect(page.locator("#count")).to_have_text("11 rated")
        assert titles(page, "rated")[0] == MARKUP
        assert page.locator("main img").count() == 0 and page.title() == "recsys-meta"

        page.set_viewport_size({"width": 360, "height": 700})
        expect(page.locator("#peek")).to_be_visible()
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
        assert not faults and all(url.startswith(str(server.base_url)) for url in requests)


def test_the_page_asks_for_keys_and_shows_models_and_reports(browser, home):
    keys = {"RECSYS_PUBLIC_KEY": "public-word", "RECSYS_API_KEY": "api-word"}
    with serving(home, **keys) as server, browser.new_page() as page:

        def give(key, reason):
            expect(page.get_by_role("dialog")).to_contain_text(reason)
            page.locator("#key").fill(key)
            page.keyboard.press("Enter")

        page.goto(str(server.base_url))
        give("wrong-word", "needs a key")
        give("public-word", "not accepted")
        expect(page.locator("#recommendations li")).to_have_count(10)
        page.get_by_role("link", name="Models").click()
        give("api-word", "RECSYS_API_KEY")
        expect(page.locator("#versions tr")).to_contain_text(["2 live", "popular"])
        page.get_by_role("button", name="Open").first.click()
        expect(page.frame_locator("#report").locator("h1")).to_contain_text("main, version 2")


def test_the_description_of_the_api_loads_nothing_from_another_host(browser, home):
    with serving(home) as server, browser.new_page() as page:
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
