"""What is remembered about a server, and what finding it out may cost."""

import sqlite3
from contextlib import closing

import pytest

from tests.home import model_table
from tests.models import call, error, say
from tests.think import providers
from tests.think.providers import ended_by
from tests.think.rig import FREE, cools, heat_up, is_second_look, json_call

NO_TEMPERATURE = error(400, "'temperature' is not supported")


def test_a_quirk_whose_retry_failed_is_not_learned(home, model):
    model.script = [NO_TEMPERATURE, error(401, "bad key"), say("Fine.")]
    home.configure(model_table(model)).cli("ask", "Well?", status=1)
    home.cli("ask", "Well?")
    assert ["temperature" in body for body in model.requests] == [True, False, True]


def test_json_is_not_learned_from_a_retry_that_failed(home, model):
    model.script = [error(400, "tools are not supported"), error(401, "bad key"), call("cool")]
    heat_up(home, model_table(model, tool_mode=None)).see("model_down")
    home.simulate().see("acted")
    assert ["tools" in body for body in model.requests] == [True, False, True]


@pytest.mark.parametrize(
    ("settings", "limits"),
    [({"context": 8192}, ""), ({"extra": "{ seed = 1 }"}, ""), ({}, "reply_tokens = 900")],
)
def test_a_quirk_is_kept_until_the_models_config_changes(home, model, settings, limits):
    model.script = [NO_TEMPERATURE, say("Fine.")]
    for _ in range(2):
        home.configure(model_table(model)).cli("ask", "Well?")
    home.configure(model_table(model, **settings), f"[limits]\n{limits}").cli("ask", "Well?")
    assert ["temperature" in body for body in model.requests] == [True, False, False, True]


def test_quirks_stored_by_the_first_release_are_found_out_anew(home, model):
    home.configure(model_table(model)).simulate().end_simulation()
    stored = b'{"mode":"json","quirks":["wants_no_reasoning","thinks_too_long"],"longest_reply":0}'
    with closing(sqlite3.connect(home.state / "state.db")) as database, database:
        database.execute("INSERT INTO facts VALUES (?, ?)", (f"model:scripted@{model.url}", stored))
    model.script = cools
    heat_up(home, model_table(model, tool_mode=None)).see("acted")
    assert model.requests[0].keys() == {"model", "messages", "tools", "max_tokens", "temperature"}


@pytest.mark.parametrize(
    ("extra", "server"),
    [
        ("temperature = 0.2", providers.openai(cools)),
        ('reasoning_effort = "lowest"', providers.ollama(cools)),
        ("top_k = 20", providers.groq(cools)),
        ('tool_choice = "any"', lambda body: error(400, "Invalid value for 'tool_choice'")),
    ],
    ids=["temperature", "effort", "unknown", "tools"],
)
def test_a_refusal_of_the_owners_extra_says_so_and_is_over_once_that_is_mended(home, model, extra, server):
    model.script = server
    halted = heat_up(home, model_table(model, tool_mode=None, extra=f"{{ {extra} }}")).see("halted")
    assert (halted["reason"], f"`extra.{extra.split()[0]}`" in halted["text"]) == ("model", True)
    model.script = cools
    heat_up(home, model_table(model, tool_mode=None)).see("acted")
    assert model.requests[-1].keys() == {"model", "messages", "tools", "max_tokens", "temperature"}


@pytest.mark.parametrize(
    ("settings", "refusal", "remedy"),
    [
        ({"extra": "{ top_k = 20 }"}, "property 'top_k' is unsupported", "extra.top_k"),
        ({"extra": "{ top_k = 20 }"}, "bad request", "`extra`, which adds top_k"),
        ({}, "bad request", "the server's log"),
        ({}, "API key not valid. Please pass a valid API key.", "api_key_env"),  # Gemini's, in a 400
    ],
)
def test_doctor_blames_the_key_only_when_the_server_does(home, model, settings, refusal, remedy):
    model.script = [error(400, refusal)]
    said = " ".join(home.configure(model_table(model, **settings)).cli("doctor", status=1).split())
    assert (remedy in said, "api_key_env" in said) == (True, remedy == "api_key_env")


@pytest.mark.parametrize(
    ("probe", "limits"),
    [
        (error(400, "no"), ""),
        (error(500, "oops", headers={"Retry-After": "600"}), ""),
        (error(400, "the request exceeds the available context size"), ""),
        (ended_by("length", say('{"thought": "A long')), ""),
        (json_call("finish", answer="never asked for"), "daily_calls = 1"),
    ],
    ids=["refused", "error", "overflow", "cut off", "no budget"],
)
def test_a_good_answer_outlives_a_probe_that_fails(home, model, probe, limits):
    model.script = [say("All is cool."), probe]
    home.configure(model_table(model, tool_mode=None), f"[limits]\n{limits}")
    assert (home.json("ask", "Well?")["answer"], home.events("model_down")) == ("All is cool.", [])


@pytest.mark.parametrize(
    "look",
    [
        ended_by("length", say("")),
        say("I suppose so."),
        error(400, "no"),
        error(500, "oops", headers={"Retry-After": "600"}),
    ],
    ids=["cut off", "unreadable", "refused", "error"],
)
def test_a_person_is_asked_when_the_second_look_gives_no_verdict(home, model, look):
    model.script = lambda body: look if is_second_look(body) else call("cool")
    heat_up(home, model_table(model, price=FREE, second_look="true"), rule='actions = ["cool"]')
    home.see("pending")
    assert (home.ran, home.events("halted", "model_down")) == ([], [])


def test_a_second_look_that_the_budget_forbids_stops_the_proposal(home, model):
    model.script = cools
    halted = heat_up(
        home, model_table(model, price=FREE, second_look="true"), "[limits]\ndaily_calls = 1"
    ).see("halted")
    assert (halted["reason"], home.ran, home.events("pending")) == ("budget", [], [])
