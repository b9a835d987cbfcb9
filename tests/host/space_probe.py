"""Runs on a test host: asks why a mount is full, and applies what is offered. It prints JSON."""

import json
import sys
from pathlib import Path

import msgspec

from actuators.base import Context, Refused
from actuators.free_space import FreeSpaceActuator, FreeSpaceSettings
from machine.causes.space import why_full

actuator = FreeSpaceActuator(FreeSpaceSettings(), Context("free_space", None, Path("/")))
if sys.argv[1] == "refusals":
    said = {}
    for path in sys.argv[2:]:
        try:
            said[path] = actuator.preview({"paths": [path]}).summary
        except Refused as why:
            said[path] = str(why)
else:
    cause = why_full(Path(sys.argv[1]))
    said = msgspec.to_builtins(cause)
    for option in cause.options:
        preview = actuator.preview(option.arguments)
        outcome = actuator.apply(preview, "")
        said |= {"summary": preview.summary, "status": outcome.status, "outcome": outcome.text}
print(json.dumps(said))
