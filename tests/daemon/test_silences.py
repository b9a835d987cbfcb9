"""A silence stops messages, model calls and changes, and loses no alarm."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from plumbing.windows import window
from tests.home import GUARDIAN, HEAT

FIXED = HEAT + 'actions = ["cool"]\nfix = { action = "cool" }\n'


def silence(home, name, verb="silence", **more):
    return home.order(verb, name, **more)


@pytest.fixture
def cool(home):
    home.write("heat", 20)
    home.configure(FIXED, top='timezone = "UTC"').simulate().settle()
    return home


def heat_up(home):
    home.write("heat", 99)
    return home.see("opened")


@pytest.mark.parametrize("name", ["hot", "HOT", "heat", "all"])
def test_a_silence_holds_the_fix_and_the_message_until_it_runs_out(cool, name):
    assert silence(cool, name, seconds=3600).ok
    assert heat_up(cool)["silenced"]
    cool.simulate().advance(3500)
    assert not cool.ran
    cool.advance(200)
    told = cool.see("reminder")
    assert "still wrong" in told["text"] and "silenced" not in told
    assert cool.wait(lambda: cool.ran) == ["cool"]


def test_what_was_mended_during_a_silence_is_not_told(cool):
    silence(cool, "hot", seconds=3600)
    heat_up(cool)
    cool.write("heat", 20)
    silence(cool, "hot", "unsilence")
    assert cool.see("closed")["silenced"]
    assert "reminder" not in cool.kinds() and not cool.ran


def test_a_silence_without_a_time_ends_with_its_problem(home):
    home.write("heat", 20)
    home.configure(HEAT).simulate().settle()
    assert "for how long" in silence(home, "hot").text
    assert silence(home, heat_up(home)["incident"]).text == "silenced hot until it clears"
    home.write("heat", 20)
    home.see("unsilenced")
    home.write("heat", 99)
    assert "silenced" not in home.see("opened", 2)


def test_a_later_fault_does_not_keep_a_silence_alive(home):
    home.write("heat", 99)
    home.configure(HEAT, '[rule.cold]\nwatch = "heat.value"\nbelow = 5').simulate().see("opened")
    assert silence(home, "all").ok
    home.write("heat", 1)
    assert home.see("reminder")["rule"] == "cold" and not home.status()["silences"]


def test_a_silence_can_be_ended_by_its_incident_when_that_is_over(home):
    home.write("heat", 99)
    incident = home.configure(HEAT).simulate().see("opened")["incident"]
    silence(home, incident, seconds=3600)
    home.write("heat", 20)
    home.see("closed")
    assert silence(home, incident, "unsilence").text == "the silence of hot was ended"


def test_a_window_silences_only_while_it_lasts(cool):
    now = datetime.fromtimestamp(cool.clock.wall(), UTC)
    start, end = now - timedelta(minutes=1), now + timedelta(minutes=10)
    assert silence(cool, "hot", window=f"{start:%A %H:%M} to {end:%H:%M}").ok
    assert heat_up(cool)["silenced"]
    cool.advance(700)
    assert cool.wait(lambda: cool.ran)
    assert "unsilenced" not in cool.kinds()


def test_a_sensor_that_went_down_during_a_silence_is_told_afterwards(home):
    home.write("heat", 20)
    home.configure(HEAT).simulate().settle()
    silence(home, "heat", seconds=600)
    (home.folder / "heat").unlink()
    assert home.see("sensor_down")["silenced"]
    home.simulate().advance(700)
    assert "silenced" not in home.see("sensor_down", 2)


def test_a_wrong_name_or_window_silences_nothing(cool):
    assert 'did you mean "hot"' in silence(cool, "hott", seconds=60).text
    assert not silence(cool, "containers:*", seconds=60).ok
    assert "not a day" in silence(cool, "hot", window="sonday 02:00-04:00").text
    assert "not silenced" in silence(cool, "hot", "unsilence").text
    assert "silenced" not in cool.kinds()


def test_a_pause_runs_out(cool):
    cool.order("pause", seconds=600)
    heat_up(cool)
    cool.simulate().advance(500)
    assert not cool.ran
    cool.advance(200)
    assert cool.wait(lambda: cool.ran) and not cool.status()["paused"]


def test_a_command_is_covered_and_keeps_its_status(home):
    home.write("heat", 20)
    home.configure(HEAT).start()
    home.cli("silence", "hot", "--for", "2h", "--reason", "a move")
    inner = f"import subprocess; subprocess.run({[GUARDIAN, 'silence', '-c', str(home.config)]}); exit(7)"
    argv = [GUARDIAN, "silence", "hot", "--config", home.config, "--", sys.executable, "-c", inner]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 7 and "runs (process" in done.stdout
    assert [each["reason"] for each in home.json("silence")] == ["a move"]
    home.cli("silence", "--end", "hot")
    assert home.cli("silence") == "Nothing is silenced.\n"
    assert "at the terminal" in home.events("unsilenced")[-1]["by"]


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("sun 02:00-04:00", "2027-01-03 02:00", "2027-01-03 04:00"),
        ("Fri-Sat 22:00 to 6:00", "2027-01-03 05:59", "2027-01-01 05:00"),
        ("mon, wed 00:00-24:00", "2027-01-06 23:59", "2027-01-05 00:00"),
        ("21:00-06:00", "2027-01-05 01:00", "2027-01-05 12:00"),
    ],
)
def test_windows(text, inside, outside):
    assert window(text).holds(datetime.fromisoformat(inside))
    assert not window(text).holds(datetime.fromisoformat(outside))
