"""Odd logs, from the config to the journal."""

import os

from tests.home import LOG
from tests.sensors.logs import append


def test_a_notice_of_repeats_trips_a_rate_and_is_one_problem(home):
    rate = '[rule.many]\nwatch = "app"\nmatch = "ERROR"\nrate = { count = 5, within = "1m" }'
    home.write("app.log", "")
    home.configure(LOG, rate).simulate()
    home.append(
        "app.log", "nas app[7]: ERROR no disk", "nas app[7]: message repeated 9 times: [ ERROR no disk]"
    )
    home.see("opened", 2)
    home.settle()
    assert sorted((each["rule"], each["count"]) for each in home.status()["incidents"]) == [
        ("errors", 10),
        ("many", 10),
    ]


def test_a_name_that_is_not_utf_8_and_last_words_survive_a_restart(home):
    log = home.folder / os.fsdecode(b"ger\xe4t.log")
    log.touch()
    home.configure(LOG.replace("app.log", "*.log")).simulate()
    append(log, "ERROR dying")
    home.see("opened")
    home.end_simulation()
    append(log, "\nERROR back\n")
    home.simulate().see("opened", 2)
    assert [each["count"] for each in home.status()["incidents"]] == [1, 1]


def test_a_log_in_another_encoding_is_not_ok_until_the_key_is_set(home):
    tables, line = LOG.replace("ERROR", "Gerät"), "Gerät aus\n".encode("latin-1")
    home.write("app.log", line)
    home.configure(tables).simulate()
    home.wait(lambda: "`encoding`" in str(home.status()))
    assert home.status()["health"] != "ok"
    home.configure(tables.replace('type = "log"', 'type = "log"\nencoding = "latin-1"')).simulate()
    append(home.folder / "app.log", line)
    home.wait(lambda: any(event.get("key") == "Gerät aus" for event in home.events("opened")))


def test_a_log_at_rest_is_read_at_the_next_tick_where_inotify_sees_nothing(home):
    home.write("logs/app.log", "")
    home.configure(LOG.replace("app.log", "logs/app.log")).simulate()
    home.advance(1)
    # A write by another name raises no event in the log's folder.
    os.link(home.folder / "logs/app.log", home.folder / "elsewhere")
    home.append("elsewhere", "ERROR unheard")
    home.see("opened")
    assert [each["count"] for each in home.status()["incidents"]] == [1]
