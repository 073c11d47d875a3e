"""A shop's pages on another origin, its back end, and one real server with keys."""

from contextlib import ExitStack

import httpx2
import pytest
from aiopenapi3 import OpenAPI
from playwright.sync_api import expect

from recsys_store.home import Home
from tests.api.shops import ITEMS, shop_data  # noqa: F401
from tests.page.looking import Site
from tests.servers import eventually, free_port, serving

pytestmark = pytest.mark.slow

KEYS = {"RECSYS_PUBLIC_KEY": "public-word", "RECSYS_API_KEY": "api-word", "RECSYS_ADMIN_KEY": "admin-word"}
FIGURES = "impressions", "clicks", "orders", "revenue"
MARKUP = "<img src=x onerror=alert(1)> & Co"
CONSENT = "<script>(window.recsys ||= []).push({consent: true})</script>"
FAR_BELOW = '<div style="height: 3000px"></div>'


@pytest.fixture(scope="module")
def back_end(tmp_path_factory, shop_data, site):  # noqa: F811
    home = Home(tmp_path_factory.mktemp("home"))
    home.datasets.publish(shop_data[0], "shop")
    home.models.publish(shop_data[1], "main")
    with serving(home, RECSYS_ALLOWED_ORIGINS=site, **KEYS) as server:
        server.headers["Authorization"] = "Bearer admin-word"
        items = [
            {
                "item_id": each,
                "title": f"{each} {MARKUP}",
                "url": f"/item/{each}",
                "image": "/x.png",
                "price": 7,
            }
            for each in ITEMS
        ]
        server.patch("/v1/items", json={"items": items}).raise_for_status()
        server.put("/v1/catalogue/public", json={"fields": ["price"]}).raise_for_status()
        for name in "top", "bottom", "other":
            server.put(f"/v1/placements/{name}", json={"k": 3}).raise_for_status()
        yield server


@pytest.fixture
def shop(browser, site, back_end):
    """Opens a page with this body in a new profile. Its `calls` are its requests to the API."""
    faults = []
    with ExitStack() as stack:

        def open_page(body, server=back_end.base_url, routes=None):
            script = f'<script async src="{server}/recsys.js" data-key="public-word"></script>'
            Site.page = f"<!doctype html>{script}{body}"
            context = stack.enter_context(browser.new_context())
            context.on("weberror", lambda fault: faults.append(fault.error))
            context.on("dialog", lambda dialog: faults.append(dialog.message))
            page = context.new_page()
            page.calls = []
            context.on("request", lambda request: "/v1/" in request.url and page.calls.append(request))
            for pattern, answer in (routes or {}).items():
                page.route(pattern, answer)
            page.goto(site)
            return page

        yield open_page
    assert not faults


def earned(back_end, placement):
    report = back_end.get(f"/v1/placements/{placement}/report").json()
    return tuple(report[name] for name in FIGURES)


def shown(page, placement):
    items = page.locator(f"[placement={placement}][state=ready] li")
    items.first.wait_for()
    return items.evaluate_all("items => items.map(item => item.dataset.itemId)")


def user_id(page, other_than=None):
    return page.wait_for_function(
        "old => recsys.userId !== old && recsys.userId", arg=other_than
    ).json_value()


def kept(page):
    return page.evaluate("[localStorage.length, sessionStorage.length, document.cookie]")


def paths(page):
    return [call.url.partition("/v1/")[2] for call in page.calls]


def test_a_visitor_sees_clicks_logs_in_and_buys(shop, back_end, site):
    rows = f"""<recsys-list placement="top" heading="For you"></recsys-list>
        {FAR_BELOW}<recsys-list placement="bottom"></recsys-list>"""
    page = shop(CONSENT + rows)
    top, visitor = shown(page, "top"), user_id(page)
    assert len({*top, *shown(page, "bottom")}) == 6 and paths(page).count("lists") == 1
    links = page.get_by_role("list", name="For you").get_by_role("link")
    expect(links).to_have_text([f"{item_id} {MARKUP}" for item_id in top])
    eventually(lambda: earned(back_end, "top")[0], seconds=20)
    for offset in 1_000, 0:  # out of view and back
        page.evaluate("y => { scrollTo(0, y); return new Promise(done => setTimeout(done, 100)) }", offset)
    page.wait_for_timeout(600)
    links.nth(1).click()
    expect(page).to_have_url(f"{site}/item/{top[1]}")
    eventually(lambda: earned(back_end, "top")[1], seconds=20)

    token = back_end.post("/v1/users/ann/token").json()["token"]
    Site.page = Site.page.replace(rows, '<recsys-list placement="recent"></recsys-list>')
    page.goto(f"{site}/login")
    assert user_id(page) == visitor
    page.evaluate("customer => recsys.push({customer})", token)
    assert shown(page, "recent") == [top[1]] and user_id(page) == "ann"
    order = {"user_id": "ann", "item_id": top[1], "event": "purchase", "order_id": "A1", "revenue": 19.5}
    back_end.post("/v1/events?wait=true", json={"events": [order]}).raise_for_status()
    assert earned(back_end, "top") == (3, 1, 1, 19.5) and earned(back_end, "bottom") == (0, 0, 0, 0)

    page.evaluate("recsys.push({customer: null})")
    assert user_id(page, other_than="ann") != visitor and token not in page.evaluate(
        "JSON.stringify(localStorage)"
    )
    expect(page.locator("recsys-list")).to_have_attribute("state", "empty")


def test_nothing_personal_is_kept_or_sent_without_consent(shop, back_end):
    token = back_end.post("/v1/users/bob/token").json()["token"]
    commands = f'<script>(window.recsys ||= []).push({{customer: "{token}"}}, {{itemId: "p9"}})</script>'
    page = shop(commands + '<recsys-list placement="other" onclick="return false"></recsys-list>')
    shown(page, "other")
    page.get_by_role("link").first.click()
    page.wait_for_timeout(1_200)  # by when it would have reported all
    [call] = page.calls
    assert paths(page) == ["lists"] and kept(page) == [0, 0, ""] and "p9" not in call.post_data
    assert not [name for name in call.all_headers() if "token" in name or name == "cookie"]

    page.evaluate("recsys.push({consent: true})")
    assert user_id(page) == "bob" and shown(page, "other")
    assert [each["item_id"] for each in back_end.get("/v1/users/bob/events").json()["events"]] == ["p9"]

    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    shown(other_tab, "other")
    other_tab.evaluate("recsys.push({consent: false})")
    page.wait_for_function("!recsys.userId")
    page.calls.clear()
    shown(page, "other")
    page.evaluate("recsys.push({itemId: 'p8'})")
    page.get_by_role("link").first.click()
    page.wait_for_timeout(1_200)
    assert set(paths(page)) <= {"lists"} and kept(page) == [0, 0, ""]


def test_a_template_takes_text_and_only_safe_addresses(shop):
    def with_scripts(route):
        content = route.fetch().json()
        content["lists"][0]["items"][0] |= {"url": " java\tscript:alert(1)", "image": "data:,"}
        route.fulfill(json=content, headers={"Access-Control-Allow-Origin": "*"})

    template = (
        '<a data-field="url"><img data-field="image"><b data-field="title"></b></a><i data-field="price"></i>'
    )
    body = f'<recsys-list placement="other" item-id="p0"><template>{template}</template>Wait</recsys-list>'
    page = shop(body, routes={"**/v1/lists": with_scripts})
    assert shown(page, "other") == ["p1", "p2", "p3"]
    expect(page.locator("li")).to_have_text([f"p{number} {MARKUP}7" for number in (1, 2, 3)])
    assert page.locator("a").evaluate_all("links => links.map(link => link.pathname)") == [
        "",
        "/item/p2",
        "/item/p3",
    ]
    assert page.locator("img").count() == 2 and "Wait" not in page.inner_text("body")


def test_a_token_that_is_no_longer_good_gives_way_to_a_new_visitor(shop, back_end):
    token = back_end.post("/v1/users/eve/token").json()["token"]
    commands = f'<script>(window.recsys ||= []).push({{consent: true, customer: "{token[:-8]}"}})</script>'
    page = shop(commands + '<recsys-list placement="other"></recsys-list>')
    assert shown(page, "other") and user_id(page).startswith("recsys-visitor-")


@pytest.mark.parametrize("fault", ["dead", "failing", "slow"])
def test_a_server_that_does_not_answer_harms_nothing(shop, back_end, fault):
    server = f"http://127.0.0.1:{free_port()}" if fault == "dead" else back_end.base_url
    held = []
    routes = {"**/v1/**": held.append if fault == "slow" else lambda route: route.abort()}
    body = '<recsys-list heading="For you"><a href="/item/sale">Our sale</a></recsys-list>'
    page = shop(
        f"{CONSENT}{body}<script>recsys.push({{itemId: 1}}); document.write('Done')</script>", server, routes
    )
    if fault == "failing":
        expect(page.locator("recsys-list")).to_have_attribute("state", "failed")
    assert page.text_content("recsys-list") == "Our sale" and page.inner_text("body").endswith("Done")
    page.get_by_role("link").click()
    expect(page.get_by_role("heading")).to_have_text("An item")
    for route in held:
        route.abort()


def test_a_client_that_is_generated_from_the_description_closes_the_loop(back_end):
    """It checks each request and reply against the description."""

    def session(**options) -> httpx2.Client:
        return httpx2.Client(**options, trust_env=False)

    api = OpenAPI.load_sync(f"{back_end.base_url}/openapi.json", session)
    api.authenticate(key="admin-word")
    name = {"name": "generated"}
    rules = [{"type": "pin", "item_id": "p7", "position": 1}]
    assert api._.put_placement(parameters=name, data={"k": 2, "rules": rules}).k == 2
    token = api._.sign_customer_token(parameters={"user_id": "cy"}, data={"seconds": 60}).token

    api.authenticate(key="public-word", customer=token)
    [row] = api._.make_lists(data={"placements": ["generated"]}).lists
    assert [(item.item_id, item.url) for item in row.items] == [("p7", "/item/p7"), ("p0", "/item/p0")]
    own = {"user_id": "cy", "item_id": "p7"}
    events = [own | {"event": kind, "list_id": row.list_id} for kind in ("impression", "click")]
    assert api._.post_events(data={"events": events}).stored == 2

    api.authenticate(key="api-word", customer=None)
    order = own | {"event": "purchase", "order_id": "B2", "revenue": 8.25}
    api._.post_events(parameters={"wait": True}, data={"events": [order]})
    report = api._.read_placement_report(parameters=name)
    assert [getattr(report, figure) for figure in ("lists", *FIGURES)] == [1, 1, 1, 1, 8.25]
