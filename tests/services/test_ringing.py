"""Only what matters rings, and a message says what broke, why, and what to do."""

from datetime import UTC, datetime

import pytest

from guardian.outputs.notify import Notifier
from guardian.outputs.phone.cards import Card, notice_of
from state.history import DAY, HOUR
from tests.subjects import TABLES, MadeUpHost

pytest_plugins = ["tests.ntfy"]

LEVELS = "".join(
    f'[sensor.{name}]\ntype = "command"\nargv = ["cat", "{name}"]\nevery = "50ms"\ntimeout = "2m"\n'
    f'[rule.{name}]\nwatch = "{name}.value"\nabove = 80\nseverity = "{severity}"\n'
    for name, severity in (("load", "info"), ("heat", "warning"), ("flood", "critical"))
)


@pytest.fixture(autouse=True)
def calm(home):
    for name in "load", "heat", "flood":
        home.write(name, 0)


def start(home, *tables, notify=""):
    return home.configure(*tables, f'[notify]\ngroup = "0s"\n{notify}', top='timezone = "UTC"').simulate()


def at_rest(home):
    """Until all that is due has been sent."""
    (notifier,) = (each for each in home.daemon.loop.outputs if isinstance(each, Notifier))
    home.settle()
    home.wait(lambda: not any(each.thread or each.waiting for each in notifier.channels))


def after(home, seconds=0, **levels):
    for name, level in levels.items():
        home.write(name, level)
    home.settle()
    feeds = home.daemon.loop.senses.feeds.values()
    home.wait(lambda: not any(feed.busy for feed in feeds))  # or the poll would seem to have hung
    home.clock.skip(seconds)
    home.settle()
    home.advance(60)
    at_rest(home)


def titles(telegram):
    return [each.text.partition("\n")[0].partition(": ")[2] for each in telegram.screen()]


def hours(*offsets):
    now = datetime.now(UTC).timestamp()
    return "-".join(f"{datetime.fromtimestamp(now + n * HOUR, UTC):%H:%M}" for n in offsets)


def test_severity_sets_the_priority_and_the_urls_and_good_news_is_silent(home, ntfy, phones):
    wary, pager = phones(), phones()
    start(
        home,
        LEVELS,
        notify=f'urls = ["{ntfy.url}"]\nwarning_urls = ["{wary.url}"]\ncritical_urls = ["{pager.url}"]',
    )
    for name, level in ("load", 90), ("heat", 90), ("flood", 90), ("flood", 0):
        after(home, **{name: level})
    assert [each["priority"] for each in [{"priority": 3} | each for each in ntfy.messages()]] == [2, 3, 5, 2]
    assert [[each["title"].partition(": ")[2] for each in phone.got] for phone in (wary, pager)] == [
        ["incident: heat", "incident: flood", "over: flood"],
        ["incident: flood", "over: flood"],
    ]


def test_the_lowest_severity_goes_into_the_digest(home, telegram):
    start(home, LEVELS, telegram.table, notify=f'digest = "{hours(1)}"')
    after(home, load=90)
    after(home, load=0)
    assert not telegram.screen()
    after(home, HOUR)
    (digest,) = telegram.screen()
    assert "\nMinor: load: " in digest.text and "(over)" in digest.text and not digest.rang


def test_quiet_hours_hold_all_but_the_highest_and_lose_nothing(home, telegram):
    start(home, LEVELS, telegram.table, notify=f'quiet = "{hours(-1, 0.5)}"')
    card = Card(host="shed", incident="i", change="c", name="pump", summary="mend", diff="+ü😀\n" * 3000)
    home.daemon.loop.outputs[-1].show(notice_of(card), card.severity)
    after(home, heat=90)
    after(home, flood=90)
    after(home.simulate(), heat=0)
    assert titles(telegram) == ["incident: flood"]
    after(home, HOUR / 2)
    home.wait(lambda: len(titles(telegram)) == 3)
    assert sorted(titles(telegram)) == ["approval needed: pump", "incident: flood", "incident: heat"]
    for words in "it is over", "the diff is cut":
        assert any(words in each.text for each in telegram.screen())


def test_an_alert_that_stays_true_is_repeated_less_and_less_often(home, telegram):
    after(start(home, LEVELS, telegram.table), heat=90)
    counts = []
    for hour in range(0, 30, 2):
        after(home.simulate() if hour == 6 else home, 2 * HOUR)
        counts.append(len(home.events("repeated")))
    assert [2 + 2 * counts.index(n) for n in (1, 2, 3)] == [4, 12, 28]
    assert titles(telegram) == ["incident: heat", *["still wrong: heat"] * 3]
    after(home, DAY, heat=0)
    assert titles(telegram)[4:] == ["over: heat"]


@pytest.mark.parametrize(
    ("test", "unit", "levels", "told"),
    [
        ("below = 14", "days", [13, 12, 8, 6, 7, 5, 3, 1, 0, -1, -9], [6, 3, 1, 0]),
        ("above = 90", "%", [91, 93, 91, 94, 96, 97, 98, 100], [96, 98, 100]),
        ("above = 80", "C", [82, 85, 81, 89, 91, 95, 103], [91, 103]),
    ],
)
def test_it_is_told_at_once_when_it_gets_worse(home, telegram, test, unit, levels, told):
    home.write("heat", levels[0])
    sensor = '[sensor.it]\ntype = "command"\nargv = ["cat", "heat"]\nevery = "50ms"\ntimeout = "2m"'
    start(home, sensor, f'unit = "{unit}"', f'[rule.it]\nwatch = "it.value"\n{test}', telegram.table)
    for level in levels:
        after(home, heat=level)
    assert [int(each["text"].split()[-2]) for each in home.events("worsened")] == told
    assert titles(telegram)[1:] == ["getting worse: it"] * len(told) and telegram.screen()[-1].rang


def test_what_is_broken_at_the_first_start_is_one_summary(home, telegram, monkeypatch):
    host = MadeUpHost(home, monkeypatch)
    fix = 'actions = ["mend"]\nfix = { action = "mend" }\n[action.mend]\ntype = "command"\nargv = ["true"]\n'
    start(home, TABLES + fix, telegram.table)
    home.daemon.loop.book.markers.append(lambda *_: {"at_start": True})
    for n in range(3):
        host.set({f"unit:u{n}.service": "failed"})
        home.advance(1)
        home.see("opened", n + 1)
    after(home)
    (summary,) = telegram.screen()
    assert "3 things were already wrong at its start" in summary.text
    assert all(f"u{n}.service has failed" in summary.text for n in range(3))
    telegram.tap(summary.buttons["Review 1 approval"])
    home.wait(lambda: any("Approve" in each.buttons for each in telegram.screen()))


def test_a_symptom_gets_no_message_unless_it_outlives_its_cause(home, telegram):
    start(home, LEVELS + 'depends_on = "heat"', telegram.table)
    for levels in {"heat": 90}, {"flood": 90}, {"flood": 0}, {"flood": 90}:
        after(home, **levels)
    assert titles(telegram) == ["incident: heat"] and len(home.events("joined")) == 2
    after(home, 4 * HOUR)
    assert "\nAlso failing because of it: flood\n" in telegram.screen()[-1].text
    after(home, heat=0)
    after(home, 300)
    assert titles(telegram)[2:] == ["over: heat", "incident: flood"]


def test_the_cause_comes_in_the_incidents_one_message(home, phone, monkeypatch):
    host = MadeUpHost(home, monkeypatch)
    book = start(home, TABLES, notify=f'urls = ["{phone.url}"]').daemon.loop.book

    def find_the_cause(case, _step):
        case.cause, case.advice = "its config was edited", "Correct the change."
        case.grounds = ["a test says\nline 1 is wrong", "--- a/x\n+++ b/x\n@@ -1 +1 @@\n same\n-old\n+new"]

    book.on_case(find_the_cause)
    host.set({"unit:web.service": "failed"})
    (message,) = home.wait(lambda: home.settle() or phone.got)
    assert message["title"].endswith("incident: web.service")
    assert message["message"].splitlines()[:-1] == [
        "web.service has failed",
        "Cause: its config was edited",
        *(f"  | {each}" for each in ("a test says", "line 1 is wrong", "-old", "+new")),
        "What to do: Correct the change.",
    ]
