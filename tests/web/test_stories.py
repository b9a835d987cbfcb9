"""What the pages and the terminal say of incidents, dry runs and spending."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from guardian.core.machines import Step
from state.history import DAY, HOUR
from state.ledger import NANO, Caps, Charge, Ledger
from tests.daemon.rack import CONFIRMED, FIX, SETTING, cycle
from tests.home import HEAT, LOG, model_table
from tests.models import call, say
from tests.subjects import TABLES


def start(site, *tables, heat, **top):
    site.configure(*tables, **top).write("heat", heat)
    return site.home.simulate()


@pytest.mark.parametrize(("edit", "outcome"), [("", "undone"), ("heater=mine\n", "could not be undone")])
def test_a_fix_that_the_owner_takes_back_is_no_longer_called_fixed(site, home, edit, outcome):
    home.write("etc/app.ini", "heater=off\n")
    change = start(site, HEAT, SETTING, heat=5).see("pending")["change"]
    home.order("approve", change)
    home.write("heat", 20)
    incident = home.wait(lambda: home.settle() or home.events("closed"))[0]["incident"]
    assert "fixed: " in site.words("/")
    if edit:
        home.write("etc/app.ini", edit)
    home.order("undo", change)
    story, told = (
        site.words(f"/incident/{incident}").partition("Every step")[0],
        home.cli("explain", incident),
    )
    for said in site.words("/"), site.words("/incidents"), story, told.partition("What happened")[0]:
        assert f"{outcome}: " in said and "fixed" not in said
    assert f"app.ini {outcome} edit" in story and f"({outcome})" in told


def test_an_incident_reads_as_a_story_with_its_steps_folded(site, home, host):
    host.set({"unit:db.service": "failed", "unit:web.service": "failed"})
    start(site, TABLES, heat=20).see("opened", 2)
    book = home.daemon.loop.book
    db, web = (book.problems["broken", key] for key in ("db.service", "web.service"))
    web.joined_to = db.id
    book.move(web, Step.JOIN)
    db.cause, db.grounds, db.advice = "Its disk is full", ["No space left on device"], "Free some space."
    book.save(db)
    home.settle()
    path = f"/incident/{db.id}"
    told = "It is waiting for .* Its disk is full No space left on device What to do Free some space. "
    assert re.search(
        told + ".*What failed with it web.service has failed symptom .*Every step", site.words(path)
    )
    assert '<details id="steps" class="card steps">' in site.get(path)
    assert "1 symptom" in site.words("/")


def test_try_again_offers_what_was_denied_by_mistake(site, home):
    first = start(site, CONFIRMED + FIX, heat=90).see("pending")
    home.order("deny", first["change"])
    home.wait(lambda: "Try again" in site.words(f"/incident/{first['incident']}"))
    home.order("resume", first["incident"])
    assert home.see("pending", 2)["preview"] == first["preview"]


def test_each_action_says_what_arming_allows_and_can_be_disarmed(site, home):
    vent_never_acts = HEAT.replace('vent >> ran"]\ngate = "auto"', 'vent >> ran"]\ngate = "dry-run"')
    start(site, vent_never_acts + FIX, heat=90, probation="10m").see("dry_run")
    cool, vent = re.findall(r"<article.*?</article>", site.get("/report"), re.S)
    assert "Once it is armed, it runs by itself, without asking you, for the rule hot" in cool
    assert "echo cool" in cool and re.search(r"<summary>Arm</summary>.*Let it act unasked", cool, re.S)
    assert "never acts" in vent and "<form" not in vent
    assert "never acts" in home.order("arm", "vent").text
    assert "cool: run sh" in home.cli("report")
    home.write("heat", 20)
    home.advance(9 * 60)
    assert re.search(r"cool \d+s to go", site.words("/report"))
    home.advance(61)
    assert "cool armed Disarm" in site.words("/report")
    assert home.order("disarm", "cool").text == "cool is a dry run again, for 10m"
    home.write("heat", 90)
    home.wait(lambda: home.settle() or home.events("dry_run")[1:])
    assert home.ran == []


def test_now_has_each_actions_own_time_and_what_closed_behind_many_open_incidents(site, home, host):
    cycle(start(site, HEAT + FIX, TABLES, heat=20), 1)
    home.advance(5 * 60)
    host.set({f"unit:app{n}.service": "failed" for n in range(22)})
    start(site, HEAT.replace("echo vent", "echo wider") + FIX, TABLES, heat=20, probation="20m")
    home.wait(lambda: home.settle() or len(home.status()["incidents"]) == 22)
    assert "Lately heat.value is 90, above 80 closed" in site.words("/")
    for said in site.words("/"), home.cli("status"):
        assert "cool: a dry run for 15m more; vent: a dry run for 20m more" in said


def test_an_incident_says_what_it_waits_for_and_can_be_dismissed(site, home):
    home.append("app.log")
    start(
        site,
        HEAT + FIX,
        LOG + FIX.replace("cool", "vent", 2).replace('"vent", ', ""),
        heat=20,
        probation="1h",
    )
    home.append("app.log", "ERROR disk")
    for_a_line = home.see("dry_run")["incident"]
    home.order("pause")
    home.order("arm")
    home.write("heat", 90)
    for_the_pause = home.wait(lambda: home.settle() or home.events("deferred"))[0]["incident"]
    for incident, words in (
        (for_a_line, "a new matching line"),
        (for_the_pause, "held back: Guardian is paused"),
    ):
        for said in site.words(f"/incident/{incident}"), home.cli("explain", incident), home.cli("status"):
            assert words in said
        assert "Dismiss" in site.words(f"/incident/{incident}") and home.order("dismiss", incident).ok


def test_a_diff_of_several_files_has_plain_headers_and_a_second_look_is_in_words(site, home, model):
    home.write("etc/app.ini", "heater=off\n")
    verdict = {"cause": "it is cold", "usual_fix": "heat it", "helps": "yes"}
    model.script = [call("edit", path="app.ini", find="off", replace="on"), say(json.dumps(verdict))]
    start(site, model_table(model, second_look="true"), HEAT, SETTING.partition("fix =")[0], heat=5)
    pending, book = home.see("pending"), home.daemon.loop.book
    change, path = book.change(pending["change"]), f"/incident/{pending['incident']}"
    change.diff += "--- a/a.sql\n+++ b/a.sql\n@@ -1 +1 @@\n--- a comment\n+++ another\n"
    book.save(change)
    home.settle()
    kinds = re.findall(r'<div class="(header|hunk|removed|added)">', site.get(path))
    assert kinds == ["header", "header", "hunk", "removed", "added"] * 2
    for said in site.words(path), home.cli("journal"):
        assert "cause: it is cold; usual fix: heat it; helps: yes" in said and '"helps"' not in said


def test_spending_covers_calendar_days_in_the_configured_zone(site, home):
    zone = ZoneInfo("Pacific/Kiritimati")
    home.clock.wall_skew = -(home.clock.wall() % DAY) + 11 * HOUR  # it is tomorrow there
    home.clock.wall_skew -= 300 * DAY
    site.configure(HEAT, top=f'timezone = "{zone}"').simulate()
    ledger = Ledger(home.daemon.parts.store, zone)
    caps = Caps(day_nano=99 * NANO, day_calls=9, share=1, root_nano=99 * NANO, run_nano=99 * NANO)
    for usd, rule, wait in (8, "old", 255), (4, "old", 35), (2, "hot", 7), (1, "cold", 3):
        ledger.reserve(Charge(root=rule, run=rule, rule=rule, model="small", nano=usd * NANO, until=0), caps)
        home.clock.skip(wait * DAY)
    said = site.words("/spend")
    assert "The last 30 days $3.00 Since the first start $15.00" in said and "old" not in said.split()
    assert "hot $2.00 1 0 cold $1.00 1 0" in said and "small $3.00 2 0" in said
    assert f"to {datetime.fromtimestamp(home.clock.wall(), zone).date()}" in said
    home.end_simulation()
    period = home.json("budget")["period"]
    assert (period["usd"], list(period["by_rule"]), list(period["by_model"])) == (
        3,
        ["hot", "cold"],
        ["small"],
    )
    assert re.search(r"since [\d-]+ +\$3.00 .*\n +rule hot +\$2.00", home.cli("budget"))


def test_spending_follows_each_providers_own_usage_fields(site, home, model):
    """At $1 a million tokens in, $0.10 cached, $1.25 written to a cache, and $2 out."""
    plain = {"prompt_tokens": 1000, "completion_tokens": 100}
    usages = {
        "OpenAI": (plain | {"prompt_tokens_details": {"cached_tokens": 800}}, 480),
        "DeepSeek": (plain | {"prompt_cache_hit_tokens": 500, "prompt_cache_miss_tokens": 500}, 750),
        "Gemini, whose thoughts are only in the total": (plain | {"total_tokens": 1400}, 1800),
        "Anthropic": (plain | {"cache_creation_input_tokens": 400}, 1300),
        "OpenRouter": (plain | {"cost": 0.005}, 5000),
        "Perplexity": (plain | {"cost": {"total_cost": 0.007}}, 7000),
    }
    price = "{ input = 1, output = 2, cached = 0.1, cache_write = 1.25 }"
    site.configure(model_table(model, price=price), HEAT).simulate()
    spent = 0
    for n, (provider, (usage, millionths)) in enumerate(usages.items(), 1):
        model.script, spent = [say("Fine.") | {"usage": usage}], spent + millionths
        home.wait(lambda: "thinking" not in site.words("/ask"))
        site.ask("/ask", {"question": f"{provider}?"}, Authorization=f"Bearer {site.token}")
        home.see("answered", n)
        assert f"scripted ${spent / 1e6:g} {n} " in site.words("/spend"), provider


def test_the_pages_button_approves_only_the_preview_that_it_was_shown_with(site, home):
    change = start(site, CONFIRMED, FIX, heat=99).see("pending")["change"]
    sight = re.search(r'name="sight" value="(\w+)"', site.get("/"))[1]
    site.sign_in()
    with ThreadPoolExecutor(1) as pool:
        for given, said in ("0" * 32, "no longer the one that was shown"), (sight, "approved: "):
            page = pool.submit(site.order, "approve", id=change, sight=given)
            home.wait(page.done)
            assert said in page.result()


def test_a_subjects_page_shows_the_glob_that_silences_it(site, home, host):
    host.set({"container:web": "running", "unit:db.service": "running"})
    start(site, TABLES, heat=20).settle()
    assert home.order("silence", "container:*", seconds=HOUR).ok
    home.wait(lambda: home.status()["subjects"])
    assert "container:*" in site.words("/subject?name=container:web")
    assert "container:*" not in site.words("/subject?name=unit:db.service")
