"""Makes a history fit a model's window. Calls and their results stay together."""

from collections.abc import Callable
from dataclasses import replace

from runtime.models.base import Message, estimate_tokens
from runtime.parts import FunctionResponse, Part, Text
from runtime.prompt import texts

SHORT_RESULT = 200  # characters: a shorter one is not worth leaving out


def count_tokens(messages: list[Message]) -> int:
    return sum([message.tokens for message in messages])


def fit(messages: list[Message], budget: int | None, language: str) -> list[Message]:
    """Drop, until it fits: the middle of huge results, old results, old messages, then any text."""
    if budget is None:
        return messages
    for shrink in (_cut_huge_results, _drop_old_results, _drop_old_messages, _cut_everything):
        if count_tokens(messages) <= budget:
            break
        messages = shrink(messages, budget, language)
    return messages


def head_and_tail(text: str, tokens: int, language: str) -> str:
    """The text with its middle left out, if it is longer than about `tokens`."""
    size = estimate_tokens(text)
    if size <= tokens:
        return text
    kept = len(text) * tokens // size // 2
    return text[:kept] + texts.CUT(language, count=len(text) - 2 * kept) + text[len(text) - kept :]


def _cut_huge_results(messages: list[Message], budget: int, language: str) -> list[Message]:
    return [_cut(m, budget // 2, language) if m.role == "tool" else m for m in messages]


def _drop_old_results(messages: list[Message], budget: int, language: str) -> list[Message]:
    def omit(text: str) -> str:
        return texts.RESULT_OMITTED(language) if len(text) > SHORT_RESULT else text

    messages, excess = list(messages), count_tokens(messages) - budget
    for index, message in enumerate(messages[:-1]):
        if excess > 0 and message.role == "tool":
            messages[index] = _rewritten(message, omit)
            excess -= message.tokens - messages[index].tokens
    return messages


def _drop_old_messages(messages: list[Message], budget: int, language: str) -> list[Message]:
    """Drop whole exchanges first, then the rounds after the last user message, except the latest."""
    last_user = max((index for index, m in enumerate(messages) if m.role == "user"), default=0)
    excess = count_tokens(messages) - budget

    start = 0
    while start < last_user and (excess > 0 or messages[start].role != "user"):
        excess -= messages[start].tokens
        start += 1
    resume = last_user + 1
    while resume < len(messages) - 2 and (excess > 0 or messages[resume].role == "tool"):
        excess -= messages[resume].tokens
        resume += 1
    return messages[start : last_user + 1] + messages[resume:]


def _cut_everything(messages: list[Message], budget: int, language: str) -> list[Message]:
    return [_cut(message, budget // len(messages), language) for message in messages]


def _cut(message: Message, tokens: int, language: str) -> Message:
    if message.tokens <= tokens:
        return message
    overhead = 30  # the marker, and the frame a provider puts around a part
    share = max(tokens // len(message.parts) - overhead, 0)
    return _rewritten(message, lambda text: head_and_tail(text, share, language))


def _rewritten(message: Message, rewrite: Callable[[str], str]) -> Message:
    def shorter(part: Part) -> Part:
        if isinstance(part, FunctionResponse):
            return replace(part, response=rewrite(part.text), note="")
        return Text(rewrite(part.text)) if isinstance(part, Text) else part

    return Message(message.role, tuple(map(shorter, message.parts)))
