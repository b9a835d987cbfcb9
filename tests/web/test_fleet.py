from playwright.sync_api import expect

from tests.fleets import FAN
from tests.web.browsing import fits, press, sign_in


def test_another_host_is_paused_silenced_and_approved_from_the_heads_page(fleet, site, page):
    site.home = fleet.lead(fleet.host("attic", f'[web]\nlisten = "127.0.0.1:{site.port}"'))
    shed = fleet.enrol(fleet.host("shed", FAN, 'title = "it is <b>hot</b>"'))
    shed.write("heat", 90)
    sign_in(page, site, "/fleet")

    def load_once_it_says(words):
        shed.wait(lambda: words in site.words("/fleet"))
        page.reload()

    load_once_it_says("Waiting for approval")
    expect(page.locator(".approval")).to_contain_text("it is <b>hot</b>")
    assert fits(page) and "1 of 2 hosts is not well" in page.inner_text("h1")
    card = page.get_by_role("region", name="shed")
    for menu, kind, shown, way_back in (
        ("Pause", "paused", "Resume", "Resume"),
        ("Silence", "silenced", "Silenced", "End"),
    ):
        card.get_by_text(menu, exact=True).click()
        press(page, "For 1 hour")
        assert shed.see(kind)["by"] == "the owner on the web page, from attic"
        load_once_it_says(shown)
        press(page, way_back)
        shed.wait(lambda shown=shown: shown not in site.words("/fleet"))
        page.reload()
    press(page, "Approve")
    expect(page.get_by_role("status")).to_contain_text("shed: approved")
    load_once_it_says("All 2 hosts are well")
    assert shed.ran == ["on"]
    fleet.broker.stop()
    load_once_it_says("The fleet cannot be seen")
    fleet.broker.start()
