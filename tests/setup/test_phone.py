"""`guardian init` walks an owner through the set-up of a phone, on a terminal."""

import os
import pty
import re
import subprocess
import tomllib
from contextlib import contextmanager

from tests.home import GUARDIAN
from tests.telegram import OWNER, STRANGER, TOKEN
from tests.waiting import until

pytest_plugins = ["tests.ntfy"]


@contextmanager
def terminal(home, *options):
    """Gives a function that waits for a question, types a line, and gives all that was shown."""
    keyboard, screen = pty.openpty()
    os.set_blocking(keyboard, False)
    argv, shown = [GUARDIAN, "init", "--config", home.config, *options], [""]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen)

    def answer(question, line=None):
        def is_asked():
            shown[-1] += (reader.read(65536) or b"").decode()
            return question in shown[-1]

        until(is_asked, what=lambda: shown)
        shown.append("")
        if line is not None:
            os.write(keyboard, f"{line}\n".encode())
        return "".join(shown)

    with (
        os.fdopen(keyboard, "rb", 0) as reader,
        subprocess.Popen(argv, **streams, env=home.environment, start_new_session=True) as process,
    ):
        try:
            yield answer
            assert process.wait(30) == 0
        finally:
            process.kill()
            os.close(screen)


def test_ntfy_is_taken_only_once_it_is_private_and_a_tap_has_arrived(home, private_ntfy):
    private_ntfy.manage("access", "everyone", "lab", "read-write")
    with terminal(home, "--phone") as answer:
        for is_private in False, True:
            said = answer("Type ntfy or telegram", " NTFY")
            if is_private:
                assert "anyone who guesses the topic lab" in said and not private_ntfy.screen()
                private_ntfy.manage("access", "everyone", "lab", "deny")
            answer("The topic's address", private_ntfy.address)
            assert private_ntfy.token not in answer("The token", private_ntfy.token)
        private_ntfy.tap(until(private_ntfy.screen)[0].buttons["Test"])
        said = answer("token = ")
    assert f'[notify.ntfy]\r\nurl = "{private_ntfy.address}"' in said and not home.config.exists()
    assert "The tap arrived" in private_ntfy.screen()[0].text


def test_telegram_learns_who_the_owner_is_from_a_code(home, telegram):
    with terminal(home, "--phone", "--telegram-url", telegram.url) as answer:
        answer("Type ntfy or telegram", "telegram")
        answer("The bot's token", "1:wrong")
        assert "check `token`" in answer("Type ntfy or telegram", "telegram")
        answer("The bot's token", TOKEN)
        code = re.search(r"t\.me/lab_bot\?start=(\w+)", answer("to @lab_bot"))[1]
        telegram.write("/start", STRANGER)
        telegram.write(f"/start {code}")
        telegram.tap(until(telegram.screen)[0].buttons["Test"])
        said = answer("url = ")
    table = tomllib.loads(said[said.index("[notify.telegram]") :].rpartition("url")[0])["notify"]["telegram"]
    assert table == {"token": TOKEN, "allow": [OWNER["id"]]} and not telegram.updates
