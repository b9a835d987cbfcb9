"""The page in headless Chromium: orders, and staying live."""

import re

from playwright.sync_api import expect

from state.history import DAY
from tests.daemon.rack import CONFIRMED, FIX
from tests.home import HEAT, model_table
from tests.models import call, say
from tests.subjects import TABLES
from tests.web.browsing import fits, press, sign_in, update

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


def test_an_approval_changes_the_file_and_undo_takes_it_back(page, site, home, model):
    model.script = [call("settings", **MEND)]
    sign_in(page, site, f"/incident/{break_app(site, model)}")
    expect(page.locator(".approval .removed")).to_have_text("-workers = 0")
    expect(page.locator(".approval .added")).to_have_text("+workers = 4")
    expect(page.locator(".evidence")).to_contain_text(SCRIPT)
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


def test_the_sign_in_link_opens_a_page_that_is_live_or_says_that_it_is_not(page, site, home):
    site.configure(HEAT).start()
    page.goto(home.json("web")["sign_in"])
    expect(page.locator("h1")).to_have_text("All is well")
    assert site.token not in page.url
    expect(page.locator("#pulse")).to_have_text("Live")
    home.write("heat", 90)
    expect(page.locator("h1")).to_have_text("Something is wrong")  # by itself
    page.get_by_text("Pause", exact=True).click()
    press(page, "For 1 hour")
    expect(page.get_by_text("changes nothing until")).to_be_visible()
    assert home.see("paused")["by"] == "the owner on the web page" and home.status()["paused_until"]
    press(page, "Resume")
    expect(page.get_by_role("status")).to_have_text("no longer paused")
    expect(page.locator("#pulse")).to_have_text("Live")
    home.stop()
    update(page)
    expect(page.get_by_role("alert")).to_contain_text("Guardian does not answer")
    expect(page.locator("#pulse")).to_have_text("Not live")
    expect(page).to_have_title(re.compile("^Not live"))
    home.start()
    update(page)
    expect(page.locator("#pulse")).to_have_text("Live")
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()


def test_an_update_keeps_a_half_typed_reason_and_moves_no_button(page, site, home):
    site.configure(CONFIRMED + FIX).write("heat", 90)
    home.simulate().see("pending")
    sign_in(page, site, "/")
    reason, approve = page.get_by_label("Reason to deny"), page.get_by_role("button", name="Approve")
    reason.fill("not on a Fri")
    page.locator("h1").click()
    place = approve.bounding_box()
    home.write("heat", 95)
    home.wait(lambda: home.settle() or "95" in site.words("/"))
    update(page)
    expect(page.locator(".value")).to_have_text("95")
    home.order("pause")  # which puts a notice above the approval
    update(page)
    expect(page.get_by_role("alert")).to_contain_text("There is news")
    expect(page.locator("#pulse")).to_have_text("Not live")
    assert approve.bounding_box() == place
    page.locator("#news").click()
    expect(page.get_by_text("Paused: ")).to_be_visible()
    expect(reason).to_have_value("not on a Fri")


def test_a_second_tap_meets_a_busy_button_and_the_order_succeeds_once(page, site, home):
    site.configure(CONFIRMED + FIX).write("heat", 90)
    home.start()
    home.see("pending")
    sign_in(page, site, "/")
    tap_twice = """button => {
        const sent = [];
        addEventListener("submit", (event) => sent.push(!event.defaultPrevented));
        button.click(); button.click();
        return [button.ariaBusy, sent];
    }"""
    assert page.get_by_role("button", name="Approve").evaluate(tap_twice) == ["true", [True, False]]
    expect(page.locator(".answer.good")).to_contain_text("approved")
    home.see("acted")
    assert home.ran == ["cool"]


def test_an_order_and_its_reason_survive_the_end_of_the_session(page, site, home):
    site.configure(CONFIRMED + FIX).write("heat", 90)
    home.simulate().see("pending")
    sign_in(page, site, "/")
    page.get_by_label("Reason to deny").fill("the baby is asleep")
    home.clock.wall_skew += 30 * DAY + 1
    update(page)
    expect(page.get_by_role("alert")).to_contain_text("You are signed out")
    press(page, "Deny")
    for token in "wrong", site.token:
        expect(page.locator("#sign-in")).to_contain_text(
            'order to deny goes through, with the reason "the baby'
        )
        page.get_by_label("Token").fill(token)
        page.locator("#sign-in").evaluate("form => form.submit()")
        if token == "wrong":
            expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    assert home.see("denied")["reason"] == "the baby is asleep"
    expect(page.get_by_role("status")).to_contain_text("denied")


def test_a_wrong_token_and_a_reload_do_not_spoil_the_right_one(page, site):
    site.configure(HEAT).simulate().settle()
    page.goto("/")
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    page.goto("/sign-in")
    page.get_by_label("Token").fill(site.token)
    press(page, "Sign in")
    expect(page).to_have_url(f"{site.url}/")


def test_a_question_is_answered_with_its_sources_and_cost(page, site, home, model):
    model.script = [call("read_history", name="heat.value"), say(f"It is 20. {SCRIPT}")]
    site.configure(model_table(model), HEAT).simulate().settle()
    sign_in(page, site, "/ask")
    page.get_by_label("Question").fill("How warm is it?")
    press(page, "Ask")
    expect(page.locator(".question .said")).to_have_text(f"It is 20. {SCRIPT}")
    expect(page.locator(".question")).to_contain_text("current readings, latest events, read_history")
    expect(page.locator(".question")).to_contain_text("$0.00028 in 2 model calls")


def test_a_subject_is_silenced_by_keyboard_alone(page, site, home, host):
    host.set({"unit:web.service": "running"})
    site.configure(TABLES).start()
    sign_in(page, site, "/")

    def tab_to(name):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.innerText.trim()").startswith(name):
                return page.keyboard.press("Enter")
        raise AssertionError(f"the Tab key does not reach {name}")

    expect(page.locator(".tile")).to_be_visible()
    tab_to("web")
    expect(page.locator("h1")).to_have_text("web")
    tab_to("Silence")
    tab_to("For 4 hours")
    expect(page.locator(".answer")).to_have_text("silenced unit:web.service for 4h")
    tab_to("End")
    assert home.see("unsilenced")["by"] == "the owner on the web page"
