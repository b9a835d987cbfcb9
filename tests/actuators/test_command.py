from datetime import timedelta

import psutil
import pytest

from actuators.base import Refused, Status
from actuators.command import CommandActuator
from tests.waiting import until


def ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_only_declared_values_fill_blanks(make, act):
    echo = make(CommandActuator, argv=("echo", "{word}", "{{.Names}}"), parameters={"word": ("a; $HOME", 2)})
    assert act(echo, word="a; $HOME")[1].text == "exit status 0: a; $HOME {{.Names}}"
    assert (
        echo.preview({"word": "2"}).targets
        == make(CommandActuator, argv=("echo", "2", "{{.Names}}")).preview({}).targets
    )
    for arguments in ({}, {"word": "b"}, {"word": [2]}, {"word": 2, "more": 1}):
        with pytest.raises(Refused):
            echo.preview(arguments)


@pytest.mark.parametrize("value", ["state/db", "STATE", "."])
@pytest.mark.parametrize("word", ["{name}", "--file={name}"])
def test_a_blank_cannot_name_a_protected_path(make, tmp_path, word, value):
    echo = make(
        CommandActuator, (tmp_path / "state",), argv=("echo", word), parameters={"name": (value, "app")}
    )
    assert echo.preview({"name": "app"})
    with pytest.raises(Refused, match="own files"):
        echo.preview({"name": value})


def test_the_environment_is_scrubbed(make, act, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "secret")
    monkeypatch.setenv("XDG_RUNTIME_DIR", "/run/user/7")
    text = act(make(CommandActuator, argv=("env",), env={"MODE": "on"}))[1].text
    assert "SOME_TOKEN" not in text
    assert "MODE=on" in text
    assert "XDG_RUNTIME_DIR=/run/user/7" in text


def test_output_keeps_head_and_tail(make, act):
    outcome = act(make(CommandActuator, argv=("sh", "-c", "seq 200000; exit 3")))[1]
    assert outcome.status is Status.LASTING
    assert outcome.text.startswith("exit status 3: 1\n2\n")
    assert outcome.text.endswith("\n200000")
    assert len(outcome.text) < 4100


def test_the_time_limit_kills_the_whole_group(make, act):
    slow = make(CommandActuator, argv=("sh", "-c", "sleep 60 & echo $!; wait"), timeout=timedelta(seconds=1))
    outcome = act(slow)[1]
    assert outcome.status is Status.UNKNOWN
    until(lambda: ended(int(outcome.text.split()[-1])))


def test_a_background_service_lives_on_and_can_still_print(make, act, tmp_path):
    service = "until [ -e go ]; do sleep 0.02; done; seq 100000 && touch alive"
    outcome = act(make(CommandActuator, argv=("sh", "-c", 'timeout 60 sh -c "$0" &', service)))[1]
    (tmp_path / "go").touch()
    assert outcome.status is Status.SUCCESS
    until((tmp_path / "alive").exists)


def test_undo(make, act, tmp_path):
    flag = make(CommandActuator, argv=("touch", "flag"), undo=("rm", "flag"))
    preview, _ = act(flag)
    assert flag.undo_if_useless
    assert flag.undo(preview, {}, "").status is Status.SUCCESS
    assert not (tmp_path / "flag").exists()


def test_a_missing_program_is_named(make, act):
    missing = make(CommandActuator, argv=("./absent",))
    assert "absent" in missing.problems()[0]
    assert act(missing)[1].status is Status.LASTING
