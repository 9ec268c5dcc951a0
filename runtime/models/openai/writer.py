"""Serializes a request in one provider's dialect."""

import base64
import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from runtime.jsondata import clean_text, digest, to_json
from runtime.models.base import GenerationSettings, Message, ModelRequest
from runtime.models.openai.profiles import Profile
from runtime.parts import File, FunctionCall, FunctionResponse, Text, Thought

SETTINGS = [field.name for field in dataclasses.fields(GenerationSettings)]
SCHEMA_INSTRUCTION = "Your final answer must be one JSON object, and nothing else, that follows this schema:"
REPLY_AFTER_RESULTS = b'{"role":"assistant","content":"(interrupted)"}'
# Gemini's documented placeholder signature for a call that another model made.
FOREIGN_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class RequestWriter:
    def __init__(
        self,
        model: str,
        profile: Profile,
        accepts_images: bool,
        settings: GenerationSettings,
        extra_body: Mapping[str, Any],
    ) -> None:
        self._model = model
        self._profile = profile
        self._accepts_images = accepts_images
        self._settings = settings
        self._extra_body = {**profile.extra_body, **extra_body}
        # A cache key: everything that a message's wire form depends on.
        self._dialect = f"openai {profile.echo} {profile.short_call_ids} {accepts_images}"

    def write(self, request: ModelRequest) -> bytes:
        fields = self._fields(request)
        instruction = request.instruction
        if request.output_schema is not None and "json_schema" not in fields.get("response_format", ()):
            instruction = f"{instruction}\n\n{SCHEMA_INSTRUCTION}\n{to_json(request.output_schema)}".lstrip()
        entries = [_encode({"role": "system", "content": instruction})] if instruction else []
        dialect, bridge, last_role = self._dialect, self._profile.needs_reply_after_results, ""
        for message in request.messages:
            wire = message.encodings.get(dialect)
            if wire is None:
                wire = message.encodings[dialect] = b",".join(map(_encode, self._entries(message)))
            if not wire:
                continue
            if bridge and last_role == "tool" and message.role == "user":
                entries.append(REPLY_AFTER_RESULTS)
            entries.append(wire)
            last_role = message.role
        return b'%b,"messages":[%b]}' % (_encode(fields)[:-1], b",".join(entries))

    def _fields(self, request: ModelRequest) -> dict[str, Any]:
        profile, schema = self._profile, request.output_schema
        fields: dict[str, Any] = {"model": self._model}
        # Stream even if the caller does not, so that a stall can be distinguished from a long reply.
        if profile.streams == "always" or (profile.streams == "without_schema" and schema is None):
            fields["stream"] = True
            if profile.stream_options:
                fields["stream_options"] = {"include_usage": True}
        for name in SETTINGS:
            value = getattr(request.settings, name)
            value = getattr(self._settings, name) if value is None else value
            if value is not None and value != () and (wire_name := profile.renamed_settings.get(name, name)):
                fields[wire_name] = value
        if request.tools:
            fields["tools"] = [
                {
                    "type": "function",
                    "function": {"name": t.name, "description": t.description, "parameters": t.parameters},
                }
                for t in request.tools
            ]
        if schema is not None and (profile.json_mode_with_tools or not request.tools):
            fields["response_format"] = {"type": profile.json_mode}
            if profile.json_mode == "json_schema":
                fields["response_format"]["json_schema"] = {"name": "reply", "schema": schema}
        return {name: value for name, value in (fields | self._extra_body).items() if value is not None}

    def _entries(self, message: Message) -> list[dict[str, Any]]:
        match message.role:
            case "user":
                return [{"role": "user", "content": self._user_content(message)}]
            case "assistant":
                return self._assistant_entries(message)
        return [
            {"role": "tool", "tool_call_id": self._call_id(part.id), "content": part.text or '""'}
            for part in message.parts
            if isinstance(part, FunctionResponse)
        ]

    def _user_content(self, message: Message) -> str | list[dict[str, Any]]:
        blocks: list[dict[str, Any]] = []
        for part in message.parts:
            match part:
                case Text(text) if text:
                    blocks.append({"type": "text", "text": text})
                case File(data=bytes(data)) if self._accepts_images and part.mime_type.startswith("image/"):
                    url = f"data:{part.mime_type};base64,{base64.b64encode(data).decode()}"
                    blocks.append({"type": "image_url", "image_url": {"url": url}})
                case File(name):
                    blocks.append(
                        {"type": "text", "text": f"[The file {name} cannot be shown to this model.]"}
                    )
        if any(block["type"] == "image_url" for block in blocks):
            return blocks
        return "\n".join(block["text"] for block in blocks) or "(empty message)"

    def _assistant_entries(self, message: Message) -> list[dict[str, Any]]:
        calls = [part for part in message.parts if isinstance(part, FunctionCall)]
        thoughts = [part for part in message.parts if isinstance(part, Thought)]
        content = message.text if message.text.strip() else None
        if content is None and not calls:
            return []
        entry: dict[str, Any] = {"role": "assistant", "content": content}
        if calls:
            entry["tool_calls"] = [self._call(call) for call in calls]
        match self._profile.echo:
            case "reasoning_content":
                entry["reasoning_content"] = "".join(thought.text for thought in thoughts)
            case "reasoning_details":
                if details := [d for t in thoughts if t.extra for d in t.extra.get("reasoning_details", ())]:
                    entry["reasoning_details"] = details
            case "thought_signature" if calls:
                for call, wire in zip(calls, entry["tool_calls"], strict=True):
                    if call.extra and "extra_content" in call.extra:
                        wire["extra_content"] = call.extra["extra_content"]
                entry["tool_calls"][0].setdefault("extra_content", FOREIGN_SIGNATURE)
        return [entry]

    def _call(self, call: FunctionCall) -> dict[str, Any]:
        # An invalid name from the model would make the provider reject the session's later requests.
        name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"
        arguments = to_json(call.args) if call.raw_args is None else "{}"
        return {
            "id": self._call_id(call.id),
            "type": "function",
            "function": {"name": name, "arguments": arguments},
        }

    def _call_id(self, call_id: str) -> str:
        if not self._profile.short_call_ids:
            return call_id
        return base64.b64encode(bytes.fromhex(digest(call_id)), altchars=b"aZ")[:9].decode()


def _encode(value: object) -> bytes:
    text = to_json(value)
    try:
        return text.encode()
    except UnicodeEncodeError:  # stored text is clean, but an instruction or a hook's edit may not be
        return clean_text(text).encode()
