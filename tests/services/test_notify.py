"""Through the real daemon and real Apprise, to servers on loopback."""

import json
import resource
import signal
import time
from datetime import UTC, datetime

import psutil
import pytest

from guardian.config.loading import load
from guardian.config.locate import ConfigError
from guardian.io.child.notify import send
from guardian.io.child.pool import Children
from guardian.lab.broker import free_port
from guardian.outputs.notify import BURST, STORM_GAP, Notifier, send_test
from guardian.parts import Parts
from state.clock import Clock
from state.history import DAY, HOUR
from state.records import Case
from tests.home import HEAT, model_table
from tests.models import say

LOG = """
[sensor.app]
type = "log"
path = "app.log"

[rule.errors]
watch = "app"
match = ["ERROR"]
"""
FIX = 'actions = ["cool"]\nfix = { action = "cool" }\n'


def notify(*urls, group="100ms", more=""):
    return f'[notify]\nurls = {json.dumps(urls)}\ngroup = "{group}"\n{more}\n'


@pytest.fixture(autouse=True)
def calm(home):
    home.write("heat", 20)
    home.write("app.log", "")


def record(home, kind, text, **more):
    home.daemon.loop.book.record(kind, text, **more)
    home.daemon.loop.step(0)


def told(home, phone, words):
    """Waits until those words have arrived and the daemon has noted it."""
    (channels,) = (each.channels for each in home.daemon.loop.outputs if isinstance(each, Notifier))
    home.wait(lambda: words in phone.text and not any(each.thread for each in channels))


def test_an_incident_fixed_at_once_is_one_message(home, phone):
    cooling = HEAT.replace("echo cool >> ran", "echo 20 > heat")
    home.configure(
        cooling + FIX, notify(f"ntfy://{phone.host}/lab", group="2s"), top='name = "attic"'
    ).start()
    home.write("heat", 90)
    (message,) = home.wait(lambda: phone.got)
    assert (message["topic"], message["title"]) == ("lab", "Guardian attic: fixed: hot")
    assert all(words in message["message"] for words in ("90", "Done: ", "it worked", "guardian explain"))
    assert "apprise" not in str(psutil.Process(home.process.pid).memory_maps())


def test_an_approval_shows_the_change_and_fits(home, phone):
    home.write("site/a.txt", "".join(f"old line {n} of the page\n" for n in range(200)))
    patch = """actions = ["site"]
        fix = { action = "site", path = "a.txt", sed = "s/old/new/" }
        [action.site]
        type = "patch"
        root = "site"
        [web]
        listen = "127.0.0.1:PORT"
        public_url = "https://lab.example.org"
    """
    home.configure(HEAT + patch.replace("PORT", str(free_port())), notify(phone.url, group="1s")).start()
    home.write("heat", 90)
    home.wait(lambda: "guardian approve" in phone.text)
    pending, message = home.see("pending"), phone.got[-1]
    assert "approval needed: hot" in message["title"]
    assert f"guardian approve {pending['change']}\n" in message["message"]
    assert message["message"].endswith(f"https://lab.example.org/incident/{pending['incident']}")
    assert "\n-old line 0 of the page\n" in message["message"] and "the diff is cut" in message["message"]
    assert len(message["message"]) <= 3500


def test_a_diagnosis_is_told(home, phone, model):
    model.script = [say("The fan has stopped.")]
    home.configure(model_table(model), HEAT + "diagnose = true", notify(phone.url)).start()
    home.write("heat", 90)
    home.wait(lambda: "Diagnosis: The fan has stopped." in phone.text)


def test_failed_news_survives_a_kill_and_a_working_url_gets_no_duplicate(home, phones):
    good, bad, new = phones(), phones(), phones()
    bad.status = 500
    home.configure(HEAT, notify(good.url, bad.url)).start()
    home.write("heat", 90)
    home.wait(lambda: good.got and len(bad.refused) >= 2)
    home.kill()
    assert len(home.events("notify_down")) == 1
    bad.status = 200
    home.configure(HEAT, notify(good.url, bad.url, new.url)).start()
    home.wait(lambda: bad.got)
    home.write("heat", 20)
    home.wait(lambda: all("it is over" in each.text for each in (good, bad, new)))
    assert [len(each.got) for each in (good, bad, new)] == [2, 2, 1]
    home.stop()
    for file in (home.log, *home.state.rglob("*")):
        assert not file.is_file() or b"s3cr3t" not in file.read_bytes(), file


def test_a_url_that_comes_back_gets_no_old_news(home, phone):
    home.configure(HEAT, notify(phone.url)).simulate()
    home.configure(HEAT).simulate()
    record(home, "model_down", "long ago")
    home.configure(HEAT, notify(phone.url)).simulate()
    record(home, "model_up", "just now")
    told(home, phone, "just now")
    assert "long ago" not in phone.text


def test_a_storm_is_one_message_and_log_text_stays_text(home, phone):
    home.configure(LOG, notify(f"{phone.url}?format=html", group="1s")).start()
    lines = [f"ERROR {'abcdefghijklmnopqrst'[n % 20] * 4}" for n in range(2000)]
    home.append("app.log", "ERROR <b>@everyone</b> \x1b[2J password=hunter22", *lines)
    (message,) = home.wait(lambda: phone.got)
    assert "(+20 more)" in message["title"] and "11&nbsp;more" in message["message"].replace(" ", "&nbsp;")
    assert "&lt;b&gt;@\u200beveryone" in message["message"]
    assert not any(text in message["message"] for text in ("<b>", "\x1b", "hunter22"))


def test_a_long_storm_is_rate_limited_and_holds_back_nothing_else(home, phone):
    home.configure(LOG, notify(phone.url, group="0s")).simulate()
    for n in range(BURST):
        record(home, "closed", f"flap {n}", rule="noisy")
        told(home, phone, f"flap {n}")
    record(home, "closed", "held back", rule="noisy")
    home.advance(STORM_GAP - 100)
    assert len(phone.got) == BURST
    home.advance(100)
    told(home, phone, "held back")
    for rule, kind in ("noisy", "escalated"), ("other", "closed"):
        record(home, kind, f"{rule} at once", rule=rule)
        told(home, phone, f"{rule} at once")


def test_what_is_not_told(home, phone):
    home.configure(HEAT, notify(phone.url)).simulate()
    question = Case(kind="question", rule="", key="", title="why?", opened=0, opened_at=0, state="closed")
    home.daemon.loop.book.save(question)
    record(home, "halted", "NOT a question's", incident=question.id)
    record(home, "halted", "NOT a worker's", parent="run")
    record(home, "acted", "NOT a retry", ok=False, retry=True, status="passing")
    record(home, "thought", "NOT a thought")
    record(home, "acted", "no answer", ok=False, status="unknown")
    told(home, phone, "Outcome unknown: no answer")
    assert "NOT" not in phone.text


def test_the_end_of_probation_comes_with_its_report(home, phone):
    home.configure(HEAT + FIX, notify(phone.url), probation="1h").start()
    home.write("heat", 90)
    summary = home.see("dry_run")["preview"]["summary"]
    home.cli("arm")
    home.wait(lambda: f"Guardian would have:\n- {summary} (1x)" in phone.text)


def test_a_full_disk_is_told_without_writing(home, phone):
    home.configure(HEAT, notify(phone.url)).start()
    most = resource.prlimit(home.process.pid, resource.RLIMIT_FSIZE)[1]
    resource.prlimit(home.process.pid, resource.RLIMIT_FSIZE, (0, most))
    home.write("heat", 90)
    home.wait(lambda: "cannot write its state" in phone.text)
    assert "Open now (1): hot" in phone.text and not home.events("opened")
    resource.prlimit(home.process.pid, resource.RLIMIT_FSIZE, (most, most))
    home.wait(lambda: "can be written again" in phone.text and "incident: hot" in phone.text)
    assert phone.text.count("cannot write its state") == 1


def test_a_reload_repeats_nothing_and_a_bad_one_is_told(home, phone):
    home.configure(HEAT, notify(phone.url)).start()
    home.write("heat", 90)
    home.wait(lambda: phone.got)
    home.process.send_signal(signal.SIGHUP)
    home.see("reloaded")
    home.append("guardian.toml", "nonsense")
    home.process.send_signal(signal.SIGHUP)
    home.wait(lambda: "the config was not loaded" in phone.text)
    assert len(phone.got) == 2 and "hot" not in phone.got[1]["title"]


def test_the_digest_comes_once_a_day(home, phone):
    soon = datetime.fromtimestamp(time.time() + HOUR, UTC).strftime("%H:%M")
    home.configure(LOG, notify(phone.url, more=f'digest = "{soon}"'), top='timezone = "UTC"').simulate()

    def digests_after(seconds, date_only=False):
        home.clock.wall_skew += seconds
        home.clock.uptime_skew += 0 if date_only else seconds
        home.settle()
        return len(home.events("digest"))

    home.append("app.log", "ERROR one")
    home.see("opened")
    assert [digests_after(0), digests_after(HOUR)] == [0, 1]
    told(home, phone, "Since the last digest: incidents: 1")
    home.simulate()
    assert [digests_after(-2 * HOUR, True), digests_after(2 * HOUR, True), digests_after(DAY)] == [1, 1, 2]
    assert [digests_after(900 * DAY, True), digests_after(-900 * DAY, True)] == [3, 3]
    assert [digests_after(DAY + 3 * HOUR), digests_after(DAY)] == [4, 5]  # a wrong date does not end them


def test_at_rest_there_is_no_child_and_no_write(home, phone, monkeypatch):
    monkeypatch.setattr("guardian.parts.Children", lambda: Children(idle=0.5))
    before = set(psutil.Process().children())
    home.configure(LOG, notify(phone.url)).simulate()
    record(home, "model_up", "hello")
    told(home, phone, "hello")
    home.wait(lambda: set(psutil.Process().children()) <= before)
    written = (home.state / "state.db").stat().st_mtime_ns
    home.advance(110)
    assert (home.state / "state.db").stat().st_mtime_ns == written
    assert set(psutil.Process().children()) <= before


def test_send_test_names_problems_without_the_url(home, phones):
    good, bad = phones(), phones()
    bad.status = 403
    home.configure(notify(good.url, f"ntfy://{bad.host}/s3cr3t-topic", "nonesuch://s3cr3t"))
    parts = Parts(load(home.config), Clock())
    refused, unknown = send_test(parts.config, parts.children, parts.store)
    parts.close()
    assert "Notifications work." in good.text and "s3cr3t" not in refused + unknown
    assert refused.startswith("notify.urls[1] (ntfy://") and "403" in refused
    assert "does not accept" in unknown


def test_markdown_is_escaped_once_for_a_chat_that_draws_it(phone):
    assert (
        send(f"mmost://{phone.host}/{'a' * 26}", "t", "[a](http://b.example) @here root@host", "info") == ""
    )
    assert phone.got[0]["text"].endswith("\\[a\\](http://b.example) @\u200bhere root@host")


@pytest.mark.parametrize("line", ['urls = ["lab"]', 'digest = "8 am"', 'digest = "08:00"', 'group = "2h"'])
def test_wrong_settings(home, line):
    with pytest.raises(ConfigError, match=rf"notify\.{line.split()[0]}"):
        load(home.configure(f"[notify]\n{line}").config)
