"""The two ways to get a tool call from a server, and the request body that each server accepts."""

import json
from typing import Any, Literal

import msgspec

from guardian.config import Model
from guardian.think.failures import Fault
from guardian.think.replies import Call, Reply
from guardian.think.tools import Schema, Tool

Message = dict[str, Any]
Mode = Literal["native", "json"]

# Faults that a different spelling of the same request avoids.
QUIRKS = frozenset(
    {
        Fault.NO_SCHEMA,
        Fault.NO_SYSTEM_ROLE,
        Fault.NO_TEMPERATURE,
        Fault.NO_TEMPLATE_KWARGS,
        Fault.WANTS_COMPLETION_TOKENS,
        Fault.WANTS_NO_REASONING,
    }
)
THINKS_TOO_LONG = "thinks_too_long"


class Question(msgspec.Struct, frozen=True):
    """A request, before it is spelled for one server."""

    system: str
    messages: list[Message]
    tools: list[Schema] = []
    shape: Schema | None = None  # of a JSON reply


def offer(mode: Mode, system: str, tools: list[Tool]) -> Question:
    """All that comes before the conversation. It depends on nothing but the tools, so providers cache it."""
    if mode == "native" or not tools:
        functions = [
            {"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools
        ]
        return Question(system, [], [{"type": "function", "function": each} for each in functions])
    listing = "\n".join(f"- {tool.name}({_signature(tool.parameters)}): {tool.description}" for tool in tools)
    form = '{"thought": "one short sentence", "call": {"tool": "NAME", "arguments": {...}}}'
    calls = [shape(tool={"type": "string", "enum": [tool.name]}, arguments=tool.parameters) for tool in tools]
    return Question(
        f"{system}\n\nTools:\n{listing}\n\nReply with one JSON object: {form}",
        [],
        shape=shape(thought={"type": "string", "maxLength": 240}, call={"anyOf": calls}),
    )


def shape(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _signature(parameters: Schema) -> str:
    def spell(name: str, kind: Schema) -> str:
        values = "|".join(map(json.dumps, kind["enum"])) if "enum" in kind else kind["type"]
        return f"{name}{'' if name in parameters['required'] else '?'}: {values}"

    return ", ".join(spell(name, kind) for name, kind in parameters["properties"].items())


def json_object(reply: Reply) -> dict[str, Any]:
    """The reply as a whole, or nothing: JSON is never dug out of prose."""
    try:
        return {} if reply.cut_off else msgspec.json.decode(reply.text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return {}


def as_call(reply: Reply) -> Reply:
    """A reply in the JSON dialect, as if it had been a native one."""
    said = json_object(reply)
    if not isinstance(call := said.get("call"), dict) or not isinstance(name := call.get("tool"), str):
        return reply
    arguments = call.get("arguments", {})
    made = (
        Call("", name, arguments)
        if isinstance(arguments, dict)
        else Call("", name, None, "not a JSON object")
    )
    return msgspec.structs.replace(
        reply, text=str(said.get("thought", "")), calls=[made], calls_in_text=False
    )


def answers(reply: Reply, results: list[str]) -> list[Message]:
    """A reply and the results of its calls, which always stay together."""
    if all(call.id for call in reply.calls):
        pairs = zip(reply.calls, results, strict=True)
        return [reply.message, *({"role": "tool", "tool_call_id": c.id, "content": r} for c, r in pairs)]
    return [reply.message, {"role": "user", "content": "Result: " + "\n".join(results)}]


def body(model: Model, quirks: set[str], question: Question, reply_tokens: int) -> dict[str, Any]:
    system: Any = question.system
    messages = question.messages
    if question.shape and Fault.NO_SCHEMA in quirks:
        system += f"\nThe JSON must fit this schema: {json.dumps(question.shape)}"
    if Fault.NO_SYSTEM_ROLE in quirks:
        messages = [{"role": "user", "content": f"{system}\n\n{messages[0]['content']}"}, *messages[1:]]
    else:
        if model.name.startswith("anthropic/"):  # behind OpenRouter, Claude caches only what is marked
            system = [{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}]
        messages = [{"role": "system", "content": system}, *messages]
    is_openai = model.base_url.startswith("https://api.openai.com/")
    cap = "max_completion_tokens" if is_openai or Fault.WANTS_COMPLETION_TOKENS in quirks else "max_tokens"
    request: dict[str, Any] = {"model": model.name, "messages": messages, cap: reply_tokens}
    if question.tools:
        request["tools"] = question.tools
    if question.shape and Fault.NO_SCHEMA not in quirks:
        request["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": question.shape},
        }
    if Fault.NO_TEMPERATURE not in quirks:
        request["temperature"] = 0
    if Fault.WANTS_NO_REASONING in quirks:
        request["reasoning_effort"] = "none"
    if THINKS_TOO_LONG in quirks and Fault.NO_TEMPLATE_KWARGS not in quirks:
        request["chat_template_kwargs"] = {"enable_thinking": False}
    return request | model.extra
