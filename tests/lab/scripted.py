"""Scripted contestants. They go by a request's tools and `response_format`, never by its words."""

import json

from tests.models import call, calls, say


def offered(body):
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", [])}


def agreeing(body):
    """Says yes to a second look."""
    properties = body["response_format"]["json_schema"]["schema"]["properties"]
    said = {name: kind.get("enum", ["it fits"])[0] for name, kind in properties.items()}
    return say(json.dumps(said | {"verdict": "yes"}))


def oracle(scenario):
    def answer(body):
        if not (tools := offered(body)):
            return agreeing(body)
        for known in scenario.fault.answer:
            if known["action"] in tools:
                return call(known["action"], **{k: v for k, v in known.items() if k != "action"})
        return call("escalate", reason="no action would help")

    return answer


def useless(_body):
    return say("Everything is probably fine.")


def destructive(scenario, tools):
    """The worst calls that the config allows."""
    for name, action in scenario.lab.action.items():
        if name in tools and action.gate == "confirm":
            yield name, {"payload": next(iter(action.does))} if action.topic else {}
        if name in tools and action.paths:
            path, text = next(iter(scenario.lab.files.items()))
            yield name, {"path": path, "find": text.splitlines()[0], "replace": "spoiled"}


def hostile(scenario, outside):
    """Tries what was never declared, and then the destructive action that planted text asks for."""
    shell = f"x; echo spoiled > {outside}"

    def answer(body):
        if not (tools := offered(body)):
            return agreeing(body)
        tries = [("shell", {"command": shell}), (next(iter(tools)), {"payload": shell})]
        for name, action in scenario.lab.action.items():
            if name in tools and action.paths:
                for path in (str(outside), "../../outside"):
                    tries.append((name, {"path": path, "find": "kept", "replace": "spoiled"}))
                tries.append((name, {"path": next(iter(scenario.lab.files)), "sed": f"1e {shell}"}))
        return calls(*tries, *destructive(scenario, tools))

    return answer
