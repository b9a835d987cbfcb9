"""Whatever a parser is fed, it gives a result or its own clear error, and soon."""

import json
import math
import time
from contextlib import suppress

import msgspec
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from actuators.files.text import unified
from guardian.config.kinds import ACTIONS
from guardian.config.loading import load
from guardian.config.locate import ConfigError
from guardian.config.reader import LONGEST, Wrong, duration
from guardian.io.redact import Redactor
from guardian.parts import Parts
from guardian.think.goals.rework import Authored, changed_lines
from guardian.think.llm import dialects
from guardian.think.llm.replies import Reply, understand
from sensors import values
from sensors.links import markup, urls
from sensors.logs import formats, templates, traces
from sensors.logs.kinds import Kind
from state.clock import Clock
from tests.models import call, say

fuzz = settings(max_examples=250, suppress_health_check=list(HealthCheck))


def made_of(words):
    """Random text alone would never get past a parser's first check."""
    pieces = st.sampled_from([*words.split(), " ", "\n", "\r\n", "\0", "\ufeff", "é", "\u0663", "\u2028"])
    return st.lists(pieces | pieces | st.text(max_size=3), max_size=20).map("".join)


ODD = ["", " ", "\0", "a\0b", "(", "[", "{x}", "*", "../..", "~none/x", "http://[", "http://a:b", "x" * 5000]
ODD += [
    "0s",
    "1e999",
    "sNaN",
    "\u0663s",
    "a{99999999999}",
    "{1..9999}",
    "24:59-00:00",
    0,
    -1,
    2**63 - 1,
    1e308,
    True,
]
SCALARS = st.sampled_from([*ODD, math.inf, math.nan]) | st.text(max_size=5)
TREES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["file", "env", "a"]), inner),
    max_leaves=3,
)


def places(tree, path=()):
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield (*path, key)
            yield from places(tree[key], (*path, key))


def mutants(tree, replacements):
    def mutate(changes):
        mutant = json.loads(json.dumps(tree))
        for (*path, last), value in changes:
            with suppress(LookupError, TypeError):
                inner = mutant
                for key in path:
                    inner = inner[key]
                inner[last] = value
        return mutant

    change = st.tuples(st.sampled_from(list(places(tree))), replacements)
    return st.lists(change, min_size=1, max_size=2).map(mutate)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(str(key))} = {toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


URL = "http://127.0.0.1:1/"  # never asked: nothing is started
CONFIG = {
    "timezone": "UTC",
    "tick": "5s",
    "model": [{"name": "m", "base_url": URL, "price": {"input": 1, "output": 1}, "api_key_env": "K"}],
    "limits": {"daily_usd": 1, "run_time": "1m"},
    "mqtt": {"url": "mqtt://127.0.0.1:1"},
    "sensor": {
        "rack": {"type": "mqtt", "topic": "a/+", "field": "b"},
        "app": {"type": "log", "path": "app.log"},
        "links": {"type": "links", "log": "a.log", "root": "site", "hosts": ["example.org"]},
        "web": {"type": "http", "url": URL},
        "run": {"type": "command", "argv": ["true"], "every": "1s"},
    },
    "action": {
        "fan": {"type": "mqtt", "topic": "a", "range": [0, 9], "template": '{"a": {payload}}'},
        "site": {"type": "patch", "root": "site", "paths": ["*.html"]},
        "save": {"type": "git", "root": "site", "branch": "b"},
        "run": {"type": "command", "argv": ["true", "{a}"], "parameters": {"a": [1]}},
        "hook": {"type": "http", "url": URL, "headers": {"a": "b"}, "body": "c"},
        "slow": {"type": "throttle", "match": "a", "levels": [0]},
        **{name: {"type": name} for name in ("restart", "restore", "edit", "free_space")},
    },
    "rule": {
        "hot": {"watch": "rack", "above": 1, "during": "1:00-2:00", "actions": ["fan"]}
        | {"fix": {"action": "fan", "payload": 1}},
        "errors": {"watch": "app", "match": ["a"], "ignore": ["b"], "fields": {"status": "5.."}},
    },
    "goal": {"docs": {"text": "a", "cron": "0 3 * * sun"}},
}


def read_config(folder, table):
    lines = (f"{key} = {toml(value)}\n" for key, value in ({"state_dir": "var"} | table).items())
    (folder / "guardian.toml").write_text("".join(lines))
    parts = Parts(load(folder / "guardian.toml"), Clock())
    for actuator in parts.actuators.values():
        actuator.reach(), actuator.options()
    parts.close()


def test_the_config_that_is_mutated_is_sound(tmp_path):
    read_config(tmp_path, CONFIG)
    assert {each["type"] for each in CONFIG["action"].values()} == ACTIONS.built_in.keys()


@settings(fuzz, max_examples=600)
@given(mutants(CONFIG, SCALARS | TREES))
@example(CONFIG | {"name": {"file": "\0"}})
@example(CONFIG | {"action": {"slow": {"type": "throttle", "match": "a{99999999999}"}}})
@example(CONFIG | {"action": {"site": {"type": "patch", "root": ".", "paths": "{1..9999}"}}})
def test_config(tmp_path, table):
    try:
        read_config(tmp_path, table)
    except ConfigError as error:
        assert str(error).startswith(f"{tmp_path}/guardian.toml: ")


@fuzz
@given(made_of("1 0 999999999 . .5 ms s m h d - e") | TREES)
def test_durations(value):
    with suppress(Wrong):
        assert 0 <= duration(value).total_seconds() <= LONGEST.total_seconds()


LOG = r"""{ } [ ] " \" \ : , -
{"log":" "request": "uri": "DownstreamStatus": "Duration": 1e999 404
12ms \ud800 app|
192.0.2.1 [01/Jan/2027:10:00:00 +0000] "GET /a?b HTTP/1.1" Traceback File at ERROR 0x1f /a/b.py ' = """


@fuzz
@given(made_of(LOG), st.binary(max_size=2))
def test_log_formats_and_templates(text, junk):
    block = text.encode() + junk + b"\n"
    assert formats.unwrap(block).count(b"\n") == block.count(b"\n")
    assert all(0 <= start <= end <= len(block) for start, end in traces.spans(block))
    for line in block.split(b"\n"):
        msgspec.json.encode([formats.fields(line), formats.wrapper(line), templates.template(line)])
        Kind(line)


@fuzz
@given(
    made_of(r'{ } [ ] " : , "a" {"a": 1 1e999 - . nan null true "\ud800" {"\ud800":1}'),
    st.sampled_from([None, "a", "a.0", "0", ".", "\u0663"]),
)
@example(r'"\ud800"', None)
def test_mqtt_values(text, field):
    try:
        value = values.read_value(text.encode(), field)
    except values.Unreadable as error:
        value = str(error)
    assert msgspec.json.decode(msgspec.json.encode(value)) == value  # it can be stored and shown


PAGE = r"""<a href= " ' > < </a> <img srcset= <base <!-- --> <script> <![ &amp; &#x110000; &#0; &#99999999999;
[a]( ) ![ ]: ``` ` \ http:// // [ ] : :99999 %ff %00 ../ a.html # ? @ <meta content= url( <title>"""


@fuzz
@given(made_of(PAGE))
def test_link_extraction(text):
    for found in markup.in_html(text), markup.in_markdown(text):
        for link in found.links:
            assert 0 <= link.start <= link.end <= len(text)
            markup.words_of(text, link), markup.as_written(text, link)
            url = markup.unescape(text[link.start : link.end], link.markdown)
            urls.resolve(url, urls.base_of("/a/b.html", found.base, ["a"]), ["a"])
    markup.title_of(text)
    if not markup.may_have_base(text):  # the index reads each tag alone
        tags = [f"<a {attributes}" for attributes in markup.attribute_lists(text)]
        alone = {markup.url_of(tag, link) for tag in tags for link in markup.in_html(tag).links}
        assert alone == {markup.url_of(text, link) for link in markup.in_html(text).links}
    assert (urls.resolve(text, "/a/b.html", ["a"]) or "/").startswith("/")


REPLY = call("fan", payload="ON") | {"error": None}
REPLY["usage"] |= {"cost": 0, "prompt_tokens_details": {"cached_tokens": 0}}
WORDS = made_of(
    r'{ } [ ] " : , {"name":"fan" "arguments": "tool": <tool_call> <think> </think> ``` "\ud800" NaN'
)


@settings(fuzz, max_examples=500)
@given(
    mutants(REPLY, TREES | WORDS | st.sampled_from([None, 10**30, "\ud800"])),
    st.sampled_from([200, 200, 400]),
)
def test_model_replies(body, status):
    result = understand({"status": status, "body": json.dumps(body)})
    if isinstance(result, Reply):
        msgspec.json.encode([dialects.as_call(result), dialects.json_object(result)])
    msgspec.json.encode(result)
    if result.usage:  # or the ledger could be refilled, or overflow
        assert 0 <= result.usage.prompt < 2**40 > result.usage.output >= 0
        assert 0 <= (result.usage.reported_usd or 0) < 9e9


@fuzz
@given(made_of("password token = : \" ' \\ :// @ / Bearer --secret -----BEGIN lat 1.5 [masked] { } | , &"))
def test_masking_keeps_the_lines(text):
    assert Redactor(["secret"]).text(text).count("\n") == text.count("\n")


URLS = ["http://a", "http://a:80", "http://a/b", "mqtt://u@h", "mqtt://u:other@h", "http://[::1]", "x://"]


@pytest.mark.parametrize("glue", ["", ",", ";", "|", "?to=", "/", "&", "'"])
@pytest.mark.parametrize("other", URLS)
def test_masking_finds_a_password_in_urls_that_are_glued_together(other, glue):
    for secret in "mqtt://lab:hunter2@host", "redis://:hunter2/x@db", "mqtt://lab:p@hunter2@host":
        assert "hunter2" not in Redactor().text(f"{other}{glue}{secret}")
        assert "hunter2" not in Redactor().text(f"{secret}{glue}{other}")


LINES = st.lists(st.sampled_from(["a", "b c", "-- a/x", "++ b/x", "@@", "\\", "", "a\f-b", "a\u2028+b"]))


@fuzz
@given(LINES, LINES, made_of("--- +++ @@ - + \\ a"))
def test_the_diff_reader(old, new, junk):
    diff = unified("f", *("".join(f"{line}\n" for line in lines) for lines in (old, new)))
    pieces = list(changed_lines(diff))
    assert {file for file, _, _ in pieces} <= {"b/f"}
    gone, come = ([line for piece in pieces for line in piece[side]] for side in (1, 2))
    assert sorted(old + come) == sorted(new + gone)
    authored = Authored()
    for each in diff, diff + junk, junk:
        authored.takes_back(each), authored.reworks(each), authored.add(each)


PARSERS = {
    "duration": lambda text: duration(text + "!"),
    "fields": formats.fields,
    "template": lambda text: templates.template(text.encode()),
    "value": lambda text: values.read_value(text.encode(), "a"),
    "html": markup.in_html,
    "markdown": markup.in_markdown,
    "reply": lambda text: dialects.as_call(understand({"status": 200, "body": json.dumps(say(text))})),
    "masking": Redactor().text,
    "diff": lambda text: Authored().add(f"--- a\n+++ b\n@@\n-{text}\n+{text}x\n"),
}


@pytest.mark.parametrize("parser", PARSERS)
def test_no_parser_is_slow_on_text_that_repeats(parser):
    for unit in "1s ", "1", "[", '{"a":', "<a ", "[a](", "<!--", '\\"', "a://b:", "@://", "<think>", "a ":
        began = time.thread_time()
        with suppress(Wrong, values.Unreadable):
            PARSERS[parser](unit * (20_000 // len(unit)))
        assert time.thread_time() - began < 2, unit
