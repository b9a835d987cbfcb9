"""The page in headless Chromium, at phone and desktop width, against the installed command."""

from playwright.sync_api import expect

from tests.home import HEAT, model_table
from tests.models import call, say

expect.set_options(timeout=30_000)

SCRIPT = "<script>alert(1)</script><img src=x onerror=alert(2)>"
APP = """
[sensor.app]
type = "log"
path = "app.log"

[action.settings]
type = "patch"
root = "app"

[rule.app_errors]
watch = "app"
match = ["ERROR"]
actions = ["settings"]
"""
MEND = {"path": "app.ini", "find": "workers = 0", "replace": "workers = 4"}


def break_app(site, model, more=""):
    home = site.home
    home.write("app/app.ini", f"# {SCRIPT}\nworkers = 0\n")
    home.append("app.log")
    site.configure(model_table(model), APP + more).start()
    home.append("app.log", f"ERROR no workers for {SCRIPT} {'wide' * 60}")
    return home.see("pending")["incident"]


def sign_in(page, site, path):
    page.goto(path)
    page.get_by_label("Token").fill(site.token)
    press(page, "Sign in")
    expect(page).to_have_url(site.url + path)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_an_approval_changes_the_file_and_undo_takes_it_back(page, site, home, model):
    model.script = [call("settings", **MEND)]
    sign_in(page, site, f"/incident/{break_app(site, model)}")
    expect(page.locator(".approval .removed")).to_have_text("-workers = 0")
    expect(page.locator(".approval .added")).to_have_text("+workers = 4")
    expect(page.locator(".approval dd .code")).to_contain_text(SCRIPT)
    assert page.locator("main script, main img").count() == 0
    assert fits(page)
    file = home.folder / "app/app.ini"
    assert "workers = 0" in file.read_text()
    press(page, "Approve")
    expect(page.get_by_role("status")).to_contain_text("approved")
    home.see("acted")
    assert "workers = 4" in file.read_text()
    page.reload()
    press(page, "Undo")
    expect(page.get_by_role("status")).to_contain_text("undoing")
    home.see("undone")
    assert "workers = 0" in file.read_text()


def test_a_team_is_shown_as_a_tree_and_its_change_can_be_denied(page, site, home, model):
    model.script = [
        call("delegate", role="researcher", task="Find the cause"),
        say(f"No workers. {SCRIPT}"),
        call("delegate", role="coder", task="Mend it"),
        call("settings", **MEND),
        call("object", reason="four is too many"),
    ]
    sign_in(page, site, f"/incident/{break_app(site, model, 'team = true')}")
    expect(page.locator(".tree strong")).to_have_text(["manager", "researcher", "coder", "security"])
    expect(page.locator(".tree ul dd").nth(0)).to_have_text("Find the cause")
    expect(page.locator(".tree ul dd").nth(1)).to_contain_text(SCRIPT)
    page.get_by_role("link", name="Now", exact=True).click()
    expect(page.locator(".approval")).to_contain_text("four is too many")
    page.get_by_label("Reason to deny").fill("not on a Friday")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("denied")
    assert home.see("denied")["reason"] == "not on a Friday"
    assert "workers = 0" in (home.folder / "app/app.ini").read_text()


def test_the_sign_in_link_opens_every_page_and_news_shows_by_itself(page, site, home):
    site.configure(HEAT).start()
    page.goto(home.json("web")["sign_in"])
    expect(page.locator("h1")).to_have_text("All is well")
    assert site.token not in page.url
    home.write("heat", 90)
    home.see("opened")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("h1")).to_have_text("Something is wrong")
    press(page, "Pause")
    home.see("paused")
    press(page, "Resume")
    home.see("resumed")
    for name in ("Sensors", "Incidents", "Spend", "Dry run"):
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator("h1")).to_have_text(name)
        if name in ("Sensors", "Spend"):
            page.locator(".chart").first.scroll_into_view_if_needed()
            expect(page.locator(".chart canvas").first).to_be_visible()
        assert fits(page)
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
