"""What a person sees in a terminal."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.home import GUARDIAN, LOG


def test_control_characters_in_a_log_never_reach_the_terminal(home):
    home.append("app.log")
    home.configure(LOG).start()
    assert home.cli("status").startswith("All is well")
    home.append("app.log", "ERROR \x1b]0;title\x07\x1b[2J \x9b31m \u202e done")
    incident = home.see("opened")["incident"]
    for said in home.cli("status"), home.cli("journal"), home.cli("explain", incident), home.log.read_text():
        assert "ERROR" in said
        assert not set(said) & set("\x1b\x07\x9b\u202e")


def test_text_that_the_locale_lacks_is_escaped(home):
    home.configure(LOG).write("app.log", "ERROR größe ✓\n")
    home.environment |= {"PYTHONIOENCODING": "ascii"}
    assert r"ERROR gr\xf6\xdfe \u2713" in home.cli("doctor", "--rule", "errors")


def test_the_journal_filters_and_follows(home):
    home.append("app.log")
    home.configure(LOG).start()
    home.append("app.log", "ERROR disk")
    home.see("opened")
    argv = [GUARDIAN, "journal", "-c", home.config, "--follow", "--json", "--kind", "opened", "--since", "1h"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as follower:
        try:
            assert json.loads(follower.stdout.readline())["text"] == "app: ERROR disk"
            home.append("app.log", "ERROR link")
            assert json.loads(follower.stdout.readline())["text"] == "app: ERROR link"
        finally:
            follower.kill()
    assert len(home.cli("journal", "--rule", "errors", "--grep", "LINK").splitlines()) == 1
    assert "not a duration" in home.cli("journal", "--since", "soon", status=2)


@pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")
def test_status_watch_keeps_a_terminal_current(home):
    home.append("app.log")
    home.configure(LOG).start()
    tmux = ["tmux", "-S", home.folder / "tmux", "-f", "/dev/null"]

    def screen():
        return subprocess.check_output([*tmux, "capture-pane", "-pe"], text=True)

    subprocess.run([*tmux, "new-session", "-d", GUARDIAN, "status", "--watch", "-c", home.config], check=True)
    try:
        home.wait(lambda: "\x1b[32mAll is well" in screen())
        home.append("app.log", "ERROR disk")
        home.wait(lambda: "ERROR disk" in screen() and "All is well" not in screen())
    finally:
        subprocess.run([*tmux, "kill-server"])


def test_bash_completes_commands_and_options(home):
    script = """eval "$(guardian completion)"
        for COMP_LINE in "guardian appr" "guardian journal --fol"; do
            COMP_POINT=${#COMP_LINE}; _python_argcomplete guardian; echo "${COMPREPLY[@]}"
        done"""
    environment = home.environment | {"PATH": f"{Path(GUARDIAN).parent}:{home.environment['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=environment, text=True).split() == [
        "approve",
        "--follow",
    ]
