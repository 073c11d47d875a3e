"""One Chromium, and one server with a model for each kind of feedback."""

import shutil
import threading
from http.server import ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from recsys_meta import Dataset, train
from recsys_meta.data.generated_shop import generate_shop
from recsys_store.home import Home
from tests.page.looking import Site
from tests.servers import needs, serving

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 320, "height": 640}}

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def trained(frames):
    """Datasets and their models, by kind of feedback."""
    ratings, items = frames.ratings.to_pandas(), frames.items.to_pandas()
    items = items.assign(studio=[f"Studio {at % 60}" for at in items.index], cut=["Long", "Short"] * 75)
    stars, odd = ratings.rating, ratings.index % 2
    scales = {
        "stars": stars - (stars == 1) * odd,
        "thumbs": (stars > 3) * 1,
        "halves": stars - odd / 2,
        "numbers": 2.5 * stars // 1 - 2 + (stars < 5) * odd,
    }
    datasets = {
        kind: Dataset.from_frames(ratings.assign(rating=given), items=items, name=kind)
        for kind, given in scales.items()
    }
    orders, products = (table.to_pandas() for table in generate_shop(200))
    orders["quantity"] = orders.event.map({"purchase": 3, "return": -2})
    datasets["purchases"] = Dataset.from_frames(orders, products, name="purchases")
    return {
        kind: (data, train(data, "ease" if kind in ("purchases", "numbers") else "mf", refit=False))
        for kind, data in datasets.items()
    }


@pytest.fixture(scope="session")
def home(tmp_path_factory, trained):
    home = Home(tmp_path_factory.mktemp("home"))
    for kind, (data, model) in trained.items():
        home.datasets.publish(data, kind)
        home.models.publish(model, kind)
    return home


@pytest.fixture(scope="session")
def site():
    """The origin of a shop, whose pages a test gives in `Site.page`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://localhost:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="session")
def server(home, site, trained):
    """Without keys. A refusal raises. The shop's items have pictures on its site."""
    with serving(home, RECSYS_ALLOWED_ORIGINS=site) as server:
        server.event_hooks["response"] = [lambda reply: reply.raise_for_status()]
        ids = trained["purchases"][0].items["item_id"].to_pylist()
        pictures = [{"item_id": each, "image": f"/{each}.svg"} for each in ids]
        server.patch("/v1/items?dataset=purchases", json={"items": pictures})
        yield server


@pytest.fixture(scope="package")
def browser():
    """Playwright holds the thread's event loop, which other packages' tests need."""
    chromium = needs(shutil.which("chromium-headless-shell") or shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="package")
def profile(browser):
    """A new one for each test would cost as much as the test."""
    return browser.new_context(reduced_motion="reduce")


@pytest.fixture
def visit(profile, server, site):
    """Opens a view in a new tab. It must raise no script error, and ask other hosts only for pictures."""
    requests, faults, allowed = [], [], []

    def open_page(view="recommend", screen="desktop", address=None, script=None, **parameters):
        allowed.append(address or str(server.base_url))
        page = profile.new_page()
        page.set_viewport_size(SIZES[screen.removeprefix("dark ")])
        page.emulate_media(color_scheme="dark" if "dark" in screen else "light")
        page.on("request", lambda request: requests.append((request.url, request.resource_type)))
        page.on("pageerror", lambda fault: faults.append(fault))
        if script:
            page.add_init_script(script)
        page.goto(f"{allowed[-1]}/#{view}?{urlencode(parameters)}")
        return page

    yield open_page
    for page in profile.pages:
        page.evaluate("() => { try { localStorage.clear() } catch {} }")
        page.close()
    assert not faults
    assert all(
        url.startswith((*allowed, site) if kind == "image" else tuple(allowed)) for url, kind in requests
    )
