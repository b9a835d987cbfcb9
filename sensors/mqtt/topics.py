"""Between a device's topic and its key."""


def wildcards(pattern: str) -> int:
    return pattern.count("+") + pattern.count("#")


def key_of(pattern: str, topic: str) -> str:
    """The levels of the topic that the wildcards stand for."""
    wanted, levels = pattern.split("/"), topic.split("/")
    key = [level for want, level in zip(wanted, levels, strict=False) if want == "+"]
    return "/".join(key + (levels[len(wanted) - 1 :] if wanted[-1] == "#" else []))


def topic_of(pattern: str, key: str) -> str:
    """The topic whose `key_of` this is."""
    levels = iter(key.split("/"))
    filled = {"+": lambda: next(levels, ""), "#": lambda: "/".join(levels)}
    return "/".join(filled[level]() if level in filled else level for level in pattern.split("/"))
