"""The real ntfy server behind nginx, on loopback. nginx ends TLS and sends plain HTTP on to HTTPS.

`.ci/tools` installs the server. A test file gets the fixtures with `pytest_plugins = ["tests.ntfy"]`.
"""

import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from guardian.lab.broker import HOST, free_port
from tests.certificates import make_certificate
from tests.screens import Shown
from tests.waiting import until

# Not from PATH, where `ntfy` may be a sender of the same name.
NTFY = shutil.which("ntfy", path=Path(__file__).parents[1] / ".tools/ntfy/bin")
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")

OPENER = build_opener(ProxyHandler({}))

PROXY = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp;
    fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    server {{
        listen {host}:{http};
        return 302 https://{host}:{https}$request_uri;
    }}
    server {{
        listen {host}:{https} ssl;
        ssl_certificate {cert};
        ssl_certificate_key {key};
        location / {{
            proxy_pass http://{host}:{direct};
            proxy_http_version 1.1;
            proxy_buffering off;
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
        }}
    }}
}}
"""


@contextmanager
def serving(argv, port):
    with subprocess.Popen(argv) as process:

        def listening():
            assert process.poll() is None, f"{argv[0]} did not start"
            with socket.socket() as probe:
                return probe.connect_ex((HOST, port)) == 0

        try:
            until(listening)
            yield
        finally:
            process.kill()


class Ntfy(ExitStack):
    """`url` is the Apprise URL that works, and `plain_url` the one that is redirected.

    A sender must trust `cert`. `settings` are lines of ntfy's server.yml, with `_` for `-`.
    """

    def __init__(self, folder, **settings):
        super().__init__()
        self.folder, self.settings = folder, settings
        self.cert, self.key = make_certificate(folder)
        self.topic, self.token, self.port = "lab-s3cr3t", "", free_port()
        self._running = self.enter_context(ExitStack())

    def __enter__(self):
        with ExitStack() as stack:
            stack.callback(self.stop)
            self.start()
            stack.enter_context(self._proxy())
            self.push(stack.pop_all())
        self.url = f"ntfys://{HOST}:{self.https_port}/{self.topic}"
        self.plain_url = f"ntfy://{HOST}:{self.http_port}/{self.topic}"
        return self

    def start(self):
        self._running.enter_context(self._server())

    def stop(self):
        self._running.close()

    def _server(self):
        settings = {"listen_http": f"{HOST}:{self.port}", "behind_proxy": True, "log_level": "warn"}
        settings["visitor_request_limit_burst"] = 1_000_000  # each look at `messages` counts as a request
        config = self.folder / "server.yml"
        config.write_text(json.dumps(settings | self.settings))
        return serving([NTFY, "serve", "--config", config], self.port)

    def _proxy(self):
        self.http_port, self.https_port = free_port(), free_port()
        ports = {"http": self.http_port, "https": self.https_port, "direct": self.port}
        config = self.folder / "nginx.conf"
        config.write_text(PROXY.format(host=HOST, cert=self.cert, key=self.key, **ports))
        return serving([NGINX, "-e", "stderr", "-p", self.folder, "-c", config], self.https_port)

    def messages(self, topic=None):
        """What a phone would be shown, oldest first: each has `message`, and may have `title`."""
        url = f"http://{HOST}:{self.port}/{topic or self.topic}/json?poll=1"
        login = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        with OPENER.open(Request(url, headers=login), timeout=10) as lines:
            return [json.loads(line) for line in lines]


class PrivateNtfy(Ntfy):
    """Set up as the manual says, with a phone that shows and taps as the app does."""

    def __init__(self, folder):
        files = {"auth_file": str(folder / "users.db"), "cache_file": str(folder / "cache.db")}
        super().__init__(folder, auth_default_access="deny-all", **files)
        self.topic = "lab"

    def __enter__(self):
        super().__enter__()
        self.manage("user", "add", "guardian")
        self.manage("access", "guardian", "lab*", "read-write")
        self.manage("access", "everyone", "lab-reply", "write-only")
        self.token = re.search(r"tk_\w+", self.manage("token", "add", "guardian"))[0]
        self.address = f"http://{HOST}:{self.port}/lab"
        self.table = f'[notify.ntfy]\nurl = "{self.address}"\ntoken = "{self.token}"\n'
        return self

    def manage(self, command, *words):
        environment = os.environ | {"NTFY_PASSWORD": "a password"}
        argv = [NTFY, command, "--config", self.folder / "server.yml", *words]
        done = subprocess.run(argv, env=environment, capture_output=True, text=True, check=True)
        return done.stdout + done.stderr

    def screen(self):
        return screen_of(self.messages())

    def tap(self, action):
        request = Request(action["url"], action["body"].encode(), action.get("headers", {}))
        OPENER.open(request, timeout=10).close()


def screen_of(messages):
    """A later message of a sequence takes the earlier one's place."""
    shown = {}
    for each in messages:
        place = each.get("sequence_id", each["id"])
        if each["event"] == "message_delete":
            del shown[place]
        else:
            buttons = {action["label"]: action for action in each.get("actions", [])}
            rings = shown[place].rang if place in shown else each.get("priority", 3) > 2
            shown[place] = Shown(f"{each.get('title', '')}\n\n{each['message']}", buttons, rings)
    return list(shown.values())


@pytest.fixture
def start_ntfy(home, tmp_path_factory, monkeypatch):
    """Starts a server with the given settings. The daemon and the commands of `home` trust it."""
    for program, remedy in (NTFY, "run .ci/tools to get ntfy"), (NGINX, "install nginx"):
        if not program:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"To run this test, {remedy}")
    with ExitStack() as stack:

        def start(kind=Ntfy, **settings):
            server = stack.enter_context(kind(tmp_path_factory.mktemp("ntfy"), **settings))
            monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(server.cert))
            home.environment["REQUESTS_CA_BUNDLE"] = str(server.cert)
            return server

        yield start


@pytest.fixture
def ntfy(start_ntfy):
    return start_ntfy()


@pytest.fixture
def private_ntfy(start_ntfy):
    return start_ntfy(PrivateNtfy)
