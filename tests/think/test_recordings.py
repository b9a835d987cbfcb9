"""A run is recorded whole, masked and within bounds, and never at the run's cost."""

import resource
import shutil
import stat

import pytest

from state import history, recordings
from state.records import Case
from state.store import Store
from tests.home import LOG, model_table
from tests.models import call, error, say
from tests.think.rig import FREE, cools, heat_up


def recorded(home):
    return home.json("explain", home.events("opened")[0]["incident"], "--runs")


def of_kind(kind, runs):
    return [entry for run in runs for entry in run if entry["kind"] == kind]


def requests(runs):
    return [entry["body"] for entry in of_kind("request", runs)]


def diagnose(home, model, line="ERROR the pump is stuck", **more):
    home.append("app.log")
    home.configure(model_table(model, **more), LOG + "diagnose = true").simulate().settle()
    home.append("app.log", line)
    return home.see("diagnosed")


def test_a_recording_holds_each_request_as_the_server_received_it(home, model):
    refusal = error(400, "Unsupported value: 'temperature' does not support 0 with this model")
    first = iter([refusal, call("read_sensor", name="heat"), call("nothing")])
    model.script = lambda body: next(first, None) or cools(body)
    heat_up(home, model_table(model, price=FREE, second_look="true")).see("acted")
    (run,) = runs = recorded(home)
    assert len(model.requests) == 5
    assert requests(runs) == model.requests
    assert [entry["purpose"] for entry in of_kind("request", runs)][-1] == "second look"
    assert [entry["status"] for entry in of_kind("reply", runs)] == [400, 200, 200, 200, 200]
    told = [message["content"] for message in model.requests[3]["messages"] if message["role"] == "tool"]
    assert [entry["result"] for entry in of_kind("tool", runs)] == told
    assert (run[0]["kind"], run[0]["rule"], run[0]["prompt"]) == (
        "brief",
        "hot",
        model.requests[0]["messages"][1]["content"],
    )
    assert (run[-1]["kind"], run[-1]["how"]) == ("ending", "proposed")


def test_recorded_replies_replay_the_run(home, model):
    home.append("app.log", "the pump is stuck")
    home.configure(model_table(model), LOG)
    model.script = sent = [call("read_log", contains="pump"), say("The pump is stuck.")]
    runs = home.json("explain", home.json("ask", "What is wrong?")["id"], "--runs")
    model.script = [entry["body"] for entry in of_kind("reply", runs)]
    assert model.script == sent
    assert home.json("ask", "What is wrong?")["answer"] == "The pump is stuck."
    assert model.requests[-1]["messages"][2:] == requests(runs)[-1]["messages"][2:]


def test_each_worker_has_its_own_recording(home, model):
    model.script = [call("delegate", role="researcher", task="Look."), say("It is hot."), say("It is hot.")]
    heat_up(home, model_table(model), rule="diagnose = true\nteam = true").see("diagnosed")
    manager, worker = recorded(home)
    assert (worker[0]["role"], worker[0]["parent"]) == ("researcher", manager[0]["run"])
    assert requests([manager]) == model.requests[::2]
    assert requests([worker]) == model.requests[1:2]


def test_a_recording_is_private_and_holds_no_secret_or_address(home, model):
    key, password = "a-key-of-my-own-4711", "tr0ub4dor-and-3"
    echo = call("read_log", contains="login")
    echo["choices"][0]["message"]["content"] = f"Your key is {key}"
    model.script = [error(503, f"busy with {key}"), echo, say("A login failed.")]
    line = f"ERROR login of ann@example.org from 93.184.216.34 with password={password}"
    incident = diagnose(home, model, line, api_key=f'"{key}"')["incident"]
    (path,) = (home.state / "runs").iterdir()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path.parent, path)] == [0o700, 0o600]
    shown = home.cli("explain", incident, "--runs")
    for text in path.read_text(), shown:
        assert not [each for each in (key, password, "ann@", "93.184") if each in text]
        assert "<ip-" in text
    assert "A login failed." in shown
    assert requests(recorded(home))[0] == model.requests[0]


@pytest.mark.parametrize("trouble", ["little room", "no folder", "too long"])
def test_a_run_goes_on_when_it_cannot_be_recorded(home, model, monkeypatch, trouble):
    model.script = [call("read_log"), say("The pump. " + " ".join(map(str, range(2000))))]
    if trouble == "little room":
        monkeypatch.setattr(recordings, "LEAST_FREE_BYTES", shutil.disk_usage(home.folder).total)
    elif trouble == "no folder":
        home.write("var/runs", "a file")
    else:
        monkeypatch.setattr(recordings, "MOST_RUN_BYTES", 6000)
    event = diagnose(home, model)
    assert event["text"].startswith("The pump.")
    said = "The rest was not recorded" if trouble == "too long" else "No run"
    assert said in home.cli("explain", event["incident"], "--runs")
    assert all(path.stat().st_size <= 6000 for path in home.state.glob("runs/*"))


def record(store, text=""):
    case, recording = (
        Case(rule="r", title="", state="closed", opened_at=store.now()),
        recordings.Recording(store),
    )
    with store.write() as batch:
        batch.save(case)
    with recording.running(case.id):
        recording.add("brief", prompt=text)
    return case.id


@pytest.mark.parametrize("limits", [{"MOST_RUNS": 3}, {"MOST_BYTES": 3500, "MOST_RUN_BYTES": 1100}])
def test_the_oldest_recordings_make_room(home, monkeypatch, limits):
    for name, value in limits.items():
        monkeypatch.setattr(recordings, name, value)
    store = Store(home.folder / "var", home.clock)
    cases = [record(store, "word " * 200) for _ in range(5)]
    assert [len(recordings.read(store, case)) for case in cases] == [0, 0, 1, 1, 1]


def test_a_recording_goes_with_its_incident(home):
    store = Store(home.folder / "var", home.clock)
    old = record(store)
    for _ in range(4):
        home.clock.skip(history.DAY)
        with store.write() as batch:
            history.prune(store, batch, history.DAY)
    new = record(store)
    assert [len(recordings.read(store, case)) for case in (old, new)] == [0, 1]


def test_a_write_that_fails_ends_the_recording_and_keeps_its_start(home):
    store = Store(home.folder / "var", home.clock)
    recording, usual = recordings.Recording(store), resource.getrlimit(resource.RLIMIT_FSIZE)
    for case, room in ("torn", 30), ("refused", 17):
        with recording.running(case):
            recording.add("brief")
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
            try:
                recording.add("tool", result="word " * 100)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, usual)
            recording.add("ending")
        assert recordings.read(store, case) == [[{"kind": "brief"}]]
