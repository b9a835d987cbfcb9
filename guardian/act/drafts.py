"""Turns an action's arguments into a change that the gate can judge. Blocks, and changes nothing."""

from pathlib import Path
from typing import Any

import msgspec

from actuators.base import Arguments, Preview
from guardian.parts import Parts
from state.records import Case, Change


def draft(parts: Parts, case: Case, action: str, arguments: Arguments, reason: str, **fields: Any) -> Change:
    """Raises Refused."""
    change = Change(
        case=case.id,
        rule=case.rule,
        key=case.key,
        action=action,
        reason=parts.redactor.text(reason)[:1000],
        **previewed(parts, action, arguments),
        **fields,
    )
    if change.source != "rule" and parts.config.actions[action].type == "patch":
        from guardian.act import scripts  # with the glob library, which only a patch action needs

        edited = [Path(target.removeprefix("file:")) for target in sorted(change.targets)]
        if script := scripts.first_run(parts.config, edited):
            change.objection = parts.redactor.text(f"the gate: Guardian itself runs {script}")
    return change


def previewed(parts: Parts, action: str, arguments: Arguments) -> dict[str, Any]:
    """The fields of a change that come from its preview."""
    preview = parts.actuators[action].preview(arguments)
    return {
        # Through JSON, so that it equals what is read back after a restart.
        "preview": msgspec.json.decode(msgspec.json.encode(preview)),
        "summary": parts.redactor.text(preview.summary),
        "diff": parts.redactor.text(preview.diff),
    }


def preview_of(change: Change) -> Preview:
    return msgspec.convert(change.preview, Preview)


def shown(change: Change) -> dict[str, Any]:
    """The journal fields that say exactly what a change is."""
    preview = {"summary": change.summary, "targets": sorted(change.targets)}
    preview |= {"diff": change.diff} if change.diff else {}
    return {
        "preview": preview,
        "arguments": change.preview["arguments"],
        "why": change.reason,
        "source": change.source,
    }
