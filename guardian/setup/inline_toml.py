"""Spells a value as TOML on one line, so that it is also safe in a comment."""

from typing import Any

import tomli_w


def inline_toml(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(inline_toml, value))}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {inline_toml(each)}' for key, each in value.items())} }}"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")


def _key(key: str) -> str:
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")
