"""The ways in which a request to a model fails, and how each provider words them."""

import re
from enum import StrEnum, auto


class Fault(StrEnum):
    UNREACHABLE = auto()  # never connected
    BUSY = auto()  # 429, 5xx, a dropped connection, an error in a 200
    TIMEOUT = auto()
    NO_CREDIT = auto()
    REJECTED = auto()  # bad key, unknown model, any other lasting 4xx
    GARBLED = auto()  # HTML, blank, wrong shape, too big
    OVERFLOW = auto()  # the prompt does not fit the context
    BAD_CALL = auto()  # the server could not make sense of the model's tool call
    NO_TOOLS = auto()
    NO_SCHEMA = auto()
    NO_SYSTEM_ROLE = auto()
    WANTS_COMPLETION_TOKENS = auto()
    WANTS_NO_REASONING = auto()
    NO_TEMPERATURE = auto()
    NO_TEMPLATE_KWARGS = auto()


# The first match wins: "tools with reasoning_effort are not supported" is not about tools.
_ANY_STATUS = {
    Fault.BAD_CALL: r"tool_use_failed|json_validate_failed|output_parse_failed"
    r"|(failed to parse|error parsing) (tool.?call|input at pos)|output that does not match the expected",
    Fault.NO_CREDIT: r"insufficient[_ ](quota|credit|balance|funds)|credit balance|billing_hard_limit"
    r"|out of credits|key limit exceeded",
}
_OVERFLOW = (
    r"context[_ ](length|size|window)|maximum context|(prompt|input) (is )?too long|too many tokens"
    r"|input token count|reduce the length|max_new_tokens. must be|maximum (prompt|model) length"
)
_REFUSAL = (
    r"support|unknown|unrecogni[sz]ed|not (allowed|permitted|enabled|available)|unavailable|requires"
    r"|extra_forbidden|unexpected|must be|only the default|deprecated|invalid (param|arg|value)"
)
_REFUSED_FIELD = {
    Fault.WANTS_NO_REASONING: r"reasoning_effort",
    Fault.WANTS_COMPLETION_TOKENS: r"max_tokens.*max_completion_tokens|unsupported parameter: .max_tokens",
    Fault.NO_TEMPLATE_KWARGS: r"chat_template_kwargs",
    Fault.NO_TEMPERATURE: r"temperature",
    Fault.NO_SYSTEM_ROLE: r"role.{0,40}system|system.{0,3}(role|message|prompt)|developer instruction",
    Fault.NO_SCHEMA: r"response_format|json_schema|json mode|structured output",
    Fault.NO_TOOLS: r"\btools\b|tool.(choice|use|call(ing|-parser))|function.calling",
}


def classify(status: int, error: str) -> Fault:
    """`error` is the provider's code, parameter and message."""
    error = error[:2000].lower()
    for kind, words in _ANY_STATUS.items():
        if re.search(words, error):
            return kind
    if status == 402:
        return Fault.NO_CREDIT
    if status in (200, 400, 404, 413, 422, 500, 501):  # llama.cpp refuses with 500, OpenRouter with 404
        if status == 413 or re.search(_OVERFLOW, error):
            return Fault.OVERFLOW
        if re.search(_REFUSAL, error):
            for kind, words in _REFUSED_FIELD.items():
                if re.search(words, error):
                    return kind
    return (
        Fault.REJECTED if 300 <= status < 500 and status not in (408, 409, 425, 429, 498, 499) else Fault.BUSY
    )


def never_billed(status: int, kind: Fault) -> bool:
    """A 500, a gateway's timeout or an error in a 200 may come after the model has done its work."""
    if kind is Fault.BAD_CALL or status < 300:
        return False
    return kind is not Fault.BUSY or status in (409, 425, 429, 498, 503, 529)
