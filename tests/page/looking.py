"""What several tests look at."""

from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

BROKEN_WORDS = """titles => titles.flatMap(title =>
[...title.firstChild.data.matchAll(/\\w+/g)].filter(word => {
  const range = new Range();
  range.setStart(title.firstChild, word.index);
  range.setEnd(title.firstChild, word.index + word[0].length);
  return range.getClientRects().length > 1;
}).map(String))"""
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"/>'
AXE_OPTIONS = {"resultTypes": ["violations"], "iframes": False, "rules": {"target-size": {"enabled": True}}}

# A shop's data and ratings, each on a desktop and at 320 px, and each once in the dark.
everywhere = pytest.mark.parametrize(
    ("kind", "screen"),
    [("purchases", "desktop"), ("purchases", "dark phone"), ("stars", "dark desktop"), ("stars", "phone")],
)


class Site(BaseHTTPRequestHandler):
    """Every path has the `page` that a test last gave, but for pictures, and an item's own is bare."""

    page = ""

    def do_GET(self):
        is_picture = self.path.endswith(".svg")
        self.send_response(200)
        self.send_header("Content-Type", "image/svg+xml" if is_picture else "text/html; charset=utf-8")
        self.end_headers()
        page = "<h1>An item</h1>" if self.path.startswith("/item/") else self.page
        self.wfile.write((PICTURE if is_picture else page).encode())

    def log_message(self, *_):
        pass


def press(part, name):
    part.get_by_role("button", name=name, exact=True).click()


def pick(part, label, text):
    """Types into a box with suggestions, and takes the first."""
    box = part.get_by_role("combobox", name=label)
    box.fill(text)
    box.press("Enter")
    expect(part.get_by_role("listbox")).to_have_count(0)


def confirm(page, name):
    press(page.get_by_role("dialog"), name)
    expect(page.get_by_role("dialog")).to_have_count(0)


def expect_list(page, answer, part="#list"):
    expect(page.locator(f"{part} .title")).to_have_text([item["title"] for item in answer])


def assert_fits(page):
    """Nothing sticks out of its row or of the screen, and no word of a title is broken."""
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("li, tr").evaluate_all(
        "rows => rows.every(row => row.scrollWidth <= row.clientWidth + 1)"
    )
    assert page.locator(".title").evaluate_all(BROKEN_WORDS) == []


def assert_fit_to_show(page):
    """It fits, and axe-core finds no fault of any weight."""
    expect(page.locator("[aria-busy]")).to_have_count(0)
    assert_fits(page)
    found = (Axe("") if page.evaluate("() => 'axe' in window") else Axe()).run(page, options=AXE_OPTIONS)
    assert not found.violations_count, found.generate_report()


def contrast(*colours):
    """WCAG's ratio of two CSS colours like "rgb(1, 2, 3)"."""
    channels = np.array([colour[4:-1].split(",") for colour in colours], float) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    darker, lighter = np.sort(linear @ [0.2126, 0.7152, 0.0722]) + 0.05
    return lighter / darker


def stop_background_loads(page):
    """As in a tab that is out of sight."""
    page.evaluate("() => Object.defineProperty(document, 'hidden', {value: true})")


def hold(page, pattern):
    """Holds the next request that matches. The list gets its route, for the test to let it go on."""
    held = []
    page.route(pattern, lambda route: held.append(route), times=1)
    return held
