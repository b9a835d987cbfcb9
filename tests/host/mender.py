"""Runs in a test host: one step of `restore` or `edit`, on the known good that its daemon has learned."""

import json
import os
import sys
from pathlib import Path

import msgspec

from actuators.base import Context, Refused
from actuators.edit import EditActuator
from actuators.files.swaps import Swap
from actuators.restore import RestoreActuator
from guardian.io.redact import Redactor
from state.records import Preview


def crash_after_one_file(make):
    def made(*arguments):
        make(*arguments)
        print("null", flush=True)
        os._exit(0)

    return made


def take(name, step, given, why):
    kind, masks = {"restore": RestoreActuator, "edit": EditActuator}[name], Redactor()
    context = Context(
        name, None, Path("/"), mask=masks.text, mask_file=masks.file, state_dir=Path("/var/lib/guardian")
    )
    actuator = kind(kind.Settings(), context)
    if step == "preview":
        preview = actuator.preview(given)
        return msgspec.to_builtins(preview) | {"objection": actuator.objection(preview)}
    preview = msgspec.convert(given, Preview)
    if step == "crash":
        Swap.make, step = crash_after_one_file(Swap.make), "apply"
    outcome = actuator.undo(preview, {}, why) if step == "undo" else getattr(actuator, step)(preview, why)
    return f"{outcome.status}: {outcome.text}"


if __name__ == "__main__":
    try:
        print(json.dumps(take(*json.load(sys.stdin))))
    except Refused as refusal:
        print(json.dumps(f"refused: {refusal}"))
