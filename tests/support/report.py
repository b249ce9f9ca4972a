"""Reading the report as a person does, in Chromium with no network."""

import base64
from xml.etree import ElementTree

_ROWS = """table => {
    const headings = [...table.querySelectorAll("th")].map(heading => heading.textContent);
    return [...table.tBodies].filter(row => !row.hidden).map(row => Object.fromEntries([
        ...[...row.rows[0].cells].map((cell, index) => [headings[index], cell.textContent]),
        ["detail", row.rows[1]?.textContent.trim() ?? ""],
    ]));
}"""
_CLIPPED = """() => [document.documentElement, ...document.querySelectorAll(".scroll, td, th, pre, .tile")]
    .filter(element => element.scrollWidth > element.clientWidth + 1).map(element => element.outerHTML.slice(0, 200))"""


def opened(browser, file):
    """The page, once it is known to have loaded whole, asked for nothing, and logged nothing."""
    received = []
    browser.context.set_offline(True)
    for event in ("console", "pageerror", "dialog"):
        browser.on(event, lambda what: received.append(what))
    browser.on("request", lambda request: request.url.startswith(("file:", "data:")) or received.append(request.url))
    browser.goto(file.as_uri())
    assert browser.evaluate("[...document.images].every(image => image.complete && image.naturalWidth > 0)")
    assert (received, browser.locator("script").count()) == ([], 1)
    assert browser.evaluate("[...document.links].filter(a => !document.getElementById(a.hash.slice(1))).length") == 0
    return browser


def reported(user, browser, *words):
    user("report", *words)
    return opened(browser, user.folder / "report.html")


def table_box(page, title):
    """A table with its filter and its button."""
    return page.locator(f'.table:has(table[aria-label="{title}"])').first


def rows_of(page, title):
    """Those that are shown, each by heading."""
    return table_box(page, title).locator("table").evaluate(_ROWS)


def tiles_of(page, section):
    tiles = page.locator(f'[id="{section}"] .tile')
    return dict(zip(tiles.locator("span").all_inner_texts(), tiles.locator("b").all_inner_texts(), strict=True))


def words_in(page, caption):
    source = page.get_by_alt_text(caption).first.get_attribute("src")
    return {text.strip() for text in ElementTree.fromstring(base64.b64decode(source.partition(",")[2])).itertext()}


def clipped(page):
    """What is wider than its room, on a desktop or on a phone."""
    found = []
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 900})
        found += page.evaluate(_CLIPPED)
    return found
