"""What several tests look at."""

import numpy as np
from playwright.sync_api import expect

BROKEN_WORDS = """titles => titles.flatMap(title =>
[...title.firstChild.data.matchAll(/\\w+/g)].filter(word => {
  const range = new Range();
  range.setStart(title.firstChild, word.index);
  range.setEnd(title.firstChild, word.index + word[0].length);
  return range.getClientRects().length > 1;
}).map(String))"""


def expect_list(page, answer):
    expect(page.locator("#recommendations .title")).to_have_text(list(answer.columns["title"]))


def assert_fits(page):
    """Nothing sticks out of its row or of the screen, and no word of a title is broken."""
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("li").evaluate_all("rows => rows.every(row => row.scrollWidth <= row.clientWidth)")
    assert page.locator(".title").evaluate_all(BROKEN_WORDS) == []


def contrast(*colours):
    """WCAG's ratio of two CSS colours like "rgb(1, 2, 3)"."""
    channels = np.array([colour[4:-1].split(",") for colour in colours], float) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    darker, lighter = np.sort(linear @ [0.2126, 0.7152, 0.0722]) + 0.05
    return lighter / darker


def hold(page, pattern):
    """Holds the next request that matches. The list gets its route, for the test to let it go on."""
    held = []
    page.route(pattern, lambda route: held.append(route), times=1)
    return held
