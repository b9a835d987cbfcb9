import itertools
import json
import socket
import threading
from datetime import timedelta

import pytest

from actuators.base import Refused, Status
from actuators.http import HttpActuator
from guardian.io.child.pool import Children

ODD = 'a/b&c="d"'


@pytest.mark.parametrize(
    ("code", "body", "status"),
    [
        (200, b'{"error": null, "ok": true}', Status.SUCCESS),
        (200, b"Errors: 0", Status.SUCCESS),
        (204, b"", Status.SUCCESS),
        (200, b'{"error": "no such relay"}', Status.HIDDEN_ERROR),
        (200, b'[{"error": {"type": 1}}]', Status.HIDDEN_ERROR),
        (200, b'{"ok": false}', Status.HIDDEN_ERROR),
        (200, b'{"Status": "FAILED"}', Status.HIDDEN_ERROR),
        (200, b"ERROR: busy", Status.HIDDEN_ERROR),
        (307, b"", Status.LASTING),
        (401, b"", Status.LASTING),
        (429, b"", Status.PASSING),
        (503, b"", Status.PASSING),
        (504, b"", Status.UNKNOWN),
    ],
)
def test_replies_are_classified(make, act, device, code, body, status):
    device.reply = (code, [body])
    assert act(make(HttpActuator, url=f"http://{device.host}/"))[1].status is status
    assert len(device.requests) == 1


@pytest.mark.parametrize("body", [{"room": "{room}", "n": "{n}"}, '{"room": "{room}", "n": {n}}'])
def test_values_are_escaped_for_their_place(make, act, device, body):
    url, values = f"http://{device.host}/{{room}}?n={{n}}", {"room": (ODD,), "n": (5,)}
    act(make(HttpActuator, url=url, body=body, parameters=values), room=ODD, n="5")
    path, headers, sent = device.requests[0]
    assert path == "/a%2Fb%26c%3D%22d%22?n=5"
    assert (headers["Content-Type"], json.loads(sent)) == ("application/json", {"room": ODD, "n": 5})


def test_secrets_are_sent_and_never_shown(make, act, device):
    device.reply = (401, [b"bad key header-secret or url-secret"])
    call = make(HttpActuator, url=f"http://me:url-secret@{device.host}/", headers={"X-Key": "header-secret"})
    assert "secret" not in repr((act(call), call.reach()))
    assert device.requests[0][1]["X-Key"] == "header-secret"
    assert device.requests[0][1]["Authorization"].startswith("Basic ")


def test_a_proxy_in_the_environment_is_not_used(make, act, device, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://{device.host}")
    monkeypatch.setenv("no_proxy", "")
    pool = Children()
    act(make(HttpActuator, pool=pool, url=f"http://{device.host}/direct"))
    pool.close()
    assert device.requests[0][0] == "/direct"


def test_a_refused_connection_is_passing(make, act):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        call = make(HttpActuator, url=f"http://127.0.0.1:{deaf.getsockname()[1]}/")
        assert act(call)[1].status is Status.PASSING


def test_an_endless_reply_is_cut(make, act, device):
    device.reply = (200, itertools.repeat(b"x" * 65536))
    assert len(act(make(HttpActuator, url=f"http://{device.host}/"))[1].text) < 4100


def test_a_dripping_reply_ends_at_the_deadline(make, act, device):
    device.reply = (200, (b" " for _ in itertools.count() if not threading.Event().wait(0.05)))
    call = make(HttpActuator, url=f"http://{device.host}/", timeout=timedelta(seconds=1))
    assert act(call)[1].status is Status.UNKNOWN


@pytest.mark.parametrize("url", ["file:///x", "http://{host}/", "http://me:secret/", "http://"])
def test_bad_urls_are_config_errors(url):
    with pytest.raises(ValueError, match=r"^url: give http:// or https:// and a fixed host and port$"):
        HttpActuator.Settings(url=url)


def test_the_key_is_escaped_and_survives_until_the_request(make, device):
    call = make(HttpActuator, url=f"http://{device.host}/{{key}}", body={"who": "{key}"})
    call.apply(call.preview_for({}, "hall/lamp 2"), "")
    assert (device.requests[0][0], json.loads(device.requests[0][2])) == (
        "/hall%2Flamp%202",
        {"who": "hall/lamp 2"},
    )
    with pytest.raises(Refused, match="another folder"):
        call.preview_for({}, "a/../b")
