"""Reading the report as a person does, in Chromium with no network."""

import base64
from xml.etree import ElementTree

_ROWS = """table => {
    const headings = [...table.querySelectorAll("th")].map(heading => heading.textContent);
    return [...table.tBodies].filter(row => !row.hidden).map(row => Object.fromEntries([
        ...[...row.rows[0].cells].map((cell, index) => [headings[index], cell.textContent]),
        ["detail", row.querySelector(".why")?.textContent.trim() ?? ""],
    ]));
}"""
_CLIPPED = """() => [
    ...[document.documentElement, ...document.querySelectorAll("section, .scroll, td, th, pre, .tile, li, figure")]
        .filter(element => element.scrollWidth > element.clientWidth + 1),
    ...[...document.querySelectorAll("td.number:not([data-long])")].filter(cell => {
        const text = document.createRange();
        text.selectNodeContents(cell);
        return new Set([...text.getClientRects()].map(box => box.top)).size > 1;
    }),
].map(element => element.outerHTML.slice(0, 200))"""
_A4_WIDTH = 718  # within its margins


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
    """What is wider than its room, and numbers that break across lines: on a phone, a tablet, paper and a laptop."""
    found = []
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    for media, width in (("screen", 390), ("screen", 768), ("print", _A4_WIDTH), ("screen", 1280)):
        _resize(page, width, 900)
        page.emulate_media(media=media)
        page.evaluate("name => dispatchEvent(new Event(name))", "beforeprint" if media == "print" else "afterprint")
        found += [(media, width, element) for element in page.evaluate(_CLIPPED)]
    return found


def below_the_first_screen(page):
    """Of the summary's headlines and first lines, those that a phone or a laptop must scroll to."""
    found = []
    for width, height in ((390, 740), (1280, 720)):
        _resize(page, width, height)
        page.goto(page.url.partition("#")[0])
        for part in page.locator(".card h2, .card li:first-child").all():
            box = part.bounding_box()
            found += [(width, part.inner_text())] * (box["y"] + box["height"] > height)
    return found


def follow_line(page, words):
    """Click a line of the summary, and return the row that is then marked, once it is on the screen."""
    for more in page.locator(".card .more:visible").all()[::-1]:
        more.click()
    page.locator(".card li a", has_text=words).first.click()
    row = page.locator("tbody:target")
    row.locator("details[open]").wait_for()
    assert 0 <= row.bounding_box()["y"] < page.viewport_size["height"] - 50
    return row


def _resize(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
