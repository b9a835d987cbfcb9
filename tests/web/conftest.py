import html
import http.client
import json
import re
import shutil
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from guardian.lab.broker import free_port
from state.history import Recorder
from tests.subjects import MadeUpHost

expect.set_options(timeout=20_000)

QUIET = "gpu quic background-networking component-update sync"


class Site:
    """A daemon with its page on a free port, and a plain client that follows no redirect."""

    def __init__(self, home):
        self.home, self.port = home, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.cookie = ""

    def configure(self, *tables, web="", **options):
        self.home.write("heat", 20)
        return self.home.configure(*tables, f'[web]\nlisten = "127.0.0.1:{self.port}"\n{web}', **options)

    @property
    def token(self):
        return (self.home.state / "web-token").read_text().strip()

    def ask(self, path, form=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        headers = {"Cookie": self.cookie, "Content-Type": "application/x-www-form-urlencoded", **headers}
        connection.request("GET" if form is None else "POST", path, form and urlencode(form), headers)
        reply = connection.getresponse()
        text = reply.read().decode()
        connection.close()
        self.cookie = reply.headers.get("Set-Cookie", self.cookie).partition(";")[0]
        return SimpleNamespace(status=reply.status, headers=reply.headers, text=text)

    def sign_in(self, page="/", **headers):
        return self.ask("/sign-in", {"token": self.token, "next": page}, **headers)

    def order(self, verb, **form):
        """Gives the page that follows."""
        csrf = re.search(r'name="csrf" value="([^"]+)"', self.ask("/").text)[1]
        assert self.ask(f"/order/{verb}", {"csrf": csrf, **form}).status == 303
        return self.ask("/").text

    def get(self, path):
        reply = self.ask(path, Authorization=f"Bearer {self.token}")
        assert reply.status == 200, reply.text
        return reply.text

    def words(self, path):
        """What a page says, on one line."""
        main = self.get(path).partition("<main")[2].partition(">")[2]
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())

    def titles(self, path):
        """Of the cards of readings."""
        return re.findall(r"<h3><a [^>]*>([^<]*)</a>", self.get(path))

    def chart(self, query):
        return json.loads(self.get(f"/chart?{query}"))

    def remember(self, name, points):
        """Stores readings of the past, by their dates."""
        past = Recorder()
        for date, value in points:
            past.add(name, "", date, value)
        with self.home.daemon.parts.store.write() as batch:
            past.flush(batch)


@pytest.fixture
def site(home):
    return Site(home)


@pytest.fixture
def host(home, monkeypatch):
    return MadeUpHost(home, monkeypatch)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        flags = [f"--disable-{each}" for each in QUIET.split()]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser, site):
    """A phone in New York. A script error, a dialog, a blocked resource or another site fails the test."""
    phone = {"viewport": {"width": 320, "height": 900}, "has_touch": True, "locale": "en-US"}
    page = browser.new_page(
        **phone, timezone_id="America/New_York", base_url=site.url, ignore_https_errors=True
    )
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on(
        "console", lambda said: re.search("status of 401|net::ERR", said.text) or faults.append(said.text)
    )
    page.on("request", lambda asked: "//127.0.0.1:" in asked.url or faults.append(asked.url))
    yield page
    seen = list(faults)
    page.context.close()
    assert seen == []
