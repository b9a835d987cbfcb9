"""The server over real HTTP: who gets in, what machines are told, and its life cycle."""

import json
import signal
import socket
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from guardian.config.loading import load
from guardian.config.locate import ConfigError
from guardian.outputs import page
from state.clock import Clock
from state.history import DAY, Recorder
from state.store import StorageError, Store
from tests.home import HEAT

FIXED = HEAT + 'clear = 75\nactions = ["cool"]\nfix = { action = "cool" }\n'
PAGES = "/ /sensors /incidents /spend /report /metrics /ask /guarded /chart?name=heat.value"


def test_everything_but_healthz_needs_the_token(site):
    site.configure(HEAT).simulate()
    assert site.ask("/healthz").text == "ok\n"
    for path in PAGES.split():
        for wrong in ("", "Bearer", "Bearer nope", "Bearer é", "Basic YTpi"):
            assert site.ask(path, Authorization=wrong).status == 401
        reply = site.ask(path, Authorization=f"Bearer {site.token}")
        assert (reply.status, reply.headers["Cache-Control"]) == (200, "no-store")
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
    assert site.ask(f"/?token={site.token}").status == 401
    assert site.ask("/order/pause", {}).status == 401
    assert "That is not the token" in site.ask("/sign-in", {"token": "nope"}).text


def test_signing_in_returns_only_to_our_own_pages(site):
    site.configure(HEAT).simulate()
    assert 'value="/sensors?q=heat"' in site.ask("/sensors?q=heat").text
    reply = site.sign_in("/sensors?q=heat")
    assert reply.headers["Location"] == "/sensors?q=heat"
    assert "HttpOnly" in reply.headers["Set-Cookie"] and site.token not in site.cookie
    for foreign in ("//other.invalid", "/\\other.invalid", "https://other.invalid", "/\t/other.invalid", ""):
        assert site.sign_in(foreign).headers["Location"] == "/"


def test_only_a_posted_form_of_our_own_gives_an_order(site, home):
    site.configure(HEAT).start()
    site.sign_in()
    assert site.ask("/order/pause").status == 405
    assert [site.ask("/order/pause", form).status for form in ({}, {"csrf": "é"})] == [403, 403]
    assert site.ask("/order/propose", {}, Authorization=f"Bearer {site.token}").status == 404
    assert site.ask("/order/pause", {}, **{"Content-Length": "40000"}).status == 413
    assert not home.status()["paused"]
    assert "Paused" in site.order("pause")
    assert "there is no incident or change abc" in site.order("approve", id="abc")
    assert [site.ask(path).status for path in ("/incident/abc", "/chart", "/sensors?period=x")] == [
        404,
        400,
        400,
    ]


def test_a_session_ends_after_30_days_and_no_other_site_can_leave_an_order_for_the_sign_in(site, home):
    site.configure(HEAT).simulate()
    site.sign_in()
    home.clock.wall_skew += 30 * DAY - 60
    assert site.ask("/").status == 200
    home.clock.wall_skew += 120
    assert site.ask("/").status == 401
    assert "order to pause" in site.ask("/order/pause", {"id": ""}, Origin=site.url).text
    foreign = site.ask("/order/pause", {"id": ""}, Origin="https://other.invalid").text
    assert 'action="/sign-in"' in foreign and "pause" not in foreign


def test_only_known_host_names_are_answered_and_a_proxy_may_add_a_path(site):
    site.configure(HEAT, web='public_url = "https://Lab.example.org/guardian/"').simulate()
    reply = site.sign_in("", Host="lab.example.org", Origin="https://lab.example.org")
    assert reply.headers["Location"] == "/guardian/"
    assert "Secure" in reply.headers["Set-Cookie"]
    for host in ("lab.example.org", "localhost:1", "[::1]:8787", "192.0.2.1"):
        assert 'href="/guardian/sensors"' in site.ask("/guardian/", Host=host).text
    for host in ("other.invalid", "localhost.other.invalid", "127.0.0.1.other.invalid:80"):
        assert site.ask("/", Host=host).status == 421


def test_the_token_is_private_kept_and_never_written_down(site, home):
    site.configure(FIXED.replace('"auto"', '"confirm"')).start()
    token = site.token
    assert (home.state / "web-token").stat().st_mode & 0o777 == 0o600
    home.write("heat", 90)
    site.sign_in()
    site.order("deny", id=home.see("pending")["change"], reason=f"pasted {token}")
    assert home.see("denied")["reason"] == "pasted [masked]"
    home.process.send_signal(signal.SIGHUP)
    home.see("reloaded")
    assert site.ask("/").status == 200
    assert token in home.cli("web")
    home.stop()
    written = [home.log, home.state / "state.db", *(home.state / "journal").iterdir()]
    assert not any(token.encode() in path.read_bytes() for path in written)
    (home.state / "web-token").unlink()
    home.start()
    assert site.ask("/").status == 401


@pytest.mark.parametrize("text", [b"", b"\n", b"short", b"\xff" * 20])
def test_a_damaged_token_file_lets_nobody_in(site, home, text):
    site.configure().write("var/web-token", text)
    with pytest.raises(StorageError, match="delete it"):
        page.token(load(home.config))


def test_healthz_fails_when_the_loop_stands_still_or_cannot_write(site, home):
    site.configure(HEAT).simulate()
    home.clock.skip(11)
    reply = site.ask("/healthz")
    assert (reply.status, reply.text) == (503, "the loop has stopped ticking\n")
    home.settle()
    assert site.ask("/healthz").status == 200
    home.daemon.parts.store.query("PRAGMA query_only = 1")
    home.write("heat", 90)
    home.wait(lambda: home.daemon.loop.book.stall)
    reply = site.ask("/healthz")
    assert (reply.status, reply.text) == (503, "the state cannot be written\n")
    home.daemon.parts.store.query("PRAGMA query_only = 0")
    home.wait(lambda: site.ask("/healthz").status == 200)


def test_metrics_and_charts_tell_of_readings_thresholds_and_changes(site, home):
    site.configure(FIXED).start()
    store, past = Store(home.state, Clock()), Recorder()
    past.add("heat.value", "", time.time() - 7200, 55)
    with store.write() as batch:
        past.flush(batch)
    store.close()
    home.write("heat", 90)
    acted = home.see("acted")
    site.sign_in()
    families = text_string_to_metric_families(site.ask("/metrics").text)
    metrics = {(each.name, *each.labels.values()): each.value for one in families for each in one.samples}
    assert metrics["guardian_open_incidents", "hot"] == metrics["guardian_sensor_up", "heat"] == 1
    assert metrics["guardian_reading", "", "heat.value", ""] == 90
    chart = json.loads(site.ask("/chart?name=heat.value").text)
    assert [chart["points"][n][2] for n in (0, -1)] == [55, 90]
    assert chart["thresholds"] == [{"kind": "above", "value": 80}, {"kind": "clear", "value": 75}]
    assert [each["text"] for each in chart["changes"]] == [home.see("acting")["text"]]
    assert "/chart?period=1h&amp;name=heat.value" in site.ask(f"/incident/{acted['incident']}").text


def test_the_probation_report_can_arm_an_action(site, home):
    site.configure(FIXED, probation="48h").start()
    home.write("heat", 90)
    home.see("dry_run")
    site.sign_in()
    assert "echo cool" in site.ask("/report").text
    assert "armed: cool" in site.order("arm", id="cool")
    home.wait(lambda: home.ran == ["cool"])


def test_many_sensors_come_in_pages_and_can_be_filtered(site, home):
    site.configure(*(f'[sensor.log{n}]\ntype = "log"\npath = "{n}.log"' for n in range(30))).simulate()
    home.settle()
    site.sign_in()
    counts = {"": 24, "page=2": 6, "page=99": 6, "page=x": 24, "q=LOG2": 11, "q=none": 0}
    assert {query: site.ask(f"/sensors?{query}").text.count("card sensor") for query in counts} == counts


def test_a_taken_port_is_a_config_error_and_closing_frees_it(site, home):
    site.configure(HEAT)
    with socket.create_server(("127.0.0.1", site.port)):
        assert "web.listen: cannot listen on" in home.cli("run", status=2)
    home.simulate()
    with socket.create_connection(("127.0.0.1", site.port)):
        assert site.ask("/healthz").status == 200
        home.simulate()
    assert site.ask("/healthz").status == 200


@pytest.mark.parametrize(
    "line",
    [
        *(f'listen = "{bad}"' for bad in ("8787", ":8787", "localhost", "localhost:0", "a:70000", "::1:80")),
        *(f'public_url = "{bad}"' for bad in ("lab.example.org", "https://a/?b", "https://u:p@a")),
        'token = "short"',
    ],
)
def test_a_wrong_setting_is_named(home, line):
    with pytest.raises(ConfigError, match=f"web.{line.split()[0]}"):
        load(home.configure(f"[web]\n{line}").config)


@pytest.mark.parametrize(
    ("line", "base"),
    [
        ("", "http://127.0.0.1:8787"),
        ('listen = "[::1]:80"', "http://[::1]:80"),
        ('listen = "0.0.0.0:80"', f"http://{socket.gethostname()}:80"),
        ('public_url = "https://lab.example.org/g/"', "https://lab.example.org/g"),
    ],
)
def test_links(home, line, base):
    assert page.link(load(home.configure(f"[web]\n{line}").config), "/incident/a") == f"{base}/incident/a"
