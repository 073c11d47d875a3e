"""The Recommend view, against the library's own answers."""

import re

import pytest
from playwright.sync_api import expect

from recsys_meta.data.generated_shop import generate_shop
from recsys_meta.inference.known_users import KnownUsers
from tests.page.looking import (
    assert_fit_to_show,
    assert_fits,
    contrast,
    expect_list,
    hold,
    pick,
    press,
    stop_background_loads,
)

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="document.title=1"><b>Bold</b>'
# The button to press, the rating that it gives, and the count's word.
ANSWERS = {
    "stars": ("0 of 5", 0, "rated"),
    "numbers": ("10 of 10", 10, "rated"),
    "halves": ("4.5 of 5", 4.5, "rated"),
    "thumbs": ("Thumbs up", 1, "answered"),
    "purchases": ("Pick", None, "picked"),
}


@pytest.mark.parametrize(
    ("kind", "screen"),
    [*((kind, "phone") for kind in ANSWERS), ("stars", "dark desktop"), ("purchases", "desktop")],
)
def test_an_answer_is_given_once_and_taken_back(visit, trained, kind, screen):
    page, model, (label, rating, word) = visit(screen=screen, model=kind), trained[kind][1], ANSWERS[kind]
    question, given = page.locator("#questions li").first, []
    button = question.get_by_role("button", name=label, exact=True)
    assert button.bounding_box()["width"] >= 24
    for count in (1, 2):
        given.append({"item_id": question.get_attribute("data-id"), "rating": rating})
        button.dblclick(delay=60)
        expect_list(page, model.recommend(given))
        expect(question).not_to_have_attribute("data-id", given[-1]["item_id"])
        expect(page.locator("#count")).to_have_text(f"{count} {word}")
    (assert_fit_to_show if kind in ("stars", "purchases") else assert_fits)(page)
    text = page.get_by_role("main").inner_text()
    assert "100%" not in text and bool(re.search(r"\b[Rr]at(e|ing)", text)) == (word == "rated")

    latest = page.locator("#rated li").first
    latest.get_by_role("button", name="Pick" if rating is None else "Remove").dblclick()
    expect_list(page, model.recommend(given[:1]))
    latest.get_by_role("button", pressed=True).click()
    expect(page.locator("#list h2")).to_have_text("For a newcomer")


def test_stars_can_be_seen_and_given_by_keyboard(visit, trained):
    page, given = visit(model="stars"), {}
    question = page.locator("#questions li").first
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        star = question.locator("svg").first.evaluate("star => getComputedStyle(star).stroke")
        card = page.locator("#questions").evaluate("card => getComputedStyle(card).backgroundColor")
        assert contrast(star, card) >= 3
    page.get_by_role("searchbox").focus()
    for keys, rating in [("Tab End ArrowLeft Enter Enter", 4), ("Enter Tab End Space", 5)]:
        given[item_id := question.get_attribute("data-id")] = rating
        for key in keys.split():  # a second Enter rates nothing, before the next question has come or after
            page.keyboard.press(key)
        expect(question).not_to_have_attribute("data-id", item_id)
        expect(question).to_be_focused()
    answer = trained["stars"][1].recommend(given, explain=True)
    expect_list(page, answer)
    reasons = [item["reason"] for item in answer]
    assert any(reason["type"] == "history" for reason in reasons)
    expect(page.locator("#list .reason")).to_have_text(
        [f"Because you liked {each['title']}" if "title" in each else each["text"] for each in reasons]
    )
    page.locator("#list .reason").first.press("Enter")
    expect(page.locator("#list .why p").first).to_contain_text(f"by {answer[0]['because'][0]['title']}")
    page.get_by_role("button", name="Start again").press("Enter")
    expect(page.get_by_role("main")).to_be_focused()


def test_filters_apply_as_they_are_typed_and_the_address_holds_all(visit, browser, trained):
    page, model = visit(model="stars"), trained["stars"][1]
    skipped = page.locator("#questions li").first.get_attribute("data-id")
    page.get_by_role("button", name=re.compile("^Skip")).first.click()
    pick(page, "Add a filter", "studio")
    page.get_by_label("studio is or is not").select_option("is not")
    pick(page, "Choose studio", "dio 59")
    pick(page, "Add a filter", "year")
    year = page.get_by_label("year from")
    year.fill("19-85")
    expect(page.get_by_role("alert")).to_have_text("Not a number")
    year.fill("1234567")
    assert year.evaluate("input => input.scrollWidth <= input.clientWidth")
    year.fill("1985")
    where = {"studio": {"not": ["Studio 59"]}, "year": {"min": 1985}}
    expect_list(page, first := model.recommend(where=where))
    press(page.locator("#list li").first, "5 of 5")
    expect_list(page, second := model.recommend({first[0]["item_id"]: 5}, where=where))

    page.get_by_text("Fields").click()
    page.get_by_label("Cut").check()
    colleague = browser.new_page()
    colleague.goto(page.url)
    expect_list(colleague, second)
    top = model.item(second[0]["item_id"])
    expect(colleague.locator("#list .facts").first).to_contain_text(
        f"{top['fields']['cut']} · id {top['item_id']}"
    )
    colleague.close()

    page.goto(f"{page.url.partition('#')[0]}?later")  # the browser remembers the answers
    expect(page.locator("#count")).to_have_text("1 rated")
    expect(page.locator("#questions li")).to_have_count(5)
    expect(page.locator(f"#questions [data-id='{skipped}']")).to_have_count(0)
    page.get_by_role("searchbox").fill("the")
    press(page, "Show more")
    expect_list(page, model.search("the", 20), "#questions")
    press(page, "Start again")
    expect_list(page, model.recommend())
    expect_list(page, model.questions(k=5), "#questions")


def test_a_page_follows_the_catalogue_shows_titles_as_text_and_owns_up_to_ease(visit, server):
    page = visit(model="numbers")
    item_id = page.locator("#questions li").last.get_attribute("data-id")
    address = f"/v1/items/{item_id}?model=numbers"
    server.delete(address)
    expect(page.locator(f"[data-id='{item_id}']")).to_have_count(0)
    server.put(address, json={"title": MARKUP, "image": f"{server.base_url}/v1/users/7/recommendations"})
    page.get_by_role("searchbox").fill("bold")
    expect(page.locator("#questions .title")).to_have_text([MARKUP])
    expect(page.locator("#questions .picture")).to_be_empty()  # it would be a call of the API
    assert page.locator("main img").count() == 0 and page.title() == "Recommend · recsys-meta"
    press(page.locator("#questions"), "0 of 10")
    expect(page.locator("#list")).to_contain_text("Your low ratings do not change this list. The method ease")


@pytest.mark.parametrize(("kind", "screen"), [("thumbs", "desktop"), ("purchases", "phone")])
def test_a_known_user_has_their_whole_history_and_their_list(visit, trained, kind, screen):
    page, (data, model) = visit(screen=screen, model=kind), trained[kind]
    counts = data.ratings["user"].to_pandas().value_counts()
    user_id, total = data.users["user_id"][counts.index[0]].as_py(), counts.iloc[0]
    page.get_by_label("A user's id").fill(user_id)
    page.keyboard.press("Enter")
    expect_list(page, own := KnownUsers(model, data).recommend(user_id))
    page.get_by_role("link", name="Older").click()
    expect(page.locator("#history")).to_contain_text(f"26 to 50 of {total} events")
    assert_fit_to_show(page)
    press(page, "Back to me")
    expect_list(page, model.recommend())
    page.go_back()
    expect_list(page, own)


def test_a_return_shows_its_quantity(visit):
    orders = generate_shop(200)[0].to_pandas()
    user_id = orders.groupby("user_id").last().query("event == 'return'").index[0]
    deeds = visit(model="purchases", user=user_id).locator("#history .badge")
    expect(deeds).to_contain_text(["2 returned", "purchase \N{MULTIPLICATION SIGN} 3"])


def test_a_late_reply_is_dropped_and_a_failure_can_be_retried(visit, trained):
    page, model = visit(screen="phone", model="stars"), trained["stars"][1]
    stop_background_loads(page)
    pick(page, "Add a filter", "genres")
    held = hold(page, "**/recommendations")
    with page.expect_request("**/recommendations"):
        pick(page, "Choose genres", "Western")
    expect(page.locator("#list .loaded")).to_have_attribute("aria-busy", "true")
    pick(page, "Choose genres", "Horror")
    expect_list(page, both := model.recommend(where={"genres": ["Western", "Horror"]}))
    held[0].continue_()
    page.wait_for_timeout(200)
    expect_list(page, both)

    page.route("**/recommendations", lambda route: route.abort(), times=1)
    press(page, "Remove Western")
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    expect(page.locator("#list li")).to_have_count(0)
    press(page, "Try again")
    expect_list(page, model.recommend(where={"genres": ["Horror"]}))
    expect(page.get_by_role("alert")).to_be_hidden()
