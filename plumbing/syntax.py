"""Tells whether a change breaks a file's syntax."""

import ast
import io
import json
import tomllib
from collections.abc import Callable


def _yaml(text: str) -> object:
    import yaml

    # Composing accepts an application's own tags, such as !secret, and expands no aliases.
    # From a stream, since errors in a string quote a cut piece of it, which may be half a secret.
    return list(yaml.compose_all(io.StringIO(text), yaml.SafeLoader))


PARSERS: dict[str, Callable[[str], object]] = {
    ".json": json.loads,
    ".toml": tomllib.loads,
    ".yaml": _yaml,
    ".yml": _yaml,
    ".py": ast.parse,
}


def new_fault(suffix: str, before: str, after: str) -> str:
    fault = fault_in(suffix, after)
    return fault if fault and not fault_in(suffix, before) else ""


def fault_in(suffix: str, text: str) -> str:
    try:
        PARSERS[suffix](text)
    except Exception as error:
        return " ".join(str(error).split()) or type(error).__name__
    return ""
