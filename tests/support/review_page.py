"""Opening the page of `samscope review`, and pointing at the pixels of its photo."""

from contextlib import contextmanager

from playwright.sync_api import expect

from support.layouts import HEIGHT, WIDTH


def settle(page):
    """Wait until the page has finished every action that it has begun."""
    page.evaluate("turns")


@contextmanager
def tab(browser, address, **options):
    """Open the page, which must raise no error and ask for nothing but its own server."""
    page = browser.new_page(viewport={"width": 1200, "height": 800}, **options)
    problems, requests = [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    expect(page.locator("#title")).to_contain_text("object", timeout=30_000)
    settle(page)
    yield page
    page.close()
    assert not problems and all(url.startswith(address.partition("?")[0]) for url in requests)


def on_screen(page, x, y):
    """Give the place on the page of a pixel's centre, once the whole photo is shown."""
    page.keyboard.press("f")
    view = page.locator("#view").bounding_box()
    scale = min(view["width"] / (WIDTH + 1), view["height"] / (HEIGHT + 1))
    middle = view["x"] + view["width"] / 2, view["y"] + view["height"] / 2
    return middle[0] + (x + 0.5 - WIDTH / 2) * scale, middle[1] + (y + 0.5 - HEIGHT / 2) * scale


def paint(page, start, end):
    page.keyboard.press("3")
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end))
    page.mouse.up()
