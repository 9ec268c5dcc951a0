"""llama.cpp's OpenAI-compatible server, on loopback."""

import os
from pathlib import Path

import xllamacpp

from agentsite.localmodel.child import UnusableModel
from agentsite.localmodel.child.fetch import CONVERTED

# SmolLM2's own template ignores tools, and the prompt on its model card calls one even for "Hello".
TEMPLATE = Path(__file__).with_name("smollm2.jinja")
MAX_THREADS = 8
PROMPT_CACHE_MIB = 1024


def start(model: Path, key: str, context_window: int) -> xllamacpp.Server:
    params = xllamacpp.CommonParams()
    params.model.path = str(model)
    params.hostnames, params.port, params.api_keys, params.ui = ["127.0.0.1"], 0, [key], False
    params.n_ctx, params.n_parallel, params.cache_ram_mib = context_window, 1, PROMPT_CACHE_MIB
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = min(_cores(), MAX_THREADS)
    if model.name.endswith(CONVERTED):
        params.chat_template = TEMPLATE.read_text(encoding="utf-8")
    try:
        return xllamacpp.Server(params)
    except RuntimeError:
        raise UnusableModel(f"llama.cpp cannot load {model.name}.") from None


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
