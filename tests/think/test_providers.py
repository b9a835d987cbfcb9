"""Each provider's own ways, met with no tuning. The servers are scripted; providers.py has the sources."""

from functools import partial

import pytest

from tests.home import model_table
from tests.models import call, error, say
from tests.think import providers
from tests.think.providers import THOUGHTS, ended_by, thought_away, with_message
from tests.think.rig import FREE, again, billed, cools, heat_up, is_second_look, json_call

# The model's name, its server, and how many billed replies it takes to find out how to ask it.
THINKERS = {
    "ollama": ("qwen3:8b", providers.ollama, 1),
    "ollama, an unknown model": ("my-model", providers.ollama, 1),
    "ollama, gpt-oss": ("gpt-oss:20b", partial(providers.ollama, can_stop_thinking=False), 2),
    "llama.cpp": ("model.gguf", providers.llama_cpp, 1),
    "lm studio": ("qwen/qwen3-8b", providers.lm_studio, 1),
    "openai": ("gpt-5-mini", providers.openai, 1),
    "openai, tools only without reasoning": (
        "gpt-5.6",
        partial(providers.openai, efforts=("none", "low"), tools_need_none=True),
        0,
    ),
    "azure": ("my-deployment", partial(providers.openai, efforts=("low", "high"), as_error=True), 1),
    "gemini": ("gemini-3-pro", providers.gemini, 1),
    "deepseek": ("deepseek-v4-flash", partial(providers.deepseek, thinks_too_long=True), 1),
    "groq": ("openai/gpt-oss-120b", providers.groq, 1),
    "anthropic": ("claude-haiku-4-5", providers.anthropic, 0),
    "mistral": ("mistral-medium-latest", providers.mistral, 0),
}


@pytest.mark.parametrize("provider", THINKERS)
def test_a_fix_is_proposed_and_judged_and_the_next_takes_no_extra_request(home, model, provider):
    name, server, wasted = THINKERS[provider]
    model.script = server(cools)
    heat_up(home, model_table(model, name, tool_mode=None, second_look="true")).see("acted")
    assert "usual fix: cool it" in home.see("acting")["why"]
    assert (len(billed(home)), home.events("halted", "model_down")) == (2 + wasted, [])
    model.requests.clear()
    home.see("acted", again(home))
    assert len(model.requests) == 2


def test_a_local_qwen3_loses_no_reply_to_thinking_and_gets_no_temperature(home, model):
    model.script = providers.ollama(cools)
    heat_up(home, model_table(model, "qwen3:8b", price=FREE, second_look="true", tool_mode=None)).see("acted")
    assert ["temperature" in body for body in model.requests] == [False, False]


def test_a_model_with_room_to_think_is_left_to(home, model):
    model.script = cools
    heat_up(
        home, model_table(model, "qwen3:8b", price=FREE, second_look="true"), "[limits]\nreply_tokens = 8000"
    ).see("acted")
    assert not [body for body in model.requests if "reasoning_effort" in body]


def test_a_model_that_is_seen_to_think_gets_no_more_temperature(home, model):
    model.script = [with_message(call("read_sensor", name="heat"), reasoning="Hm."), call("cool")]
    heat_up(home, model_table(model)).see("acted")
    assert [body.get("temperature") for body in model.requests] == [0, None]


def test_a_second_look_that_is_cut_off_after_much_thinking_is_asked_again(home, model):
    def serve(body):
        if is_second_look(body) and body.get("reasoning_effort") != "none":
            return thought_away(body, reasoning=THOUGHTS, content='{"cause": "no')
        return say('{"helps": "no"}') if is_second_look(body) else call("cool")

    model.script = serve
    heat_up(home, model_table(model, price=FREE, second_look="true"), rule='actions = ["cool"]')
    assert ("a second look refused" in home.see("refused")["text"], home.ran) == (True, [])


def test_a_server_that_takes_no_switch_still_serves_a_model_with_a_thinkers_name(home, model):
    plain = {"model", "messages", "tools", "max_tokens", "response_format"}
    model.script = lambda body: cools(body) if body.keys() <= plain else error(400, "bad request")
    heat_up(home, model_table(model, "qwen3-coder", price=FREE, second_look="true")).see("acted")
    assert home.events("model_down") == []


def test_a_400_that_came_after_the_thinking_is_charged_and_a_plain_one_is_not(home, model):
    model.script = providers.openai(cools, as_error=True)
    heat_up(home, model_table(model, "gpt-5-mini")).see("acted")
    charged = [event for event in home.events("model_error") if event["cost_usd"]]
    assert [event["fault"] for event in charged] == ["cut_off"]
    assert home.status()["spent_today_usd"] > charged[0]["cost_usd"] > 1024 * 2e-6


def test_ask_and_doctor_work_with_anthropic(home, model):
    def mind(body):
        if "Switch the fan on" in str(body):
            return call("fan", payload="ON")
        return say("All is cool.") if "tools" in body else json_call("finish", answer="Second thoughts.")

    model.script = providers.anthropic(mind)
    home.configure(model_table(model, tool_mode=None))
    assert home.json("ask", "How is it?")["answer"] == "All is cool."
    assert "calls tools natively" in home.cli("doctor")


@pytest.mark.parametrize(
    ("server", "said"), [(providers.mistral, "calls tools"), (providers.ollama, "asked not to think")]
)
def test_doctor_is_content(home, model, server, said):
    model.script = server(lambda body: call("fan", payload="ON") if "tools" in body else say("OK"))
    assert said in home.configure(model_table(model)).cli("doctor")


def test_gemini_is_offered_numbers_as_strings_and_the_action_gets_its_own_value(home, model):
    model.script = providers.gemini(lambda body: call("dim", level="50"))
    dim = """
        [action.dim]
        type = "command"
        argv = ["sh", "-c", "echo {level} >> ran"]
        parameters = { level = [50, 0] }
        gate = "auto"
    """
    heat_up(home, model_table(model), dim, rule='actions = ["dim"]').see("acted")
    assert home.ran == ["50"]


def test_deepseek_gets_its_reasoning_back_after_a_reply_that_was_cut_off(home, model):
    replies = iter([ended_by("length", say("The rack is hot, and so")), call("cool")])
    model.script = providers.deepseek(lambda body: next(replies))
    heat_up(home, model_table(model)).see("acted")
    assert (model.requests[1]["messages"][2]["reasoning_content"], len(model.requests)) == ("Hm.", 2)


def test_deepseek_goes_on_with_a_stored_conversation(home, model):
    model.script = providers.deepseek(lambda body: say("Fine."))
    home.configure(model_table(model))
    assert home.cli("ask", stdin="How is it?\nAnd now?\n").count("Fine.") == 2


def test_thinking_makes_way_before_the_evidence_does(home, model):
    look = with_message(call("read_sensor", name="heat"), reasoning_content=THOUGHTS * 2)
    model.script = [look, call("cool")]
    heat_up(home, model_table(model), rule=f'actions = ["cool"]\ngoal = "{"Keep it cool. " * 100}"').see(
        "acted"
    )
    first, second = (body["messages"] for body in model.requests)
    assert (second[1], bool(second[2]["reasoning_content"])) == (first[1], True)


@pytest.mark.parametrize(
    "filtered",
    # Azure's content filter, on the prompt and on the reply.
    [error(400, "The response was filtered.", "content_filter"), ended_by("content_filter", say(""))],
    ids=["prompt", "reply"],
)
def test_a_content_filter_halts_one_incident_and_leaves_the_model_in_use(home, model, filtered):
    model.script = [filtered, call("cool")]
    halted = heat_up(home, model_table(model)).see("halted")
    assert (halted["reason"], "filter" in halted["text"], len(billed(home))) == ("model", True, 1)
    assert home.order("resume").ok
    home.see("acted")
    assert home.events("model_down") == []
