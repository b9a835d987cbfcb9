"""The page in headless Chromium: values and charts that tell the truth, legibility, and a real proxy."""

import re
import shutil
import socket
import subprocess
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from guardian.lab.broker import free_port
from state.history import DAY, MINUTE
from tests.certificates import make_certificate
from tests.daemon.rack import CONFIRMED, FIX, SETTING
from tests.home import HEAT, model_table
from tests.subjects import TABLES
from tests.waiting import until
from tests.web.browsing import fits, press, sign_in, update

METER = """
[sensor.meter]
type = "mqtt"
topic = "meter"
unit = "kWh"
[rule.high]
watch = "meter"
above = 12345.7
"""

# The texts whose colour, on all that lies behind them, has less contrast than WCAG AA asks.
FAINT_TEXTS = """() => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminance = (colours) => {
        for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
            .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (each) =>
        (each ? [...behind(each.parentElement), getComputedStyle(each).backgroundColor] : []);
    const hasText = (each) => [...each.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
    return [...document.body.querySelectorAll("*")].filter(hasText).filter((each) => {
        const [back, front] = [behind(each), [getComputedStyle(each).color]].map(luminance);
        return Math.max(back / front, front / back) < 4.5;
    }).map((each) => each.textContent.trim());
}"""
# Keeps what is written on any canvas.
NOTE_LABELS = """window.labels = [];
    const write = CanvasRenderingContext2D.prototype.fillText;
    CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
        labels.push(text); write.call(this, text, ...place);
    };"""


@pytest.fixture
def meter(site, home, broker, device):
    """Gives the way to make it report."""

    def report(payload):
        device.publish("meter", payload)
        home.wait(lambda: str(home.status()["sensors"]["meter"]["readings"][0]["value"]) == payload)

    site.configure(f'[mqtt]\nurl = "{broker.url}"', METER).simulate().settle()
    return report


def tap_chart(page, share):
    """At that share of its width. Gives its caption."""
    box = page.locator(".u-over").first
    box.scroll_into_view_if_needed()
    place = box.bounding_box()
    page.touchscreen.tap(place["x"] + share * (place["width"] - 1), place["y"] + 20)
    return page.locator("guardian-chart .caption").first


def test_an_open_page_shows_a_dead_device_and_a_dead_broker_as_unknown(page, site, home, broker, meter):
    meter("12345.67")
    sign_in(page, site, "/sensors")
    card = page.locator(".sensor")
    expect(card.locator(".value")).to_have_text("12345.67 kWh")
    for die, age in (lambda: home.advance(16 * MINUTE), "16m"), (broker.stop, r"\d+s"):
        die()
        home.wait(lambda: home.settle() or home.status()["unknown"])
        update(page)
        expect(card.locator(".badge")).to_have_text("unknown")
        expect(card.locator(".age")).to_have_text(re.compile(f"last heard {age} ago"))
        assert card.locator(".value").count() == 0
        if age == "16m":
            meter("12345.68")
            update(page)
            expect(card.locator(".value")).to_have_text("12345.68 kWh")


def test_a_chart_keeps_its_digits_its_gaps_and_its_newest_peak_under_a_finger(page, site, home, meter):
    now = home.clock.wall()
    site.remember(
        "meter", [(now - minutes * MINUTE, 12345.61) for minutes in (*range(50, 59), *range(4, 10))]
    )
    for payload in "12345.69", "12345.65", "unavailable":
        meter(payload)
    page.add_init_script(NOTE_LABELS)
    sign_in(page, site, "/sensors?period=1h")
    expect(page.locator(".sensor .badge")).to_have_text("unknown")
    expect(page.locator(".caption")).to_have_text("12345.61 to 12345.69 kWh")
    levels = {label for label in page.evaluate("labels") if label.startswith("12345")}
    assert len(levels) >= 2 and not any("K" in label for label in page.evaluate("labels"))
    expect(tap_chart(page, 0.5)).to_contain_text("no reading")
    expect(tap_chart(page, 0.1)).to_contain_text(": 12345.61 kWh")
    assert None in [point[1] for point in site.chart("name=meter&period=24h")["points"]]


def test_a_peak_is_told_under_the_mark_of_a_change_and_on_the_viewers_day(page, site, home):
    site.configure(HEAT + FIX).write("heat", 90)
    home.simulate().see("acted")
    sign_in(page, site, "/sensors?period=1h")
    expect(tap_chart(page, 1)).to_have_text(re.compile(r": 90\s+.*: run sh -c"))
    evening = (home.clock.wall() - 170 * DAY) // DAY * DAY + 19 * 3600
    site.remember(
        "heat.value", [(evening, 37.5), (evening + 7 * 3600, 30)]
    )  # one day in New York, two in UTC
    page.goto("/sensors?period=1y&q=value")
    expect(page.locator(".caption")).to_have_text("30 to 90")
    page.locator("guardian-chart").press("Home")
    date = datetime.fromtimestamp(evening, UTC)
    expect(page.locator(".caption")).to_have_text(re.compile(rf"^{date:%b} {date.day}(, \d+)?: 30 to 37.5$"))


def test_a_probe_is_charted_as_up_and_down(page, site, home):
    with socket.create_server(("127.0.0.1", 0)) as server:
        site.configure(f'[sensor.nas]\ntype = "tcp"\nhost = "127.0.0.1"\nport = {server.getsockname()[1]}')
        home.simulate().wait(lambda: home.settle() or " up " in site.words("/sensors"))
    site.remember("nas", [(home.clock.wall() - 600, 0)])
    page.add_init_script(NOTE_LABELS)
    sign_in(page, site, "/subject?name=nas")
    expect(page.locator("guardian-chart .caption")).to_have_text("down and up")
    assert {"up", "down"} <= set(page.evaluate("labels"))


def test_every_page_fits_a_phone_and_has_enough_contrast_in_light_and_dark(page, site, home, host, model):
    long = "unit:" + "long" * 30
    host.set(
        {long: "failed", "unit:db.service": "lost", "container:old": "stopped", "unit:web.service": "running"}
    )
    home.write("etc/app.ini", "heater=off\n")
    site.configure(model_table(model), TABLES, CONFIRMED, SETTING, probation="48h").write("heat", 20)
    home.simulate().order("arm", "edit")
    home.write("heat", 5)
    incident = home.wait(lambda: home.settle() or home.events("pending"))[0]["incident"]
    home.order("silence", long)
    site.ask("/ask", {"question": "Well?"}, Authorization=f"Bearer {site.token}")
    home.see("answered")
    sign_in(page, site, "/")
    paths = f"/ /guarded /sensors /subject?name={long} /incidents /incident/{incident} /ask /spend /report"
    for path in paths.split():
        page.goto(path)
        for width, scheme in (320, "light"), (1280, "dark"):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            assert (path, fits(page), page.evaluate(FAINT_TEXTS)) == (path, True, [])


@pytest.mark.parametrize("upstream_path", ["", "/"], ids=["keeps the path", "strips it"])
def test_behind_nginx_with_tls_and_a_path(page, site, home, tmp_path, upstream_path):
    if not (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        pytest.skip("needs nginx")
    (cert, key), port = make_certificate(tmp_path), free_port()
    url, kinds = f"https://127.0.0.1:{port}/guardian", ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    home.write(
        "nginx.conf",
        f"""daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {" ".join(f"{kind}_temp_path {tmp_path}/spool;" for kind in kinds)}
          server {{ listen 127.0.0.1:{port} ssl; ssl_certificate {cert}; ssl_certificate_key {key};
            location /guardian{upstream_path} {{ proxy_pass {site.url}{upstream_path}; }} }} }}""",
    )
    site.configure(HEAT, web=f'public_url = "{url}"').start()
    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            until((tmp_path / "nginx.pid").exists)
            page.goto(url)
            page.get_by_label("Token").fill(site.token)
            press(page, "Sign in")
            expect(page.locator("h1")).to_have_text("All is well")
            expect(page.locator("canvas")).to_be_visible()
            page.get_by_text("Pause", exact=True).click()
            press(page, "Until I resume")
            expect(page.get_by_role("status")).to_contain_text("paused")
            assert page.url == f"{url}/"
            (session,) = [each for each in page.context.cookies() if each["httpOnly"]]
            assert session["secure"]
        finally:
            proxy.terminate()
