"""A second tap of a button does nothing, and the page names what cannot be seen."""

import re
from contextlib import suppress

from tests.home import HEAT
from tests.mounts import in_own_mounts, mount

FAILING = HEAT.replace("echo cool >> ran", "echo cool >> ran; false")
FIXED = 'actions = ["cool"]\nfix = { action = "cool" }\n'


def button(site, page, word):
    """Taps it as often as it is called, from the page as it is now."""
    forms = re.findall(r'<form[^>]* action="(/order/\w+)">(.*?)</form>', site.ask(page).text, re.S)
    ((path, form),) = [each for each in forms if f">{word}</button>" in each[1]]
    fields = dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', form))
    return lambda: site.ask(path, fields) and site.ask(page).text


def test_resume_only_ever_ends_a_pause_and_try_again_tries_once(site, home):
    site.configure(FAILING + FIXED).start()
    home.write("heat", 90)
    page = f"/incident/{home.see('halted')['incident']}"
    site.sign_in()
    button(site, "/", "Until I resume")()
    resume = button(site, "/", "Resume")
    resume()
    assert "did nothing more" in resume()
    assert (home.ran, home.status()["paused"]) == (["cool"], False)
    again = button(site, page, "Try again")
    again()
    home.see("halted", 2)
    assert "did nothing more" in again()
    assert len(home.events("resumed")) == 2 and home.ran == ["cool"] * 2


def test_a_second_approve_is_no_error_and_runs_nothing(site, home):
    site.configure(HEAT.replace('"auto"', '"confirm"') + FIXED).start()
    home.write("heat", 90)
    home.see("pending")
    site.sign_in()
    approve = button(site, "/", "Approve")
    approve()
    assert 'class="notice answer good"' in approve()
    assert home.ran == ["cool"]


def test_the_page_names_a_reading_that_a_rule_cannot_use(site, home):
    site.configure(HEAT).start()
    site.sign_in()
    home.write("heat", "1,234")
    home.wait(lambda: "may mean 1234 or 1.234" in site.ask("/").text)
    assert "<strong>heat.value</strong>" in site.ask("/").text and "All is well" not in site.ask("/").text


@in_own_mounts
def test_a_full_disk_shows_while_nothing_is_happening(site, home, tmp_path):
    mount(home.state)
    site.configure(HEAT).simulate().settle()
    with suppress(OSError):
        (home.state / "filler").write_bytes(bytes(2 << 20))
    home.wait(lambda: site.ask("/healthz").status == 503)
    home.wait(lambda: home.status()["health"] == "trouble")
    (home.state / "filler").unlink()
    home.wait(lambda: site.ask("/healthz").status == 200)
