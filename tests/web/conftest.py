import http.client
import re
import shutil
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from playwright.sync_api import sync_playwright

from guardian.lab.broker import free_port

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


@pytest.fixture
def site(home):
    return Site(home)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        flags = [f"--disable-{each}" for each in QUIET.split()]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(params=[(360, "dark"), (1280, "light")], ids=["phone", "desktop"])
def page(request, browser, site):
    """Fails the test on a script error, a dialog, a blocked resource or a request to another site."""
    width, scheme = request.param
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme, base_url=site.url)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda said: "status of 401" in said.text or faults.append(said.text))
    page.on("request", lambda asked: asked.url.startswith(site.url) or faults.append(asked.url))
    yield page
    seen = list(faults)
    page.context.close()
    assert seen == []
