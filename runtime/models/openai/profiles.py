"""How providers differ in what they accept. The reader needs no profile: it takes every dialect."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# What the provider wants sent back from its own earlier replies.
Echo = Literal["nothing", "reasoning_content", "reasoning_details", "thought_signature"]

PLACEHOLDER = "YOUR-RESOURCE"


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    label: str
    base_url: str = ""
    domains: tuple[str, ...] = ()  # a base URL in one of these picks the profile
    key_header: str | None = None  # by default the key is a bearer token
    accepts_images: bool = False
    renamed_settings: Mapping[str, str | None] = field(default_factory=dict)  # None leaves a setting out
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    streams: Literal["always", "without_schema", "never"] = "always"
    stream_options: bool = True
    json_mode: Literal["json_schema", "json_object"] = "json_schema"
    json_mode_with_tools: bool = True
    echo: Echo = "nothing"
    short_call_ids: bool = False
    needs_reply_after_results: bool = False  # a user message may not follow a tool result
    embedding_batch: int = 64


PROFILES: Mapping[str, Profile] = {
    "generic": Profile(label="Other OpenAI-compatible server"),
    "openai": Profile(
        label="OpenAI",
        base_url="https://api.openai.com/v1",
        domains=("api.openai.com",),
        accepts_images=True,
        renamed_settings={"max_tokens": "max_completion_tokens"},
    ),
    "azure": Profile(
        label="Azure OpenAI",
        base_url=f"https://{PLACEHOLDER}.openai.azure.com/openai/v1",
        domains=("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"),
        key_header="api-key",
        accepts_images=True,
        renamed_settings={"max_tokens": "max_completion_tokens"},
    ),
    "dashscope": Profile(
        label="Alibaba Cloud DashScope (Qwen)",
        base_url="https://dashscope.aliyuncs.com/compatible-mode/v1",
        domains=("dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com", "dashscope-us.aliyuncs.com"),
        json_mode="json_object",
        json_mode_with_tools=False,
        embedding_batch=10,
    ),
    "deepseek": Profile(
        label="DeepSeek",
        base_url="https://api.deepseek.com/v1",
        domains=("api.deepseek.com",),
        json_mode="json_object",
        json_mode_with_tools=False,
        echo="reasoning_content",
    ),
    "gemini": Profile(
        label="Google Gemini",
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        domains=("generativelanguage.googleapis.com",),
        accepts_images=True,
        renamed_settings={"seed": None, "frequency_penalty": None},
        json_mode_with_tools=False,
        echo="thought_signature",
    ),
    "groq": Profile(
        label="Groq",
        base_url="https://api.groq.com/openai/v1",
        domains=("api.groq.com",),
        renamed_settings={"max_tokens": "max_completion_tokens"},
        streams="without_schema",
        json_mode="json_object",
        json_mode_with_tools=False,
    ),
    "mistral": Profile(
        label="Mistral",
        base_url="https://api.mistral.ai/v1",
        domains=("mistral.ai",),
        renamed_settings={"seed": "random_seed"},
        stream_options=False,
        json_mode_with_tools=False,
        short_call_ids=True,
        needs_reply_after_results=True,
    ),
    "openrouter": Profile(
        label="OpenRouter",
        base_url="https://openrouter.ai/api/v1",
        domains=("openrouter.ai",),
        echo="reasoning_details",
    ),
    "ollama": Profile(label="Ollama", base_url="http://localhost:11434/v1", json_mode_with_tools=False),
    "vllm": Profile(label="vLLM", base_url="http://localhost:8000/v1", json_mode_with_tools=False),
    "llamacpp": Profile(label="llama.cpp", base_url="http://localhost:8080/v1", json_mode_with_tools=False),
}


def profile_for(host: str) -> Profile:
    for profile in PROFILES.values():
        if any(f".{host}".endswith(f".{domain}") for domain in profile.domains):
            return profile
    return PROFILES["generic"]
