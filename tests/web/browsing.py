"""What a visitor does in the browser."""

from playwright.sync_api import expect


def sign_in(page, site, path):
    page.goto(path)
    page.get_by_label("Token").fill(site.token)
    press(page, "Sign in")
    expect(page).to_have_url(site.url + path)
    expect(page.locator("#pulse")).to_have_text("Live")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def update(page):
    """As when its tab is shown again, so that no test waits for the timer."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
