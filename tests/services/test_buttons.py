"""One tap: over the real ntfy server, and over a Telegram server written from its specification."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from guardian.config.loading import load
from guardian.config.locate import ConfigError
from guardian.outputs.messages import Message
from guardian.outputs.phone.services import services
from guardian.outputs.phone.taps import MOST_REFUSALS
from state.history import HOUR
from tests.fleets import FAN
from tests.home import HEAT, model_table
from tests.models import hang, say
from tests.screens import shown_on
from tests.telegram import GROUP, OWNER, STRANGER, TOKEN

pytest_plugins = ["tests.ntfy"]


def configure(home, app, *tables, notify="", heat=90):
    home.write("heat", heat)
    return home.configure(
        *tables or [FAN], f'[notify]\ngroup = "200ms"\n{notify}', app.table, top='name = "attic"'
    )


def showing(home, app, words, button=""):
    return home.wait(lambda: shown_on(app, words, button))


@pytest.fixture(params=["private_ntfy", "telegram"])
def app(request):
    return request.getfixturevalue(request.param)


def test_a_tap_approves_once_and_the_result_takes_the_messages_place(home, app):
    configure(home, app).simulate()
    asked = showing(home, app, "Guardian attic: approval needed: hot")
    assert list(asked.buttons) == ["Approve", "Deny", "Silence"] and asked.rang
    assert "90" in asked.text and home.see("pending")["preview"]["summary"] in asked.text
    for label in "Approve", "Approve", "Deny":
        app.tap(asked.buttons[label])
    fixed = showing(home, app, "Guardian attic: fixed: hot", "Undo")
    home.see("tap_refused", 2)
    assert "has been used" in home.events("tap_refused")[0]["text"] and home.ran == ["on"]
    assert home.see("approved")["by"] in ("a reader of lab, through ntfy", "@owner (1001), through Telegram")
    app.tap(fixed.buttons["Undo"])
    assert not showing(home, app, "taken back").buttons and home.ran == ["on", "off"]
    assert home.see("undo_asked")["by"] == home.see("approved")["by"]
    home.advance(10)
    assert len(app.screen()) == 1


def test_a_button_outlives_a_kill_and_a_tap_waits_for_the_restart(home, app):
    configure(home, app).start()
    asked = showing(home, app, "approval needed")
    home.kill()
    app.tap(asked.buttons["Approve"])
    home.simulate()
    showing(home, app, "fixed: hot")
    home.end_simulation()
    app.tap(asked.buttons["Approve"])
    home.simulate().see("tap_refused")
    assert home.ran == ["on"] and len(home.events("tapped")) == len(home.events("tap_refused")) == 1
    secret = getattr(app, "token", TOKEN).encode()
    assert not [
        each for each in (home.log, *home.state.rglob("*")) if each.is_file() and secret in each.read_bytes()
    ]


def test_a_late_tap_does_nothing_and_brings_new_buttons(home, telegram):
    configure(home, telegram, notify='buttons_last = "1m"').simulate()
    old = showing(home, telegram, "approval needed")
    home.advance(61)
    telegram.tap(old.buttons["Approve"])
    new = showing(home, telegram, "That button had expired")
    assert "expired" in home.see("tap_refused")["text"] and not home.ran
    telegram.tap(new.buttons["Approve"])
    showing(home, telegram, "fixed")


def test_a_strangers_tap_does_nothing_and_cannot_fill_the_journal(home, telegram):
    configure(home, telegram).simulate()
    asked = showing(home, telegram, "approval needed")
    for _ in range(2 * MOST_REFUSALS):
        telegram.tap(asked.buttons["Approve"], STRANGER)
    telegram.write("what is your address?", STRANGER)
    telegram.tap(asked.buttons["Deny"])
    assert "Answered by: @owner" in showing(home, telegram, "attic: denied").text and not home.ran
    refused = home.events("tap_refused")
    assert len(refused) == MOST_REFUSALS and refused[0]["by"] == "Stranger (6006), through Telegram"
    assert not any("address" in each.text for each in telegram.screen())


def test_a_button_is_only_for_the_preview_that_came_with_it(home, telegram):
    home.write("etc/app.ini", "heater=on\n")
    patch = """actions = ["edit"]
        fix = { action = "edit", path = "app.ini", find = "heater=on", replace = "heater=off" }
        [action.edit]
        type = "patch"
        root = "etc"
    """
    configure(home, telegram, HEAT + patch).simulate()
    first = showing(home, telegram, "\n-heater=on\n+heater=off\n")
    home.write("etc/app.ini", "fan=on\nheater=on\n")
    telegram.tap(first.buttons["Approve"])
    assert "has changed since the preview" in showing(home, telegram, "Not done").text
    second = showing(home, telegram, " fan=on", "Approve")
    assert (home.folder / "etc/app.ini").read_text() == "fan=on\nheater=on\n"
    home.order("deny", home.events("pending")[-1]["change"])  # not from the phone
    assert "Approve" not in showing(home, telegram, "Denied").buttons
    telegram.tap(second.buttons["Approve"])
    assert "no longer on offer" in home.see("tap_refused")["text"]


def test_silence_and_its_end(home, telegram):
    configure(home, telegram, HEAT).simulate()
    telegram.tap(showing(home, telegram, "incident: hot").buttons["Silence"])
    silenced = showing(home, telegram, "Silenced hot until", "End silence")
    home.write("heat", 200)
    home.advance(120)
    assert len(telegram.screen()) == 1
    telegram.tap(silenced.buttons["End silence"])
    assert "200" in showing(home, telegram, "the silence has ended, and this is still wrong").text


def test_a_reminder_brings_the_card_again(home, telegram):
    configure(home, telegram).simulate()
    first = showing(home, telegram, "approval needed")
    places = set(telegram.messages)
    home.clock.skip(HOUR)
    home.wait(lambda: len(telegram.messages) == 1 and set(telegram.messages) != places)
    assert telegram.screen()[0].rang and telegram.screen()[0].text == first.text


def test_an_outage_of_telegram_loses_neither_the_card_nor_the_tap(home, telegram):
    telegram.failing = {"sendMessage", "getUpdates"}
    configure(home, telegram).simulate().see("notify_down", 2)
    assert "502" in home.status()["problems"][0]
    telegram.failing = {"getUpdates"}
    telegram.tap(showing(home, telegram, "approval needed").buttons["Approve"])
    telegram.messages.clear()  # the owner deletes it, so the result cannot take its place
    telegram.failing = set()
    showing(home, telegram, "fixed")
    home.wait(lambda: home.status()["health"] == "ok")


def test_ntfy_may_restart_and_be_sent_nonsense(home, private_ntfy):
    configure(home, private_ntfy).simulate()
    approve = showing(home, private_ntfy, "approval needed").buttons["Approve"]
    assert private_ntfy.token not in str(approve)
    private_ntfy.stop()
    assert "taps are not heard" in home.see("notify_down")["text"]
    private_ntfy.start()
    for body in "approve", "\x1b[2J{", f"{'0' * 8}.{'0' * 32}":  # the last is like another Guardian's
        private_ntfy.tap(approve | {"body": body})
    private_ntfy.tap(approve)
    showing(home, private_ntfy, "fixed")
    assert len(home.events("tap_refused")) == 2 and home.see("notify_up")


def test_a_topic_that_anyone_can_read_gets_no_buttons(home, private_ntfy):
    configure(home, private_ntfy).simulate()
    seen = showing(home, private_ntfy, "approval needed").buttons["Approve"]
    assert "the topic is private" in home.cli("doctor")
    private_ntfy.manage("access", "everyone", "lab", "read-only")
    private_ntfy.tap(seen)
    assert "withdrawn" in home.see("tap_refused")["text"]
    assert not showing(home, private_ntfy, "No buttons: anyone who guesses the topic").buttons
    assert "ntfy access everyone lab deny" in home.cli("doctor", status=1)
    private_ntfy.manage("access", "everyone", "lab", "deny")
    private_ntfy.tap(seen)
    home.see("tap_refused", 2)
    assert not home.ran
    private_ntfy.tap(showing(home, private_ntfy, "approval needed", "Approve").buttons["Approve"])
    showing(home, private_ntfy, "fixed")
    private_ntfy.manage("access", "everyone", "lab-reply", "deny")
    assert "lab-reply write-only" in home.cli("doctor", status=1)


def test_a_check_of_the_topic_and_a_message_at_the_same_moment_are_not_mixed_up(home, private_ntfy):
    (service,) = services(load(configure(home, private_ntfy).config).file.notify)
    with ThreadPoolExecutor(1) as pool:
        sent = [pool.submit(service.send, Message("title", "text", "info"), {}) for _ in range(100)]
        assert not any(service.objection() for _ in sent)
    assert len({each.result() for each in sent}) == len(private_ntfy.screen())


@pytest.mark.parametrize(
    ("table", "remedy"),
    [
        ('ntfy = { url = "https://ntfy.example.org/lab" }', "anyone who guesses its name could approve"),
        ('ntfy = { url = "https://ntfy.example.org", token = "tk_a" }', "must end with a topic"),
        ('ntfy = { url = "ntfys://ntfy.example.org/lab", token = "tk_a" }', "https://ntfy.example.org/lab"),
        ('telegram = { token = "1:a" }', "list the user ids"),
        ('telegram = { token = "1:a", allow = [-5] }', "goes in `chat`"),
        ('quiet = "at night"', "notify.quiet: expected a span"),
    ],
)
def test_an_unsafe_or_wrong_set_up_is_refused(home, table, remedy):
    with pytest.raises(ConfigError, match=remedy):
        load(home.configure(f"[notify]\n{table}").config)


def test_the_doctor_tries_telegram_and_takes_no_update(home, telegram):
    configure(home, telegram)
    telegram.write("hello")
    assert "@lab_bot" in home.cli("doctor", "--notify") and telegram.updates
    assert "Notifications work." in telegram.screen()[0].text
    telegram.webhook = "https://home.example.org/hook"
    assert "a bot of its own" in home.cli("doctor", status=1)


def test_a_message_is_a_question_under_the_same_budget(home, telegram, model):
    model.script = [say("It is 20 degrees.")]
    configure(home, telegram, model_table(model), FAN, "[limits]\ndaily_calls = 1", heat=20).simulate()
    telegram.write("in another group", OWNER, GROUP)
    telegram.write("/start")
    telegram.write("how warm is it?")
    assert "Cost: $" in showing(home, telegram, "It is 20 degrees.").text
    telegram.write("and now?")
    showing(home, telegram, "No answer")
    assert [(each["text"], each["by"][:6]) for each in home.events("asked")] == [
        ("how warm is it?", "@owner"),
        ("and now?", "@owner"),
    ]
    assert home.status()["calls_today"] == 1


def test_a_question_outlives_a_kill(home, telegram, model):
    model.script = [hang(), say("All is well.")]
    configure(home, telegram, model_table(model), FAN, heat=20).start()
    telegram.write("how are things?")
    home.wait(lambda: model.requests)
    showing(home, telegram, "Thinking")
    home.kill()
    assert showing(home.simulate(), telegram, "All is well.").rang


def test_what_was_done_unasked_can_be_undone(home, telegram):
    configure(home, telegram, FAN.replace('cooldown = "0s"', 'gate = "auto"')).simulate()
    telegram.tap(showing(home, telegram, "Done: ", "Undo").buttons["Undo"])
    assert showing(home, telegram, "took back") and home.ran == ["on", "off"]


def test_many_approvals_are_one_message_with_a_button_for_their_cards(home, telegram):
    rules = [
        f'[action.a{n}]\ntype = "command"\nargv = ["sh", "-c", "echo {n} >> ran"]\n'
        f'[rule.r{n}]\nwatch = "heat.value"\nabove = 80\nactions = ["a{n}"]\nfix = {{ action = "a{n}" }}\n'
        for n in range(12)
    ]
    configure(home, telegram, HEAT.partition("[action")[0], *rules).simulate()
    telegram.tap(showing(home, telegram, "(+11 more)").buttons["Review 12 approvals"])
    telegram.tap(showing(home, telegram, "2 more are waiting").buttons["Review 2 approvals"])
    home.wait(lambda: sum("Approve" in each.buttons for each in telegram.screen()) == 12)
    telegram.tap(showing(home, telegram, "echo 11", "Approve").buttons["Approve"])
    assert home.wait(lambda: home.ran) == ["11"] and sum(each.rang for each in telegram.screen()) == 1


def test_a_phone_that_is_added_gets_the_approval_that_waits_and_no_old_news(home, telegram):
    warm = '[rule.warm]\nwatch = "heat.value"\nabove = 30'
    home.write("heat", 90)
    home.configure(FAN, warm).simulate().see("pending")
    home.see("opened", 2)
    telegram.failing = {"sendMessage"}
    configure(home, telegram, FAN, warm).simulate().see("notify_down")
    home.end_simulation()
    telegram.failing = set()
    telegram.tap(showing(home.simulate(), telegram, "approval needed", "Approve").buttons["Approve"])
    showing(home, telegram, "fixed")
    assert not shown_on(telegram, "incident")


def test_a_restore_revives_no_used_button(home, telegram, tmp_path):
    configure(home, telegram).simulate()
    telegram.tap(showing(home, telegram, "approval needed").buttons["Approve"])
    undo = showing(home, telegram, "fixed", "Undo").buttons["Undo"]
    home.cli("backup", tmp_path / "copy.zip")
    telegram.tap(undo)
    showing(home, telegram, "taken back")
    home.end_simulation()
    home.cli("backup", "--restore", tmp_path / "copy.zip")
    telegram.tap(undo)
    assert "no such button" in home.simulate().see("tap_refused")["text"] and home.ran == ["on", "off"]
