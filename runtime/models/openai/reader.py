"""Builds one reply from a stream's frames, or from a whole body. It does no I/O."""

import json
from typing import Any

from runtime.jsondata import clean_text, coerce_json, to_json
from runtime.models.base import FinishReason, ModelRequest, ModelResponse, Piece, Usage, estimate_tokens
from runtime.models.openai.calls import CallAssembler
from runtime.models.openai.faults import Fault, reported_fault
from runtime.parts import FunctionCall, Part, Text, Thought

MAX_REPLY_CHARACTERS = 200_000_000  # of frames: about 600,000 tokens
FINISH_REASONS: dict[str, FinishReason] = {
    "length": "max_tokens",
    "max_tokens": "max_tokens",
    "model_length": "max_tokens",
    "content_filter": "safety",
    "safety": "safety",
}
ABORT_REASONS = ("abort", "error", "insufficient_system_resource")


class _TextBuffer:
    """Storable text. Half of a surrogate pair waits for the other half in the next frame."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._high_surrogate = ""

    def add(self, text: str) -> str:
        text, self._high_surrogate = self._high_surrogate + text, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._high_surrogate = text[:-1], text[-1]
        text = clean_text(text)
        self._pieces.append(text)
        return text

    def whole(self) -> str:
        return "".join(self._pieces) + clean_text(self._high_surrogate)


class ReplyReader:
    def __init__(self) -> None:
        self.done = False  # the provider said that nothing follows
        self.progressed = False  # the last frame added to the reply
        self.finish_reason = ""
        self._size = 0
        self._text, self._thought = _TextBuffer(), _TextBuffer()
        self._calls = CallAssembler()
        self._details: list[dict[str, Any]] = []
        self._usage: Usage | None = None
        self._refused = False

    def read_frame(self, data: str, event: str = "message") -> list[Piece]:
        self.progressed = False
        if event == "ping" or not (data := data.strip()):
            return []
        if data == "[DONE]":
            self.done = True
            return []
        self._size += len(data)
        if self._size > MAX_REPLY_CHARACTERS:
            raise Fault("sent a reply that does not end")
        try:
            frame = json.loads(data)
            if event == "error":
                raise reported_fault(frame)
            return self._read(frame)
        except (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError):
            raise Fault("sent something that is not part of a reply", data, transient=True) from None

    def read_body(self, body: str) -> list[Piece]:
        if body.strip() and not body.lstrip().startswith(("{", "[")):
            raise Fault("did not answer as a chat completions API does", check=("base_url",))
        pieces = self.read_frame(body)
        self.done = True
        return pieces

    def _read(self, frame: Any) -> list[Piece]:
        if isinstance(frame, list) or frame.get("error"):
            raise reported_fault(frame)
        if usage := frame.get("usage") or (frame.get("x_groq") or {}).get("usage"):
            self._read_usage(usage)
        if not (choices := frame.get("choices")):
            if frame.get("message") or frame.get("detail"):
                raise reported_fault(frame)
            return []
        choice = choices[0]
        if choice.get("error"):
            raise reported_fault(choice)
        if reason := choice.get("finish_reason"):
            if reason in ABORT_REASONS:
                raise Fault("broke off its reply", reason, transient=True)
            self.finish_reason = self.finish_reason or reason.lower()
        if "delta" in choice:
            return self._read_delta(choice["delta"] or {}, whole=False)
        return self._read_delta(choice.get("message") or {}, whole=True)

    def _read_delta(self, delta: dict[str, Any], *, whole: bool) -> list[Piece]:
        pieces: list[Piece] = []
        if reasoning := delta.get("reasoning_content") or delta.get("reasoning"):
            self._add(reasoning, pieces, thought=True)
        if content := delta.get("content"):
            self._add(content, pieces, thought=False)
        if refusal := delta.get("refusal"):
            self._refused = True
            self._add(refusal, pieces, thought=False)
        for detail in delta.get("reasoning_details") or ():
            self._merge_detail(detail)
        for entry in delta.get("tool_calls") or ():
            self.progressed |= self._calls.add(entry, whole=whole)
        return pieces

    def _add(self, content: Any, pieces: list[Piece], *, thought: bool) -> None:
        match content:
            case str() if content:
                self.progressed = True
                if text := (self._thought if thought else self._text).add(content):
                    pieces.append(Piece(text, thought))
            case list():
                for part in content:
                    self._add(part, pieces, thought=thought)
            case {"thinking": inner}:
                self._add(inner, pieces, thought=True)
            case {"text": inner}:
                self._add(inner, pieces, thought=thought)

    def _merge_detail(self, detail: dict[str, Any]) -> None:
        """OpenRouter streams each block of reasoning in fragments, and wants it back whole."""
        self.progressed = True
        for block in reversed(self._details):
            same_block = all(block.get(key) == detail.get(key) for key in ("index", "type"))
            if same_block and "data" not in block:  # an encrypted block comes whole
                for key, value in detail.items():
                    if value:
                        block[key] = (block.get(key) or "") + value if key in ("text", "summary") else value
                return
        self._details.append(dict(detail))

    def _read_usage(self, usage: dict[str, Any]) -> None:
        prompt, output, total = (
            max(0, int(usage.get(f"{name}_tokens") or 0)) for name in ("prompt", "completion", "total")
        )
        if prompt or output:
            # Gemini counts reasoning in the total alone.
            self._usage = Usage(prompt, max(output, total - prompt))

    def finish(self, request: ModelRequest) -> ModelResponse:
        if self._size and not (self.done or self.finish_reason):
            raise Fault("ended its stream before its reply ended", transient=True)
        reason = "safety" if self._refused else FINISH_REASONS.get(self.finish_reason, "stop")
        text, thought = self._text.whole(), self._thought.whole()
        calls = self._calls.finish(cut_short=reason != "stop" or not self.finish_reason)
        if not (text.strip() or thought or calls):
            self._check_empty(reason)
        extra = {"reasoning_details": coerce_json(self._details)} if self._details else None
        parts: list[Part] = [Thought(thought, extra)] if thought or extra else []
        parts += [Text(text), *calls] if text else calls
        return ModelResponse(parts, reason, self._usage or _estimate(request, thought + text, calls))

    def _check_empty(self, reason: FinishReason) -> None:
        """An empty reply is a fault, unless a filter or a limit used up by hidden reasoning explains it."""
        if reason == "safety" or (reason == "max_tokens" and self._usage and self._usage.output_tokens):
            return
        if reason == "stop" and self._usage:
            raise Fault("sent an empty reply", transient=True)
        raise Fault("sent an empty reply, as some do when the request is too long", overflow=True)


def _estimate(request: ModelRequest, text: str, calls: list[FunctionCall]) -> Usage:
    tools = "".join(tool.name + tool.description + to_json(tool.parameters) for tool in request.tools)
    history = sum(message.tokens for message in request.messages)
    written = text + "".join(call.name + (call.raw_args or to_json(call.args)) for call in calls)
    prompt = history + estimate_tokens(clean_text(request.instruction + tools))
    return Usage(prompt, estimate_tokens(written), estimated=True)
