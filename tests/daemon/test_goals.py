"""Goals, questions and teams."""

import itertools
import json
import re

import pytest

from guardian.goals.rework import Authored
from guardian.lab.running import git
from tests.home import HEAT, model_table
from tests.models import call, calls, say

DOCS = """
[action.edit]
type = "patch"
root = "docs"
commit = true
gate = "auto"

[goal.typos]
text = "Fix spelling mistakes."
every = "1h"
actions = ["edit"]
"""
TYPOS = {"teh": "the", "recieve": "receive", "wrld": "world"}


def edit(path, find, replace):
    return call("edit", path=path, find=find, replace=replace)


def proofreader(body):
    """Fixes one typo a step, of those that the prompt shows."""
    files = re.findall(r"he file (\S+):\n(.*)", body["messages"][1]["content"])
    todo = [(name, typo) for name, text in files for typo in TYPOS if typo in text]
    step = sum(message["role"] == "tool" for message in body["messages"])
    return edit(todo[step][0], todo[step][1], TYPOS[todo[step][1]]) if todo[step:] else say("All is correct.")


def next_turn(home):
    home.clock.skip(3601)
    home.advance(1)


def test_thirty_typos_are_fixed_over_several_turns_and_then_it_is_free(home, model):
    docs = home.repository("docs", {f"{n}.md": f"In teh wrld we recieve page {n}.\n" for n in range(10)})
    model.script = proofreader
    home.configure(model_table(model), DOCS).simulate().see("turn_ended")
    for _ in range(5):
        next_turn(home)
    assert {path.read_text()[:23] for path in docs.glob("*.md")} == {"In the world we receive"}
    assert (len(home.events("acted")), home.events("halted")) == (30, [])
    asked = len(model.requests)
    home.simulate()
    next_turn(home)
    assert len(model.requests) == asked
    home.write("docs/3.md", "Another wrld.\n")
    git(docs, "commit", "-qam", "Edit")
    next_turn(home)
    assert "4.md" not in model.requests[asked]["messages"][1]["content"]
    assert (docs / "3.md").read_text() == "Another world.\n"


def test_a_large_tree_is_worked_through_within_each_turns_steps(home, model):
    home.repository("docs", {f"{n}.md": f"Page {n}. " + "All fine here. " * 150 for n in range(12)})
    model.script = [say("All is correct.")]
    home.configure(model_table(model), DOCS + "run_steps = 5").simulate().see("turn_ended")
    assert len(model.requests) == 5
    for _ in range(4):
        next_turn(home)
    shown = "".join(body["messages"][1]["content"] for body in model.requests)
    assert [shown.count(f"Page {n}. ") for n in range(12)] == [1] * 12


@pytest.mark.parametrize(
    "spellings", [["color", "colour"], ["color", "colour", "hue", "tint", "shade", "tone"]]
)
@pytest.mark.parametrize("one_edit_a_turn", [False, True])
def test_the_typo_war_halts_and_stays_halted(home, model, spellings, one_edit_a_turn):
    docs = home.repository("docs", {"a.md": "What a nice color it is.\n"})
    wars = itertools.pairwise(itertools.cycle(spellings))
    model.script = lambda body: (
        say("Done.") if one_edit_a_turn and body["messages"][2:] else edit("a.md", *next(wars))
    )
    home.configure(model_table(model), DOCS)
    for _ in range(5):
        next_turn(home.simulate())
    assert [event["reason"] for event in home.events("halted")] == ["loop"]
    assert len(home.events("acted")) <= 2
    assert git(docs, "status", "--short") == ""
    model.script = [say("All is correct.")]
    assert home.order("resume", "typos").ok
    home.wait(lambda: home.status()["goals"] == [])


@pytest.mark.parametrize(
    ("first", "second", "is_rework"),
    [
        (("teh wrld", "the wrld"), ("the wrld", "the world"), False),
        (("teh wrld", "the wrld"), ("the wrld", "The wrld"), True),
        (("a b", "a very b"), ("a very b", "a very very b"), True),
        (("one one two", "one two"), ("one two", "one and two"), True),
        (("teh cat", "the cat"), ("teh dog", "the dog"), False),
    ],
)
def test_rework_is_told_from_new_ground(first, second, is_rework):
    diff = "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-{}\n+{}\n".format
    authored = Authored()
    authored.add(diff(*first))
    assert authored.reworks(diff(*second)) == is_rework


def test_a_goal_that_is_met_is_free_and_its_check_judges_its_changes(home, model):
    docs = home.repository("docs", {"a.md": "fine\nother\n"})
    check = 'check = ["sh", "-c", "! grep -q teh docs/a.md"]'
    home.configure(model_table(model), DOCS + check).simulate().settle()
    assert model.requests == []
    home.write("docs/a.md", "teh end\nother\n")
    git(docs, "commit", "-qam", "Edit")
    model.script = [edit("a.md", "other", "another"), say("Done.")]
    next_turn(home)
    home.see("undone")
    model.script = [edit("a.md", "teh", "the"), say("Done.")]
    next_turn(home)
    home.see("verified")
    assert (docs / "a.md").read_text() == "the end\nother\n"


def test_a_rule_can_be_a_goals_check(home, model):
    home.write("heat", 50)
    model.script = [call("cool"), say("Done.")]
    goal = '[goal.cold]\ntext = "Keep it cool."\nevery = "1h"\nactions = ["cool"]\ncheck = "hot"'
    home.configure(model_table(model), HEAT, goal).simulate().settle()
    assert model.requests == []
    home.write("heat", 90)
    next_turn(home)
    home.see("acted")
    home.write("heat", 50)
    assert home.see("verified")["rule"] == "cold"


def test_a_dry_run_finishes_no_goal(home, model):
    docs = home.repository("docs", {"a.md": "teh end\n"})
    model.script = proofreader
    home.configure(model_table(model), DOCS, probation="48h").simulate().see("turn_ended")
    assert (len(home.events("dry_run")), (docs / "a.md").read_text()) == (1, "teh end\n")
    home.order("arm")
    home.see("acted")


def test_cron_fires_at_its_local_time(home, model):
    home.repository("docs", {"a.md": "fine\n"})
    home.clock.wall_skew = 1_798_945_000 - home.clock.wall()  # a Sunday, 03:56 in Berlin
    table = DOCS.replace('every = "1h"', 'cron = "0 4 * * 0"')
    home.configure(model_table(model), table, top='timezone = "Europe/Berlin"').simulate().advance(150)
    assert model.requests == []
    home.advance(60)
    assert home.see("turn_started")["ts"].startswith("2027-01-03T03:00")


def test_ask_answers_from_history_with_the_daemon_down_and_changes_nothing(home, model):
    home.write("heat", 91)
    home.configure(model_table(model), HEAT).simulate().see("opened")
    home.end_simulation()
    looks = calls(("read_history", {"name": "heat.value"}), ("read_journal", {}), ("cool", {}))
    model.script = [looks, say("It reached 91.\x1b[2J")]
    said = home.cli("ask", "why was it hot?")
    history, journal, cool = (message["content"] for message in model.requests[1]["messages"][-3:])
    assert ("91 to 91" in history, "opened hot" in journal, "unknown tool" in cool) == (True,) * 3
    assert ("It reached 91." in said, "\x1b" in said) == (True, False)
    assert 'read_history("name": "heat.value")' in said
    assert "Cost: $0.00028 in 2 model calls" in said


def test_ask_sends_a_given_action_through_the_gate(home, model):
    home.write("heat", 50)
    model.script = [call("cool"), say("I asked for it.")]
    home.configure(model_table(model), HEAT.replace('"auto"', '"confirm"')).start()
    (change,) = home.json("ask", "cool it", "--action", "cool")["changes"]
    assert (change["state"], home.ran) == ("pending", [])
    home.cli("approve", change["id"])
    assert home.ran == ["cool"]


def test_a_conversation_of_200_turns_stays_bounded_and_goes_on_later(home, model):
    def talker(body):
        if "tools" not in body:
            return say("The owner's rack is called Hilda. " + "More. " * 400)
        return (
            call("read_sensor", name="heat") if body["messages"][-1]["role"] == "user" else say("Fine. " * 40)
        )

    model.script = talker
    home.configure(model_table(model), "[limits]\ndaily_calls = 1000", HEAT)
    home.cli("ask", "--name", "rack", stdin="".join(f"Question {n}?\n" for n in range(199)))
    home.cli("ask", "--name", "rack", "And now?")
    assert max(len(json.dumps(body)) for body in model.requests) < 8000
    last = next(body for body in reversed(model.requests) if "tools" in body)
    assert ("Question 198?" in str(last), "Hilda" in str(last), "Question 100?" in str(last)) == (
        True,
        True,
        False,
    )
    for body in model.requests:
        asked = [each["id"] for message in body["messages"] for each in message.get("tool_calls", ())]
        assert asked == [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"]
    assert home.json("budget")["calls_today"] == len(model.requests) > 400
    assert home.json("ask", "--list") == {"rack": 200}


SERVICE = """
[sensor.app]
type = "log"
path = "app.log"

[action.edit]
type = "patch"
root = "service"
commit = true
gate = "auto"

[goal.running]
text = "The service must start."
every = "1h"
actions = ["edit"]
check = ["sh", "service/start.sh"]
team = true
"""


def team(review):
    """Each role answers by its own script; the first task of `security` sends it round in circles."""
    scripts = {
        "manager": [
            calls(
                ("delegate", {"role": "researcher", "task": "Find why it fails"}),
                ("delegate", {"role": "security", "task": "Check ports"}),
            ),
            call("delegate", role="coder", task="Set workers to 4"),
            say("The setting is mended."),
        ],
        "researcher": [call("read_log"), say("app.log says that workers must be above 0.")],
        "coder": [
            call("read_file", path="app.conf"),
            edit("app.conf", "=0", "=4"),
            call("run_check"),
            say("Set it."),
        ],
        "security": [call("file_permissions")] * 9,
    }

    def reply(body):
        if body["tools"][0]["function"]["name"] == "consent":
            return review
        role = re.match(r"You are the (\w+)", body["messages"][0]["content"])
        return scripts[role[1] if role else "manager"][
            sum(m["role"] == "assistant" for m in body["messages"])
        ]

    return reply


@pytest.fixture
def service(home):
    start = """. service/app.conf
        [ "$workers" -gt 0 ] || { echo "FATAL workers must be above 0" >> app.log; exit 1; }"""
    home.append("app.log")
    return home.repository("service", {"app.conf": "workers=0\n", "start.sh": start})


def test_a_team_mends_a_service_while_one_worker_loops(home, model, service):
    model.script = team(call("consent"))
    case = home.configure(model_table(model), SERVICE).simulate().see("turn_ended")["incident"]
    assert (service / "app.conf").read_text() == "workers=4\n"
    assert (len(git(service, "log", "--oneline").splitlines()), len(home.events("verified"))) == (2, 1)
    assert [(event["role"], event["reason"]) for event in home.events("halted")] == [("security", "loop")]
    told = str([body for body in model.requests if "You manage" in body["messages"][0]["content"]][-1])
    assert ("security was stopped" in told, "workers must be above 0" in told) == (True, True)
    researcher = next(body for body in model.requests if "the researcher" in body["messages"][0]["content"])
    assert "edit" not in [tool["function"]["name"] for tool in researcher["tools"]]
    runs = home.json("explain", case)["runs"]
    assert sorted((run["role"], run["calls"]) for run in runs) == [
        ("", 3),
        ("coder", 4),
        ("researcher", 2),
        ("security", 1),
        ("security", 3),
    ]
    assert "asked: Set workers to 4" in home.cli("explain", case)


@pytest.mark.parametrize(
    "review", [call("object", reason="too many"), say("Hmm.")], ids=["objects", "no verdict"]
)
def test_an_objection_turns_auto_into_confirm(home, model, service, review):
    model.script = team(review)
    assert (
        home.configure(model_table(model), SERVICE)
        .simulate()
        .see("pending")["objection"]
        .startswith("security:")
    )
    assert (service / "app.conf").read_text() == "workers=0\n"


def test_consent_loosens_nothing(home, model, service):
    model.script = team(call("consent"))
    home.configure(model_table(model), SERVICE.replace('"auto"', '"confirm"')).simulate().see("pending")
    assert (service / "app.conf").read_text() == "workers=0\n"


@pytest.mark.parametrize(("cap", "reason"), [("run_steps = 6", "steps"), ("run_usd = 0.03", "budget")])
def test_the_workers_spending_comes_out_of_the_managers_cap(home, model, service, cap, reason):
    numbers = itertools.count()

    def busy(body):
        is_manager = "You manage" in body["messages"][0]["content"]
        n = next(numbers)
        reply = (
            call("delegate", role="researcher", task=f"Study part {n}")
            if is_manager
            else call("search_files", text="=0wok"[n % 5])
        )
        return reply | {"usage": {"prompt_tokens": 1500, "completion_tokens": 1000}}

    model.script = busy
    home.configure(model_table(model), SERVICE + cap).simulate()
    halted = home.wait(lambda: [event for event in home.events("halted") if "role" not in event])
    assert halted[0]["reason"] == reason
    assert len(model.requests) <= 6 if reason == "steps" else len(model.requests) * 0.0035 <= 0.03


def test_delegating_the_same_task_again_and_again_is_a_loop(home, model, service):
    numbers = itertools.count()
    again = call("delegate", role="researcher", task="Find why it fails")
    model.script = lambda body: (
        again if "You manage" in body["messages"][0]["content"] else say(f"Idea {next(numbers)}")
    )
    assert home.configure(model_table(model), SERVICE).simulate().see("halted")["reason"] == "loop"
    assert len(home.events("delegated")) == 3


def test_a_team_can_take_an_incident_and_a_users_own_role_can_fetch_its_urls(home, model):
    home.write("heat", 90)
    role = f"""
        [role.plumber]
        instructions = "Mind the pumps."
        tools = ["cool", "fetch_url"]
        urls = ["{model.url}/manual"]
    """
    model.script = [
        call("delegate", role="plumber", task="Cool it"),
        call("fetch_url", url=f"{model.url}/manual"),
        call("cool"),
    ]
    home.configure(
        model_table(model), HEAT + 'actions = ["cool", "vent"]\nteam = ["plumber"]', role
    ).simulate().see("acted")
    assert [tool["function"]["name"] for tool in model.requests[1]["tools"]] == ["cool", "fetch_url"]
    assert "HTTP 501" in model.requests[2]["messages"][-1]["content"]


def test_two_goals_cannot_wage_the_war_between_them(home, model):
    home.repository("docs", {"a.md": "A nice colour.\n"})

    def partisan(body):
        prompt = body["messages"][1]["content"]
        words = ["color", "colour"] if "British" in prompt else ["colour", "color"]
        return edit("a.md", *words) if words[0] in prompt and not body["messages"][2:] else say("Done.")

    model.script = partisan
    british = '[goal.british]\ntext = "Use British spelling."\nevery = "1h"\nactions = ["edit"]'
    home.configure(model_table(model), DOCS, british).simulate().settle()
    for _ in range(8):
        next_turn(home)
    assert (home.see("halted")["reason"], len(home.events("acted"))) == ("loop", 4)


def test_an_edit_whose_approval_lapsed_is_proposed_again_and_reminded_of(home, model):
    docs = home.repository("docs", {"a.md": "teh start\n" + "All fine here.\n\n" * 300 + "a wrld\n"})

    def reader(body):
        typos = [typo for typo in TYPOS if typo in body["messages"][1]["content"].partition("Already")[0]]
        return edit("a.md", typos[0], TYPOS[typos[0]]) if typos and not body["messages"][2:] else say("Done.")

    model.script = reader
    home.configure(model_table(model), DOCS.replace('"auto"', '"confirm"')).simulate().see("turn_ended")
    home.order("approve", home.see("pending")["change"])
    home.see("lapsed")
    next_turn(home)
    again = home.see("pending", 3)["change"]
    next_turn(home)
    assert home.see("reminder")["change"] == again
    home.order("approve", again)
    assert (docs / "a.md").read_text().endswith("a world\n")


def test_a_turn_whose_edits_were_all_invalid_did_not_find_the_files_in_order(home, model):
    home.repository("docs", {"a.md": "teh end\n"})
    model.script = [edit("**a.md", "teh", "the"), say("There is no such file.")]
    assert "no valid change" in home.configure(model_table(model), DOCS).simulate().see("escalated")["text"]
    model.script = proofreader
    home.order("resume")
    home.see("acted")
