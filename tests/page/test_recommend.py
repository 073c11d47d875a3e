"""The Recommend view, against the library's own answers."""

import re

import pytest
from playwright.sync_api import expect

from recsys_meta.inference.known_users import KnownUsers
from tests.page.looking import assert_fits, contrast, expect_list, hold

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
    ("kind", "size"),
    [
        *((kind, "phone") for kind in ANSWERS),
        *((kind, "desktop") for kind in ("stars", "thumbs", "purchases")),
    ],
)
def test_an_answer_is_given_once_and_taken_back(visit, trained, kind, size):
    page, model, (label, rating, word) = visit(kind, size), trained[kind][1], ANSWERS[kind]
    question, given = page.locator("#questions li").first, []
    for count in (1, 2):
        given.append({"item_id": question.get_attribute("data-id"), "rating": rating})
        question.get_by_role("button", name=label, exact=True).dblclick(delay=60)
        expect_list(page, model.recommend(given))
        expect(question).not_to_have_attribute("data-id", given[-1]["item_id"])
        expect(page.locator("#count")).to_have_text(f"{count} {word}")
    assert_fits(page)
    text = page.locator("#recommend-view").inner_text()
    assert "100%" not in text and bool(re.search(r"\b[Rr]at(e|ing)", text)) == (word == "rated")

    latest = page.locator("#rated li").first
    latest.get_by_role("button", name="Pick" if rating is None else "Remove").dblclick()
    expect_list(page, model.recommend(given[:1]))
    latest.get_by_role("button", pressed=True).click()
    expect(page.locator("#list-heading")).to_have_text("For a newcomer")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_stars_can_be_seen_and_given_by_keyboard(visit, trained, scheme):
    page, given = visit("stars", color_scheme=scheme), {}
    question = page.locator("#questions li").first
    star = question.locator("svg").first.evaluate("star => getComputedStyle(star).stroke")
    assert (
        contrast(star, page.locator("#ask-card").evaluate("card => getComputedStyle(card).backgroundColor"))
        >= 3
    )
    page.get_by_role("searchbox").focus()
    for keys, rating in [("Tab End ArrowLeft Enter", 4), ("ArrowRight ArrowRight Space", 5)]:
        given[item_id := question.get_attribute("data-id")] = rating
        for key in keys.split():
            page.keyboard.press(key)
        expect(question).not_to_have_attribute("data-id", item_id)  # the focus stays in place
    answer = trained["stars"][1].recommend(given, explain=True)
    expect_list(page, answer)
    reasons = [item["reason"] for item in answer]
    assert any(reason["type"] == "history" for reason in reasons)
    expect(page.locator("#recommendations .about small")).to_have_text(
        [f"Because you liked {each['title']}" if "title" in each else each["text"] for each in reasons]
    )


def test_every_field_filters_and_starting_again_clears_all(visit, trained):
    page, model = visit("stars"), trained["stars"][1]
    page.get_by_role("button", name=re.compile("^Skip")).first.click()
    page.get_by_role("button", name="More filters").click()
    page.get_by_label("genres").select_option("Western")
    page.get_by_label("cut").select_option("Short")
    page.get_by_label("year from").fill("1980")
    page.keyboard.press("Enter")
    expect_list(page, model.recommend(where={"genres": ["Western"], "cut": ["Short"], "year": {"min": 1980}}))
    page.get_by_role("searchbox").fill("the")
    expect(page.locator("#questions li")).to_have_count(10)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#questions .title")).to_have_text(list(model.search("the", 20).columns["title"]))

    page.get_by_role("button", name="Start again").click()
    expect_list(page, model.recommend())
    expect(page.locator("#questions .title")).to_have_text(list(model.questions(k=5).columns["title"]))
    page.get_by_label("studio").fill("dio 59")
    expect(page.locator("datalist option")).to_have_attribute("value", "Studio 59")
    page.get_by_label("studio").fill("Studio 59")
    page.keyboard.press("Enter")
    expect_list(page, model.recommend(where={"studio": ["Studio 59"]}))


def test_answers_and_skips_outlast_the_tab(visit):
    page = visit()
    skipped = page.locator("#questions li").first.get_attribute("data-id")
    page.locator("#questions li").nth(1).get_by_role("button", name="5 of 5").click()
    page.get_by_role("button", name=re.compile("^Skip")).first.click()
    other, address = page.context.new_page(), page.url
    page.close()
    other.goto(address)
    expect(other.locator("#count")).to_have_text("1 rated")
    expect(other.locator("#questions li")).to_have_count(5)
    expect(other.locator(f"#questions [data-id='{skipped}']")).to_have_count(0)


def test_an_open_page_follows_the_catalogue_and_shows_titles_as_text(visit, server):
    page = visit("numbers")
    item_id = page.locator("#questions li").last.get_attribute("data-id")
    address = f"/v1/items/{item_id}?model=numbers"
    server.delete(address).raise_for_status()
    expect(page.locator(f"[data-id='{item_id}']")).to_have_count(0)
    server.put(address, json={"title": MARKUP}).raise_for_status()
    page.get_by_role("searchbox").fill("bold")
    expect(page.locator("#questions .title")).to_have_text([MARKUP])
    assert page.locator("main img").count() == 0 and page.title() == "recsys-meta"


@pytest.mark.parametrize(
    ("kind", "user_id", "size"), [("thumbs", "7", "desktop"), ("purchases", "c3", "phone")]
)
def test_a_known_user_has_their_history_and_their_list(visit, trained, kind, user_id, size):
    page, (data, model) = visit(kind, size), trained[kind]
    page.get_by_label("A known user's id").fill(user_id)
    page.keyboard.press("Enter")
    expect_list(page, KnownUsers(model, data).recommend(user_id))
    user = data.users["user_id"].to_pylist().index(user_id)
    expect(page.locator("#history li")).to_have_count(data.ratings["user"].to_pylist().count(user))
    assert_fits(page)
    page.get_by_role("button", name="Back to me").click()
    expect_list(page, model.recommend())


def test_a_late_reply_is_dropped_and_a_failure_can_be_retried(visit, trained):
    page, model = visit("stars", "phone"), trained["stars"][1]
    page.evaluate("() => Object.defineProperty(document, 'hidden', {value: true})")  # no background loads
    held = hold(page, "**/recommendations")
    page.get_by_label("genres").select_option("Western")
    expect(page.locator("#list-card")).to_have_attribute("aria-busy", "true")
    page.get_by_label("genres").select_option("Horror")
    expect_list(page, model.recommend(where={"genres": ["Horror"]}))
    held[0].continue_()
    page.wait_for_timeout(200)
    expect_list(page, model.recommend(where={"genres": ["Horror"]}))

    page.route("**/recommendations", lambda route: route.abort(), times=1)
    page.get_by_label("genres").select_option("Comedy")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    expect(page.locator("#recommendations")).to_be_hidden()
    page.get_by_role("button", name="Try again").click()
    expect_list(page, model.recommend(where={"genres": ["Comedy"]}))
    expect(page.get_by_role("alert")).to_be_hidden()
