"""One Chromium, and one server with a model for each kind of feedback."""

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from recsys_meta import Dataset, train
from recsys_meta.data.generated_shop import generate_shop
from recsys_store.home import Home
from tests.servers import needs, serving

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 320, "height": 640}}

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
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
    datasets["purchases"] = Dataset.from_frames(*generate_shop(200), name="purchases")
    return {
        kind: (data, train(data, "mf" if kind in scales else "ease", refit=False))
        for kind, data in datasets.items()
    }


@pytest.fixture(scope="package")
def home(tmp_path_factory, trained):
    home = Home(tmp_path_factory.mktemp("home"))
    for kind, (data, model) in trained.items():
        home.datasets.publish(data, kind)
        home.models.publish(model, kind)
    return home


@pytest.fixture(scope="package")
def server(home):
    with serving(home) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    """Playwright holds the thread's event loop, which other modules' tests need."""
    chromium = needs(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, server):
    """Opens a page in a new profile. It must raise no script error, and ask no other host."""
    requests, faults, allowed = [], [], []
    with ExitStack() as stack:

        def open_page(model=None, size="desktop", path="", address=None, **options):
            allowed.append(address or str(server.base_url))
            context = stack.enter_context(browser.new_context(viewport=SIZES[size], **options))
            context.on("request", lambda request: requests.append(request.url))
            context.on("weberror", lambda fault: faults.append(fault.error))
            page = context.new_page()
            page.goto(f"{allowed[-1]}/{path}")
            if model:
                page.get_by_label("Model", exact=True).select_option(model)
                expect(page.locator("[aria-busy]")).to_have_count(0)
            return page

        yield open_page
    assert not faults and all(url.startswith(tuple(allowed)) for url in requests)
